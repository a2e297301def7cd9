"""Sorting, transforms and linear algebra: through the plugin, and as text that was lowered for JAX's CPU backend."""

import json
import logging
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.lax import linalg

import steppe
from backends import Function, assert_same_as_cpu, normal, run_on
from steppe.jax import _linalg

SQUARE = normal(2, 5, 5)
COMPLEX = SQUARE + 1j * normal(2, 5, 6)[..., 1:]
TALL = normal(2, 7, 4)
TIES = np.round(normal(9, 40) * 2)
TIES[0, :4] = np.nan, -np.nan, np.inf, -np.inf


def adjoint(x: Any) -> Any:
    return jnp.conj(x.mT)


def definite(x: Any) -> Any:
    return x @ adjoint(x) + 5 * jnp.eye(x.shape[-1])


# Vectors are unique only up to a phase, so these multiply the factors out again.
def eigh(x: Any) -> Any:
    values, vectors = jnp.linalg.eigh(x, UPLO="U", symmetrize_input=False)
    return values, vectors * values[..., None, :] @ adjoint(vectors)


def svd(x: Any, **options: Any) -> Any:
    u, s, v = linalg.svd(x, **options)
    return s, u[..., : s.shape[-1]] * s[..., None, :] @ v[..., : s.shape[-1], :], adjoint(u) @ u


def eig(x: Any) -> Any:
    values, left, right = linalg.eig(x)
    return jnp.sort(values.real), jnp.linalg.solve(right.mT, (right * values[..., None, :]).mT), abs(left).sum()


def schur(x: Any) -> Any:
    form, vectors = linalg.schur(x)
    return vectors @ form @ adjoint(vectors), abs(linalg.schur(x, compute_schur_vectors=False)[0]).max()


def ormqr(x: Any) -> Any:
    vectors, scales = jnp.linalg.qr(x, mode="raw")
    return linalg.ormqr(vectors.mT, scales, x, transpose=True), linalg.ormqr(vectors.mT, scales, x.mT, left=False)


def tridiagonal_solve(x: Any, perturb: bool) -> Any:
    return linalg.tridiagonal_solve(x[:, 0], x[:, 1] + 4, x[:, 2], x, perturb_singular=perturb)


SQUARE_PROGRAMS: dict[str, Function] = {
    "cholesky": lambda x: jnp.linalg.cholesky(definite(x)),
    "eig": eig,
    "eigvals": lambda x: jnp.sort(jnp.linalg.eigvals(x).real),
    "eigh": eigh,
    "geqp3": lambda x: linalg.qr(x[:, :4], pivoting=True),
    "hessenberg": linalg.hessenberg,
    "inv": lambda x: jnp.linalg.inv(definite(x)),
    "lu": lambda x: linalg.lu(x[..., :3]),
    "ormqr": ormqr,
    "qr": lambda x: jnp.linalg.qr(x[..., :3], mode="complete"),
    "schur": schur,
    "svd": lambda x: svd(x[..., :3]),
    "svd_by_qr": lambda x: svd(x[:, :3], full_matrices=False, algorithm=linalg.SvdAlgorithm.QR),
    "svdvals": jnp.linalg.svdvals,
    "triangular_solve": lambda x: linalg.triangular_solve(definite(x), x, transpose_a=True, conjugate_a=True),
    "tridiagonal": lambda x: linalg.tridiagonal(definite(x), lower=False),
    "tridiagonal_solve": lambda x: (tridiagonal_solve(x, False), tridiagonal_solve(x, True)),
}

