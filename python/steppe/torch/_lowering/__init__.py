"""ATen ops in terms of Steppe's. Each module here registers a family of them."""

from steppe.torch._lowering import (  # noqa: F401
    activations,
    attention,
    convolution,
    creation,
    factorizations,
    foreach,
    fourier,
    grid_sample,
    histograms,
    indexing,
    linear_systems,
    losses,
    normalization,
    orthogonal_polynomials,
    padding,
    pointwise,
    pooling,
    products,
    quantized,
    recurrence,
    reductions,
    resize,
    segments,
    selection,
    sorting,
    special_functions,
    views,
)
from steppe.torch._lowering.registry import Call, Lowering, find_lowering

__all__ = ["Call", "Lowering", "find_lowering"]
