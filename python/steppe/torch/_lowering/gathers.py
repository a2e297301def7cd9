"""Reading and writing at indices that are data, as the other lowerings need it.

`indices` maps some dimensions of a tensor to index tensors, which broadcast to one shape. In the gathered tensor, that
shape stands in the place of the first of those dimensions. With `batch`, so many leading dimensions of the tensor and
of the indices go together.
"""

from collections.abc import Mapping
from typing import Any

import torch

from steppe.torch._tensor import Shape, Tensor, broadcast_shapes, stack_last


def checked(index: Tensor, size: int, error: type[Exception], message: str, wraps: bool = False) -> Tensor:
    """Raises eager's error for an index that is out of range. With `wraps`, negative ones count from the end."""
    index = index.to(torch.int64)
    index.writer.refuse((index < (-size if wraps else 0)) | (index >= size), index, error, message, size)
    return (index < 0).where(index + size, index) if wraps else index


def _arrange(x: Tensor, indices: Mapping[int, Tensor], batch: int) -> tuple[Tensor, Shape, list[int]]:
    """The index vectors, the shape of what they pick, and which of its dimensions are the tensor's own."""
    shape = broadcast_shapes(*(index.shape for index in indices.values()))
    shape = (*x.shape[:batch], *shape[batch:])
    vectors = stack_last([index.to(torch.int64).expand(shape) for index in indices.values()])
    first = min(indices)
    before = x.shape[batch:first]
    after = [size for d, size in enumerate(x.shape) if d > first and d not in indices]
    picked = (*shape[:batch], *before, *shape[batch:], *after)
    return vectors, picked, [*range(batch, first), *range(len(picked) - len(after), len(picked))]


def gather(x: Tensor, indices: Mapping[int, Tensor], batch: int = 0) -> Tensor:
    """Indices that are out of range are clamped."""
    vectors, shape, own = _arrange(x, indices, batch)
    if x.count == 0 or 0 in shape:
        return x.writer.full(shape, 0, x.dtype)
    attributes: dict[str, Any] = {
        "offset_dims": own,
        "collapsed_slice_dims": sorted(indices),
        "operand_batching_dims": range(batch),
        "start_indices_batching_dims": range(batch),
        "start_index_map": list(indices),
        "index_vector_dim": vectors.rank - 1,
        "slice_sizes": [1 if d < batch or d in indices else size for d, size in enumerate(x.shape)],
    }
    return x.writer.op("gather", [x, vectors], x.dtype, shape, **attributes)


def gathered_shape(x: Tensor, indices: Mapping[int, Tensor]) -> Shape:
    return _arrange(x, indices, 0)[1]


def scatter(x: Tensor, indices: Mapping[int, Tensor], values: Tensor, op: str | None = None, batch: int = 0) -> Tensor:
    """Combines the values in by `op`, in order, or else replaces. Indices that are out of range are skipped."""
    vectors, shape, own = _arrange(x, indices, batch)
    if x.count == 0 or 0 in shape:
        return x
    (result,) = x.writer.variadic(
        "scatter",
        [x, x.writer.unless_stopped(vectors, -1), values.to(x.dtype).expand(shape)],
        [(x.dtype, x.shape)],
        lambda old, new: [old.apply(op, new) if op else new],
        [x.dtype] * 2,
        update_window_dims=own,
        inserted_window_dims=sorted(indices),
        input_batching_dims=range(batch),
        scatter_indices_batching_dims=range(batch),
        scatter_dims_to_operand_dims=list(indices),
        index_vector_dim=vectors.rank - 1,
    )
    return result


def gather_along(x: Tensor, dimension: int, index: Tensor) -> Tensor:
    """As `torch.gather`, for an index that has the tensor's sizes in the other dimensions."""
    last = x.rank - 1
    return gather(x.movedim(dimension, last), {last: index.movedim(dimension, last)}, last).movedim(last, dimension)
