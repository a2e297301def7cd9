"""Sums, extremes, norms, scans and softmax."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from steppe.torch._lowering.pointwise import power
from steppe.torch._lowering.registry import Call, lowers
from steppe.torch._sizes import Size, example_of
from steppe.torch._tensor import DType, Number, Tensor, extremes, widened

# One float32 sum of more terms than this loses digits that eager, which sums in a cascade, keeps.
_LONGEST_PLAIN_SUM = 1 << 16
_BLOCK = 1 << 12


def dimensions_of(x: Tensor, given: int | Sequence[int] | None) -> list[int]:
    """None and the empty list stand for all."""
    if given is None or given == [] or x.rank == 0:
        return list(range(x.rank))
    return sorted(d % x.rank for d in ([given] if isinstance(given, int) else given))


def total(x: Tensor, dimensions: Sequence[int]) -> Tensor:
    """The sum, with its dimensions kept. A long one is a sum of sums."""
    sizes = [x.shape[d] for d in dimensions]
    count = math.prod(sizes)
    # One that varies is cut up sooner, so that it can grow without a new plan.
    is_near = isinstance(count, Size) and 4 * example_of(count) > _LONGEST_PLAIN_SUM
    if x.dtype != torch.float32 or (not is_near and count <= _LONGEST_PLAIN_SUM):
        return x.sum(dimensions, keepdim=True)
    outer = next(d for d in dimensions if x.shape[d] > 1)
    size = x.shape[outer]
    rows = min(example_of(size), max(1, _BLOCK * example_of(size) // example_of(count)))
    if rows == 1:
        partial = total(x, [d for d in dimensions if d != outer])
    else:
        # So that one plan serves whatever is left over.
        if isinstance(size, Size):
            size = (size + rows - 1) // rows * rows
            x = x.pad(outer, 0, size - x.shape[outer])
        whole = size // rows * rows
        blocks = x.narrow(outer, 0, whole).reshape(x.with_size(outer, size // rows, rows))
        partial = blocks.sum([d + 1 for d in dimensions if d >= outer], keepdim=True)
        partial = partial.reshape(partial.with_size(outer + 1))
        if whole < size:
            return total(partial, [outer]) + x.narrow(outer, whole, size - whole).sum(dimensions, keepdim=True)
    return total(partial, [outer])


def mean(x: Tensor, dimensions: Sequence[int], correction: Number = 0) -> Tensor:
    count, lost = math.prod(x.shape[d] for d in dimensions), correction.real
    return total(x, dimensions) / max(count - (int(lost) if float(lost).is_integer() else lost), 0)


def mean_and_variance(x: Tensor, dimensions: Sequence[int], correction: Number = 0) -> tuple[Tensor, Tensor]:
    center = mean(x, dimensions)
    deviation = x - center
    return center, mean(deviation * deviation, dimensions, correction)


def _reduction(names: str, **properties: Any) -> Callable[[Callable[[Tensor, list[int]], Tensor]], None]:
    """For ops whose second argument, if they have dimensions, lists them. The input is taken in the result's type."""

    def register(formula: Callable[[Tensor, list[int]], Tensor]) -> None:
        def lower(call: Call, x: Tensor, given: Any = None, *_: Any) -> Tensor:
            dimensions = dimensions_of(x, given if isinstance(given, int | list) else None)
            return formula(x.to(call.dtype).widen(), dimensions).reshape(call.shape)

        lowers(names, **properties)(lower)

    return register


_reduction("sum sum.dim_IntList", takes_complex=True)(total)
_reduction("mean mean.dim", takes_complex=True)(mean)
_reduction("nansum")(lambda x, dimensions: total(x.isnan().where(0, x), dimensions))
_reduction("prod prod.dim_int")(lambda x, dimensions: x.reduce("multiply", 1, dimensions))
_reduction("amax max")(lambda x, dimensions: _with_elements(x, dimensions, RuntimeError).amax(dimensions))
_reduction("amin min")(lambda x, dimensions: _with_elements(x, dimensions, RuntimeError).amin(dimensions))
lowers("prims::sum", takes_complex=True)(
    lambda call, x, dimensions, *_: total(x.widen(), dimensions).reshape(call.shape)
)


