"""Simulated efficiency on many cores: one thread's time over the summed time of all. Fails if a bar is missed.

Each task is timed on this core, and the work queue is replayed with those times. So the figures show balance, repeated
packing, serial steps and an estimated barrier, but no cache or memory that cores share.
"""

import argparse
import fnmatch
import json
import os
import statistics
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

import cases
import steppe

THREADS = (1, 16, 64)
LEAST_FLOPS = 5e8
ROUNDS = 2

Profiler = Callable[[int], Callable[[], Any]]


def through_stablehlo(case: cases.Case) -> Profiler:
    import jax

    assert case.jax
    jax.config.update("jax_enable_x64", case.dtype == "float64")
    arrays = [np.ones(shape, jax.numpy.dtype(case.dtype)) for shape in case.shapes]
    source = jax.jit(case.jax(), keep_unused=True).lower(*arrays).as_text()

    def for_threads(threads: int) -> Callable[[], Any]:
        os.environ["STEPPE_THREADS"] = str(threads)
        program = steppe.compile(source)
        return lambda: program.profile(*arrays)

    return for_threads


def through_torch(case: cases.Case) -> Profiler:
    import torch

    import steppe.torch

    assert case.torch
    model: Any = case.torch()
    tensors = [torch.randn(shape) for shape in case.shapes]
    compiled = torch.compile(model, backend="steppe")

    def step(images: Any) -> None:
        model.zero_grad()
        compiled(images).logsumexp(1).mean().backward()

    def for_threads(threads: int) -> Callable[[], Any]:
        def profile() -> Any:
            os.environ["STEPPE_THREADS"] = str(threads)
            torch.set_num_threads(threads)
            return steppe.torch.explain(step, *tensors)

        return profile

    return for_threads


def seconds_of(explanation: steppe.Explanation) -> float:
    return float(sum(kernel["seconds"] or 0 for kernel in json.loads(explanation.json)["kernels"]))


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="*")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    os.environ.update(STEPPE_PROFILE="simulated", JAX_PLATFORMS="cpu")
    chosen = [case for case in cases.load("builtin") if case.name.startswith(("core/", "model/densenet121_train"))]
    chosen += [case for case in cases.load(f"sweep:{options.seed}:100") if case.flops >= LEAST_FLOPS]
    efficiencies = []
    for case in (case for case in chosen if fnmatch.fnmatch(case.name, options.pattern)):
        profiles = list(map((through_stablehlo if case.jax else through_torch)(case), THREADS))
        rounds = [[seconds_of(profile()) for profile in profiles] for _ in range(ROUNDS)]
        alone, *shared = (min(times) for times in zip(*rounds, strict=True))
        efficiencies.append([alone / (threads * seconds) for threads, seconds in zip(THREADS[1:], shared, strict=True)])
        print(f"{case.name:44} {1e3 * alone:8.2f} ms alone", *(f"{x:5.0%}" for x in efficiencies[-1]), flush=True)
    summary = [(statistics.geometric_mean(column), min(column)) for column in zip(*efficiencies, strict=True)]
    for threads, (mean, worst) in zip(THREADS[1:], summary, strict=True):
        print(f"{threads} simulated cores: {mean:.0%} in the geometric mean, {worst:.0%} at worst")
    return bool(summary[0][0] >= 0.8 and summary[0][1] >= 0.5)


if __name__ == "__main__":
    sys.exit(not main())
