"""Complex functions over the whole plane, against NumPy in extended precision."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pytest
from numpy.typing import NDArray

import steppe
from programs import applying

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

FUNCTIONS: dict[str, Callable[[NDArray[Any]], NDArray[Any]]] = {
    "sqrt": np.sqrt,
    "exponential": np.exp,
    "log": np.log,
    "sine": np.sin,
    "cosine": np.cos,
    "tan": np.tan,
    "tanh": np.tanh,
    "chlo.sinh": np.sinh,
    "chlo.cosh": np.cosh,
    "chlo.asin": np.arcsin,
    "chlo.acos": np.arccos,
    "chlo.atan": np.arctan,
    "chlo.asinh": np.arcsinh,
    "chlo.acosh": np.arccosh,
    "chlo.atanh": np.arctanh,
}
# The C standard lacks these, so NumPy's results for infinities and NaN are no guide.
FINITE_FUNCTIONS: dict[str, Callable[[NDArray[Any]], NDArray[Any]]] = {
    "rsqrt": lambda z: 1 / np.sqrt(z),
    "cbrt": lambda z: np.exp(np.log(z) / 3),
    "sign": lambda z: z / abs(z),
    "exponential_minus_one": np.expm1,
    "log_plus_one": lambda z: np.where(abs(z) < 0.5, 2 * np.arctanh(z / (2 + z)), np.log(1 + z)),
    "logistic": lambda z: 1 / (1 + np.exp(-z)),
}
DTYPES = ["complex64", "complex128"]


def plane(dtype: str, sizes: list[float]) -> NDArray[Any]:
    parts = np.array(sizes + [-size for size in sizes], np.finfo(dtype).dtype)
    return np.stack(np.meshgrid(parts, parts), axis=-1).view(dtype).ravel()


def finite_plane(dtype: str) -> NDArray[Any]:
    info = np.finfo(dtype)
    low, high, epsilon = float(info.tiny), float(info.max), float(info.eps)
    ends = [0, low * epsilon, low, low**0.5, epsilon, high**0.5, high / 3, high, np.log(high) + 0.3]
    return plane(dtype, [*ends, 1e-3, 0.3, 0.6, 0.8, 1 - epsilon, 1, 1 + epsilon, np.pi / 2, 2.5, 19, 21, 50, 1e9])


def apply(op: str, *z: NDArray[Any]) -> NDArray[Any]:
    return steppe.compile(applying([(op, z[0].dtype.name)], *z))(*z)[0]


def assert_close(got: NDArray[Any], exact: NDArray[Any], *z: NDArray[Any], epsilons: float = 6) -> None:
    """Bounds the error by the magnitude, wherever both parts of the result are in range."""
    info = np.finfo(got.dtype)
    fits = np.isfinite(exact.astype(got.dtype))
    close = abs(got - exact) <= epsilons * info.eps * (abs(exact) + info.tiny)
    wrong = np.flatnonzero(fits & ~close)[:5]
    assert not wrong.size, [(*(x[i] for x in z), got[i], exact[i]) for i in wrong]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("op", FUNCTIONS | FINITE_FUNCTIONS)
def test_accuracy(op: str, dtype: str) -> None:
    z = finite_plane(dtype)
    assert_close(apply(op, z), (FUNCTIONS | FINITE_FUNCTIONS)[op](z.astype(np.clongdouble)), z)


@pytest.mark.parametrize("op", FUNCTIONS)
def test_infinities_nan_and_signed_zeros(op: str) -> None:
    z = plane("complex64", [0, 0.5, 1, 2, 500, np.inf, np.nan])
    got, wanted = (x.view(np.float32).reshape(-1, 2) for x in (apply(op, z), FUNCTIONS[op](z)))
    if op in ("tan", "tanh"):  # as in XLA and C99, and not as in C17
        wanted[np.isnan(wanted).any(axis=1) & ((z.imag if op == "tan" else z.real) == 0)] = np.nan
    # The standard leaves a sign open only beside a NaN, or at an infinite angle.
    is_open = np.isnan(z) | np.isnan(wanted).any(axis=1) | (np.isinf(z.real) & np.isinf(z.imag) & (wanted == 0).any(1))
    np.testing.assert_allclose(abs(got), abs(wanted), rtol=1e-5)
    np.testing.assert_array_equal(np.signbit(got[~is_open]), np.signbit(wanted[~is_open]))


@pytest.mark.parametrize("dtype", DTYPES)
def test_abs(dtype: str) -> None:
    z = np.concatenate([finite_plane(dtype), plane(dtype, [1, np.inf, np.nan])])
    info = np.finfo(dtype)
    (got,) = steppe.compile(applying([("abs", info.dtype.name)], z))(z)
    wanted = abs(z.astype(np.clongdouble)).astype(info.dtype)
    np.testing.assert_allclose(got, wanted, rtol=2 * float(info.eps), atol=float(info.smallest_subnormal))


@pytest.mark.parametrize("dtype", DTYPES)
def test_divide(dtype: str) -> None:
    info = np.finfo(dtype)
    z = plane(dtype, [0, float(info.tiny) / 64, 1e-20, 0.7, 3, 1e20, float(info.max)])
    a, b = (grid.ravel() for grid in np.meshgrid(z, z))
    assert_close(apply("divide", a, b), a.astype(np.clongdouble) / b, a, b)

    infinite = complex(np.inf, -np.inf)
    a, b = np.array([(1 - 2j, 0), (0, 0), (infinite, 2), (2 + 1j, infinite), (infinite, infinite)], dtype).T
    wanted = np.array([infinite, complex(np.nan, np.nan), infinite, 0, complex(np.nan, np.nan)], dtype)
    np.testing.assert_array_equal(apply("divide", a, b).view(info.dtype), wanted.view(info.dtype))


@pytest.mark.parametrize("dtype", DTYPES)
def test_power(dtype: str) -> None:
    z = plane(dtype, [0, 0.01, 0.5, 1, 2, 7])
    a, b = (grid.ravel() for grid in np.meshgrid(z, z))
    # NumPy multiplies for whole exponents, which hides the side of the cut but gives the same value.
    assert_close(apply("power", a, b), a.astype(np.clongdouble) ** b, a, b, epsilons=2 if dtype == "complex64" else 100)
