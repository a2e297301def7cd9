"""Integers and floats of at most 8 bits, on all their values, against ml_dtypes."""

import re
from typing import Any

import numpy as np
import pytest
from numpy.typing import NDArray

import steppe
from programs import ELEMENTS, TINY, TINY_FLOATS, TINY_INTEGERS, applying, assert_identical

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def bit_width(dtype: str) -> int:
    return int(re.findall(r"\d+", dtype)[0])


def all_values(dtype: str) -> NDArray[Any]:
    return np.arange(2 ** bit_width(dtype)).astype(np.uint8).view(dtype)


def all_pairs(dtype: str) -> list[NDArray[Any]]:
    return [grid.ravel() for grid in np.meshgrid(all_values(dtype), all_values(dtype))]


def assert_same_numbers(got: NDArray[Any], wanted: NDArray[Any], what: str) -> None:
    """The same bits, but that one NaN is as good as another."""
    assert got.dtype == wanted.dtype
    numbers = ~np.isnan(wanted.astype(np.complex128))
    np.testing.assert_array_equal(~np.isnan(got.astype(np.complex128)), numbers, what)
    np.testing.assert_array_equal(got[numbers].view(np.uint8), wanted[numbers].view(np.uint8), what)


def converted(x: NDArray[Any], dtype: str) -> NDArray[Any]:
    """As astype, but floats saturate in integers. `x` must be exact in float64."""
    wide = x.astype(np.float64)
    if "int" not in dtype:
        return wide.astype(dtype)
    if "float" not in x.dtype.name:
        return x.astype(np.int64).astype(dtype)
    low = 0 if dtype.startswith("u") else -(2 ** (bit_width(dtype) - 1))
    high = low + 2 ** bit_width(dtype) - 1
    whole = [int(max(low, min(high, value))) for value in np.nan_to_num(wide).tolist()]
    return np.array(whole, np.uint64 if dtype == "uint64" else np.int64).astype(dtype)


def check_conversions(x: NDArray[Any], dtypes: list[str]) -> None:
    results = steppe.compile(applying([("convert", dtype) for dtype in dtypes], x))(x)
    for dtype, got in zip(dtypes, results, strict=True):
        assert_same_numbers(got, converted(x, dtype), f"{x.dtype} to {dtype}")


@pytest.mark.parametrize("dtype", TINY)
def test_every_value_to_every_type(dtype: str) -> None:
    check_conversions(all_values(dtype), [other for other in ELEMENTS | TINY if other != dtype])


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint8", "int16", "uint16", "float16", "bfloat16"])
def test_from_every_value_of_a_narrow_type(dtype: str) -> None:
    size = np.dtype(dtype).itemsize
    check_conversions(np.arange(2 if dtype == "bool" else 256**size).astype(f"u{size}").view(dtype), list(TINY))


@pytest.mark.parametrize("dtype", TINY_FLOATS)
@pytest.mark.parametrize("source", ["float32", "float64", "int32", "int64", "uint64"])
def test_wide_types_round_once(source: str, dtype: str) -> None:
    """What lies next to the middle of two neighbours goes to the nearer one."""
    values = np.unique(all_values(dtype).astype(np.float64))
    values = values[np.isfinite(values)]
    middles = (values[:-1] + values[1:]) / 2
    lower, upper = values[:-1], values[1:]
    if source.startswith("float"):
        x = middles.astype(source)
        below, above = np.nextafter(x, -np.inf), np.nextafter(x, np.inf)
    else:
        info = np.iinfo(source)
        fits = (upper - lower >= 2) & (middles > info.min) & (middles < info.max)
        lower, upper, x = lower[fits], upper[fits], middles[fits].astype(source)
        below, above = x - 1, x + 1
    program = steppe.compile(applying([("convert", dtype)], x))
    np.testing.assert_array_equal(program(below)[0].astype(np.float64), lower)
    np.testing.assert_array_equal(program(above)[0].astype(np.float64), upper)
    assert_identical(program(x)[0], converted(x, dtype))


@pytest.mark.parametrize("dtype", TINY_FLOATS)
def test_float_arithmetic(dtype: str) -> None:
    a, b = all_pairs(dtype)
    functions = {"add": np.add, "subtract": np.subtract, "multiply": np.multiply, "divide": np.divide}
    results = steppe.compile(applying([(op, dtype) for op in [*functions, "chlo.next_after"]], a, b))(a, b)
    for (op, function), got in zip(functions.items(), results, strict=False):
        wanted = function(a.astype(np.float32), b.astype(np.float32))
        # Where a type has no NaN, the sign of the zero that stands for it is the processor's choice.
        np.testing.assert_array_equal(got.astype(np.float64), wanted.astype(dtype).astype(np.float64), op)

    start, goal, step = (x.astype(np.float64) for x in (a, b, results[-1]))
    values = np.unique(start)
    up, down = start < goal, start > goal
    np.testing.assert_array_equal(step[up], values[np.searchsorted(values, start[up]) + 1])
    np.testing.assert_array_equal(step[down], values[np.searchsorted(values, start[down]) - 1])
    np.testing.assert_array_equal(step[~up & ~down], np.maximum(start, goal)[~up & ~down])


@pytest.mark.parametrize("dtype", TINY_INTEGERS)
def test_the_spare_bits_of_a_byte_are_ignored(dtype: str) -> None:
    x = np.arange(256, dtype=np.uint8).view(dtype)
    assert_identical(steppe.compile(applying([("convert", "int32")], x))(x)[0], x.astype(np.int32))
