"""Keeps traced graphs in AOTAutograd's cache, so that a later process need not trace them again."""

import functools
import hashlib
import os
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import torch

from steppe.torch import _private
from steppe.torch._stored_graph import StoredGraph, UnstorableError

# Takes the kind of a graph, its module and the positions of its parameters, and gives a function of one list.
Builder = Callable[[str, Any, Sequence[int]], Callable[[list[Any]], Any]]

# Tracing a smaller graph takes less time than working out its key.
_LEAST_NODES = 32

# Options are no part of what is stored, so a graph that is found gets those of the call that looks for it.
_builder: ContextVar[Builder] = ContextVar("builder")


def is_worth_caching(graph: Any, inputs: Sequence[Any]) -> bool:
    """Sizes that vary are symbols, which belong to one process. A stored graph names no device."""
    is_fixed = all(isinstance(value, torch.Tensor) and value.is_cpu for value in inputs)
    calls = sum(node.op.startswith("call") for node in graph.graph.nodes)
    return is_fixed and calls >= _LEAST_NODES and os.environ.get("STEPPE_CACHE_DIR") != "off"


def trace(tracer: Callable[..., Any], graph: Any, inputs: Sequence[Any], build: Builder, **settings: Any) -> Any:
    def compiler(kind: str) -> Callable[..., Any]:
        def compile_graph(module: Any, _inputs: Sequence[Any]) -> Any:
            return _code_class()(kind, module, _private.parameter_positions() if kind == "inference" else ())

        return compile_graph

    # The key leaves out the user's lines, which explain names.
    lines = "".join(str(node.meta.get("stack_trace")) for node in graph.graph.nodes)
    tag = hashlib.sha256(_own_source() + lines.encode(errors="backslashreplace")).hexdigest()
    token = _builder.set(build)
    try:
        return tracer(graph, inputs, compiler, f"steppe {tag}", **settings)
    finally:
        _builder.reset(token)


@functools.cache
def _own_source() -> bytes:
    """Which decides how graphs are traced and stored."""
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))).digest()


class _Code:
    """A graph as AOTAutograd's cache takes and gives it."""

    def __init__(self, kind: str, module: Any, parameters: Sequence[int]) -> None:
        self._boxed_call = True
        self._time_taken_ns = 0
        self._kind = kind
        self._module = module
        self._parameters = parameters
        self._stored: StoredGraph | None = None
        self.post_compile()

    def post_compile(self, *_: Any) -> None:
        self._build: Builder | None = _builder.get()
        self._run: Callable[[list[Any]], Any] | None = None
        # The backward pass reports its fallbacks only if it runs.
        if self._kind != "backward":
            self._built()

    def _built(self) -> Callable[[list[Any]], Any]:
        if self._run is None:
            assert self._build
            self._run = self._build(
                self._kind, self._stored.module() if self._stored else self._module, self._parameters
            )
        return self._run

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def __call__(self, arguments: list[Any]) -> Any:
        return self._built()(arguments)

    def prepare_for_serialization(self) -> None:
        """Is called on a copy."""
        try:
            self._stored = self._stored or StoredGraph(self._module)
        except UnstorableError as error:
            raise _private.refuse_caching(f"Steppe cannot store {error}") from error
        self._module = self._build = self._run = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _blank_code, (), vars(self)


@functools.cache
def _code_class() -> Any:
    return type("Code", (_Code, _private.cached_code_class()), {})


def _blank_code() -> Any:
    return object.__new__(_code_class())
