"""Sorting, selecting by rank, and searching in sorted tensors."""

from typing import Any

import torch

from steppe.torch._lowering.gathers import gather, gather_along
from steppe.torch._lowering.pointwise import common_type, signed_bits
from steppe.torch._lowering.reductions import extreme_and_place, running
from steppe.torch._lowering.registry import Call, lowers
from steppe.torch._tensor import Operand, Tensor, extremes


def _key(x: Tensor, is_descending: bool) -> Tensor:
    """Integers in the wanted order. The two zeros tie, and NaN is the greatest."""
    if x.dtype.is_floating_point:
        x = x.widen()
        size = signed_bits(x.abs())
        x = x.isnan().where(extremes(size.dtype)[1], (x < 0).where(-size, size))
    return ~x if is_descending else x


def _sorted(x: Tensor, dimension: int, is_descending: bool) -> list[Tensor]:
    x = x.reshape(x.shape or [1])
    dimension %= x.rank
    places = x.writer.op("iota", [], torch.int64, x.shape, iota_dimension=dimension)
    operands = [_key(x, is_descending), x, places]
    return x.writer.variadic(
        "sort",
        operands,
        [(operand.dtype, x.shape) for operand in operands],
        lambda a, b, *_: [a < b],
        [operand.dtype for operand in operands for _ in range(2)],
        dimension=dimension,
        is_stable=True,
    )[1:]


def _shaped(call: Call, results: list[Tensor]) -> list[Tensor]:
    return [result.reshape(call.shape) for result in results]


lowers("sort")(lambda call, *arguments: _shaped(call, _sorted(*arguments)))
lowers("sort.stable")(lambda call, x, _stable, *arguments: _shaped(call, _sorted(x, *arguments)))


@lowers("topk")
def _topk(call: Call, x: Tensor, count: int, dimension: int, is_largest: bool, _is_sorted: bool) -> list[Tensor]:
    rows = x.reshape(x.shape or [1]).movedim(dimension, -1)
    key, shape = _key(rows, not is_largest), rows.with_size(-1, count if x.rank else 1)
    if shape[-1] == 1:
        places = extreme_and_place(key, -1, True)[1]
    else:
        places = call.writer.variadic("chlo.top_k", [key], [(key.dtype, shape), (torch.int32, shape)], k=shape[-1])[1]
    return _shaped(call, [result.movedim(-1, dimension) for result in (gather_along(rows, -1, places), places)])


@lowers("kthvalue")
def _kthvalue(call: Call, x: Tensor, rank: int, dimension: int, _keepdim: bool) -> list[Tensor]:
    return _shaped(call, [result.narrow(dimension, rank - 1, 1) for result in _sorted(x, dimension, False)])


def _medians(name: str, skips_nan: bool) -> None:
    @lowers(f"{name}.dim")
    def along(call: Call, x: Tensor, dimension: int, _keepdim: bool = False) -> list[Tensor]:
        x = x.reshape(x.shape or [1])
        numbers = x.eq(x).to(torch.int64).sum([dimension], keepdim=True)
        middle = (numbers.eq(0).where(x.shape[dimension], numbers) - 1) / 2
        # NaNs come last, in their own order.
        rank = middle if skips_nan else numbers.eq(x.shape[dimension]).where(middle, numbers)
        return _shaped(call, [gather_along(result, dimension, rank) for result in _sorted(x, dimension, False)])

    lowers(name, when=lambda x: not any(isinstance(n, int) and n == 0 for n in x.shape))(
        lambda call, x: along(call, x.reshape([x.count]), 0)[0]
    )


_medians("median", False)
_medians("nanmedian", True)


@lowers("mode")
def _mode(call: Call, x: Tensor, dimension: int, _keepdim: bool) -> list[Tensor]:
    """The least of the most frequent values, and its last place."""
    values, places = (y.movedim(dimension, -1) for y in _sorted(x, dimension, False))
    positions = call.writer.iota(values.shape, -1)
    starts = running(values.eq(values.pad(-1, 1, -1)).where(0, positions), -1, "maximum", 0)
    lengths = positions - starts
    end = lengths.eq(lengths.amax([-1], keepdim=True)).where(positions, values.shape[-1]).amin([-1], keepdim=True)
    return _shaped(call, [gather_along(y, -1, end) for y in (values, places)])


def search(sequence: Tensor, values: Tensor, right: bool) -> Tensor:
    size, batch = sequence.shape[-1], sequence.rank - 1
    dtype = torch.int32 if size < 1 << 30 else torch.int64
    low, high = (values.writer.full(values.shape, end, dtype) for end in (0, size))
    for _ in range(next(bits for bits in range(64) if size < 1 << bits)):
        middle = (low + high).apply("shift_right_logical", low.like(1))
        element = gather(sequence, {batch: middle}, batch)
        is_after = (low < high) & ~(element > values if right else element >= values)
        low, high = is_after.where(middle + 1, low), is_after.where(high, middle)
    return low


@lowers("searchsorted.Tensor searchsorted.Scalar", takes_scalars=True)
def _searchsorted(
    call: Call, sequence: Tensor, given: Operand, _narrow: Any, right: bool, side: str | None, sorter: Tensor | None
) -> Tensor:
    dtype = common_type(sequence, given)
    values = call.writer.full(call.shape, given, dtype)
    sequence = sequence.to(dtype) if sorter is None else gather_along(sequence.to(dtype), -1, sorter)
    return search(sequence, values, right or side == "right")


@lowers("bucketize.Tensor bucketize.Scalar", takes_scalars=True)
def _bucketize(call: Call, values: Operand, boundaries: Tensor, is_narrow: bool, right: bool) -> Tensor:
    return _searchsorted(call, boundaries, values, is_narrow, right, None, None)
