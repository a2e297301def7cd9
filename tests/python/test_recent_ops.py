"""exp2, log2 and fma, which StableHLO gained after version 1.20."""

from typing import Any

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import steppe

both_widths = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def apply(op: str, *operands: Any) -> Any:
    tensor = f"tensor<{operands[0].size}xf{8 * operands[0].itemsize}>"
    names = [f"%x{i}" for i in range(len(operands))]
    program = f"""func.func @main({", ".join(f"{name}: {tensor}" for name in names)}) -> {tensor} {{
      %0 = stablehlo.{op} {", ".join(names)} : {tensor}
      return %0 : {tensor}
    }}"""
    return steppe.compile(program)(*operands)[0]


@both_widths
def test_powers_of_two_are_exact(dtype: Any) -> None:
    limits = np.finfo(dtype)
    exponents = np.arange(limits.minexp - limits.nmant, limits.maxexp)
    powers = np.ldexp(dtype(1), exponents)
    assert_array_equal(apply("exp2", exponents.astype(dtype)), powers)
    assert_array_equal(apply("log2", powers), exponents)


@both_widths
def test_the_whole_range(dtype: Any) -> None:
    limits = np.finfo(dtype)
    spread = np.random.default_rng(0).uniform(-1, 1, 4000) ** 3 * -limits.minexp
    x = np.array([*spread, 0, np.inf, -np.inf, np.nan, 5000, -5000], dtype)
    with np.errstate(all="ignore"):
        assert_allclose(apply("exp2", x), np.exp2(x.astype(np.longdouble)).astype(dtype), rtol=3 * limits.eps)
        x = np.concatenate([x, np.exp2(x)])
        assert_allclose(apply("log2", x), np.log2(x.astype(np.longdouble)).astype(dtype), rtol=3 * limits.eps)


@both_widths
def test_fma_rounds_once(dtype: Any) -> None:
    small = np.full(19, np.finfo(dtype).eps)
    assert_array_equal(apply("fma", 1 + small, 1 - small, np.full(19, -1, dtype)), -small * small)


def test_fma_refuses_narrow_floats() -> None:
    with pytest.raises(steppe.InputError, match=r"fma.*f16"):
        apply("fma", *[np.ones(3, np.float16)] * 3)