PROGRAMS: dict[str, tuple[Function, Any]] = {
    **{name: (function, SQUARE) for name, function in SQUARE_PROGRAMS.items()},
    **{f"complex_{name}": (function, COMPLEX) for name, function in SQUARE_PROGRAMS.items()},
    "not_definite": (lambda x: jnp.linalg.cholesky(definite(x).at[0, 3, 3].set(-1)), SQUARE),
    "singular": (lambda x: linalg.lu(x.at[:, :, 1].set(0)), SQUARE),
    "svd_of_nan": (lambda x: jnp.linalg.svdvals(x.at[0, 1, 1].set(jnp.nan)), TALL),
    "empty": (lambda x: (linalg.lu(x[..., :0]), linalg.svd(x[..., :0]), jnp.linalg.qr(x[:0])), TALL),
    "gradient": (jax.grad(lambda x: jnp.linalg.slogdet(definite(x))[1].sum() + jnp.linalg.svdvals(x).sum()), SQUARE),
    "argsort": (lambda x: (x.argsort(0), jnp.argsort(x, descending=True), jax.vmap(jnp.argsort)(x)), TIES),
    "lexsort": (lambda x: (jnp.lexsort(x[:4]), lax.sort((x, -x, x * x), num_keys=2)), TIES),
    "sort_complex": (lambda x: jnp.sort(lax.complex(x, x[::-1])[1:-1]), TIES),
    "top_k": (lambda x: lax.top_k(x, 7), TIES),
    "approximate_top_k": (lambda x: (lax.approx_max_k(x, 3), lax.approx_min_k(x, 2, reduction_dimension=1)), TALL),
    "fft": (lambda x: (jnp.fft.rfftn(x), jnp.fft.irfft2(x, (7, 5)), jnp.fft.ifft(x, 67, axis=1)), TALL),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_plugin_matches_the_cpu_backend(name: str) -> None:
    function, argument = PROGRAMS[name]
    assert_same_as_cpu(jax.jit(function), argument)


@pytest.mark.parametrize("name", PROGRAMS)
def test_text_for_the_cpu_backend_runs(name: str) -> None:
    function, argument = PROGRAMS[name]
    program = steppe.compile(jax.jit(function).trace(argument).lower(lowering_platforms=("cpu",)).as_text())
    for got, wanted in zip(program(argument), run_on("cpu", jax.jit(function), argument), strict=True):
        scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
        np.testing.assert_allclose(got, wanted, rtol=0, atol=200 * np.finfo(np.float32).eps * scale, strict=True)


def test_narrow_floats_are_factored_in_float32() -> None:
    narrow = SQUARE.astype(jnp.bfloat16)
    (got, *_), (wanted, *_) = run_on("steppe", linalg.lu, narrow), run_on("steppe", linalg.lu, narrow.astype("f"))
    np.testing.assert_array_equal(got, wanted.astype(jnp.bfloat16), strict=True)


@pytest.mark.parametrize(
    ("function", "routine"),
    [
        (linalg.lu, "lu"),
        (lambda x: linalg.lu_pivots_to_permutation(x.astype(int), 9), "pivots_to_permutation"),
        (ormqr, "householder_multiply"),
        (lambda x: tridiagonal_solve(x, False), "tridiagonal_solve"),
    ],
)
def test_rules_replace_the_loops_of_jax(function: Function, routine: str) -> None:
    text = jax.jit(function).lower(SQUARE).as_text()
    assert f"@steppe_{routine}(" in text
    assert "stablehlo.while" not in text


def test_a_missing_primitive_fails_alone(monkeypatch: pytest.MonkeyPatch, caplog: pytest.LogCaptureFixture) -> None:
    jax.devices()
    monkeypatch.delattr("jax._src.lax.linalg.geqp3_p")
    with caplog.at_level(logging.WARNING, "steppe"):
        _linalg.register("steppe")
    assert ["geqp3" in message for message in caplog.messages] == [True]


def test_eigenvectors_that_the_caller_drops_are_not_computed() -> None:
    def routine_bytes(function: Function) -> float:
        program = steppe.compile(jax.jit(function).lower(normal(40, 40)).as_text())
        kernels = json.loads(program.explain().json)["kernels"]
        return sum(kernel["bytes"] for kernel in kernels if "routine" in kernel["schedule"])

    assert routine_bytes(jnp.linalg.eigvalsh) == routine_bytes(jnp.linalg.eigh) - 40 * 40 * 4
