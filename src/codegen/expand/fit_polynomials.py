"""Prints polynomials.h. Needs mpmath: python fit_polynomials.py | clang-format > polynomials.h"""

from collections.abc import Callable

import mpmath  # type: ignore[import-untyped]
from mpmath import mpf

HEADER = """\
// Written by fit_polynomials.py: fits, highest power first.
#pragma once

#include <array>

namespace steppe::codegen {
"""


def exp_rest(r: mpf) -> mpf:
    return mpmath.hyp1f1(1, 3, r) / 2


def log_rest(z: mpf) -> mpf:
    return mpmath.hyp2f1(1, 1.5, 2.5, z) * 2 / 3


def sin_rest(square: mpf) -> mpf:
    return -mpmath.hyp1f2(1, 2, 2.5, -square / 4) / 6


def cos_rest(square: mpf) -> mpf:
    return mpmath.hyp1f2(1, 2.5, 3, -square / 4) / 24


def atan_rest(square: mpf) -> mpf:
    return -mpmath.hyp2f1(1, 1.5, 2.5, -square) / 3


def erf_rest(square: mpf) -> mpf:
    return mpmath.hyp1f1(0.5, 1.5, -square) * 2 / mpmath.sqrt(mpmath.pi) - 1


def erfc_root(x: mpf) -> mpf:
    return mpmath.root(mpmath.erfc(x), 4)


def erf_inv_ratio(w: mpf) -> mpf:
    x = mpmath.sqrt(-mpmath.expm1(-w))
    return mpmath.erfinv(x) / x


def erf_inv_tail(root: mpf) -> mpf:
    return erf_inv_ratio(root * root)


def log_gamma_rest(x: mpf) -> mpf:
    x += mpf("1e-25")  # off the two zeros
    return mpmath.loggamma(x) / ((x - 1) * (x - 2))


def stirling_rest(inverse_square: mpf) -> mpf:
    x = 1 / mpmath.sqrt(inverse_square)
    return x * (mpmath.loggamma(x) - (x - 0.5) * mpmath.log(x) + x - mpmath.log(2 * mpmath.pi) / 2)


def fit(name: str, function: Callable[[mpf], mpf], low: float, high: float, terms: int, origin: float = 0) -> None:
    coefficients, error = mpmath.chebyfit(lambda t: function(t + origin), [low - origin, high - origin], terms, True)
    show(name, coefficients, error, low, high, origin)


def fit_root(name: str, root: Callable[[mpf], mpf], low: float, high: float, terms: int) -> None:
    """By least squares, for the absolute error of the fourth power."""
    places = [(high - low) * (1 - mpmath.cospi(mpf(i) / 200)) / 2 for i in range(201)]
    roots = [root(low + t) for t in places]
    rows = [[y**2.5 * t**power for power in reversed(range(terms))] for t, y in zip(places, roots, strict=True)]
    coefficients = list(mpmath.lu_solve(mpmath.matrix(rows), mpmath.matrix([y**3.5 for y in roots])))
    error = max(abs(mpmath.polyval(coefficients, t) ** 4 - y**4) for t, y in zip(places, roots, strict=True))
    show(name, coefficients, error, low, high, low)


def show(name: str, coefficients: list[mpf], error: mpf, low: float, high: float, origin: float) -> None:
    variable = f", in powers of the distance from {origin}" if origin else ""
    print(f"// On [{low}, {high}]{variable}; off by {float(error):.1e}.")
    digits = 9 if name.endswith("32") else 17
    numbers = ", ".join(f"{float(c):.{digits - 1}e}" for c in coefficients)
    print(f"inline constexpr std::array {name}{{{numbers}}};")


def main() -> None:
    mpmath.mp.dps = 60
    print(HEADER)
    print("// (exp(r) - 1 - r) / r^2")
    fit("kExp32", exp_rest, -0.3467, 0.3467, 5)
    fit("kExp64", exp_rest, -0.3467, 0.3467, 10)
    print("\n// (2 atanh(s) - 2 s) / s^3, of s^2")
    fit("kLog32", log_rest, 0, 0.02944, 3)
    fit("kLog64", log_rest, 0, 0.02944, 7)
    print("\n// (sin(r) - r) / r^3, of r^2")
    fit("kSin32", sin_rest, 0, 0.63, 4)
    fit("kSin64", sin_rest, 0, 0.63, 7)
    print("\n// (cos(r) - 1 + r^2 / 2) / r^4, of r^2")
    fit("kCos32", cos_rest, 0, 0.63, 3)
    fit("kCos64", cos_rest, 0, 0.63, 6)
    print("\n// (atan(t) - t) / t^3, of t^2")
    fit("kAtan32", atan_rest, 0, 0.192, 6)
    fit("kAtan64", atan_rest, 0, 0.192, 12)
    print("\n// erf(x) / x - 1, of x^2")
    fit("kErfCenter32", erf_rest, 0, 1, 7)
    fit("kErfCenter64", erf_rest, 0, 1, 13)
    print("\n// The fourth root of erfc(x)")
    fit_root("kErfTail32", erfc_root, 1, 4, 10)
    fit_root("kErfTail64", erfc_root, 1, 6, 22)
    print("\n// erf_inv(x) / x, of w = -log(1 - x^2)")
    fit("kErfInvCenter32", erf_inv_ratio, 0, 4, 9, origin=2)
    fit("kErfInvCenter64", erf_inv_ratio, 0, 4, 21, origin=2)
    print("\n// The same, of sqrt(w)")
    fit("kErfInvTail32", erf_inv_tail, 2, 4, 11, origin=3)
    fit("kErfInvTail64", erf_inv_tail, 2, 4, 27, origin=3)
    fit("kErfInvFarTail64", erf_inv_tail, 4, 6.01, 18, origin=5)
    print("\n// lgamma(x) / ((x - 1) (x - 2)), in float64 for float32 results")
    fit("kLgammaCenter", log_gamma_rest, 1, 3, 14, origin=2)
    print("\n// The same for float64 results")
    fit("kLgammaLow64", log_gamma_rest, 0.5, 2, 35, origin=1.25)
    fit("kLgammaHigh64", log_gamma_rest, 2, 8, 33, origin=5)
    print("\n// x times what lgamma(x) exceeds Stirling's formula by, of 1 / x^2")
    fit("kLgammaTail", stirling_rest, 1e-12, 0.112, 4)
    fit("kLgammaTail64", stirling_rest, 1e-12, 0.015625, 6)
    print("\n}  // namespace steppe::codegen")


if __name__ == "__main__":
    main()
