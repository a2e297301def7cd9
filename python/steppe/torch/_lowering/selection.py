"""Ops whose results have a size that data decides: masks, distinct values, counts and repeats.

Each has two functions. One counts, in a part of its own. The other then sees that count as a size that varies.
"""

import math
from typing import Any

import torch

from steppe.torch._lowering.gathers import gather, scatter
from steppe.torch._lowering.reductions import running
from steppe.torch._lowering.registry import Call, lowers
from steppe.torch._sizes import are_equal
from steppe.torch._tensor import DType, Tensor, broadcast_shapes, stack_last

_WORD_BITS = 32


def _flat(x: Tensor) -> Tensor:
    return x.reshape([x.count])


def _counter_type(largest: int) -> DType:
    return torch.int32 if largest < 1 << 30 else torch.int64


def count_of(chosen: Tensor) -> Tensor:
    return _flat(chosen).to(torch.bool).to(_counter_type(chosen.count)).sum([0])


def _ranks_of(chosen: Tensor) -> Tensor:
    """For each element of a vector, how many are chosen up to it, less one."""
    return running(chosen.to(_counter_type(chosen.count)), 0, "add", 0) - 1


def _place_of_bit(words: Tensor, rank: Tensor) -> Tensor:
    """Of the set bit that has so many below it."""
    place = rank.like(0)
    for width in (16, 8, 4, 2, 1):
        below = (words & (1 << width) - 1).apply("popcnt")
        is_above = rank >= below
        rank, place = is_above.where(rank - below, rank), is_above.where(place + width, place)
        words = is_above.where(words.apply("shift_right_logical", words.like(width)), words)
    return place


def places_of(chosen: Tensor, size: int) -> Tensor:
    """Of the first so many chosen elements, in row-major order. Any after the last are unspecified.

    The mask is packed into words, so what has to run in order is done only once for each word and for each result.
    """
    writer, dtype = chosen.writer, _counter_type(chosen.count)
    if chosen.count == 0:
        return writer.full([size], 0, dtype)
    count = (chosen.count + _WORD_BITS - 1) // _WORD_BITS
    bits = _flat(chosen).to(torch.bool).pad(0, 0, count * _WORD_BITS - chosen.count).reshape([count, _WORD_BITS])
    shifts = writer.iota([_WORD_BITS], dtype=torch.int32)
    words = bits.where(shifts.like(1).apply("shift_left", shifts), 0).reduce("or", 0, [1])
    counts = words.apply("popcnt").to(dtype)
    starts = running(counts, 0, "add", 0) - counts
    firsts = scatter(
        writer.full([size], 0, dtype), {0: counts.eq(0).where(-1, starts)}, writer.iota([count], dtype=dtype)
    )
    owners = running(firsts, 0, "maximum", 0)
    ranks = writer.iota([size], dtype=dtype) - gather(starts, {0: owners})
    return owners * _WORD_BITS + _place_of_bit(gather(words, {0: owners}), ranks.to(torch.int32))


def _coordinates_of(places: Tensor, shape: tuple[int, ...]) -> list[Tensor]:
    coordinates = []
    for size in reversed(shape[1:]):
        rest = places / size
        coordinates.append(places - rest * size)
        places = rest
    return [places, *reversed(coordinates)]


@lowers("nonzero", takes_complex=True, count=lambda _, x: count_of(x))
def _nonzero(call: Call, x: Tensor) -> Tensor:
    if x.rank == 0 or x.count == 0:
        return call.writer.full(call.shape, 0, torch.int64)
    return stack_last([i.to(torch.int64) for i in _coordinates_of(places_of(x, call.shape[0]), x.shape)])


@lowers("nonzero_static", takes_complex=True)
def _nonzero_static(call: Call, x: Tensor, _size: int, fill: int) -> Tensor:
    return (call.writer.iota(call.shape) < count_of(x)).where(_nonzero(call, x), fill)


def _broadcast(x: Tensor, mask: Tensor) -> list[Tensor]:
    return [_flat(y.expand(broadcast_shapes(x.shape, mask.shape))) for y in (x, mask)]


@lowers("masked_select", takes_complex=True, count=lambda _, x, mask: count_of(_broadcast(x, mask)[1]))
def _masked_select(call: Call, x: Tensor, mask: Tensor) -> Tensor:
    values, chosen = _broadcast(x, mask)
    return gather(values, {0: places_of(chosen, call.shape[0])})


