"""Arithmetic, comparisons and conversions, element by element."""

import enum
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from steppe.torch._lowering.registry import Call, lowers
from steppe.torch._lowering.whole_numbers import fitting, is_whole_number, lower_bound, upper_bound
from steppe.torch._sizes import example_of
from steppe.torch._tensor import DType, Number, Operand, Tensor, extremes, rounded, widened

_Formula = Callable[..., Tensor]


class Rounding(enum.Enum):
    """Which single numbers eager rounds to float16 or bfloat16 before it computes in float32."""

    OPERANDS = enum.auto()  # but no parameters, such as a slope
    ALL = enum.auto()
    ALL_ON_CPU = enum.auto()
    FIRST_ON_CPU = enum.auto()

    def applies(self, call: Call, position: int, operands: int) -> bool:
        if self is Rounding.OPERANDS:
            return position < operands
        return self is Rounding.ALL or (call.is_on_cpu and (self is Rounding.ALL_ON_CPU or position == 0))


def pointwise(
    names: str,
    operands: int = 1,
    rounding: Rounding = Rounding.OPERANDS,
    limits: Sequence[Callable[[Call, Any], Any]] = (),
    **properties: Any,
) -> Callable[[_Formula], _Formula]:
    """For a function of tensors in the result's type, widened. Numbers among the first `operands` become tensors.

    The `limits` apply to the arguments after the first.
    """

    def register(formula: _Formula) -> _Formula:
        def lower(call: Call, first: Any, *others: Any) -> Tensor:
            limited = [limit(call, x) for limit, x in zip(limits, others, strict=False)]
            arguments = (first, *limited, *others[len(limits) :])
            return formula(*_promote(call, arguments, operands, rounding)).expand(call.shape)

        lowers(names, takes_scalars=True, **properties)(lower)
        return formula

    return register


def _promote(call: Call, arguments: tuple[Any, ...], operands: int, rounding: Rounding) -> list[Any]:
    dtype = call.dtype
    # Beside a tensor without dimensions, the one that stands for a changing number has widened the traced result.
    if not call.shape and operands == 2 and any(getattr(x, "is_python_scalar", False) for x in arguments[:2]):
        common = common_type(*arguments[:2])
        dtype = common if widened(common) == dtype else dtype

    def promote(position: int, x: Any) -> Any:
        if not isinstance(x, Operand):
            return x
        keeps_digits = _is_single(x) and not rounding.applies(call, position, operands)
        x = rounded(x, widened(dtype) if keeps_digits else dtype)
        return x if isinstance(x, Tensor) or position >= operands else call.writer.full((), x, widened(dtype))

    return [promote(position, x) for position, x in enumerate(arguments)]


@functools.cache
def _result_type(*kinds: tuple[DType, int]) -> DType:
    """A kind is a type, and 1 for a tensor with dimensions, 0 for one without or -1 for a number."""
    numbers = {torch.bool: True, torch.int64: 1, torch.complex128: 1j}
    examples = [numbers.get(dtype, 1.0) if rank < 0 else torch.empty([1] * rank, dtype=dtype) for dtype, rank in kinds]
    return torch.result_type(*examples)


def common_type(a: Operand, b: Operand) -> DType:
    def kind(x: Operand) -> tuple[DType, int]:
        if isinstance(x, Tensor):
            return x.dtype, -1 if x.is_python_scalar else min(x.rank, 1)
        return {bool: torch.bool, int: torch.int64, float: torch.float64, complex: torch.complex128}[type(x)], -1

    return _result_type(kind(a), kind(b))


def _is_integral(dtype: DType) -> bool:
    return not (dtype.is_floating_point or dtype.is_complex)


def _is_single(x: Operand) -> bool:
    return not isinstance(x, Tensor) or x.count == 1


def _is_number(x: Any, value: Number) -> bool:
    return not isinstance(x, Tensor) and x == value


def scaled(x: Tensor, factor: Operand) -> Tensor:
    return x if _is_number(factor, 1) else x * factor


def _alias(names: str, op: str, operands: int = 1, rounding: Rounding = Rounding.OPERANDS, **properties: Any) -> None:
    def formula(x: Tensor, *others: Tensor) -> Tensor:
        first, *rest = x.aligned_with(others[0]) if others else [x]
        return first.apply(op, *rest)

    pointwise(names, operands, rounding, **properties)(formula)


