"""Bessel functions and the tails of the normal distribution, in float64 where that is at hand.

Their smooth parts are Chebyshev series, which are interpolated from eager's own float64 functions when first needed.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from steppe.torch._lowering.pointwise import pointwise
from steppe.torch._tensor import Tensor

_special = torch.special
_Smooth = Callable[[Any], Any]

_DEGREE = 40
# Of the largest coefficient. Eager's own rounding is as large as the second.
_NEGLIGIBLE = {torch.float32: 1e-11, torch.float64: 3e-16}


class _Series:
    """A function of eager's tensors on [0, end]."""

    def __init__(self, function: _Smooth, end: float = 1) -> None:
        self._function, self._end = function, end

    @functools.cached_property
    def _coefficients(self) -> Any:
        def sample(places: Any) -> Any:
            return self._function(torch.from_numpy((places + 1) * (self._end / 2))).numpy()

        return np.polynomial.chebyshev.chebinterpolate(sample, _DEGREE)

    def __call__(self, x: Tensor, precision: Any) -> Tensor:
        least = _NEGLIGIBLE[precision] * abs(self._coefficients).max()
        first, *rest = map(float, np.polynomial.chebyshev.chebtrim(self._coefficients, least))
        twice = x * (4 / self._end) - 2
        now = later = x.like(0)
        for coefficient in reversed(rest):
            now, later = twice * now + (coefficient - later), now
        return twice * 0.5 * now - (later - first)


def _function(names: str) -> Callable[[Callable[[Tensor, Any], Tensor]], Callable[[Tensor, Any], Tensor]]:
    """For a formula of a tensor in the finest type, and the type whose precision it needs."""

    def register(formula: Callable[[Tensor, Any], Tensor]) -> Callable[[Tensor, Any], Tensor]:
        pointwise(names)(lambda x: formula(x.to(x.writer.finest(x.dtype)), x.dtype))
        return formula

    return register


def _modified_bessel(order: int) -> None:
    scaled_i, scaled_k = getattr(_special, f"i{order}e"), getattr(_special, f"scaled_modified_bessel_k{order}")
    plain_i, plain_k = getattr(_special, f"i{order}"), getattr(_special, f"modified_bessel_k{order}")
    sign = 1 if order else -1
    near_i = _Series(lambda x: scaled_i(x) / x**order, 8)
    far_i = _Series(lambda t: scaled_i(8 / t) * (8 / t).sqrt())
    near_k = _Series(lambda x: (plain_k(x) - sign * (x / 2).log() * plain_i(x)) * x**order, 2)
    far_k = _Series(lambda t: scaled_k(2 / t) * (2 / t).sqrt())

    def scaled_first_kind(x: Tensor, precision: Any) -> Tensor:
        size = x.abs()
        near = near_i(size, precision) * size if order else near_i(size, precision)
        value = (size <= 8).where(near, far_i(8 / size, precision) / size.sqrt())
        return (x < 0).where(-value, value) if order else value

    @_function(f"{'special_i1' if order else 'i0'} special_modified_bessel_i{order}")
    def first_kind(x: Tensor, precision: Any) -> Tensor:
        return scaled_first_kind(x, precision) * x.abs().exp()

    def second_kind(x: Tensor, precision: Any, is_scaled: bool) -> Tensor:
        rest = near_k(x, precision) / x if order else near_k(x, precision)
        near = x.eq(0).where(math.inf, rest + (x / 2).log() * sign * first_kind(x, precision))
        far = far_k(2 / x, precision) / x.sqrt()
        return (x <= 2).where(near * x.exp(), far) if is_scaled else (x <= 2).where(near, far * (-x).exp())

    if order == 0:
        _function("special_i0e")(scaled_first_kind)
    _function(f"special_modified_bessel_k{order}")(functools.partial(second_kind, is_scaled=False))
    _function(f"special_scaled_modified_bessel_k{order}")(functools.partial(second_kind, is_scaled=True))


