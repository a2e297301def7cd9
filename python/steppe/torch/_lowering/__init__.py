"""ATen ops in terms of Steppe's. Each module here registers a family of them."""

from steppe.torch._lowering import (  # noqa: F401
    activations,
    attention,
    convolution,
    creation,
    foreach,
    fourier,
    grid_sample,
    indexing,
    linear_systems,
    losses,
    normalization,
    padding,
    pointwise,
    pooling,
    products,
    reductions,
    resize,
    sorting,
    views,
)
from steppe.torch._lowering.registry import Call, Lowering, find_lowering

__all__ = ["Call", "Lowering", "find_lowering"]
