"""Indexing, embeddings and scatters, with eager's errors for indices that are out of range."""

import functools
from typing import Any

import torch

from steppe.torch._lowering.gathers import checked, gather, gather_along, gathered_shape, scatter
from steppe.torch._lowering.pointwise import scaled
from steppe.torch._lowering.registry import Call, lowers
from steppe.torch._lowering.selection import count_of, places_of
from steppe.torch._lowering.whole_numbers import fitting
from steppe.torch._sizes import are_equal, is_same
from steppe.torch._tensor import Operand, Tensor, extremes, inverse

_MASKS = (torch.bool, torch.uint8)
_REDUCTIONS = {
    "add": "add",
    "sum": "add",
    "mean": "add",
    "multiply": "multiply",
    "prod": "multiply",
    "amax": "maximum",
    "amin": "minimum",
}


def _bounded(index: Tensor, x: Tensor, dimension: int, error: type[Exception], wraps: bool = False) -> Tensor:
    size = x.shape[dimension]
    message = f"index {{value}} is out of bounds for dimension {dimension % x.rank} with size {{size}}"
    return checked(index, size, error, message, wraps)


def _at_least_1d(x: Tensor) -> Tensor:
    return x.reshape(x.shape or [1])


def _masks_in(indices: list[Any]) -> list[int]:
    return [i for i, index in enumerate(indices) if index is not None and index.dtype in _MASKS]


def _has_lone_mask_at_most(_x: Any, indices: list[Any], *_: Any) -> bool:
    return not _masks_in(indices) or sum(index is not None for index in indices) == 1


def _advanced(x: Tensor, given: list[Tensor | None]) -> tuple[list[int], dict[int, Tensor]]:
    """The order that brings the indexed dimensions together, as NumPy's rule does, and the indices in that order."""
    indices = {d: _bounded(index, x, d, IndexError, True) for d, index in enumerate(given) if index is not None}
    if max(indices) - min(indices) < len(indices):
        return list(range(x.rank)), indices
    return [*indices, *(d for d in range(x.rank) if d not in indices)], dict(enumerate(indices.values()))


def _count_of_mask(_: Call, _x: Tensor, given: list[Any]) -> Tensor:
    return count_of(given[_masks_in(given)[0]])


def _with_merged(x: Tensor, first: int, mask: Tensor) -> Tensor:
    """With one dimension in place of those that the mask covers."""
    return x.reshape((*x.shape[:first], mask.count, *x.shape[first + mask.rank :]))


@lowers("index.Tensor _unsafe_index.Tensor", when=_has_lone_mask_at_most, takes_complex=True, count=_count_of_mask)
def _index(call: Call, x: Tensor, given: list[Any]) -> Tensor:
    for first in _masks_in(given):
        return gather(_with_merged(x, first, given[first]), {first: places_of(given[first], call.shape[first])})
    order, indices = _advanced(x, given)
    return gather(x.permute(order), indices)


def _put_by_mask(x: Tensor, first: int, mask: Tensor, values: Tensor, accumulate: bool) -> Tensor:
    if first + mask.rank > x.rank or not all(map(are_equal, mask.shape, x.shape[first:])):
        x.writer.fail(IndexError, "The shape of the mask does not match the shape of the indexed tensor")
        return x
    rows = _with_merged(x, first, mask)
    shape = (*[1] * (rows.rank - values.rank), *values.shape)
    extra, shape = shape[: -rows.rank], shape[-rows.rank :]
    size = shape[first]
    wanted = rows.with_size(first, size)
    if any(n != 1 for n in extra) or not all(n == 1 or are_equal(n, m) for n, m in zip(shape, wanted, strict=True)):
        x.writer.fail(RuntimeError, "shape mismatch: the values cannot be broadcast to the indexing result")
        return x
    values = values.to(x.dtype).reshape(shape)
    if size == 1:
        values = values.reshape(values.with_size(first, *[1] * mask.rank))
        return mask.along(x.rank, *range(first, first + mask.rank)).where(x + values if accumulate else values, x)
    count = count_of(mask)
    message = "shape mismatch: {size} values cannot be broadcast to the {value} elements of a mask"
    x.writer.refuse(count.ne(size), count, RuntimeError, message, size)
    return scatter(rows, {first: places_of(mask, size)}, values, "add" if accumulate else None).reshape(x.shape)


