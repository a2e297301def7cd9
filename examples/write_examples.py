"""Writes the .mlir files beside it. It needs JAX; running the files does not."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp


def convt3d_mean_grad(x: jax.Array) -> jax.Array:
    """The weight gradient of a 3-D transposed convolution from 64 channels to 1, under a mean loss."""

    def layer(weights: jax.Array) -> jax.Array:
        return jax.lax.conv_general_dilated(
            x,
            jnp.flip(weights, (2, 3, 4)),
            window_strides=(1, 1, 1),
            padding=[(1, 2)] * 3,
            lhs_dilation=(2, 2, 2),
            dimension_numbers=("NCDHW", "IODHW", "NCDHW"),
        )

    weights = jax.ShapeDtypeStruct((64, 1, 3, 3, 3), x.dtype)
    shape = jax.eval_shape(layer, weights).shape
    (gradient,) = jax.linear_transpose(layer, weights)(jnp.full(shape, 1 / math.prod(shape), x.dtype))
    return gradient


def convt2d_stride16(x: jax.Array, weights: jax.Array) -> jax.Array:
    """A transposed convolution with a 32x32 kernel and stride 16."""
    return jax.lax.conv_transpose(x, weights, strides=(16, 16), padding="VALID")


def per_sample_gradients(weights: jax.Array, bias: jax.Array, samples: jax.Array) -> Any:
    """The gradient of a one-layer network for each sample apart."""

    def loss(weights: jax.Array, bias: jax.Array, sample: jax.Array) -> jax.Array:
        return jnp.log(jnp.cosh(jax.lax.conv(sample[:, None], weights, (1, 1), "VALID") + bias)).sum()

    return jax.vmap(jax.grad(loss, argnums=(0, 1)), in_axes=(None, None, 0))(weights, bias, samples)


def write(function: Callable[..., Any], dtype: str, *shapes: tuple[int, ...]) -> None:
    jax.config.update("jax_enable_x64", dtype == "float64")
    lowered = jax.jit(function).lower(*(jax.ShapeDtypeStruct(shape, dtype) for shape in shapes))
    Path(__file__).with_name(f"{function.__name__}.mlir").write_text(lowered.as_text())


if __name__ == "__main__":
    write(convt3d_mean_grad, "bfloat16", (1, 64, 64, 64, 32))
    write(convt2d_stride16, "float32", (1, 8, 8, 128), (32, 32, 128, 32))
    write(per_sample_gradients, "float64", (1, 1, 2, 2), (1, 1, 1, 1), (30000, 8, 4, 4))