for _name, _op in {
    "neg": "negate",
    "exp": "exponential",
    "expm1": "exponential_minus_one",
    "log": "log",
    "log1p": "log_plus_one",
    "sqrt": "sqrt",
    "rsqrt": "rsqrt",
    "sin": "sine",
    "cos": "cosine",
    "tan": "tan",
    "tanh": "tanh",
}.items():
    _alias(f"{_name} prims::{_name}", _op, takes_complex=True)
for _name in ("asin", "acos", "atan", "sinh", "cosh", "asinh", "acosh", "atanh", "erf", "erfc", "lgamma"):
    _alias(f"{_name} prims::{_name}", f"chlo.{_name}")
_alias("erfinv", "chlo.erf_inv")
_alias("sigmoid", "logistic")
_alias("special_i1e", "chlo.bessel_i1e")
_alias("bitwise_not", "not")
_alias("atan2", "atan2", 2)
_alias("maximum", "maximum", 2)
_alias("minimum", "minimum", 2)
_alias("mul.Tensor mul.Scalar prims::mul", "multiply", 2, Rounding.FIRST_ON_CPU, takes_complex=True)
_alias("div.Tensor div.Scalar", "divide", 2, Rounding.FIRST_ON_CPU, takes_complex=True)
for _name in ("and", "or", "xor"):
    _alias(f"bitwise_{_name}.Tensor bitwise_{_name}.Scalar bitwise_{_name}.Scalar_Tensor", _name, 2)

pointwise("add.Tensor add.Scalar", 2, Rounding.ALL_ON_CPU, takes_complex=True)(lambda a, b, alpha: a + scaled(b, alpha))
pointwise("sub.Tensor sub.Scalar", 2, Rounding.ALL_ON_CPU, takes_complex=True)(lambda a, b, alpha: a - scaled(b, alpha))
pointwise("rsub.Tensor rsub.Scalar", 2, Rounding.ALL_ON_CPU, takes_complex=True)(
    lambda a, b, alpha: b - scaled(a, alpha)
)
pointwise("prims::fma", 3, Rounding.ALL_ON_CPU)(lambda a, b, c: a * b + c)
pointwise("addcmul", 3, takes_complex=True)(lambda x, a, b, value: x + scaled(a, value) * b)
pointwise("addcdiv", 3, takes_complex=True)(lambda x, a, b, value: x + scaled(a, value) / b)
pointwise("reciprocal", takes_complex=True)(lambda x: 1 / x)
pointwise("log10")(lambda x: (x.to(x.writer.finest(x.dtype)).log() * (1 / math.log(10))).to(x.dtype))
pointwise("clamp_min clamp_min.Tensor", 2, limits=[lower_bound])(Tensor.maximum)
pointwise("clamp_max clamp_max.Tensor", 2, limits=[upper_bound])(Tensor.minimum)
pointwise("fmax", 2)(lambda a, b: (b.isnan() | (a > b)).where(a, b))
pointwise("fmin", 2)(lambda a, b: (b.isnan() | (a < b)).where(a, b))
pointwise("conj_physical _conj_physical", takes_complex=True)(Tensor.conj)


def _exponent_limit(x: Tensor) -> int:
    """The largest n for which 2^n and 2^-n are both normal."""
    return 1022 if x.dtype == torch.float64 else 126


def _power_of_two(n: Tensor) -> Tensor:
    """Of whole numbers within that limit."""
    integer, fraction_bits = (torch.int64, 52) if n.dtype == torch.float64 else (torch.int32, 23)
    field = n.to(integer) + (_exponent_limit(n) + 1)
    return field.apply("shift_left", field.like(fraction_bits)).bitcast(n.dtype)


# Whole exponents are split off, so that powers of two are exact. StableHLO's own ops for these two need fixed sizes.
@pointwise("exp2")
def _exp2(x: Tensor) -> Tensor:
    x = x.clamp(-2 * _exponent_limit(x), 2 * _exponent_limit(x))
    n = x.apply("round_nearest_even")
    half = (n * 0.5).floor()
    return ((x - n) * math.log(2)).exp() * _power_of_two(half) * _power_of_two(n - half)


@pointwise("log2")
def _log2(x: Tensor) -> Tensor:
    n = (x.log() * math.log2(math.e)).apply("round_nearest_even").clamp(-_exponent_limit(x), _exponent_limit(x))
    return n + (x * _power_of_two(-n)).log() * math.log2(math.e)