@lowers("index_put _unsafe_index_put", when=_has_lone_mask_at_most, takes_complex=True)
def _index_put(_: Call, x: Tensor, given: list[Any], values: Tensor, accumulate: bool) -> Tensor:
    for first in _masks_in(given):
        return _put_by_mask(x, first, given[first].to(torch.bool), values, accumulate)
    order, indices = _advanced(x, given)
    extra = max(0, values.rank - len(gathered_shape(x.permute(order), indices)))
    result = scatter(x.permute(order), indices, values.reshape(values.shape[extra:]), "add" if accumulate else None)
    return result.permute(inverse(order))


@lowers("index_select", takes_complex=True)
def _index_select(call: Call, x: Tensor, dimension: int, index: Tensor) -> Tensor:
    x = _at_least_1d(x)
    index = checked(index, x.shape[dimension], IndexError, "index {value} out of range in self")
    return gather(x, {dimension % x.rank: index}).reshape(call.shape)


@lowers("take", takes_complex=True)
def _take(_: Call, x: Tensor, index: Tensor) -> Tensor:
    message = "out of range: tried to access index {value} on a tensor of {size} elements"
    return gather(x.reshape([x.count]), {0: checked(index, x.count, IndexError, message, True)})


@lowers("put", takes_complex=True)
def _put(_: Call, x: Tensor, index: Tensor, source: Tensor, accumulate: bool) -> Tensor:
    message = "out of range: tried to access index {value} on a tensor of {size} elements"
    places = checked(index, x.count, IndexError, message, True)
    return scatter(
        x.reshape([x.count]), {0: places}, source.reshape(index.shape), "add" if accumulate else None
    ).reshape(x.shape)


@lowers("embedding")
def _embedding(call: Call, weight: Tensor, index: Tensor, *_: Any) -> Tensor:
    return _index_select(call, weight, 0, index)


@lowers("embedding_dense_backward")
def _embedding_backward(call: Call, grad: Tensor, index: Tensor, rows: int, padding: int, by_frequency: bool) -> Tensor:
    grad = grad.widen()
    if by_frequency:
        counts = scatter(
            call.writer.full([rows], 0, grad.dtype), {0: index}, call.writer.full((), 1, grad.dtype), "add"
        )
        grad /= gather(counts, {0: index}).reshape((*index.shape, 1))
    places = index.eq(padding).where(-1, index) if padding >= 0 else index
    return scatter(call.writer.full(call.shape, 0, grad.dtype), {0: places}, grad, "add")


def _cropped(x: Tensor, shape: tuple[int, ...], but: int | None = None) -> Tensor:
    for dimension, size in enumerate(shape):
        x = x if dimension == but else x.narrow(dimension, 0, size)
    return x


def _as_vector(index: Tensor, x: Tensor, dimension: int) -> Tensor | None:
    """The one that an index was expanded from, if it so picks whole slices of the tensor."""
    others = [d for d in range(x.rank) if d != dimension]
    layout = index.layout
    if not layout or not all(is_same([layout.strides[d]], [0]) and index.shape[d] == x.shape[d] > 0 for d in others):
        return None
    for d in reversed(others):
        index = index.select(d, 0)
    return index


@lowers("gather", takes_complex=True)
def _gather(call: Call, x: Tensor, dimension: int, index: Tensor, _sparse_grad: bool) -> Tensor:
    if index.count == 0:
        return call.writer.full(call.shape, 0, x.dtype)
    x, index = _at_least_1d(x), _at_least_1d(index)
    if (vector := _as_vector(index, x, dimension % x.rank)) is not None:
        return gather(x, {dimension % x.rank: _bounded(vector, x, dimension, RuntimeError)}).reshape(call.shape)
    places = _bounded(index, x, dimension, RuntimeError)
    return gather_along(_cropped(x, index.shape, dimension % x.rank), dimension, places).reshape(call.shape)


