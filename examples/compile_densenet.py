"""The comparison of PyTorch's `torch.compile` tutorial, on Steppe: DenseNet-121 against eager, then training with Adam.

Needs torchvision. Like the tutorial it never calls `eval()`, so its inference uses the statistics of each batch.
"""

import argparse
import copy
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torchvision

Batch = tuple[torch.Tensor, torch.Tensor]
Step = Callable[[Batch], torch.Tensor]


def compare(title: str, eager: Step, compiled: Step, batches: Sequence[Batch]) -> None:
    """Takes turns, so that both see the same machine."""
    print(f"{title}\n step   eager  Steppe   (seconds), and their results")
    times: list[list[float]] = []
    for number, batch in enumerate(batches):
        seconds, results = [], []
        for step in (eager, compiled):
            start = time.perf_counter()
            results.append(step(batch).item())
            seconds.append(time.perf_counter() - start)
        times.append(seconds)
        print(f"{number:5} {seconds[0]:7.3f} {seconds[1]:7.3f}   {results[0]:.4f} {results[1]:.4f}", flush=True)
    slow, fast = map(statistics.median, zip(*times[1:], strict=True))
    print(f"{title}: {slow / fast:.2f} times as fast as eager, after a first call of {times[0][1]:.0f} s\n")


def inference(model: Callable[[torch.Tensor], torch.Tensor]) -> Step:
    def step(batch: Batch) -> torch.Tensor:
        with torch.no_grad():
            return model(batch[0]).std()

    return step


def training(model: Any) -> Step:
    optimizer = torch.optim.Adam(model.parameters())

    def step(batch: Batch) -> torch.Tensor:
        optimizer.zero_grad()
        loss: Any = torch.nn.functional.cross_entropy(model(batch[0]), batch[1])
        loss.backward()
        optimizer.step()
        result: torch.Tensor = loss.detach()
        return result

    return step


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=20, choices=range(2, 1001), metavar="2..1000")
    steps = parser.parse_args().steps
    torch.manual_seed(0)
    batches = [(torch.randn(16, 3, 128, 128), torch.randint(1000, (16,))) for _ in range(steps)]
    model = torchvision.models.densenet121()
    compiled = torch.compile(copy.deepcopy(model), backend="steppe", mode="reduce-overhead")
    compare("Inference", inference(model), inference(compiled), batches[:10])
    compare("Training", training(model), training(compiled), batches)


if __name__ == "__main__":
    main()