def _of_floats(formula: _Formula) -> _Formula:
    return lambda x: formula(x) if x.dtype.is_floating_point else x


def trunc(x: Tensor) -> Tensor:
    return (x < 0).where(x.apply("ceil"), x.floor())


pointwise("floor")(_of_floats(Tensor.floor))
pointwise("ceil")(_of_floats(lambda x: x.apply("ceil")))
pointwise("round")(_of_floats(lambda x: x.apply("round_nearest_even")))
pointwise("trunc")(_of_floats(trunc))
pointwise("frac")(lambda x: x - trunc(x))


@lowers("round.decimals", when=lambda x, _: x.dtype.is_floating_point)
def _round_decimals(_: Call, x: Tensor, decimals: int) -> Tensor:
    unit = 10.0 ** abs(decimals)
    if decimals < 0:
        return (x.widen() / unit).apply("round_nearest_even") * unit
    return (x.widen() * unit).apply("round_nearest_even") / unit


@pointwise("digamma")
def _digamma(x: Tensor) -> Tensor:
    return x.eq(0).where(-1 / x, x.apply("chlo.digamma"))


@pointwise("special_zeta special_zeta.self_scalar special_zeta.other_scalar", 2)
def _zeta(x: Tensor, q: Tensor) -> Tensor:
    x, q = x.aligned_with(q)
    is_pole = x.eq(1) | ((x > 1) & (q <= 0) & q.eq(q.floor()))
    return is_pole.where(math.inf, x.apply("chlo.zeta", q))


@lowers("polygamma", when=lambda order, _: isinstance(order, int) and 0 <= order <= 30)
def _polygamma(call: Call, order: int, x: Tensor) -> Tensor:
    x = x.to(widened(call.dtype))
    return (
        _digamma(x) if order == 0 else _zeta(x.like(order + 1), x) * float((-1) ** (order + 1) * math.factorial(order))
    )


@pointwise("sign")
def _sign(x: Tensor) -> Tensor:
    return x if x.dtype == torch.bool else (x > 0).to(x.dtype) - (x < 0).to(x.dtype)


@pointwise("sgn", takes_complex=True)
def _sgn(x: Tensor) -> Tensor:
    if not x.dtype.is_complex:
        return _sign(x)
    return x.eq(0).where(x, (x.part("real") / x.abs()).with_imaginary(x.part("imag") / x.abs()))


@lowers("abs prims::abs", takes_complex=True)
def _abs(_: Call, x: Tensor) -> Tensor:
    return x.abs()


@lowers("angle", takes_complex=True)
def _angle(call: Call, x: Tensor) -> Tensor:
    if x.dtype.is_complex:
        return x.part("imag").apply("atan2", x.part("real"))
    x = x.to(call.dtype)
    return x.isnan().where(x, (x < 0).where(x.like(math.pi), 0))


lowers("complex", takes_complex=True)(lambda _, real, imaginary: real.with_imaginary(imaginary))
lowers("polar", takes_complex=True)(
    lambda _, r, angle: (r * angle.apply("cosine")).with_imaginary(r * angle.apply("sine"))
)


def signed_bits(x: Tensor) -> Tensor:
    return x.bitcast({2: torch.int16, 4: torch.int32, 8: torch.int64}[x.dtype.itemsize])


def _signbit(x: Tensor) -> Tensor:
    return (signed_bits(x) if x.dtype.is_floating_point else x) < 0


pointwise("copysign.Tensor copysign.Scalar", 2)(lambda a, b: _signbit(b).where(-a.abs(), a.abs()))
lowers("signbit")(lambda _, x: _signbit(x))
lowers("isnan", takes_complex=True)(lambda _, x: x.isnan())
lowers("isinf")(lambda _, x: x.abs().eq(math.inf) if x.dtype.is_floating_point else x.ne(x))
lowers("logical_not", takes_complex=True)(lambda _, x: x.eq(0))
lowers("logical_and", takes_complex=True)(lambda _, a, b: a.to(torch.bool) & b)
lowers("logical_or", takes_complex=True)(lambda _, a, b: a.to(torch.bool) | b)
lowers("logical_xor", takes_complex=True)(lambda _, a, b: a.to(torch.bool) ^ b)


