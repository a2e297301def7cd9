"""Cholesky, QR, eigenvalues and singular values, and the functions of matrices that follow from them."""

import math
from typing import Any

import torch

from steppe.torch._lowering.linear_systems import (
    cholesky_solve,
    diagonal_of,
    is_diagonal,
    lowers_factoring,
    routine,
    transposed,
)
from steppe.torch._lowering.products import product
from steppe.torch._lowering.registry import Call
from steppe.torch._tensor import Tensor


def _as_rows(x: Tensor) -> Tensor:
    """Ready to scale the columns of a matrix."""
    return x.reshape(x.with_size(-1, 1, x.shape[-1]))


def _refuse_unless_finite(a: Tensor, error: type[Exception], message: str) -> None:
    a.writer.refuse(~(a.abs() < math.inf), a.writer.full((), 0, torch.int64), error, message)


@lowers_factoring("linalg_cholesky_ex", when=lambda _a, _is_upper, checks: not checks)
def _cholesky(_: Call, a: Tensor, is_upper: bool, _checks: bool) -> list[Tensor]:
    results = [(a.dtype, a.shape), (torch.int32, a.shape[:-2])]
    # Unlike Steppe's own call, LAPACK's gives the status.
    uplo = ord("U" if is_upper else "L")
    return a.writer.variadic("custom_call", [a], results, call_target_name="lapack_spotrf_ffi", uplo=uplo)


@lowers_factoring("cholesky_inverse")
def _cholesky_inverse(call: Call, factor: Tensor, is_upper: bool) -> Tensor:
    is_singular = diagonal_of(factor).eq(0)
    place = call.writer.iota(is_singular.shape, -1) + 1
    message = "cholesky_inverse: The diagonal element {value} is zero, so the input matrix is singular."
    call.writer.refuse(is_singular, place, torch.linalg.LinAlgError, message)
    return cholesky_solve(call, is_diagonal(factor).to(factor.dtype), factor, is_upper)


@lowers_factoring("geqrf")
def _reflections(_: Call, a: Tensor) -> list[Tensor]:
    return routine("qr", [a], [(a.dtype, a.shape), (a.dtype, (*a.shape[:-2], min(a.shape[-2:])))])


@lowers_factoring("linalg_householder_product")
def _householder_product(_: Call, vectors: Tensor, scales: Tensor) -> Tensor:
    return routine("householder_product", [vectors, scales], [(vectors.dtype, vectors.shape)])[0]


@lowers_factoring("ormqr", when=lambda vectors, scales, *_: scales.shape[-1] <= min(vectors.shape[-2:]))
def _householder_multiply(_: Call, vectors: Tensor, scales: Tensor, x: Tensor, is_left: bool, flips: bool) -> Tensor:
    return routine("householder_multiply", [vectors, scales, x], [(x.dtype, x.shape)], is_left, flips)[0]


@lowers_factoring("linalg_qr")
def _qr(call: Call, a: Tensor, mode: str) -> list[Tensor]:
    vectors, scales = _reflections(call, a)
    rows, columns = (call.writer.iota(a.shape[-2:], d) for d in (0, 1))
    inner = call.layouts[1].shape[-2]
    r = (rows <= columns).where(vectors, 0).narrow(-2, 0, inner)
    if mode == "r":
        return [call.writer.full(call.shape, 0, a.dtype), r]
    return [_householder_product(call, vectors.pad(-1, 0, inner - a.shape[-1]), scales), r]


def _eigenpairs(a: Tensor, is_lower: bool = True) -> list[Tensor]:
    """The vectors and the values."""
    return routine("eigh", [a], [(a.dtype, a.shape), (a.dtype, a.shape[:-1])], is_lower)


@lowers_factoring("_linalg_eigh")
def _eigh(call: Call, a: Tensor, triangle: str, has_vectors: bool) -> list[Tensor]:
    vectors, values = _eigenpairs(a, triangle.upper() == "L")
    return [values, vectors if has_vectors else call.writer.full(call.layouts[1].shape, 0, a.dtype)]


def _general_eigenpairs(a: Tensor, has_vectors: bool) -> list[Tensor]:
    _refuse_unless_finite(a, RuntimeError, "torch.linalg.eig: input tensor should not contain infs or NaNs.")
    shapes = [a.shape[:-1], a.with_size(-1, 0), a.shape if has_vectors else a.with_size(-1, 0)]
    return routine("eig", [a], [(a.dtype.to_complex(), shape) for shape in shapes], False, has_vectors)[::2]


