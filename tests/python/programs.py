"""Small StableHLO programs, and arrays for them."""

from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

ELEMENTS = {
    "bool": "i1",
    **{f"int{bits}": f"i{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"ui{bits}" for bits in (8, 16, 32, 64)},
    **{f"float{bits}": f"f{bits}" for bits in (16, 32, 64)},
    "bfloat16": "bf16",
    "complex64": "complex<f32>",
    "complex128": "complex<f64>",
}
TINY_INTEGERS = {"int2": "i2", "int4": "i4", "uint2": "ui2", "uint4": "ui4"}
TINY_FLOATS = {
    name: "f" + name.removeprefix("float").replace("_", "").upper()
    for name in (
        "float4_e2m1fn",
        "float6_e2m3fn",
        "float6_e3m2fn",
        "float8_e3m4",
        "float8_e4m3",
        "float8_e4m3fn",
        "float8_e4m3fnuz",
        "float8_e4m3b11fnuz",
        "float8_e5m2",
        "float8_e5m2fnuz",
        "float8_e8m0fnu",
    )
}
TINY = TINY_INTEGERS | TINY_FLOATS

# Returns x @ w and -x.
PRODUCT = """
func.func @main(%x: tensor<2x3xf32>, %w: tensor<3x5xf32>) -> (tensor<2x5xf32>, tensor<2x3xf32>) {
  %0 = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0]
      : (tensor<2x3xf32>, tensor<3x5xf32>) -> tensor<2x5xf32>
  %1 = stablehlo.negate %x : tensor<2x3xf32>
  return %0, %1 : tensor<2x5xf32>, tensor<2x3xf32>
}
"""

# Its mistake is on line 2.
MALFORMED = """func.func @main(%x: tensor<f32>) -> tensor<f32> {
  %0 = stablehlo.negate %missing : tensor<f32>
  return %0 : tensor<f32>
}
"""


def type_text(shape: tuple[int, ...], dtype: str) -> str:
    return f"tensor<{'x'.join([*map(str, shape), (ELEMENTS | TINY)[dtype]])}>"


def applying(ops: list[tuple[str, str]], *arrays: NDArray[Any]) -> str:
    """A program that applies each elementwise op, given with its result's dtype, to all of such arrays."""
    names = [f"%a{i}" for i in range(len(arrays))]
    types = [type_text(a.shape, a.dtype.name) for a in arrays]
    results = [type_text(arrays[0].shape, dtype) for _, dtype in ops]
    lines = [
        f"func.func @main({', '.join(map(': '.join, zip(names, types, strict=True)))}) -> ({', '.join(results)}) {{",
        *(
            f'%{i} = "{"" if "." in op else "stablehlo."}{op}"({", ".join(names)}) : ({", ".join(types)}) -> {result}'
            for i, ((op, _), result) in enumerate(zip(ops, results, strict=True))
        ),
        f"return {', '.join(f'%{i}' for i in range(len(ops)))} : {', '.join(results)}",
    ]
    return "\n".join([*lines, "}"])


def identity(*arrays: NDArray[Any]) -> str:
    """A program that takes such arrays and returns them."""
    types = [type_text(a.shape, a.dtype.name) for a in arrays]
    names = [f"%a{i}" for i in range(len(arrays))]
    parameters = ", ".join(f"{name}: {kind}" for name, kind in zip(names, types, strict=True))
    returned = f"{', '.join(names)} : {', '.join(types)}" if arrays else ""
    return f"func.func @main({parameters}) -> ({', '.join(types)}) {{\n  return {returned}\n}}\n"


def sample(dtype: str, *shape: int) -> NDArray[Any]:
    """Small whole numbers, so that sums of products are exact."""
    values = np.random.default_rng(shape).integers(0, 2 if dtype == "bool" else 100, shape)
    if dtype.startswith("complex"):
        values = values + 1j * (50 - values)
    return np.asarray(values).astype(ml_dtypes.bfloat16 if dtype == "bfloat16" else dtype)


def assert_identical(got: NDArray[Any], wanted: NDArray[Any]) -> None:
    assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
    assert got.tobytes() == wanted.tobytes()
