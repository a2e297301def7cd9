"""Compares programs on Steppe with JAX's CPU backend."""

import re
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from backends import assert_same_as_cpu, normal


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


def mapped(x: Any) -> Any:
    mesh = jax.sharding.Mesh([jax.config.jax_default_device], ("rows",))
    total = jax.shard_map(
        lambda x: lax.psum(x + lax.axis_index("rows"), "rows"), mesh=mesh, in_specs=jax.P("rows"), out_specs=jax.P()
    )
    return total(x)


X = normal(6, 9)
IMAGES, FILTERS = normal(2, 15, 6, 8), normal(3, 2, 8, 4)
ROWS = np.array([4, 0, 4, 2], np.int32)

PROGRAMS: dict[str, tuple[Any, ...]] = {
    "softmax": (lambda x: jax.nn.softmax(x @ x.T), X),
    "composites": (lambda x: (jax.nn.gelu(x, approximate=False), jnp.sinh(x)), X),
    "base two": (lambda x: (jnp.exp2(x), jnp.log2(x)), X),
    "no arguments": (lambda: (jnp.arange(5), jnp.eye(3)),),
    "constants": (lambda x: jnp.where(X > 0, x, X * 2), X),
    "repeated results": (lambda x, unused: (x, x, -x), X, X),
    "empty": (lambda x: (x + 1, x.sum(0)), normal(0, 3)),
    "argmax": (lambda x: (x.argmax(1), (x > 0).any(0)), X),
    "training": (train, {"hidden": normal(9, 16), "out": normal(16, 1)}, X),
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
    "cumulative": (lambda x: (x.cumsum(1), lax.cummax(x, 0, reverse=True), lax.cumlogsumexp(x, 1)), X),
    "sorting": (lambda x: (x.argsort(0), lax.top_k(x, 3)), X),
    "approximate top-k": (lambda x: (lax.approx_max_k(x, 3), lax.approx_min_k(x, 2, reduction_dimension=0)), X),
    "medians": (lambda x: (jnp.nanmedian(jnp.where(x > 1, np.nan, x)), jnp.quantile(x, 0.9, 1)), normal(4, 250)),
    "an index from a count": (lambda x: x[jnp.arange(4), (x > 0).sum(1) - 1], normal(4, 128)),
    "barrier": (lambda x: lax.optimization_barrier((x * 1j, x[:0], x > 0, x.astype(jnp.int4), 2.0)), X),
    "fft": (lambda x: jnp.fft.rfft2(x), X),
    "solve": (lambda x: jnp.linalg.solve(x[:, :6] + 5 * jnp.eye(6), x), X),
    "one-device collectives": (mapped, X),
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


def test_negative_padding() -> None:
    """Against NumPy, because the CPU backend of jaxlib 0.10.2 gets this wrong. Only the last column is left."""
    wanted = sum(IMAGES[0, row : row + 13, 5].astype(np.float64) @ FILTERS[row, 0] for row in range(3))
    got = convolve(IMAGES[:1], FILTERS, ((0, 0), (-5, 1)))
    assert got.shape == (1, 13, 1, 4)
    np.testing.assert_allclose(got[0, :, 0], wanted, rtol=0, atol=1e-5)


@pytest.mark.parametrize(
    ("scatter", "dtype"),
    [
        (lax.scatter, "int32"),
        (lax.scatter_add, "int8"),
        (lax.scatter_sub, "uint8"),
        (lax.scatter_mul, "uint32"),
        (lax.scatter_min, "int64"),
        (lax.scatter_max, "uint64"),
    ],
)
def test_a_scatter_drops_the_whole_of_an_overhanging_window(scatter: Any, dtype: str) -> None:
    numbers = lax.ScatterDimensionNumbers((1, 2), (), (1, 0))
    starts = np.array([[-1, 0], [7, 0], [2, 5], [6, 4], [3, 1]]).astype(dtype)  # only the last two fit
    with jax.enable_x64():
        update = jax.jit(lambda x, starts, y: scatter(x, starts, y, numbers, mode="drop"))
        assert_same_as_cpu(update, X, starts, normal(5, 2, 3), roundings=0)
        assert_same_as_cpu(jax.vmap(update), X[None], starts[None], normal(1, 5, 2, 3), roundings=0)


TYPES = """bool int2 int4 int8 int16 int32 int64 uint2 uint4 uint8 uint16 uint32 uint64 float4_e2m1fn float8_e3m4
float8_e4m3 float8_e4m3fn float8_e4m3fnuz float8_e4m3b11fnuz float8_e5m2 float8_e5m2fnuz float8_e8m0fnu float16
bfloat16 float32 float64 complex64 complex128"""


@pytest.mark.parametrize("dtype", TYPES.split())
def test_element_types(dtype: str) -> None:
    x = np.array([[1, 2, -1], [-2, 1, 4]]).astype(jnp.dtype(dtype))
    with jax.enable_x64():
        assert np.asarray(jax.device_put(x.T)).tobytes() == x.T.tobytes()
        assert_same_as_cpu(jax.jit(lambda x: (x[::-1], x.real.astype(np.float32))), x, roundings=0)


def operations(function: Any, *arguments: Any) -> set[str]:
    return set(re.findall(r"stablehlo\.(\w+)", jax.jit(function).lower(*arguments).as_text()))


def test_random_bits_need_no_loop() -> None:
    assert not {"while", "custom_call"} & operations(lambda key: jax.random.bits(key, (9,)), jax.random.key(0))


@pytest.mark.parametrize("scan", [lax.cumsum, lax.cumprod, lax.cummax, lax.cummin, lax.cumlogsumexp])
def test_a_cumulative_op_is_one_window(scan: Any) -> None:
    assert operations(scan, X) & {"reduce_window", "while", "slice"} == {"reduce_window"}
