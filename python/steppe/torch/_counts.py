"""Puts a count in front of each op whose result has a size that data decides."""

from typing import Any

import torch

from steppe.torch._nodes import COUNTS, SIZED_BY, Node

aten = torch.ops.aten


def counted_size(node: Node) -> Any:
    """The one size that the op decides, as a SymInt. None if it decides several, or anything else."""
    paths = list(node.meta["unbacked_bindings"].values())
    *item, method, dimension = paths[0] if len(paths[0]) > 1 else (None, None)
    if len(paths) > 1 or getattr(method, "name", None) != "size":
        return None
    return (node.meta["val"][item[0].idx] if item else node.meta["val"]).shape[dimension.idx]  # type: ignore[union-attr]


def insert_count(node: Node) -> list[Node]:
    """Gives two new nodes: the op's count, and the size that is read from it. The op then only waits for that size."""
    size, example = counted_size(node), node.meta["val"]
    example = example[0] if isinstance(example, list | tuple) else example
    with node.graph.inserting_before(node):
        count = node.graph.call_function(node.target, node.args, node.kwargs)
        reading = node.graph.call_function(aten._local_scalar_dense.default, (count,))
    bindings = node.meta.pop("unbacked_bindings")
    count.meta = node.meta | {COUNTS: True, "val": example.new_empty((), dtype=torch.int64)}
    reading.meta = node.meta | {"unbacked_bindings": bindings, "val": size}
    node.update_kwarg(SIZED_BY, reading)
    return [count, reading]
