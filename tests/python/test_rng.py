"""The op `rng`, whose numbers are each implementation's own."""

from typing import Any

import numpy as np
import pytest
from numpy.typing import NDArray

import steppe
from programs import type_text

COUNT = 40_000


def draws(distribution: str, dtype: str, a: float, b: float) -> list[NDArray[Any]]:
    """Of two equal ops, in each of two calls."""
    scalar, result = type_text((), dtype), type_text((COUNT,), dtype)
    op = f"stablehlo.rng %a, %b, %n, distribution = {distribution} : ({scalar}, {scalar}, tensor<1xi64>) -> {result}"
    program = steppe.compile(f"""
        func.func @main(%a: {scalar}, %b: {scalar}) -> ({result}, {result}) {{
          %n = stablehlo.constant dense<{COUNT}> : tensor<1xi64>
          %0 = {op}
          %1 = {op}
          return %0, %1 : {result}, {result}
        }}""")
    return [x.astype(np.float64) for _ in range(2) for x in program(np.array(a, dtype), np.array(b, dtype))]


@pytest.mark.parametrize("dtype", ["int4", "int32", "bfloat16", "float64"])
def test_uniform(dtype: str) -> None:
    samples = draws("UNIFORM", dtype, -3, 5)
    for x in samples:
        assert -3 <= x.min() < x.max() < 5
        np.testing.assert_allclose(np.histogram(x, 8, (-3, 5))[0], COUNT / 8, rtol=0.1)
    np.testing.assert_allclose(np.corrcoef(samples), np.eye(4), atol=0.03)


def test_normal() -> None:
    samples = draws("NORMAL", "float32", 10, 2)
    for x in samples:
        np.testing.assert_allclose(np.quantile(x, [0.0228, 0.1587, 0.5, 0.8413, 0.9772]), [6, 8, 10, 12, 14], atol=0.15)
    np.testing.assert_allclose(np.corrcoef(samples), np.eye(4), atol=0.03)
