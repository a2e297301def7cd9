"""Keeps what tracing made of a plain graph, so that a later process need not trace it again.

Dynamo names a symbol after its source, so symbolic sizes mean the same there. What is known of them is part of the key,
and the guards that tracing added are part of the entry.
"""

import functools
import hashlib
import io
import logging
import operator
import pickle
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch.fx.node import map_arg

from steppe.torch import _private, _trace_files
from steppe.torch._nodes import Node, called_name, float_in, input_nodes, origin_of
from steppe.torch._recorder import Slot
from steppe.torch._symbols import SYMBOLIC

_log = logging.getLogger("steppe")
_Traced = TypeVar("_Traced")

# A smaller graph is traced about as soon as it is found.
_LEAST_CALLS = 32


class _UnstorableError(Exception):
    """Another process could not rely on the entry, or not rebuild it."""


def found_or_traced(module: Any, inputs: Sequence[Any], trace: Callable[[], _Traced]) -> _Traced:
    folder = _trace_files.folder()
    if folder is None or sum(node.op.startswith("call") for node in module.graph.nodes) < _LEAST_CALLS:
        return trace()
    fakes = _private.Fakes()
    try:
        text = "\n".join(_key_lines(module, inputs, fakes))
    except _UnstorableError as reason:
        _log.info("A graph is traced in each process, because of %s.", reason)
        return trace()
    path = folder / hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()
    earlier = len(fakes.guards())
    traced: _Traced
    if contents := _trace_files.read(path):
        file = io.BytesIO(contents)
        # Asking adds each guard, or its opposite, which tracing would then add too.
        if all(fakes.number(torch.SymBool, guard) for guard in pickle.load(file)):
            traced = pickle.load(file)
            return traced
    traced = trace()
    try:
        file = io.BytesIO()
        for part in (fakes.guards()[earlier:], traced):
            _Pickler(file, fakes).dump(part)
        _trace_files.write(path, file.getvalue())
    except (_UnstorableError, pickle.PicklingError, TypeError) as reason:
        _log.info("A graph is traced in each process, because of %s.", reason)
    return traced


def _key_lines(module: Any, inputs: Sequence[Any], fakes: Any) -> Iterator[str]:
    yield _own_source()
    yield repr((sys.version, torch.__version__, torch.version.git_version, _settings()))
    yield from map(_text_of, fakes.facts())
    for node, given in zip(input_nodes(module), inputs, strict=True):
        example = node.meta.get("example_value", given)
        if not isinstance(given, torch.Tensor):
            yield f"{node} {_text_of(example)}"
            continue
        if not given.is_cpu:
            yield repr(_gpu_settings(given.device))
        numbers = _text_of((example.shape, example.stride(), example.storage_offset(), float_in(node)))
        yield f"{node} {example.dtype} {numbers} {given.requires_grad} {_private.is_parameter(node)}"
    for node in module.graph.nodes:
        if node.op not in ("placeholder", "get_attr"):
            # The entry has the user's lines too, which errors and explain name.
            yield f"{node} {_name_of(node.target)} {node.args} {node.kwargs} {origin_of(node)} {called_name(node)}"


def _settings() -> tuple[Any, ...]:
    """Those that pick the ops that a call comes to."""
    backends = torch.backends
    return (
        *(torch.is_grad_enabled(), torch.get_default_dtype(), torch.get_default_device()),
        *(torch.is_autocast_enabled("cpu"), torch.get_autocast_dtype("cpu")),
        *(torch.are_deterministic_algorithms_enabled(), backends.mkldnn.enabled, backends.opt_einsum.enabled),
        *(backends.cuda.flash_sdp_enabled(), backends.cuda.math_sdp_enabled()),
        *(backends.cuda.fp16_bf16_reduction_math_sdp_allowed(), backends.cpu.get_cpu_capability()),
        torch.get_num_threads() > 1,
    )


