"""Facts about the nodes of a traced graph."""

import functools
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

import torch

from steppe.torch import _private

Node = Any

# Keys of a node's `meta`.
# The node's value may have other strides than it was traced with, as only Steppe reads it.
ANY_LAYOUT = "steppe_any_layout"
# Likewise for one whose storage no user sees.
ONLY_SAVED = "steppe_only_saved"
# What `origin_of` and `called_name` give for the call that the node is a step of.
ORIGIN = "steppe_origin"
CALLED_NAME = "steppe_called_name"
# The node gives how many results its op will have, in place of those.
COUNTS = "steppe_counts"
# A keyword of such an op: the node that gives that number.
SIZED_BY = "steppe_sized_by"
_FRAME = re.compile(r'File "(.*)", line (\d+), in (\S+)')
_TORCH_FOLDER = f"{Path(torch.__file__).parent}/"
_ALIASES = {"aten::_unsafe_view", "aten::unsafe_split.Tensor", "aten::unsafe_split_with_sizes"}
_RANDOM_STATE = {"run_and_save_rng_state", "run_with_rng_state", "graphsafe_run_with_rng_state"}


def name_of(node: Node) -> str:
    """Such as "aten::add.Tensor", or a function's name."""
    return _name_of_target(node.target) if callable(node.target) else str(node.target)


@functools.lru_cache(maxsize=4096)
def _name_of_target(target: Any) -> str:
    return str(target.name() if _private.schema_of(target) else getattr(target, "__name__", target))


def inner_name(node: Node) -> str:
    """Of the op that it runs, which it may only wrap with a token or a generator's state."""
    wrapped = [argument for argument in node.args[:2] if callable(argument) and _private.schema_of(argument)]
    return str(wrapped[0].name()) if wrapped else name_of(node)


def title_of(node: Node) -> str:
    """The op as users know it, such as "aten.add"."""
    return inner_name(node).partition(".")[0].replace("::", ".")


def origin_of(node: Node) -> str:
    """The innermost line outside PyTorch that the node was traced from, or else its layer."""
    if ORIGIN in node.meta:
        return str(node.meta[ORIGIN])
    line, is_outside = _innermost_line(node.meta.get("stack_trace") or "")
    layers = node.meta.get("nn_module_stack") or node.meta.get("fwd_nn_module_stack")
    if is_outside or not layers:
        return line
    source, kind = list(layers.values())[-1]
    # Dynamo starts with a variable, as in L['self'], and gives the class. Export gives a path and a class's name.
    names = [name for name in re.findall(r"\w+", source)[2 * ("[" in source) :] if name != "_modules"]
    layer = f"layer {'.'.join(names) or 'self'} ({getattr(kind, '__name__', kind).rpartition('.')[2]})"
    return layer.encode(errors="backslashreplace").decode()


@functools.lru_cache(maxsize=1024)
def _innermost_line(stack_trace: str) -> tuple[str, bool]:
    """And whether it is outside PyTorch."""
    frames = _FRAME.findall(stack_trace)
    outside = [frame for frame in frames if not frame[0].startswith(_TORCH_FOLDER)]
    if not frames:
        return "", False
    path, line, function = (outside or frames)[-1]
    return f"{path}:{line} ({function})".encode(errors="backslashreplace").decode(), bool(outside)


def called_name(node: Node) -> str:
    """Of the function or method that the user's code called."""
    _, called = (node.meta.get("source_fn_stack") or [(None, node.meta.get(CALLED_NAME, ""))])[-1]
    return str(getattr(called, "__name__", called))


def python_floats(nodes: Iterable[Node]) -> set[Node]:
    """The tensors that tracing made to stand for floats that change from call to call."""
    found: set[Node] = set()
    for node in nodes:
        example = node.meta.get("val")
        if node.op != "call_function" or not isinstance(example, torch.Tensor) or example.dim() or called_name(node):
            continue
        is_double = example.dtype == torch.float64
        sources = {source for source in node.all_input_nodes if name_of(source) != "aten::scalar_tensor"}
        follows = bool(sources) and sources <= found
        # A float enters through a conversion, and arithmetic among floats stays in float64.
        if (is_double or follows) if name_of(node) == "prims::convert_element_type" else (is_double and follows):
            found.add(node)
    return found


def input_nodes(module: Any) -> list[Node]:
    """Of Dynamo's graph. Its attributes, such as an optimizer's tensors, follow its arguments."""
    return [*module.graph.find_nodes(op="placeholder"), *module.graph.find_nodes(op="get_attr")]


def calls_in(graph: Any, functions: Collection[Any]) -> Iterator[tuple[Any, list[Node]]]:
    """Each module of Dynamo's graph that calls any of the functions, with those calls."""
    for module in graph.modules():
        if not isinstance(module, torch.fx.GraphModule):
            continue
        if nodes := [node for f in functions for node in module.graph.find_nodes(op="call_function", target=f)]:
            yield module, nodes


def float_in(placeholder: Node) -> Any:
    """Dynamo passes a float that may change as a tensor. Its SymFloat, or None for any other input."""
    readers = list(placeholder.users)
    if not readers or any(reader.target != "item" or reader.meta.get("unbacked_bindings") for reader in readers):
        return None
    number = readers[0].meta["example_value"]
    return number if isinstance(number, torch.SymFloat) else None


def is_view(node: Node) -> bool:
    return is_view_op(node.target)


@functools.lru_cache(maxsize=4096)
def is_view_op(target: Any) -> bool:
    return _private.schema_of(target) is not None and (target.is_view or _name_of_target(target) in _ALIASES)


def is_random(node: Node) -> bool:
    return name_of(node) in _RANDOM_STATE or torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())
