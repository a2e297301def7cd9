"""Compares programs on Steppe with JAX's CPU backend. test_jax.py runs this with JAX_PLATFORMS=steppe,cpu."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

Function = Callable[..., Any]


def normal(*shape: int) -> Any:
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def run_on(platform: str, function: Function, *arguments: Any) -> list[Any]:
    (device,) = jax.devices(platform)
    with jax.default_device(device):
        results = jax.tree.leaves(function(*jax.tree.map(jnp.asarray, arguments)))
    assert {result.device for result in results} == {device}
    return [np.asarray(result) for result in results]


def assert_same_as_cpu(function: Function, *arguments: Any) -> None:
    for got, wanted in zip(run_on("steppe", function, *arguments), run_on("cpu", function, *arguments), strict=True):
        if wanted.dtype in (np.float32, np.float64):
            tolerance = 200 * np.finfo(wanted.dtype).eps  # the sums have at most a few hundred terms
            scale = np.abs(wanted).max(initial=0)
            np.testing.assert_allclose(got, wanted, rtol=0, atol=tolerance * scale, strict=True)
        else:
            np.testing.assert_array_equal(got, wanted, strict=True)


def convolve(x: Any, w: Any, padding: Any = "SAME") -> Any:
    return lax.conv_general_dilated(x, w, (1, 1), padding, dimension_numbers=("NHWC", "HWIO", "NHWC"))


def loss(weights: Any, x: Any) -> Any:
    return jnp.mean((jnp.tanh(x @ weights["hidden"]) @ weights["out"] - x[:, :1]) ** 2)


def train(weights: Any, x: Any) -> Any:
    for _ in range(3):
        weights = jax.tree.map(lambda weight, slope: weight - 0.1 * slope, weights, jax.grad(loss)(weights, x))
    return weights


def sharded(x: Any) -> Any:
    mesh = jax.sharding.Mesh([jax.config.jax_default_device], ("rows",))
    return lax.with_sharding_constraint(x * 2, jax.NamedSharding(mesh, jax.P("rows"))) + 1


X = normal(6, 9)
IMAGES, FILTERS = normal(2, 15, 6, 8), normal(3, 2, 8, 4)
ROWS = np.array([4, 0, 4, 2], np.int32)

PROGRAMS: dict[str, tuple[Any, ...]] = {
    "softmax": (lambda x: jax.nn.softmax(x @ x.T), X),
    "composites": (lambda x: (jax.nn.gelu(x, approximate=False), jnp.sinh(x)), X),
    "no arguments": (lambda: (jnp.arange(5), jnp.eye(3)),),
    "constants": (lambda x: jnp.where(X > 0, x, X * 2), X),
    "repeated results": (lambda x, unused: (x, x, -x), X, X),
    "empty": (lambda x: (x + 1, x.sum(0)), normal(0, 3)),
    "argmax": (lambda x: (x.argmax(1), (x > 0).any(0)), X),
    "training": (train, {"hidden": normal(9, 16), "out": normal(16, 1)}, X),
    "negative padding": (lambda x, w: convolve(x, w, ((0, 0), (-5, 1))), IMAGES[:1], FILTERS),
    "transposed convolution": (lambda x, w: lax.conv_transpose(x, w, (4, 4), "SAME"), IMAGES, FILTERS),
    "per-sample gradients": (
        jax.vmap(jax.grad(lambda w, x: jnp.tanh(convolve(x[None], w / 8)).sum()), (None, 0)),
        FILTERS,
        IMAGES,
    ),
    "sharding constraint": (sharded, X),
    "random": (lambda: jax.random.normal(jax.random.split(jax.random.key(3))[1], (4, 5)),),
    "indexing": (lambda x, rows: (x[rows], x[1], x[rows[0], 2:]), X, ROWS),
    "updates": (lambda x, rows: (x.at[rows].add(1.5), x.at[2].set(0)), X, ROWS),
    "cumulative sum": (lambda x: x.cumsum(1), X),
    "pooling": (lambda x: lax.reduce_window(x, -np.inf, lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "SAME"), IMAGES),
    "scan": (lambda x: lax.scan(lambda carry, row: (jnp.tanh(carry + row), carry), x[0], x), X),
    "while": (lambda x: lax.while_loop(lambda x: abs(x).max() < 100, lambda x: x * 2, x), X),
    "cond": (lambda x: [lax.cond(sign * x[0, 0] > 0, jnp.sin, jnp.exp, x) for sign in (1, -1)], X),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_jitted(name: str) -> None:
    function, *arguments = PROGRAMS[name]
    assert_same_as_cpu(jax.jit(function), *arguments)


@pytest.mark.parametrize("name", ["softmax", "no arguments", "training", "random", "indexing"])
def test_op_by_op(name: str) -> None:
    assert_same_as_cpu(*PROGRAMS[name])


@pytest.mark.parametrize(
    "dtype", "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 bfloat16 float32 float64".split()
)
def test_element_types(dtype: str) -> None:
    with jax.enable_x64():
        x = np.arange(-3, 9).astype(jnp.dtype(dtype))
        assert_same_as_cpu(jax.jit(lambda x: (x * x[::-1], x.astype(np.float32) < 2)), x)
