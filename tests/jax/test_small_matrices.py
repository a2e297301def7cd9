"""Factorizations that are generated code, against LAPACK's through the CPU backend."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.lax import linalg

import steppe.jax
from backends import assert_same_as_cpu, normal, run_on


@pytest.fixture(params=[np.float32, np.float64])
def dtype(request):
    with jax.enable_x64(request.param == np.float64):
        yield request.param


def factors(a):
    return linalg.lu(a), jnp.linalg.qr(a), jnp.linalg.qr(a, mode="complete"), jnp.linalg.qr(a, mode="raw")


@pytest.mark.parametrize("shape", [(1, 1), (3, 3), (33, 2, 2), (20, 5, 3), (2, 10, 3, 5), (16, 8, 8)])
def test_factors_have_lapacks_pivots_and_signs(shape, dtype):
    assert_same_as_cpu(jax.jit(factors), normal(*shape).astype(dtype), roundings=2000)


def test_singular_matrices_and_extreme_scales(dtype):
    plain = np.array([[1, 2, 4], [-4, 1, 0], [2, 2, 1]], dtype)
    scale = np.sqrt(np.finfo(dtype).max) * 1024
    for a in (0 * plain, np.triu(plain), plain * np.array([0, 1, 1], dtype), plain * scale, plain / scale):
        assert_same_as_cpu(jax.jit(factors), a)
        assert_same_as_cpu(jax.jit(lambda a: linalg.lu(a)[0] * np.tri(3, k=-1, dtype=dtype)), a)


def test_each_form_of_triangular_solve(dtype):
    def solve(a, b):
        return [
            linalg.triangular_solve(
                a, b if left else b.mT, left_side=left, lower=lower, transpose_a=flips, unit_diagonal=unit
            )
            for left, lower, flips, unit in itertools.product([False, True], repeat=4)
        ]

    assert_same_as_cpu(
        jax.jit(solve), (normal(19, 4, 4) + 4 * np.eye(4)).astype(dtype), normal(19, 4, 21).astype(dtype)
    )


def test_only_the_matrix_that_fails_becomes_nan(dtype):
    a = np.tile(np.eye(3, dtype=dtype), (20, 1, 1))
    a[3, 1, 1], a[7, 2, 1] = -1, np.inf
    function = jax.jit(
        lambda a: (linalg.cholesky(a, symmetrize_input=False), jnp.linalg.eigvalsh(a, symmetrize_input=False))
    )
    lower, values = run_on("steppe", function, a)
    assert list(np.flatnonzero(np.isnan(lower[:, 0, 0]))) == [3, 7]
    assert list(np.flatnonzero(np.isnan(values).all(1))) == [7]
    np.testing.assert_array_equal(values[3], [-1, 1, 1])


@pytest.mark.parametrize("side", range(1, 7))
def test_eigenvalues_that_are_close_graded_or_huge(side, dtype):
    rng = np.random.default_rng(side)
    shape, eps = (20_000, side), np.finfo(dtype).eps
    close = rng.integers(-1, 2, shape) + rng.normal(size=shape) * eps ** rng.uniform(0, 1.2, shape)
    spectra = np.concatenate([rng.normal(size=shape), close, eps ** rng.uniform(0, 2, shape)])
    vectors = np.linalg.qr(rng.normal(size=(len(spectra), side, side)))[0]
    scales = float(np.finfo(dtype).max) ** rng.uniform(-0.6, 0.9, (len(spectra), 1, 1))
    a = (vectors * spectra[:, None] @ vectors.mT * scales).astype(dtype)
    (got,) = run_on("steppe", jax.jit(lambda a: jnp.linalg.eigvalsh(a, symmetrize_input=False)), a)
    want = np.linalg.eigvalsh(a.astype(np.float64))
    assert (abs(got - want) <= 4 * (side + 1) * eps * abs(want).max(1, keepdims=True)).all()


def test_a_loop_around_factorizations_is_one_function():
    @jax.jit
    def iterate(a, b):
        def step(_, x):
            return jnp.linalg.solve(jnp.linalg.cholesky(x @ x.T + a @ a.T) + jnp.linalg.qr(a)[0], b) / 4

        return lax.fori_loop(0, 3, step, b)

    a, b = normal(3, 3) + 3 * np.eye(3, dtype=np.float32), normal(3, 4)[:, 1:]
    assert_same_as_cpu(iterate, a, b)
    assert "and their loop in one function" in str(steppe.jax.explain(iterate, a, b))


@pytest.mark.parametrize("side", [3, 7, 40, 300])
@pytest.mark.parametrize("place", [0, 1])
def test_a_nan_reaches_all_that_follows_from_it_at_any_size(side, place, dtype):
    def function(a):
        q, r = jnp.linalg.qr(a)
        return jnp.linalg.solve(a, a[-1]), jnp.linalg.det(a), linalg.cholesky(a)[-1], q[:, place:], r[place:, -1]

    a = (np.eye(side) * side + 1).astype(dtype)
    a[place, place] = np.nan
    assert [np.isnan(result).all() for result in run_on("steppe", jax.jit(function), a)] == [True] * 5


@pytest.mark.parametrize("shape", [(8, 2), (3, 7, 19), (37, 130)])
def test_tridiagonal_systems_side_by_side_pivot_and_fail_alone(shape, dtype):
    below, diagonal, above, sides = normal(4, *shape).astype(dtype)
    below, above = 2 + abs(below), -2 - abs(above)
    diagonal = abs(diagonal)
    diagonal[..., 0] = 0
    # The corners are no part of the matrix.
    below[..., 0] = above[..., -1] = np.nan
    singular = (0,) * (len(shape) - 1)
    below[(*singular, 1)] = 0
    arguments = below, diagonal, above, sides[..., None]
    assert_same_as_cpu(jax.jit(linalg.tridiagonal_solve), *arguments, roundings=2000)
    (x,) = run_on("steppe", jax.jit(linalg.tridiagonal_solve), *arguments)
    assert np.isnan(x[singular]).all()
    assert np.isnan(x).sum() == shape[-1]


@pytest.mark.parametrize("side", [4, 9, 64, 65])
def test_a_nan_among_zeros_reaches_the_determinant(side):
    a = np.stack([np.eye(side, dtype=np.float32)] * 2)
    a[0, 0, 0] = a[1, 3, 3] = np.nan
    assert np.isnan(run_on("steppe", jax.jit(jnp.linalg.det), a)[0]).all()
