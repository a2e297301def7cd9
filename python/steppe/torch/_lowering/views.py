"""Ops that rearrange elements: views, the updates of views that functionalization writes, and joins."""

import functools
import itertools
import math
from typing import Any

import torch

from steppe.torch._lowering.gathers import scatter
from steppe.torch._lowering.registry import Call, lowers
from steppe.torch._sizes import example_of
from steppe.torch._symbols import Layout, dense_order
from steppe.torch._tensor import Tensor, concatenate, stack_last

_moves = functools.partial(lowers, takes_complex=True)


def _row_major_strides(x: Tensor) -> list[int]:
    return [math.prod(x.shape[d + 1 :]) for d in range(x.rank)]


_moves(
    "view _unsafe_view _reshape_alias squeeze squeeze.dim squeeze.dims unsqueeze alias detach lift_fresh prims::view_of"
    " prims::squeeze prims::split_dim prims::collapse_view prims::reshape"
)(lambda call, x, *_: x.reshape(call.shape))
_moves("expand")(lambda call, x, *_: x.expand(call.shape))
_moves("prims::broadcast_in_dim")(lambda _, x, shape, dimensions: x.spread(shape, dimensions))
_moves("permute prims::transpose")(lambda _, x, order: x.permute([d % x.rank for d in order]))
_moves("t")(lambda _, x: x.permute(range(x.rank)[::-1]))
_moves("flip prims::rev")(lambda _, x, dimensions: x.flip([d % x.rank for d in dimensions]) if x.rank else x)
_moves("_conj")(lambda _, x: x.conj())
_moves("_neg_view")(lambda _, x: -x)
_moves("view_as_real")(lambda _, x: stack_last([x.part("real"), x.part("imag")]))
_moves("view_as_complex")(lambda _, x: x.select(-1, 0).with_imaginary(x.select(-1, 1)))


@lowers("view.dtype", when=lambda x, dtype: x.dtype.itemsize == dtype.itemsize and torch.bool not in (x.dtype, dtype))
def _view_as_type(_: Call, x: Tensor, dtype: torch.dtype) -> Tensor:
    return x.bitcast(dtype)


@_moves("transpose.int")
def _transpose(_: Call, x: Tensor, first: int, second: int) -> Tensor:
    order = list(range(x.rank))
    if order:
        order[first], order[second] = order[second], order[first]
    return x.permute(order)


def _taken(x: Tensor, dimension: int, start: int | None, end: int | None, step: int) -> tuple[int, int]:
    """The first element of a slice, and how many it has."""
    size = x.shape[dimension]

    def place(index: int) -> int:
        return max(index + size, 0) if index < 0 else size if index > size else index

    first, last = 0 if start is None else place(start), size if end is None else place(end)
    return first, (last - first + step - 1) // step if last > first else 0


@_moves("slice.Tensor")
def _slice(call: Call, x: Tensor, dimension: int, start: int | None, _end: int | None, step: int) -> Tensor:
    return x.narrow(dimension, _taken(x, dimension, start, None, step)[0], call.shape[dimension], step)


@_moves("select.int")
def _select(_: Call, x: Tensor, dimension: int, index: int) -> Tensor:
    size = x.shape[dimension]
    if not -size <= index < size:
        sizes = list(map(example_of, x.shape))
        raise IndexError(
            f"select(): index {example_of(index)} out of range for tensor of size {sizes} at dimension {dimension}"
        )
    return x.select(dimension, index + size if index < 0 else index)


@_moves("split.Tensor split_with_sizes unsafe_split.Tensor unsafe_split_with_sizes")
def _split(call: Call, x: Tensor, _sizes: Any, dimension: int) -> list[Tensor]:
    sizes = [layout.shape[dimension] for layout in call.layouts]
    return [x.narrow(dimension, end - size, size) for size, end in zip(sizes, itertools.accumulate(sizes), strict=True)]


@_moves("unbind.int")
def _unbind(call: Call, x: Tensor, dimension: int) -> list[Tensor | None]:
    return [x.select(dimension, i) if i in call.used else None for i in range(x.shape[dimension])]


@_moves("diagonal")
def _diagonal(call: Call, x: Tensor, offset: int, first: int, second: int) -> Tensor:
    strides = _row_major_strides(x)
    others = [stride for d, stride in enumerate(strides) if d not in (first % x.rank, second % x.rank)]
    start = offset * strides[second] if offset >= 0 else -offset * strides[first]
    return x.strided(call.shape, [*others, strides[first] + strides[second]], start)


@_moves("unfold")
def _unfold(call: Call, x: Tensor, dimension: int, _size: int, step: int) -> Tensor:
    if x.rank == 0:
        return x.expand(call.shape)
    strides = _row_major_strides(x)
    strides.append(strides[dimension])
    strides[dimension % x.rank] *= step
    return x.strided(call.shape, strides)


def _is_whole_storage(example: Any, *_: Any) -> bool:
    """Whether its elements, and no others, fill its storage. Symbols stand in as the powers of a prime."""
    layout = Layout.of(example)
    layout = layout.resolved({symbol: 7**i for i, symbol in enumerate(sorted(layout.symbols, key=str), 1)})
    return layout.offset == 0 and dense_order(layout.shape, layout.strides) is not None


def _storage(x: Tensor) -> Tensor:
    return x.permute(x.memory_order())