def _with_elements(x: Tensor, dimensions: Sequence[int], error: type[Exception]) -> Tensor:
    """Where data decides a size, tracing could not see that it is zero."""
    if any(x.shape[d] == 0 for d in dimensions):
        x.writer.fail(error, "Expected reduction dim to have non-zero size, as the operation has no identity")
    return x


def _logical(names: str, op: str, initial: bool) -> None:
    @lowers(names, takes_complex=True)
    def lower(call: Call, x: Tensor, given: Any = None, *_: Any) -> Tensor:
        return x.to(torch.bool).reduce(op, initial, [] if given == [] else dimensions_of(x, given)).reshape(call.shape)


_logical("any any.dim any.dims", "or", False)
_logical("all all.dim all.dims", "and", True)


def extreme_and_place(x: Tensor, dimension: int, is_largest: bool) -> tuple[Tensor, Tensor]:
    """The first of equal elements wins, and a NaN beats all others."""
    best = x.amax([dimension], keepdim=True) if is_largest else x.amin([dimension], keepdim=True)
    dtype = torch.int32 if x.shape[dimension] < 1 << 31 else torch.int64
    places = (x.eq(best) | x.isnan()).where(x.writer.iota(x.shape, dimension, dtype), extremes(dtype)[1])
    return best, places.amin([dimension], keepdim=True)


def _extremes(name: str, is_largest: bool) -> None:
    @lowers(f"{name}.dim")
    def with_places(call: Call, x: Tensor, dimension: int | None, _keepdim: bool) -> list[Tensor]:
        if dimension is None or x.rank == 0:
            x, dimension = x.reshape([x.count]), 0
        results = extreme_and_place(_with_elements(x, [dimension], IndexError), dimension, is_largest)
        return [result.reshape(call.shape) for result in results]

    lowers(f"arg{name}")(lambda *arguments: with_places(*arguments)[1])


_extremes("max", True)
_extremes("min", False)


@lowers("var_mean.correction")
def _var_mean(
    call: Call, x: Tensor, given: list[int] | None, correction: Number | None, _keepdim: bool
) -> list[Tensor]:
    center, variance = mean_and_variance(x.widen(), dimensions_of(x, given), 1 if correction is None else correction)
    return [variance.reshape(call.shape), center.reshape(call.shape)]


@lowers("std_mean.correction")
def _std_mean(call: Call, x: Tensor, *rest: Any) -> list[Tensor]:
    """On the CPU eager takes the variance in float64, where the square of no float32 overflows or vanishes."""
    variance, center = _var_mean(call, x.to(call.writer.finest(x.dtype)), *rest)
    return [variance.sqrt(), center]


lowers("var.correction")(lambda *arguments: _var_mean(*arguments)[0])
lowers("std.correction")(lambda *arguments: _std_mean(*arguments)[0])


def vector_norm(x: Tensor, order: float, dimensions: Sequence[int]) -> Tensor:
    sizes = x.widen().abs()
    if math.isinf(order):
        norm = sizes.amax(dimensions) if order > 0 else sizes.amin(dimensions)
    elif order == 0:
        norm = total(sizes.ne(0).to(sizes.dtype), dimensions)
    else:
        norm = power(total(power(sizes, order), dimensions), 1 / order)
    return norm.reshape([size for d, size in enumerate(x.shape) if d not in dimensions])


@lowers("linalg_vector_norm", takes_complex=True)
def _vector_norm(call: Call, x: Tensor, order: float, given: list[int] | None, _keepdim: bool, dtype: DType) -> Tensor:
    return vector_norm(x.to(dtype or x.dtype), order, dimensions_of(x, given)).reshape(call.shape)


def _scan(
    inputs: list[Tensor], dimension: int, initials: list[Number], combine: Callable[..., list[Tensor]]
) -> list[Tensor]:
    x = inputs[0]
    if x.rank == 0 or x.count == 0:
        return inputs
    window = [size if d == dimension % x.rank else 1 for d, size in enumerate(x.shape)]
    return x.writer.variadic(
        "reduce_window",
        [*inputs, *(x.writer.full((), initial, y.dtype) for initial, y in zip(initials, inputs, strict=True))],
        [(y.dtype, y.shape) for y in inputs],
        combine,
        [y.dtype for y in inputs] * 2,
        window_dimensions=window,
        padding=[n for size in window for n in (size - 1, 0)],
    )