@lowers("masked_scatter_backward", takes_complex=True)
def _masked_scatter_backward(call: Call, grad: Tensor, mask: Tensor, _sizes: list[int]) -> Tensor:
    values, chosen = _broadcast(grad, mask)
    places = places_of(chosen, math.prod(call.shape))
    return (call.writer.iota(places.shape) < count_of(chosen)).where(gather(values, {0: places}), 0).reshape(call.shape)


@lowers("masked_scatter", takes_complex=True)
def _masked_scatter(call: Call, x: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    ranks = _ranks_of(_broadcast(x, mask)[1])
    message = "Number of elements of source < number of ones in mask"
    call.writer.refuse(ranks >= source.count, ranks, RuntimeError, message)
    return mask.where(gather(_flat(source), {0: ranks}).reshape(call.shape), x)


def _runs(x: Tensor, dimension: int | None) -> tuple[Tensor, int, Tensor]:
    """The tensor and the dimension that is walked, and whether each slice along it starts a run of equal ones."""
    x, dimension = (_flat(x), 0) if dimension is None else (x, dimension % x.rank)
    differs = x.ne(x.pad(dimension, 1, -1)) if x.count else x.ne(x)
    starts = differs.reduce("or", False, [d for d in range(x.rank) if d != dimension])
    return x, dimension, starts | x.writer.iota(starts.shape).eq(0)


def _has_slices(x: Any, _inverse: bool, _counts: bool, dimension: int | None) -> bool:
    return dimension is None or all(not isinstance(size, int) or size > 0 for size in x.shape)


@lowers("unique_consecutive", when=_has_slices, count=lambda _, x, *rest: count_of(_runs(x, rest[-1])[2]))
def _unique_consecutive(
    call: Call, x: Tensor, has_inverse: bool, has_counts: bool, given: int | None
) -> list[Tensor | None]:
    x, dimension, starts = _runs(x, given)
    size = call.shape[dimension]
    places = places_of(starts, size)
    inverse, counts = (call.writer.full(layout.shape, 0, torch.int64) for layout in call.layouts[1:])
    if x.count and (has_inverse or given is not None):
        inverse = _ranks_of(starts).reshape(inverse.shape)
    if x.count and (has_counts or given is not None):
        counts = places.pad(0, -1, 1, x.shape[dimension]) - places
    return [gather(x, {dimension: places}), inverse, counts]


def _bins(call: Call, x: Tensor, _weights: Tensor | None, least: int) -> Tensor:
    call.writer.refuse(x < 0, x, RuntimeError, "bincount only supports 1-d non-negative integral inputs")
    return (x.to(torch.int64).reduce("maximum", -1, [0]) + 1).maximum(least)


@lowers("bincount", when=lambda x, *_: not x.is_floating_point() and x.dim() == 1, count=_bins)
def _bincount(call: Call, x: Tensor, weights: Tensor | None, _least: int) -> Tensor:
    if weights is not None and not (weights.rank == 1 and are_equal(weights.count, x.count)):
        call.writer.fail(RuntimeError, "weights should be 1-d and have the same length as input")
        weights = None
    terms = call.writer.full((), 1, call.dtype) if weights is None else weights
    return scatter(call.writer.full(call.shape, 0, call.dtype), {0: x}, terms, "add")


def _total(call: Call, repeats: Tensor, _size: int | None = None) -> Tensor:
    call.writer.refuse(repeats < 0, repeats, RuntimeError, "repeats can not be negative")
    return repeats.to(torch.int64).sum([0])


@lowers("repeat_interleave.Tensor", when=lambda x, _: x.dtype in (torch.int32, torch.int64), count=_total)
def _repeat_interleave(call: Call, repeats: Tensor, given_size: int | None) -> Tensor:
    if given_size is not None:
        total = _total(call, repeats)
        message = "Invalid input! In `repeat_interleave`, the `output_size` argument ({size}) must be the sum ({value})"
        call.writer.refuse(total.ne(given_size), total, RuntimeError, message, given_size)
    if repeats.count == 0:
        return call.writer.full(call.shape, 0, call.dtype)
    ends = running(repeats.to(torch.int64), 0, "add", 0)
    steps = scatter(call.writer.full(call.shape, 0, call.dtype), {0: ends}, repeats.like(1), "add")
    return running(steps, 0, "add", 0)