lowers_factoring("linalg_eig", takes_complex=True)(lambda call, a: _general_eigenpairs(a, 1 in call.used))
lowers_factoring("_linalg_eigvals", takes_complex=True)(lambda _, a: _general_eigenpairs(a, False)[0])


def _singular(a: Tensor, is_full: bool = False, has_vectors: bool = True) -> list[Tensor]:
    """The values, the left vectors and the transposed right ones."""
    message = "linalg.svd: The algorithm failed to converge because the input matrix contained non-finite values."
    a.writer.refuse(a.isnan(), a.writer.full((), 0, torch.int64), torch.linalg.LinAlgError, message)
    *batch, rows, columns = a.shape
    rank = min(rows, columns)
    left, right = (0, 0) if not has_vectors else (rows, columns) if is_full else (rank, rank)
    shapes = [(*batch, rank), (*batch, rows, left), (*batch, right, columns)]
    return routine("svd", [a], [(a.dtype, shape) for shape in shapes], has_vectors * (1 + is_full), False)


@lowers_factoring("_linalg_svd", when=lambda _a, _is_full, _has_vectors, driver: driver is None)
def _svd(call: Call, a: Tensor, is_full: bool, has_vectors: bool, _driver: None) -> list[Tensor]:
    values, left, right = _singular(a, is_full, has_vectors and call.used != {1})
    if not has_vectors:
        left = right = call.writer.full(call.shape, 0, a.dtype)
    return [left, values, right]


@lowers_factoring("linalg_pinv.atol_rtol_tensor")
def _pseudo_inverse(_: Call, a: Tensor, absolute: Any, relative: Any, is_symmetric: bool) -> Tensor:
    if a.count == 0:
        return transposed(a)
    if is_symmetric:
        left, values = _eigenpairs(a)
        right = left
    else:
        values, left, right = _singular(a)
        right = transposed(right)
    fine = a.writer.finest(a.dtype)
    absolute = a.writer.full((), 0, fine) if absolute is None else absolute.to(fine)
    if relative is None:
        relative = (absolute > 0).where(absolute.like(0), absolute.like(max(a.shape[-2:])) * torch.finfo(a.dtype).eps)
    least = (values.abs().amax([-1]).to(fine) * relative).maximum(absolute)
    is_kept = values.abs().to(fine) > least.reshape((*least.shape, 1))
    return product(right * _as_rows(is_kept.where(1 / values, 0)), transposed(left))


def _symmetric(vectors: Tensor, values: Tensor) -> Tensor:
    x = product(vectors * _as_rows(values), transposed(vectors))
    return (x + transposed(x)) * 0.5


@lowers_factoring("linalg_matrix_sqrth")
def _square_root(_: Call, a: Tensor) -> Tensor:
    vectors, values = _eigenpairs(a)
    return _symmetric(vectors, values.maximum(0).sqrt())


@lowers_factoring("linalg_polar")
def _polar(_: Call, a: Tensor) -> list[Tensor]:
    values, left, right = _singular(a)
    return [product(left, right), _symmetric(transposed(right), values)]


@lowers_factoring("linalg_matrix_exp")
def _exponential(call: Call, a: Tensor) -> Tensor:
    """Halves the matrix until its norm is at most 1, sums the series four terms at a time, and squares back."""
    if a.count == 0 or a.shape[-1] == 1:
        return a.exp()
    norm = a.abs().sum([-2], keepdim=True).amax([-1], keepdim=True)
    is_finite = norm < math.inf
    halvings = (is_finite.where(norm, 1).maximum(1).log() / math.log(2)).apply("ceil")
    powers = [is_diagonal(a).to(a.dtype), a * halvings.like(0.5).apply("power", halvings)]
    for _ in range(3):
        powers.append(product(powers[-1], powers[1]))
    firsts = range(0, 20 if a.dtype == torch.float64 else 12, 4)
    blocks = [sum((powers[i] * (1 / math.factorial(first + i)) for i in range(4)), a.like(0)) for first in firsts]
    series = blocks.pop()
    while blocks:
        series = product(series, powers[4]) + blocks.pop()
    (result,) = call.writer.repeat(halvings, [series], lambda _, x: [product(x, x)])
    return is_finite.where(result, math.nan)
