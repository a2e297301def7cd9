"""Reductions over runs of consecutive rows: bags of embeddings, and `segment_reduce`."""

import math
from typing import Any

import torch

from steppe.torch._lowering.gathers import checked, gather, scatter
from steppe.torch._lowering.reductions import running
from steppe.torch._lowering.registry import Call, lowers
from steppe.torch._tensor import Number, Tensor

_SUM, _MEAN, _MAX = range(3)
_OPS = {"sum": "add", "mean": "add", "prod": "multiply", "max": "maximum", "min": "minimum"}
_IDENTITIES = {"sum": 0, "mean": 0, "prod": 1, "max": -math.inf, "min": math.inf}


def _owners(starts: Tensor, rows: int) -> Tensor:
    """For each row, the last of the runs that start at or before it, or else -1. Both lie along the last dimension."""
    last = starts.rank - 1
    marks = starts.writer.full(starts.with_size(last, rows), 0, torch.int64)
    return running(scatter(marks, {last: starts}, starts.like(1), "add", last), last, "add", 0) - 1


def _column(x: Tensor) -> Tensor:
    return x.reshape((*x.shape, 1))


def _bags(indices: Tensor, offsets: Tensor, padding: int) -> Tensor:
    """A row of padding is in the bag -1."""
    owners = _owners(offsets, indices.shape[0])
    return indices.eq(padding).where(-1, owners) if padding >= 0 else owners


def _counts(places: Tensor, size: int) -> Tensor:
    return scatter(places.writer.full([size], 0, torch.int64), {0: places}, places.like(1), "add")


def _fitted(x: Tensor, layout: Any) -> Tensor:
    """Eager leaves some of what it saves for the backward pass empty, or with a spare element."""
    return x.pad(0, 0, layout.shape[0] - x.shape[0])


@lowers("_embedding_bag _embedding_bag_forward_only", when=lambda _, indices, *_rest: indices.dim() == 1)
def _embedding_bag(call: Call, weight: Tensor, indices: Tensor, offsets: Tensor, *options: Any) -> list[Tensor]:
    _by_frequency, mode, _is_sparse, factors, _has_last_offset, padding = options
    writer, length = call.writer, indices.shape[0]
    message = "Index {value} of input takes a value which is not in the valid range [0, {size})"
    rows = gather(weight, {0: checked(indices, weight.shape[0], RuntimeError, message)}).widen()
    earlier = offsets.pad(0, 1, -1)
    is_bad = (offsets < earlier) | (offsets > length) | (writer.iota(offsets.shape).eq(0) & offsets.ne(0))
    writer.refuse(
        is_bad, offsets, RuntimeError, "offsets must rise from 0 to at most {size}, but one is {value}", length
    )
    bags = _bags(indices, offsets, padding)
    sizes = _counts(bags, call.shape[0])
    chosen = None
    if mode == _MAX:
        # A NaN counts only at the start of a bag, and the first of equal rows wins.
        positions = writer.iota([length])
        starts = scatter(sizes.like(length), {0: bags}, positions, "minimum")
        is_ignored = rows.isnan() & _column(positions.ne(gather(starts, {0: bags})))
        best = scatter(
            writer.full(call.shape, -math.inf, rows.dtype), {0: bags}, is_ignored.where(-math.inf, rows), "maximum"
        )
        wins = rows.eq(gather(best, {0: bags})) | (rows.isnan() & ~is_ignored)
        first = scatter(
            writer.full(call.shape, length, torch.int64), {0: bags}, wins.where(_column(positions), length), "minimum"
        )
        is_empty = _column(sizes.eq(0))
        output, chosen = is_empty.where(0, best), is_empty.where(0, gather(indices, {0: first}))
    else:
        terms = rows if factors is None else rows * _column(factors)
        output = scatter(writer.full(call.shape, 0, rows.dtype), {0: bags}, terms, "add")
        output = output / _column(sizes.maximum(1)) if mode == _MEAN else output
    saved = [_fitted(_owners(offsets, length), call.layouts[1]), _fitted(sizes, call.layouts[2])]
    return [output, *saved, chosen if chosen is not None else writer.full(call.layouts[3].shape, 0, torch.int64)]


