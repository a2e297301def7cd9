"""A traced graph of fixed sizes as plain data, with all that the backend reads of it."""

import functools
import operator
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx.node import map_aggregate

from steppe.torch import _memory, _private
from steppe.torch._nodes import ANY_LAYOUT, CALLED_NAME, ORIGIN, called_name, origin_of
from steppe.torch._symbols import SYMBOLIC, Layout


class UnstorableError(Exception):
    """The graph has something that has no plain form."""


@dataclass(frozen=True)
class _Reference:
    position: int


@dataclass(frozen=True)
class _Node:
    op: str
    target: str | tuple[str, ...] | None  # a name, the path of an operator, or getitem
    arguments: Any
    keywords: Any
    meta: dict[str, Any]


class StoredGraph:
    def __init__(self, module: Any) -> None:
        positions = {node: _Reference(position) for position, node in enumerate(module.graph.nodes)}
        self._constants = {}
        self._nodes = []
        for node in positions:
            if node.op == "get_attr":
                constant = self._constants[node.target] = operator.attrgetter(node.target)(module)
                if type(constant) is not torch.Tensor:
                    raise UnstorableError(f"the constant {node.target}")
            meta = {ORIGIN: origin_of(node), CALLED_NAME: called_name(node)}
            if "val" in node.meta:
                meta["val"] = map_aggregate(node.meta["val"], _stored_value)
            if ANY_LAYOUT in node.meta:
                meta[ANY_LAYOUT] = node.meta[ANY_LAYOUT]
            arguments, keywords = torch.fx.node.map_arg((node.args, node.kwargs), positions.__getitem__)
            self._nodes.append(_Node(node.op, _stored_target(node.target), arguments, dict(keywords), meta))

    def module(self) -> Any:
        """Enough of a GraphModule for CompiledGraph."""
        module: Any = torch.nn.Module()
        module.graph = torch.fx.Graph()
        vars(module).update(self._constants)
        example_of = functools.cache(functools.partial(_example_of, _private.fake_mode()))
        nodes: list[Any] = []
        for stored in self._nodes:
            arguments, keywords = map_aggregate(
                (stored.arguments, stored.keywords), lambda x: nodes[x.position] if isinstance(x, _Reference) else x
            )
            node = module.graph.create_node(stored.op, _target(stored.target), arguments, keywords, f"n{len(nodes)}")
            node.meta.update(stored.meta)
            if "val" in stored.meta:
                node.meta["val"] = map_aggregate(stored.meta["val"], example_of)
            nodes.append(node)
        return module


def _stored_target(target: Any) -> str | tuple[str, ...] | None:
    if isinstance(target, str):
        return target
    if target is operator.getitem:
        return None
    if _private.schema_of(target) is None:
        raise UnstorableError(f"the function {target}")
    return (target.namespace, *target.__name__.split("."))


def _target(stored: str | tuple[str, ...] | None) -> Any:
    if stored is None:
        return operator.getitem
    return stored if isinstance(stored, str) else functools.reduce(getattr, stored, torch.ops)


def _stored_value(value: Any) -> Layout | None:
    if value is None:
        return None
    is_plain = isinstance(value, torch.Tensor) and value.is_cpu and value.layout == torch.strided
    if not is_plain or value.is_nested or value.is_conj() or value.is_neg() or value.is_quantized:
        raise UnstorableError(f"a value of the type {type(value).__name__}")
    if any(isinstance(size, SYMBOLIC) for size in (*value.shape, *value.stride(), value.storage_offset())):
        raise UnstorableError("a size that varies")
    return Layout.of(value)


def _example_of(mode: Any, layout: Layout | None) -> Any:
    if layout is None:
        return None
    with mode:
        size = layout.offset + _memory.span_of(layout.shape, layout.strides)
        return torch.empty(size, dtype=layout.dtype, device="cpu").as_strided(
            layout.shape, layout.strides, layout.offset
        )
