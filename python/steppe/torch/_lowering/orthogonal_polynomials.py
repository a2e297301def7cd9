"""Chebyshev's, Hermite's, Laguerre's and Legendre's polynomials, by their recurrences in the finest type."""

import math
from collections.abc import Callable

import torch

from steppe.torch._lowering.pointwise import pointwise, trunc
from steppe.torch._tensor import Tensor

# Takes x, a degree, and the polynomials of that degree and the one before. Gives the next.
_Recurrence = Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]

# Within [-1, 1], higher degrees of Chebyshev's come from their angles.
_MOST_STEPS = 16


def _recur(x: Tensor, degree: Tensor, first: Tensor, step: _Recurrence) -> Tensor:
    """Once a value has overflowed, the next two are NaN. So are all later ones, and the loop need not reach them."""
    before, value = x.writer.repeat(
        degree - 1,
        [x.like(1), first],
        lambda turn, before, now: [now, step(x, turn + 1, now, before)],
        lambda _, now: ~now.isnan(),
    )
    return (degree < 1).where(degree.eq(0).where(before, 0), value)


def _polynomial(name: str, formula: Callable[[Tensor, Tensor], Tensor]) -> None:
    @pointwise(f"special_{name} special_{name}.x_scalar special_{name}.n_scalar", 2)
    def lower(x: Tensor, degree: Tensor) -> Tensor:
        x, degree = x.to(x.writer.finest(x.dtype)).aligned_with(degree)
        return formula(x, (degree.abs() < 2.0**63).where(trunc(degree), -1))


def _chebyshev(kind: str, scale: int, offset: int, of_angle: Callable[[Tensor, Tensor], Tensor]) -> None:
    """The polynomial of degree 1 is scale * x + offset."""

    def formula(x: Tensor, degree: Tensor) -> Tensor:
        first = x * scale + offset
        has_angle = (degree > _MOST_STEPS) & (x.abs() <= 1)
        value = _recur(x, has_angle.where(0, degree), first, lambda x, _, now, before: 2 * x * now - before)
        # At the ends the values, but for their sign, grow by equal steps.
        at_end = (1 + degree * (first * x - 1)) * degree.fmod(2).eq(0).where(1, x)
        return has_angle.where(x.abs().eq(1).where(at_end, of_angle(x.apply("chlo.acos"), degree)), value)

    _polynomial(f"chebyshev_polynomial_{kind}", formula)
    _polynomial(f"shifted_chebyshev_polynomial_{kind}", lambda x, degree: formula(2 * x - 1, degree))


_chebyshev("t", 1, 0, lambda angle, n: (n * angle).apply("cosine"))
_chebyshev("u", 2, 0, lambda angle, n: ((n + 1) * angle).apply("sine") / angle.apply("sine"))
_chebyshev("v", 2, -1, lambda angle, n: ((n + 0.5) * angle).apply("cosine") / (angle / 2).apply("cosine"))
_chebyshev("w", 2, 1, lambda angle, n: ((n + 0.5) * angle).apply("sine") / (angle / 2).apply("sine"))


def _hermite(name: str, factor: int) -> None:
    @pointwise(f"special_{name} special_{name}.x_scalar special_{name}.n_scalar", 2)
    def lower(given: Tensor, n: Tensor) -> Tensor:
        x, degree = given.to(given.writer.finest(given.dtype)).aligned_with(trunc(n))
        # Eager gives up beyond this degree.
        is_too_high = degree > (512 if given.dtype == torch.float64 else 128)
        steps = (is_too_high | degree.isnan()).where(-1, degree)
        value = _recur(x, steps, x * factor, lambda x, k, now, before: (x * now - k * before) * factor)
        return is_too_high.where(math.nan, value)


_hermite("hermite_polynomial_h", 2)
_hermite("hermite_polynomial_he", 1)


def _laguerre(x: Tensor, degree: Tensor) -> Tensor:
    steps = x.eq(0).where(degree.minimum(0), degree)
    return _recur(x, steps, 1 - x, lambda x, k, now, before: ((2 * k + 1 - x) * now - k * before) / (k + 1))


def _legendre(x: Tensor, degree: Tensor) -> Tensor:
    steps = (x.abs().eq(1) & (degree > 0)).where(degree.fmod(2), degree)
    return _recur(x, steps, x, lambda x, k, now, before: ((2 * k + 1) * x * now - k * before) / (k + 1))


_polynomial("laguerre_polynomial_l", _laguerre)
_polynomial("legendre_polynomial_p", _legendre)