@lowers("nextafter")
def _nextafter(call: Call, a: Tensor, b: Tensor) -> Tensor:
    a, b = a.to(call.dtype).aligned_with(b)
    return a.apply("chlo.next_after", b)


@lowers("frexp.Tensor")
def _frexp(_: Call, given: Tensor) -> list[Tensor]:
    x = given.to(given.writer.finest(given.dtype))
    limit, digits = _exponent_limit(x), 52 if x.dtype == torch.float64 else 23
    is_subnormal = x.abs() < 2.0**-limit
    bits = signed_bits(is_subnormal.where(x * 2.0**digits, x))
    field = bits & ((2 * limit + 3) << digits)
    exponent = _shift(field, field.like(digits), False) - is_subnormal.where(field.like(limit + digits), limit)
    is_regular = x.ne(0) & (x.abs() < math.inf)
    return [is_regular.where((bits - field + (limit << digits)).bitcast(x.dtype), x), is_regular.where(exponent, 0)]


@pointwise("hypot", 2)
def _hypot(a: Tensor, b: Tensor) -> Tensor:
    return a.with_imaginary(b).abs()


def _compare(method: Callable[[Tensor, Operand], Tensor]) -> _Formula:
    def lower(_: Call, a: Tensor, b: Operand) -> Tensor:
        return method(a.to(common_type(a, b)), b)

    return lower


for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    _method = getattr(Tensor, _name if _name in ("eq", "ne") else f"__{_name}__")
    lowers(f"{_name}.Tensor {_name}.Scalar", takes_scalars=True, takes_complex=True)(_compare(_method))


@lowers("where.self prims::where", takes_complex=True, takes_scalars=True)
def _where(call: Call, condition: Tensor, a: Operand, b: Operand) -> Tensor:
    return condition.to(torch.bool).where(call.writer.full(call.shape, fitting(call, a), call.dtype), fitting(call, b))


@lowers("masked_fill.Scalar masked_fill.Tensor", takes_complex=True, takes_scalars=True)
def _masked_fill(call: Call, x: Tensor, mask: Tensor, value: Operand) -> Tensor:
    return _where(call, mask, value, x)


@pointwise("clamp clamp.Tensor", 3, limits=[lower_bound, upper_bound])
def _clamp(x: Tensor, low: Tensor | None, high: Tensor | None) -> Tensor:
    x = x if low is None else x.maximum(low)
    return x if high is None else x.minimum(high)


@pointwise("lerp.Scalar", 2)
@pointwise("lerp.Tensor", 3)
def _lerp(start: Tensor, end: Tensor, given: Operand) -> Tensor:
    weight = given if isinstance(given, Tensor) else start.writer.full((), given, start.dtype)
    is_near = weight.abs() < 0.5
    return is_near.where(start, end) + is_near.where(weight, weight - 1) * (end - start)


def power(x: Tensor, exponent: Operand) -> Tensor:
    """Small powers are products, as in eager."""
    if not isinstance(exponent, Tensor):
        if exponent in (0, 1):
            return x if exponent else x.like(1)
        if exponent in (2, 3):
            return x * x if exponent == 2 else x * x * x
        if exponent in (0.5, -0.5):
            return x.sqrt() if exponent == 0.5 else x.rsqrt()
        if exponent in (-1, -2):
            return 1 / (x if exponent == -1 else x * x)
    base, exponents = x.aligned_with(exponent)
    return base.apply("power", exponents)


@lowers("pow.Tensor_Scalar pow.Tensor_Tensor pow.Scalar", takes_scalars=True)
def _pow(call: Call, base: Operand, exponent: Operand) -> Tensor:
    changes = isinstance(exponent, Tensor) and exponent.is_python_scalar
    if _is_integral(call.dtype) and is_whole_number(exponent) and (changes or example_of(exponent) < 0):
        number = call.writer.full((), exponent, torch.int64)
        call.writer.refuse(number < 0, number, RuntimeError, "Integers to negative integer powers are not allowed.")
    result = _rounded_power(call, base, fitting(call, exponent))
    for special in (1, 2, 3, 0.5, -0.5, -1, -2) if changes and call.dtype.is_floating_point else ():
        is_special = call.writer.full((), exponent, call.writer.finest(call.dtype)).eq(special)
        result = is_special.where(_rounded_power(call, base, special), result)
    return result