@lowers("_embedding_bag_backward", when=lambda *arguments: not (arguments[7] or arguments[9]))
def _embedding_bag_backward(call: Call, grad: Tensor, indices: Tensor, offsets: Tensor, *rest: Any) -> Tensor:
    _owners_given, _sizes, chosen, _rows, _by_frequency, mode, _is_sparse, factors, padding = rest
    grad, count = grad.widen(), grad.shape[0]
    bags = _bags(indices, offsets, padding)
    sizes = _column(_counts(bags, count))
    zeros = call.writer.full(call.shape, 0, grad.dtype)
    if mode == _MAX:
        return scatter(zeros, {0: sizes.eq(0).where(-1, chosen), 1: call.writer.iota(grad.shape, 1)}, grad, "add")
    terms = gather(grad / sizes.maximum(1) if mode == _MEAN else grad, {0: bags})
    terms = terms if factors is None else terms * _column(factors)
    return scatter(zeros, {0: ((bags < 0) | (bags >= count)).where(-1, indices)}, terms, "add")


@lowers("_embedding_bag_per_sample_weights_backward")
def _factors_backward(_: Call, grad: Tensor, weight: Tensor, indices: Tensor, offsets: Tensor, *rest: Any) -> Tensor:
    bags = _bags(indices, offsets, rest[-1])
    products = (gather(grad, {0: bags}).widen() * gather(weight, {0: indices})).sum([1])
    return ((bags < 0) | (bags >= grad.shape[0])).where(0, products)


class _Segments:
    def __init__(self, data: Tensor, lengths: Tensor | None, offsets: Tensor | None, axis: int) -> None:
        self._axis = axis % data.rank
        if offsets is None:
            assert lengths is not None
            offsets = running(lengths.to(torch.int64), -1, "add", 0).pad(-1, 1, 0)
        count = offsets.shape[-1] - 1
        lengths = offsets.narrow(-1, 1, count) - offsets.narrow(-1, 0, count)
        self.lengths = lengths.along(data.rank, *range(lengths.rank))
        self._owners = _owners(offsets, data.shape[axis])
        self.is_owned = ((self._owners >= 0) & (self._owners < count)).along(data.rank, *range(lengths.rank))
        self._shape = data.with_size(axis, count)

    def combine(self, values: Tensor, op: str, initial: Number) -> Tensor:
        start = values.writer.full(self._shape, initial, values.dtype)
        return scatter(start, {self._axis: self._owners}, values, op, self._axis)

    def spread(self, values: Tensor) -> Tensor:
        return gather(values, {self._axis: self._owners}, self._axis)


@lowers("segment_reduce", when=lambda _data, _reduce, _lengths, indices, *_: indices is None)
def _segment_reduce(call: Call, data: Tensor, reduce: str, lengths: Tensor | None, *rest: Any) -> Tensor:
    _indices, offsets, axis, is_unchecked, initial = rest
    if offsets is None and lengths is not None and not is_unchecked:
        call.writer.refuse(lengths < 0, lengths, RuntimeError, "lengths contains negative value!")
        total, message = lengths.sum([-1]), "segment_reduce(): Expected all rows of lengths to sum to {size}"
        call.writer.refuse(total.ne(data.shape[axis]), total, RuntimeError, message, data.shape[axis])
    segments = _Segments(data, lengths, offsets, axis)
    result = segments.combine(data.widen(), _OPS[reduce], _IDENTITIES[reduce] if initial is None else initial)
    if reduce != "mean":
        return result
    return result / (segments.lengths if initial is None else segments.lengths.maximum(1))


@lowers("_segment_reduce_backward")
def _segment_reduce_backward(_: Call, grad: Tensor, output: Tensor, data: Tensor, reduce: str, *rest: Any) -> Tensor:
    lengths, offsets, axis, initial = rest
    segments, grad, data = _Segments(data, lengths, offsets, axis), grad.widen(), data.widen()
    result = segments.spread(grad / segments.lengths if reduce == "mean" else grad)
    if reduce in ("max", "min"):
        wins = data.isnan() | data.eq(segments.spread(output))
        # Eager shares only a positive gradient among equal elements.
        ties = segments.spread(segments.combine(wins.to(grad.dtype), "add", 0))
        result = wins.where((result > 0).where(result / ties, result), 0)
    elif reduce == "prod":
        # Neither a zero nor a NaN can be divided out again.
        zeros, nans = (
            segments.spread(segments.combine(x.to(torch.int64), "add", 0)) - x for x in (data.eq(0), data.isnan())
        )
        is_special = data.eq(0) | data.isnan()
        others = segments.spread(
            segments.combine(is_special.where(1, data), "multiply", 1 if initial is None else initial)
        )
        others = (nans > 0).where(math.nan, others * zeros.eq(0))
        result *= is_special.where(others, segments.spread(output).widen() / data)
    return segments.is_owned.where(result, 0)