def _reduce_into(
    x: Tensor, indices: dict[int, Tensor], values: Tensor, reduce: str | None, include_self: bool, batch: int = 0
) -> Tensor:
    op = _REDUCTIONS[reduce] if reduce else None
    if reduce == "mean":
        x = x.widen()
    if not include_self:
        start = extremes(x.dtype)[op == "minimum"] if op in ("minimum", "maximum") else int(op == "multiply")
        x = scatter(x, indices, x.writer.full((), start, x.dtype), batch=batch)
    result = scatter(x, indices, values, op, batch)
    if reduce != "mean":
        return result
    counts = scatter(x.like(int(include_self)), indices, x.writer.full((), 1, x.dtype), "add", batch).maximum(1)
    return result / counts if x.dtype.is_floating_point else result / counts - (result.fmod(counts) < 0)


@lowers("scatter.src scatter.value scatter.reduce scatter.value_reduce scatter_reduce.two", takes_scalars=True)
def _scatter(
    call: Call,
    x: Tensor,
    dimension: int,
    index: Tensor,
    source: Operand,
    reduce: str | None = None,
    include_self: bool = True,
) -> Tensor:
    if index.count == 0:
        return x
    x, index = _at_least_1d(x), _at_least_1d(index)
    dimension %= x.rank
    values = _cropped(source, index.shape) if isinstance(source, Tensor) and source.rank > 0 else source
    values = call.writer.full(index.shape, fitting(call, values), x.dtype)
    if (vector := _as_vector(index, x, dimension)) is not None:
        rows = {dimension: _bounded(vector, x, dimension, RuntimeError)}
        return _reduce_into(x, rows, values, reduce, include_self).reshape(call.shape)
    places = _bounded(index, x, dimension, RuntimeError)
    if index.with_size(dimension) != x.with_size(dimension):
        indices = {d: places if d == dimension else call.writer.iota(index.shape, d) for d in range(x.rank)}
        return _reduce_into(x, indices, values, reduce, include_self).reshape(call.shape)
    last = x.rank - 1
    x, places, values = (tensor.movedim(dimension, last) for tensor in (x, places, values))
    return (
        _reduce_into(x, {last: places}, values, reduce, include_self, last).movedim(last, dimension).reshape(call.shape)
    )


lowers("scatter_add", takes_complex=True)(functools.partial(_scatter, reduce="add"))


@lowers("index_copy index_reduce", takes_complex=True)
def _index_reduce(
    call: Call,
    x: Tensor,
    dimension: int,
    index: Tensor,
    source: Tensor,
    reduce: str | None = None,
    include_self: bool = True,
) -> Tensor:
    x, index = _at_least_1d(x), _at_least_1d(index)
    places = checked(index, x.shape[dimension], IndexError, "index {value} out of range in self")
    return _reduce_into(x, {dimension % x.rank: places}, source, reduce, include_self).reshape(call.shape)


@lowers("index_add", takes_complex=True)
def _index_add(call: Call, x: Tensor, dimension: int, index: Tensor, source: Tensor, alpha: Operand) -> Tensor:
    return _index_reduce(call, x, dimension, index, scaled(source, alpha), "add")


@lowers("index_fill.int_Scalar index_fill.int_Tensor", takes_complex=True, takes_scalars=True)
def _index_fill(call: Call, x: Tensor, dimension: int, index: Tensor, value: Operand) -> Tensor:
    x = _at_least_1d(x)
    places = _bounded(_at_least_1d(index), x, dimension, IndexError, True)
    return scatter(x, {dimension % x.rank: places}, call.writer.full((), fitting(call, value), x.dtype)).reshape(
        call.shape
    )
