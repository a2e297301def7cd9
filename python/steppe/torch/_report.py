"""Records the graphs that run during `explain`."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass

from steppe import _native


@dataclass(frozen=True)
class Run:
    """One call of a graph."""

    recording: _native.Recording
    section: int


_recording: ContextVar[_native.Recording | None] = ContextVar("recording", default=None)


@contextlib.contextmanager
def recording() -> Iterator[_native.Recording]:
    started = _native.Recording()
    token = _recording.set(started)
    try:
        yield started
    finally:
        _recording.reset(token)


is_recording = _recording.get


def start_run(graph: object, title: str) -> Run | None:
    """None unless something is recording."""
    current = _recording.get()
    return None if current is None else Run(current, current.enter(id(graph), title))
