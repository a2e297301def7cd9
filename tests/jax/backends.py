"""Runs a function on Steppe and on JAX's CPU backend, and compares."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

Function = Callable[..., Any]


def normal(*shape: int) -> Any:
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def run_on(platform: str, function: Function, *arguments: Any) -> list[Any]:
    (device,) = jax.devices(platform)
    with jax.default_device(device):
        results = jax.tree.leaves(function(*jax.tree.map(jnp.asarray, arguments)))
    assert {result.device for result in results} == {device}
    return [np.asarray(result) for result in results]


def assert_same_as_cpu(function: Function, *arguments: Any, roundings: float = 200) -> None:
    """Floats may differ by so many roundings of the largest element. The default suits sums of some hundred terms."""
    for got, wanted in zip(run_on("steppe", function, *arguments), run_on("cpu", function, *arguments), strict=True):
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        if jnp.issubdtype(wanted.dtype, jnp.inexact):
            tolerance = roundings * float(jnp.finfo(wanted.dtype).eps)
            assert tolerance < 0.05
            got, wanted = got.astype(np.complex128), wanted.astype(np.complex128)
            scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
            np.testing.assert_allclose(got, wanted, rtol=0, atol=tolerance * scale)
        else:
            np.testing.assert_array_equal(got, wanted)