def _gpu_settings(device: Any) -> tuple[Any, ...]:
    """The same for a GPU, whose model picks some too."""
    cuda, cudnn = torch.backends.cuda, torch.backends.cudnn
    return (
        *(device, torch.get_device_module(device).get_device_name(device)),
        *(torch.is_autocast_enabled(device.type), torch.get_autocast_dtype(device.type)),
        *(cudnn.enabled, cudnn.deterministic, cuda.mem_efficient_sdp_enabled(), cuda.cudnn_sdp_enabled()),
    )


@functools.cache
def _own_source() -> str:
    """Which decides how graphs are traced and stored."""
    return hashlib.sha256(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.rglob("*.py"))))).hexdigest()


@functools.lru_cache(maxsize=1024)
def _name_of(target: Any) -> str:
    """Only of a function that PyTorch's or Python's version pins down."""
    if isinstance(target, str):
        return f".{target}"
    if _private.is_operator(target):
        if str(target).startswith(("aten.", "prims.", "steppe.")):
            return str(target)
    else:
        name = target.__name__
        if getattr(torch.Tensor, name, None) is target:
            return f"Tensor.{name}"
        for spelling in (name, f"_{name}"):
            if getattr(sys.modules.get(target.__module__), spelling, None) is target:
                return f"{target.__module__}:{spelling}"
    raise _UnstorableError(str(target))


def _text_of(value: Any) -> str:
    """SymPy's own printing takes far longer."""
    if isinstance(value, tuple):
        return f"({','.join(map(_text_of, value))})"
    if isinstance(value, SYMBOLIC):
        return _text_of(_private.expression_of(value))
    if getattr(value, "is_Symbol", False):
        return f"{value.name}:{value.is_integer}:{value.is_positive}"
    if getattr(value, "args", ()):
        return f"{type(value).__name__}{_text_of(value.args)}"
    return repr(float(value)) if getattr(value, "is_Float", False) else str(value)


class _Pickler(pickle.Pickler):
    """What it stores of tensors without memory and of symbols is rebuilt for the frame that loads it."""

    def __init__(self, file: io.BytesIO, fakes: Any) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self._fakes = fakes

    def reducer_override(self, value: Any) -> Any:
        if value is self._fakes:
            return _private.Fakes, ()
        if isinstance(value, torch.fx.Graph):
            slots = {node: Slot(position) for position, node in enumerate(value.nodes)}
            return _graph_of, ([_plain_node(node, slots) for node in slots],)
        if isinstance(value, SYMBOLIC):
            return _private.Fakes.number, (self._fakes, type(value), _private.expression_of(value))
        if isinstance(value, torch.Tensor) and type(value) is not torch.Tensor:
            if value.is_conj() or value.is_neg():
                raise _UnstorableError("a value that is put off")
            numbers = tuple(value.shape), value.stride(), value.storage_offset()
            return _private.Fakes.empty, (self._fakes, *numbers, value.dtype, value.device)
        if _private.is_operator(value):
            return _operator_of, (_name_of(value),)
        return NotImplemented


def _plain_node(node: Node, slots: dict[Node, Slot]) -> tuple[Any, ...]:
    args, kwargs = map_arg((node.args, node.kwargs), slots.__getitem__)
    return node.op, node.target, args, dict(kwargs), node.meta


def _graph_of(plain_nodes: Sequence[tuple[Any, ...]]) -> Any:
    graph = torch.fx.Graph()
    nodes: list[Node] = []

    def argument(value: Any) -> Any:
        if isinstance(value, list):
            return [argument(item) for item in value]
        return nodes[value.index] if type(value) is Slot else value

    for op, target, args, kwargs, meta in plain_nodes:
        args, kwargs = tuple(map(argument, args)), {name: argument(value) for name, value in kwargs.items()}
        nodes.append(graph.create_node(op, target, args, kwargs, f"n{len(nodes)}"))
        nodes[-1].meta = meta
    return graph


def _operator_of(name: str) -> Any:
    return operator.attrgetter(name)(torch.ops)
