"""Decodes with a language model whose weights have 32, 8 and 4 bits. Fails if a bar is missed."""

import argparse
import copy
import functools
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import torch
import transformers

import steppe.torch

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT_TOKENS, TOKENS = 20, 32
ROUNDS = 8
LEAST_GAINS = {8: 1.8, 4: 2.5}

# Gives the seconds for one token.
Timer = Callable[[], float]


def seconds_in_generate(model: Any, prompt: Any) -> float:
    """The prompt's own time is left out."""

    def generate(tokens: int) -> float:
        start = time.perf_counter()
        model.generate(prompt, min_new_tokens=tokens, max_new_tokens=tokens, do_sample=False, pad_token_id=0)
        return time.perf_counter() - start

    return (generate(TOKENS + 1) - generate(1)) / TOKENS


def through_compile(model: Any, prompt: Any) -> Timer:
    expected = model(prompt).logits
    model.forward = torch.compile(model.forward, backend="steppe", dynamic=True, options={"fallback": "error"})
    seconds_in_generate(model, prompt)
    torch.testing.assert_close(model(prompt).logits, expected, rtol=1e-3, atol=1e-3)
    return functools.partial(seconds_in_generate, model, prompt)


def keys_and_values(cache: Any) -> list[Any]:
    return [x.contiguous() for layer in cache.layers for x in (layer.keys, layer.values)]


class Step(torch.nn.Module):  # type: ignore[misc]
    """Takes the keys and values so far, and returns them with the token's."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, token: Any, past: list[Any]) -> tuple[Any, list[Any]]:
        cache = transformers.DynamicCache(list(zip(past[::2], past[1::2], strict=True)))
        return self.model(token, cache=cache).logits, keys_and_values(cache)


def through_export(model: Any, prompt: Any) -> Timer:
    step, first = Step(model), model(prompt)
    example = first.logits[:, -1:].argmax(-1), keys_and_values(first.past_key_values)
    lengths = [{2: torch.export.Dim("length", max=2047)}] * len(example[1])
    program = steppe.torch.compile_exported(torch.export.export(step, example, dynamic_shapes=(None, lengths)))
    arrays = [x.numpy() for x in (example[0], *example[1])]
    torch.testing.assert_close(torch.from_numpy(program(*arrays)[0]), step(*example)[0], rtol=1e-3, atol=1e-3)

    def decode() -> float:
        token, *past = arrays
        start = time.perf_counter()
        for _ in range(TOKENS):
            logits, *past = program(token, *past)
            token = logits.argmax(-1)
        return (time.perf_counter() - start) / TOKENS

    return decode


def race(seed: int) -> bool:
    from torchao import quantization
    from torchao.prototype.quantization.int4 import PrototypeInt4WeightOnlyConfig

    torch.manual_seed(seed)
    torch.set_grad_enabled(False)
    torch.compiler.config.recompile_limit = 32
    original = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    prompt = torch.randint(9, 9999, (1, PROMPT_TOKENS))
    configs = {32: None, 8: quantization.Int8WeightOnlyConfig(), 4: PrototypeInt4WeightOnlyConfig(group_size=64)}
    exported, compiled = {}, {}
    for bits, config in configs.items():
        model = copy.deepcopy(original)
        if config:
            quantization.quantize_(model, config)
        print(f"eager, {bits} bits: {1e3 * seconds_in_generate(model, prompt):.1f} ms for a token", flush=True)
        exported[bits], compiled[bits] = through_export(model, prompt), through_compile(model, prompt)
    holds = True
    for route, timers in {"exported": exported, "generate with torch.compile": compiled}.items():
        rounds = [{bits: timer() for bits, timer in timers.items()} for _ in range(ROUNDS)]
        times = {bits: 1e3 * statistics.median(each[bits] for each in rounds) for bits in timers}
        for bits, taken in times.items():
            print(f"{route}, {bits} bits: {taken:.1f} ms for a token, a gain of {times[32] / taken:.2f}")
        holds &= all(times[32] >= gain * times[bits] for bits, gain in LEAST_GAINS.items())
    return holds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    sys.exit(not race(parser.parse_args().seed))