def running(x: Tensor, dimension: int, op: str, initial: Number) -> Tensor:
    return _scan([x], dimension, [initial], lambda a, b: [a.apply(op, b)])[0]


def _accumulating(x: Tensor, dtype: DType) -> Tensor:
    """On the CPU eager carries a scan of float32 in float64."""
    return x.to(dtype).to(x.writer.finest(dtype) if dtype == torch.float32 else widened(dtype))


lowers("cumsum")(lambda call, x, dimension, _: running(_accumulating(x, call.dtype), dimension, "add", 0))
lowers("cumprod")(lambda call, x, dimension, _: running(_accumulating(x, call.dtype), dimension, "multiply", 1))


@lowers("logcumsumexp")
def _logcumsumexp(call: Call, x: Tensor, dimension: int) -> Tensor:
    def combine(a: Tensor, b: Tensor) -> list[Tensor]:
        high, low = a.maximum(b), a.minimum(b)
        return [(low.eq(high) & low.abs().eq(math.inf)).where(high, high + (low - high).exp().apply("log_plus_one"))]

    return _scan([_accumulating(x, call.dtype)], dimension, [-math.inf], combine)[0]


def _running_extreme(name: str, is_largest: bool) -> None:
    def combine(best: Tensor, place: Tensor, value: Tensor, position: Tensor) -> list[Tensor]:
        replaces = value.isnan() | (value >= best if is_largest else value <= best)
        return [replaces.where(value, best), replaces.where(position, place)]

    @lowers(name)
    def lower(call: Call, x: Tensor, dimension: int) -> list[Tensor]:
        places = (
            call.writer.iota(x.shape, dimension).expand(x.shape) if x.rank else call.writer.full((), 0, torch.int64)
        )
        return _scan([x, places], dimension, [extremes(x.dtype)[not is_largest], 0], combine)


_running_extreme("cummax", True)
_running_extreme("cummin", False)


def softmax(x: Tensor, dimension: int, is_safe: bool = False) -> tuple[Tensor, Tensor]:
    """With the logarithm of its denominator. A safe one gives zeros for a row that is all minus infinity."""
    dimensions = dimensions_of(x, dimension)
    highest = x.amax(dimensions, keepdim=True)
    highest = highest.eq(-math.inf).where(0, highest) if is_safe else highest
    terms = (x - highest).exp()
    denominator = terms.sum(dimensions, keepdim=True)
    denominator = denominator.eq(0).where(1, denominator) if is_safe else denominator
    return terms * (1 / denominator), highest.eq(math.inf).where(highest, highest + denominator.log())


lowers("_softmax")(lambda _, x, dimension, _widens: softmax(x.widen(), dimension)[0])
lowers("_safe_softmax")(lambda call, x, dimension, _: softmax(x.to(call.dtype).widen(), dimension, True)[0])


@lowers("_log_softmax")
def _log_softmax(_: Call, x: Tensor, dimension: int, _widens: bool) -> Tensor:
    dimensions = dimensions_of(x, dimension)
    shifted = x.widen() - x.widen().amax(dimensions, keepdim=True)
    return shifted - shifted.exp().sum(dimensions, keepdim=True).log()


@lowers("_softmax_backward_data")
def _softmax_backward(_: Call, grad: Tensor, y: Tensor, dimension: int, _dtype: DType) -> Tensor:
    grad = grad.widen()
    return (grad - (grad * y).sum(dimensions_of(y, dimension), keepdim=True)) * y


@lowers("_log_softmax_backward_data")
def _log_softmax_backward(_: Call, grad: Tensor, y: Tensor, dimension: int, _dtype: DType) -> Tensor:
    grad = grad.widen()
    return grad - y.widen().exp() * grad.sum(dimensions_of(y, dimension), keepdim=True)