def _bessel(order: int) -> None:
    j, y = getattr(_special, f"bessel_j{order}"), getattr(_special, f"bessel_y{order}")
    # Eager changes its own method here.
    border = 5
    phase = (2 * order + 1) * math.pi / 4

    def envelope(t: Any) -> Any:
        x = border / t
        return torch.complex(j(x), y(x)) * torch.polar(x.sqrt(), phase - x)

    near_j = _Series(lambda x: j(x) / x**order, border)
    near_y = _Series(lambda x: (y(x) - 2 / math.pi * x.log() * j(x)) * x**order, border)
    far_real, far_imaginary = _Series(lambda t: envelope(t).real), _Series(lambda t: envelope(t).imag)

    def far(x: Tensor, precision: Any) -> tuple[Tensor, Tensor]:
        real, imaginary = (series(border / x, precision) / x.sqrt() for series in (far_real, far_imaginary))
        cosine, sine = (x - phase).apply("cosine"), (x - phase).apply("sine")
        return real * cosine - imaginary * sine, real * sine + imaginary * cosine

    @_function(f"special_bessel_j{order}")
    def first_kind(x: Tensor, precision: Any) -> Tensor:
        size = x.abs()
        near = near_j(size, precision) * size if order else near_j(size, precision)
        value = (size <= border).where(near, far(size, precision)[0])
        return (x < 0).where(-value, value) if order else value

    @_function(f"special_bessel_y{order}")
    def second_kind(x: Tensor, precision: Any) -> Tensor:
        rest = near_y(x, precision) / x if order else near_y(x, precision)
        near = x.eq(0).where(-math.inf, rest + x.log() * (2 / math.pi) * first_kind(x, precision))
        return (x <= border).where(near, far(x.abs(), precision)[1])


for _order in (0, 1):
    _modified_bessel(_order)
    _bessel(_order)


@_function("special_spherical_bessel_j0")
def _spherical_bessel(x: Tensor, _: Any) -> Tensor:
    return x.eq(0).where(1, x.abs().eq(math.inf).where(0, x.apply("sine") / x))


# Of t = 4 / (4 + x), which brings all x from 0 to infinity into one interval.
_TAIL = _Series(lambda t: _special.erfcx(4 / t - 4) / t)


def _scaled_tail(size: Tensor, precision: Any) -> Tensor:
    t = 4 / (size + 4)
    return _TAIL(t, precision) * t


@_function("special_erfcx")
def _erfcx(x: Tensor, precision: Any) -> Tensor:
    tail = _scaled_tail(x.abs(), precision)
    return (x < 0).where((x * x).exp() * 2 - tail, tail)


@_function("special_log_ndtr")
def _log_ndtr(x: Tensor, precision: Any) -> Tensor:
    half_tail, exponent = _scaled_tail(x.abs() * math.sqrt(0.5), precision) / 2, x * x * -0.5
    return (x < 0).where(half_tail.log() + exponent, (-half_tail * exponent.exp()).apply("log_plus_one"))


@_function("special_ndtri")
def _ndtri(p: Tensor, precision: Any) -> Tensor:
    """Below `far`, 2 * p - 1 loses the digits of p. Newton's method on the logarithm then mends an asymptotic guess."""
    far = 1e-5 if precision == torch.float32 else 1e-2
    logarithm = p.log()
    size = (logarithm * -2 - (logarithm * (-4 * math.pi)).log()).sqrt()
    for _ in range(2 if precision == torch.float32 else 4):
        half_tail = _scaled_tail(size * math.sqrt(0.5), precision) / 2
        size += (half_tail.log() - size * size / 2 - logarithm) * half_tail * math.sqrt(2 * math.pi)
    return ((p > 0) & (p < far)).where(-size, (p < 0).where(math.nan, (2 * p - 1).apply("chlo.erf_inv") * math.sqrt(2)))
