"""Long attention, and models whose sizes change, through torch.compile beside eager. Fails if a bar is missed."""

import functools
import random
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torchvision
import transformers

ATTENTION_SHAPE = (1, 2, 8192, 64)
ROUNDS = 15
STARTS = 3


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def attend(function: Callable[..., Any], tensors: Sequence[Any], is_causal: bool) -> list[Any]:
    *operands, gradient = tensors
    result = function(*operands, is_causal=is_causal)
    return [result, *torch.autograd.grad(result, operands, gradient)] if result.requires_grad else [result]


def attention() -> bool:
    eager = torch.nn.functional.scaled_dot_product_attention
    compiled = torch.compile(lambda *operands, is_causal: eager(*operands, is_causal=is_causal), backend="steppe")
    holds = True
    for has_gradient in (False, True):
        tensors = [torch.randn(ATTENTION_SHAPE, requires_grad=has_gradient) for _ in range(4)]
        calls = [
            functools.partial(attend, function, tensors, is_causal)
            for is_causal in (True, False)
            for function in (compiled, eager)
        ]
        for ours, theirs in (calls[:2], calls[2:]):
            torch.testing.assert_close(ours(), theirs(), rtol=1e-4, atol=1e-4)
        rounds = [[timed(call)[0] for call in calls] for _ in range(ROUNDS)]
        causal, eager_causal, full, eager_full = (1e3 * statistics.median(times) for times in zip(*rounds, strict=True))
        print(
            f"attention{' and gradient' * has_gradient}: causal {causal:.1f} ms, eager {eager_causal:.1f},",
            f"lead {eager_causal / causal:.2f}; unmasked {full:.1f}, eager {eager_full:.1f}; share {causal / full:.2f}",
        )
        holds = holds and eager_causal >= 1.3 * causal and causal <= 0.6 * full
    return holds


def is_steady(model: Any, serve: Callable[[Any, Any], Any], requests: Sequence[Any]) -> bool:
    """Starts on a few requests, and times the others twice."""

    def serve_all(function: Any, some: Sequence[Any]) -> tuple[float, Any]:
        return timed(lambda: [serve(function, request) for request in some])

    compiled = torch.compile(model, backend="steppe")
    start, _ = serve_all(compiled, requests[:STARTS])
    (new, got), (again, _), (eager, wanted) = (serve_all(f, requests[STARTS:]) for f in (compiled, compiled, model))
    for ours, theirs in zip(got, wanted, strict=True):
        torch.testing.assert_close(ours, theirs, rtol=0, atol=1e-3 * theirs.abs().max().item())
    print(f"start {start:.1f} s, new sizes {new:.2f}, again {again:.2f}, eager {eager:.2f}; steady {again / new:.2f}")
    return again >= 0.85 * new


def images() -> bool:
    model = torchvision.models.resnet50().eval().requires_grad_(False)
    sides = range(128, 289)
    sizes = random.sample([(height, width) for height in sides for width in sides], STARTS + 50)
    return is_steady(model, lambda function, x: function(x), [torch.randn(2, 3, *size) for size in sizes])


def padded() -> bool:
    words, rows = 2000, 8
    config = transformers.BertConfig.from_dict(
        {"vocab_size": words, "hidden_size": 256, "num_hidden_layers": 4, "num_attention_heads": 4}
        | {"intermediate_size": 1024, "hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
    )
    model = transformers.AutoModelForMaskedLM.from_config(config)
    # It does all the work of a step, but every engine keeps the same weights.
    optimizer = torch.optim.SGD(model.parameters(), lr=0)

    def batch(length: int) -> dict[str, Any]:
        lengths = torch.tensor([length] + [random.randint(length // 2, length) for _ in range(rows - 1)])
        is_word, tokens = torch.arange(length) < lengths[:, None], torch.randint(words, (rows, length))
        return {"input_ids": tokens, "attention_mask": is_word.long(), "labels": tokens.masked_fill(~is_word, -100)}

    def step(function: Any, request: dict[str, Any]) -> Any:
        optimizer.zero_grad()
        function(**request).loss.backward()
        optimizer.step()
        return model.bert.encoder.layer[0].output.dense.weight.grad.clone()

    return is_steady(model, step, [batch(length) for length in random.sample(range(24, 129), STARTS + 40)])


if __name__ == "__main__":
    random.seed(1)
    torch.manual_seed(0)
    sys.exit(not {"attention": attention, "images": images, "padded": padded}[sys.argv[1]]())
