"""What `explain` says about the graphs that ran."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field

from steppe import _native
from steppe.torch._stages import Fallback


@dataclass
class Run:
    """One call of a graph. A text stands for an op that PyTorch ran, as it must."""

    title: str
    steps: list[_native.RawProgram | Fallback | str] = field(default_factory=list)


_runs: ContextVar[list[Run] | None] = ContextVar("runs", default=None)


@contextlib.contextmanager
def recording() -> Iterator[list[Run]]:
    runs: list[Run] = []
    token = _runs.set(runs)
    try:
        yield runs
    finally:
        _runs.reset(token)


def start_run(title: str) -> Run | None:
    """None unless something is recording."""
    runs = _runs.get()
    if runs is None:
        return None
    runs.append(Run(title))
    return runs[-1]


def describe(runs: list[Run]) -> str:
    distinct: dict[tuple[object, ...], list[Run]] = {}
    for run in runs:
        distinct.setdefault((run.title, *run.steps), []).append(run)
    sections = []
    for number, (run, *repeats) in enumerate(distinct.values(), 1):
        times = f", run {len(repeats) + 1} times" if repeats else ""
        sections.append(f"=== {number}: {run.title}{times} ===\n")
        sections += [_describe_step(step) for step in run.steps] or ["no kernels: its results are views\n"]
    return "\n".join(sections)


def _describe_step(step: _native.RawProgram | Fallback | str) -> str:
    if isinstance(step, Fallback):
        return f"fallback: {step} runs in eager PyTorch\n"
    return f"{step}\n" if isinstance(step, str) else step.explain()
