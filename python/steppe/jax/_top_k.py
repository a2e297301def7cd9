"""Lowers `approx_max_k` and `approx_min_k` to the exact top-k, in place of a custom call that only XLA knows."""

from typing import Any

import jax.numpy as jnp
from jax import lax
from jax.interpreters import mlir


def register(platform: str) -> None:
    mlir.register_lowering(lax.approx_top_k_p, _lower, platform=platform)


def _lower(ctx: Any, operand: Any, *, reduction_dimension: int, is_max_k: bool, **_accuracy: Any) -> Any:
    count = ctx.avals_out[0].shape[reduction_dimension]  # more than k without aggregate_to_topk

    def exact(x: Any) -> tuple[Any, Any]:
        rows = jnp.moveaxis(x if is_max_k else -x, reduction_dimension, -1)
        values, indices = (jnp.moveaxis(part, -1, reduction_dimension) for part in lax.top_k(rows, count))
        return values if is_max_k else -values, indices

    return mlir.lower_fun(exact, multiple_results=True)(ctx, operand)
