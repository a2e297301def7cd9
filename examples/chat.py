"""Chats with a pretrained language model, one line of standard input a turn.

Needs transformers, and downloads the model. The first two answers wait for PyTorch's tracing; later lengths are free.
"""

import argparse
import sys
import time

import torch
import transformers


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--tokens", type=int, default=80, help="the most that one answer has")
    options = parser.parse_args()

    tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
    model = transformers.AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.float32)
    model.forward = torch.compile(model.forward, backend="steppe")
    streamer = transformers.TextStreamer(tokenizer, skip_prompt=True, skip_special_tokens=True)

    messages: list[dict[str, str]] = []
    print("> ", end="", flush=True)
    for line in sys.stdin:
        messages.append({"role": "user", "content": line.strip()})
        prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")
        start = time.perf_counter()
        text = model.generate(**prompt, max_new_tokens=options.tokens, streamer=streamer)
        answer = text[0, prompt["input_ids"].shape[1] :]
        print(f"({len(answer) / (time.perf_counter() - start):.1f} tokens a second)\n> ", end="", flush=True)
        messages.append({"role": "assistant", "content": tokenizer.decode(answer, skip_special_tokens=True)})


if __name__ == "__main__":
    main()