def _rounded_power(call: Call, *arguments: Operand) -> Tensor:
    x, exponent = _promote(call, arguments, 1, Rounding.ALL)
    if call.dtype == torch.bfloat16 and (_is_number(exponent, 3) or _is_number(exponent, -2)):
        square: Tensor = rounded(x * x, call.dtype)
        return square * x if exponent == 3 else 1 / square
    return power(x, exponent).expand(call.shape)


def _divisor(b: Tensor) -> Tensor:
    if _is_integral(b.dtype):
        b.writer.refuse(b.eq(0), b, RuntimeError, "ZeroDivisionError")
    return b


def _differs_in_sign(rest: Tensor, b: Tensor) -> Tensor:
    return rest.ne(0) & (rest < 0).ne(b < 0)


pointwise("fmod.Tensor fmod.Scalar", 2)(lambda a, b: a.fmod(_divisor(b)))


@pointwise("remainder.Tensor remainder.Scalar remainder.Scalar_Tensor", 2)
def _remainder(a: Tensor, b: Tensor) -> Tensor:
    rest = a.fmod(_divisor(b))
    return _differs_in_sign(rest, b).where(rest + b, rest)


def _floor_divide(a: Tensor, b: Tensor, steps: DType) -> Tensor:
    rest = a.fmod(_divisor(b))
    if _is_integral(a.dtype):
        return a / b - _differs_in_sign(rest, b)
    # As Python does it, so that a == b * (a // b) + a % b.
    exact = rounded(rounded(rounded(a - rest, steps) / b, steps) - _differs_in_sign(rest, b), steps)
    whole = exact.floor() + (exact - exact.floor() > 0.5)
    return b.eq(0).where(a / b, exact.eq(0).where(_signbit(a / b).where(exact.like(-0.0), 0), whole))


@lowers("div.Tensor_mode div.Scalar_mode floor_divide floor_divide.Scalar", takes_scalars=True)
def _divide(call: Call, dividend: Operand, divisor: Operand, mode: str | None = "floor") -> Tensor:
    a, b = _promote(call, (dividend, divisor), 2, Rounding.FIRST_ON_CPU)
    # Eager rounds each step unless the divisor is a single number, which can change the whole number that results.
    steps = widened(call.dtype) if _is_single(divisor) else call.dtype
    if mode == "floor":
        return _floor_divide(a, b, steps)
    quotient: Tensor = a / _divisor(b)
    return quotient if mode is None else _of_floats(trunc)(rounded(quotient, steps))


pointwise("prims::div", 2, Rounding.FIRST_ON_CPU, takes_complex=True)(lambda a, b: a / _divisor(b))


def _shift(a: Tensor, count: Tensor, is_left: bool) -> Tensor:
    a, count = a.aligned_with(count)
    right = "shift_right_arithmetic" if a.dtype.is_signed else "shift_right_logical"
    return a.apply("shift_left" if is_left else right, count)


for _name, _dunder in (("left", "__lshift__"), ("right", "__rshift__")):
    _names = f"{_dunder}.Tensor {_dunder}.Scalar " + " ".join(
        f"bitwise_{_name}_shift.{overload}" for overload in ("Tensor", "Tensor_Scalar", "Scalar_Tensor")
    )
    pointwise(_names, 2)(functools.partial(_shift, is_left=_name == "left"))


def convert(x: Tensor, dtype: DType) -> Tensor:
    """As x86 does it for eager: a float that is out of range gives the least integer, and narrow types wrap."""
    if not (x.dtype.is_floating_point and _is_integral(dtype)) or dtype in (torch.bool, torch.uint64):
        return x.to(dtype)
    through = torch.int32 if dtype in (torch.int8, torch.int16, torch.int32) else torch.int64
    least = extremes(through)[0]
    return (x.widen().abs() < -least).where(x.to(through), least).to(dtype)


@lowers("_to_copy prims::convert_element_type clone lift_fresh_copy prims::clone", takes_complex=True)
def _copy_of(call: Call, x: Tensor, *_: Any) -> Tensor:
    return convert(x, call.dtype)


@lowers("copy", takes_complex=True)
def _copy(call: Call, _target: Tensor, source: Operand, _non_blocking: bool) -> Tensor:
    return call.writer.full(
        call.shape, convert(source, call.dtype) if isinstance(source, Tensor) else source, call.dtype
    )
