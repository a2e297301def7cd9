"""Scatters that threads share, and rolls that fuse, at sizes that random programs seldom reach."""

import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import steppe.jax
from backends import assert_same_as_cpu, normal, run_on


def whole_numbers(low, high, *shape):
    return np.random.default_rng(shape).integers(low, high, shape, np.int32)


def kernels(function, *arguments):
    return json.loads(steppe.jax.explain(function, *arguments).json)["kernels"]


@pytest.mark.parametrize("kind", ["add", "max", "min"])
@pytest.mark.parametrize(("row", "dtype"), [((), np.float32), ((3,), np.int32), ((2, 21), np.float32), ((5,), np.int8)])
def test_many_updates_of_few_rows_are_exact_and_skip_what_lies_outside(kind, row, dtype):
    table, updates = (whole_numbers(-99, 99, rows, *row).astype(dtype) for rows in (300, 20_011))
    function = jax.jit(lambda table, at, updates: getattr(table.at[at], kind)(updates))
    assert_same_as_cpu(function, table, whole_numbers(-400, 400, 20_011), updates, roundings=0)


@pytest.mark.parametrize("kind", ["add", "max"])
@pytest.mark.parametrize("shape", [(7,), (5, 3), (2, 8)])
def test_updates_of_a_tiny_table_fill_the_lanes(kind, shape):
    function = jax.jit(lambda table, at, updates: getattr(table.at[at], kind)(updates))
    table, updates = (whole_numbers(-99, 99, rows, *shape[1:]).astype(np.float32) for rows in (shape[0], 5003))
    arguments = table, whole_numbers(-12, 12, 5003), updates
    assert_same_as_cpu(function, *arguments, roundings=0)
    assert "updating in order" not in str(steppe.jax.explain(function, *arguments))


def test_runs_of_updates_to_one_element():
    function = jax.jit(lambda x: jax.ops.segment_sum(x, jnp.arange(len(x)) // 6, len(x) // 6 - 1))
    assert_same_as_cpu(function, whole_numbers(-99, 99, 60_000).astype(np.float32), roundings=0)


@pytest.mark.parametrize("rows", [3, 16, 30, 300])
def test_lookups_in_small_tables_and_along_rows(rows):
    def look_up(table, x, noise):
        at = (abs(noise) * 1000).astype(jnp.int32) % rows
        return table[at], table[at - 2], jnp.take_along_axis(x, at, 1)

    noise = normal(50, 70)
    noise[0, :3] = np.nan, np.inf, -1e30
    assert_same_as_cpu(jax.jit(look_up), normal(rows), normal(50, rows), noise, roundings=0)


@pytest.mark.parametrize("kind", ["max", "min"])
def test_extremes_of_long_runs_keep_nans_and_the_signs_of_zeros(kind):
    at, updates = np.arange(40_000) % 4, normal(40_000)
    updates[::4], updates[20_000], updates[1001] = (-0.0, 0.0, np.nan) if kind == "max" else (0.0, -0.0, np.nan)
    (got,) = run_on("steppe", jax.jit(lambda at, x: getattr(jax.ops, f"segment_{kind}")(x, at, 4)), at, updates)
    np.testing.assert_array_equal(got, getattr(updates.reshape(-1, 4), kind)(0))
    assert np.signbit(got[0]) == (kind == "min")


def test_batched_and_windowed_updates():
    def scatter(table, at, updates):
        numbers = lax.ScatterDimensionNumbers((1,), (), (0,))
        return lax.scatter_add(table, at[:, None], updates, numbers), table.at[at].add(updates[:, 0])

    arguments = [whole_numbers(-2, 52, 3, *shape) for shape in ((50,), (9001,), (9001, 3))]
    assert_same_as_cpu(jax.jit(jax.vmap(scatter)), *arguments)


def test_a_nan_reaches_its_own_row_and_other_rows_keep_their_bits():
    at, updates = whole_numbers(0, 2, 40_000), np.ones((40_000, 3), np.float32)
    updates[-1, 0] = np.nan
    (got,) = run_on("steppe", jax.jit(lambda x, at, y: x.at[at].add(y)), np.full((3, 3), -0.0, np.float32), at, updates)
    assert np.argwhere(np.isnan(got)).tolist() == [[at[-1], 0]]
    assert np.signbit(got[2]).all()


def test_narrow_floats_are_summed_in_float32():
    function = jax.jit(lambda at: jax.ops.segment_sum(jnp.ones((len(at), 3), jnp.bfloat16), at, 2))
    np.testing.assert_array_equal(run_on("steppe", function, np.arange(1 << 15) % 2)[0], np.full((2, 3), 1 << 14))


@pytest.mark.parametrize("shape", [(1001,), (2, 16), (37, 50), (5, 1, 7, 19)])
def test_a_stencil_of_rolls_is_one_kernel(shape):
    @jax.jit
    def stencil(x):
        return sum(jnp.roll(x, shift, axis) * shift for axis in range(x.ndim) for shift in (-1, 1, 18))

    x = whole_numbers(-99, 99, *shape).astype(np.float32)
    assert_same_as_cpu(stencil, x, roundings=0)
    assert len(kernels(stencil, x)) == 1


def test_a_loop_rolls_the_old_value_of_what_it_updates():
    def step(_, x):
        return x + jnp.roll(x, 1, 0) - jnp.roll(jnp.roll(x, -3, 1) * 1, 2, 0)

    assert_same_as_cpu(jax.jit(lambda x: lax.fori_loop(0, 5, step, x)), whole_numbers(-9, 9, 200, 130))


def test_a_loop_adds_products_to_its_variable_in_place():
    @jax.jit
    def accumulate(total, xs, ys):
        return lax.scan(lambda total, pair: (total + pair[0].T @ pair[1], None), total, (xs, ys))[0]

    arguments = normal(173, 301), normal(4, 20, 173), normal(4, 20, 301)
    assert_same_as_cpu(accumulate, *arguments)
    # The copy of the argument, and the product.
    assert [kernel["results"] for kernel in kernels(accumulate, *arguments)].count(["float32[173, 301]"]) == 2


def test_messages_are_gathered_and_weighted_inside_their_scatter():
    @jax.jit
    def propagate(nodes, senders, receivers, weights):
        messages = jnp.maximum(nodes[senders] - nodes[receivers], 0) * weights[:, None]
        return nodes.at[receivers].add(messages)

    edges = whole_numbers(0, 200, 2, 5000)
    arguments = whole_numbers(-9, 9, 200, 20).astype(np.float32), *edges, whole_numbers(-3, 3, 5000).astype(np.float32)
    assert_same_as_cpu(propagate, *arguments, roundings=0)
    assert not any("float32[5000, 20]" in kernel["results"] for kernel in kernels(propagate, *arguments))
