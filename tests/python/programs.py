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
}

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


def identity(*arrays: NDArray[Any]) -> str:
    """A program that takes such arrays and returns them."""
    types = [f"tensor<{'x'.join([*map(str, a.shape), ELEMENTS[a.dtype.name]])}>" for a in arrays]
    names = [f"%a{i}" for i in range(len(arrays))]
    parameters = ", ".join(f"{name}: {kind}" for name, kind in zip(names, types, strict=True))
    returned = f"{', '.join(names)} : {', '.join(types)}" if arrays else ""
    return f"func.func @main({parameters}) -> ({', '.join(types)}) {{\n  return {returned}\n}}\n"


def sample(dtype: str, *shape: int) -> NDArray[Any]:
    """Small whole numbers, so that sums of products are exact."""
    values = np.random.default_rng(shape).integers(0, 2 if dtype == "bool" else 100, shape)
    return np.asarray(values).astype(ml_dtypes.bfloat16 if dtype == "bfloat16" else dtype)


def assert_identical(got: NDArray[Any], wanted: NDArray[Any]) -> None:
    assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
    assert got.tobytes() == wanted.tobytes()