@_moves("as_strided", when=_is_whole_storage)
def _as_strided(_: Call, x: Tensor, shape: list[int], strides: list[int], offset: int | None) -> Tensor:
    return _storage(x).strided(shape, strides, offset or 0)


@_moves("as_strided_scatter", when=_is_whole_storage)
def _as_strided_scatter(
    call: Call, x: Tensor, source: Tensor, shape: list[int], strides: list[int], offset: int | None
) -> Tensor:
    order = dense_order(shape, strides)
    if order is not None and source.count == x.count:
        memory = source.permute(order)
    else:
        places = call.writer.full(shape, offset or 0, torch.int64)
        for dimension, stride in enumerate(strides):
            places += call.writer.iota(shape, dimension) * stride
        memory = scatter(_storage(x).reshape([x.count]), {0: places}, source.to(x.dtype))
    return memory.strided(x.shape, call.layouts[0].strides)


def _placed(x: Tensor, part: Tensor, dimension: int, start: int, step: int = 1) -> Tensor:
    count, size = part.shape[dimension], x.shape[dimension]
    if count in (0, size):
        return part if count else x
    if step == 1:
        starts = [x.writer.full((), start if d == dimension % x.rank else 0, torch.int64) for d in range(x.rank)]
        part = x.writer.unless_stopped(part.to(x.dtype), x.narrow(dimension, start, count))
        return x.writer.op("dynamic_update_slice", [x, part, *starts], x.dtype, x.shape)
    after = size - start - (count - 1) * step - 1
    is_new = x.writer.full([count], True, torch.bool).pad(0, start, after, False, step - 1)
    return is_new.along(x.rank, dimension % x.rank).where(part.to(x.dtype).pad(dimension, start, after, 0, step - 1), x)


@_moves("slice_scatter")
def _slice_scatter(
    _: Call, x: Tensor, source: Tensor, dimension: int, start: int | None, end: int | None, step: int
) -> Tensor:
    return _placed(x, source, dimension, _taken(x, dimension, start, end, step)[0], step)


@_moves("select_scatter")
def _select_scatter(_: Call, x: Tensor, source: Tensor, dimension: int, index: int) -> Tensor:
    return _placed(x, source.reshape(x.with_size(dimension, 1)), dimension, index % x.shape[dimension])


@_moves("slice_backward")
def _slice_backward(call: Call, grad: Tensor, _shape: Any, dimension: int, start: int, end: int, step: int) -> Tensor:
    zeros = call.writer.full(call.shape, 0, grad.dtype)
    first, count = _taken(zeros, dimension, start, end, step)
    after = call.shape[dimension] - 1 - first - (count - 1) * step
    return grad.pad(dimension, first, after, 0, step - 1) if count else zeros


@_moves("select_backward")
def _select_backward(call: Call, grad: Tensor, _shape: Any, dimension: int, index: int) -> Tensor:
    return _select_scatter(call, call.writer.full(call.shape, 0, grad.dtype), grad, dimension, index)


@_moves("diagonal_scatter")
def _diagonal_scatter(call: Call, x: Tensor, source: Tensor, offset: int, first: int, second: int) -> Tensor:
    first, second = first % x.rank, second % x.rank
    row = source.to(x.dtype).pad(-1, max(offset, 0), x.shape[second] - source.shape[-1] - max(offset, 0))
    row = row.movedim(-1, second - (second > first)).reshape(x.with_size(first, 1))
    return (call.writer.iota(x.shape, second) - call.writer.iota(x.shape, first)).eq(offset).where(row, x)


@_moves("unfold_backward")
def _unfold_backward(call: Call, grad: Tensor, _shape: Any, dimension: int, size: int, step: int) -> Tensor:
    if not call.shape:
        return grad.sum(range(grad.rank))
    dimension %= len(call.shape)
    windows = (grad.shape[dimension], size)
    places = call.writer.iota(windows, 0) * step + call.writer.iota(windows, 1)
    zeros = call.writer.full(call.shape, 0, grad.dtype)
    return scatter(zeros, {dimension: places}, grad.movedim(-1, dimension + 1), "add")


@_moves("cat prims::cat")
def _cat(call: Call, tensors: list[Tensor], dimension: int) -> Tensor:
    pieces = [x.to(call.dtype) for x in tensors if x.count > 0]
    return concatenate(pieces, dimension) if pieces else call.writer.full(call.shape, 0, call.dtype)


@_moves("stack")
def _stack(call: Call, tensors: list[Tensor], dimension: int) -> Tensor:
    shape = list(call.shape)
    shape[dimension] = 1
    return _cat(call, [x.reshape(shape) for x in tensors], dimension)


@_moves("repeat")
def _repeat(call: Call, x: Tensor, repeats: list[int]) -> Tensor:
    sizes = [1] * (len(repeats) - x.rank) + list(x.shape)
    pairs = [n for pair in zip(repeats, sizes, strict=True) for n in pair]
    return x.reshape(sizes).spread(pairs, range(1, len(pairs), 2)).reshape(call.shape)


@_moves("roll")
def _roll(_: Call, x: Tensor, shifts: list[int], dimensions: list[int]) -> Tensor:
    rolled = x if dimensions else x.reshape([x.count])
    for shift, dimension in zip(shifts, dimensions or [0], strict=True) if x.count > 1 else ():
        size = rolled.shape[dimension]
        cut = size - shift % size
        rolled = concatenate([rolled.narrow(dimension, cut, size - cut), rolled.narrow(dimension, 0, cut)], dimension)
    return rolled.reshape(x.shape)
