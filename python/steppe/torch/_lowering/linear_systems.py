"""Triangular systems, and the systems and determinants that an LU factorization gives."""

import math
from collections.abc import Callable
from typing import Any

import torch

from steppe.torch._lowering.gathers import gather_along
from steppe.torch._lowering.registry import Call, lowers
from steppe.torch._tensor import Shape, Tensor, broadcast_shapes


def lowers_factoring(
    names: str, when: Callable[..., bool] = lambda *_: True, **properties: Any
) -> Callable[[Any], Any]:
    """For the types that LAPACK has. Eager has its own error for the others."""
    types = (torch.float32, torch.float64, torch.complex64, torch.complex128)
    return lowers(names, when=lambda a, *rest: a.dtype in types and when(a, *rest), **properties)


def transposed(x: Tensor) -> Tensor:
    return x.movedim(-1, -2)


def _solve(a: Tensor, b: Tensor, is_upper: bool, is_left: bool = True, has_unit_diagonal: bool = False) -> Tensor:
    batch = broadcast_shapes(a.shape[:-2], b.shape[:-2])
    a, b = (x.expand((*batch, *x.shape[-2:])) for x in (a, b))
    flags: dict[str, Any] = {"left_side": is_left, "lower": not is_upper, "unit_diagonal": has_unit_diagonal}
    return a.writer.op("triangular_solve", [a, b], b.dtype, b.shape, transpose_a="NO_TRANSPOSE", **flags)


def is_diagonal(a: Tensor) -> Tensor:
    return a.writer.iota(a.shape[-2:], 0).eq(a.writer.iota(a.shape[-2:], 1))


lowers("linalg_solve_triangular")(lambda _, *arguments: _solve(*arguments))


@lowers("triangular_solve")
def _triangular_solve(
    call: Call, b: Tensor, a: Tensor, is_upper: bool, transposes: bool, is_unit: bool
) -> list[Tensor]:
    x = _solve(transposed(a) if transposes else a, b, is_upper != transposes, True, is_unit)
    return [x, a.expand(call.layouts[1].shape)]


@lowers("cholesky_solve")
def cholesky_solve(_: Call, b: Tensor, factor: Tensor, is_upper: bool) -> Tensor:
    lower = transposed(factor) if is_upper else factor
    return _solve(transposed(lower), _solve(lower, b, False), True)


def routine(name: str, operands: list[Tensor], results: list[tuple[Any, Shape]], *parameters: int) -> list[Tensor]:
    """One of those in src/import/matrix_routines.cc."""
    attributes = {"call_target_name": f"steppe_{name}", "backend_config": ",".join(str(int(n)) for n in parameters)}
    return operands[0].writer.variadic("custom_call", operands, results, None, (), **attributes)


def diagonal_of(a: Tensor) -> Tensor:
    *batch, rows, columns = a.shape
    return a.reshape((*batch, rows * columns)).narrow(-1, 0, min(rows, columns), columns + 1)


def _factor(a: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Both factors in one, the pivots from 0, their permutation, and LAPACK's status: the first zero pivot, from 1."""
    *batch, rows, columns = a.shape
    types = [(a.dtype, a.shape), (torch.int32, (*batch, min(rows, columns))), (torch.int32, (*batch, rows))]
    factors, pivots, permutation = routine("lu", [a], types)
    first = diagonal_of(factors).eq(0).where(a.writer.iota(pivots.shape, -1, torch.int32) + 1, rows + 1).amin([-1])
    return factors, pivots, permutation, (first > rows).where(0, first)


def _permutation(pivots: Tensor, rows: int) -> Tensor:
    is_bad = (pivots < 1) | (pivots > rows)
    pivots.writer.refuse(is_bad, pivots, RuntimeError, f"the pivot {{value}} is not between 1 and {rows}")
    results = [(torch.int32, pivots.with_size(-1, rows))]
    return routine("pivots_to_permutation", [pivots.clamp(1, rows) - 1], results, rows)[0]


def _solve_factored(factors: Tensor, permutation: Tensor, b: Tensor, is_transposed: bool = False) -> Tensor:
    b = b.expand((*broadcast_shapes(factors.shape[:-2], b.shape[:-2]), *b.shape[-2:]))
    order = permutation.reshape((*permutation.shape, 1))
    if not is_transposed:
        return _solve(factors, _solve(factors, gather_along(b, -2, order.expand(b.shape)), False, True, True), True)
    x = _solve(transposed(factors), _solve(transposed(factors), b, False), True, True, True)
    positions = b.writer.iota(b.shape[-2:-1], 0, torch.int32)
    places = order.eq(positions).where(positions.along(2, 0), 0).sum([-2])
    return gather_along(x, -2, places.reshape(order.shape).expand(b.shape))


@lowers("linalg_lu_factor_ex", when=lambda _, pivots, checks: pivots and not checks)
def _lu_factor(_: Call, a: Tensor, _pivots: bool, _checks: bool) -> list[Tensor]:
    factors, pivots, _permuted, status = _factor(a)
    return [factors, pivots + 1, status]


@lowers("linalg_inv_ex", when=lambda _, checks: not checks)
def _inverse(_: Call, a: Tensor, _checks: bool) -> list[Tensor]:
    factors, _pivots, permutation, status = _factor(a)
    return [_solve_factored(factors, permutation, is_diagonal(a).to(a.dtype)), status]


@lowers("linalg_lu_solve")
def _lu_solve(_: Call, factors: Tensor, pivots: Tensor, b: Tensor, is_left: bool, is_adjoint: bool) -> Tensor:
    permutation = _permutation(pivots, factors.shape[-1])
    if is_left:
        return _solve_factored(factors, permutation, b, is_adjoint)
    return transposed(_solve_factored(factors, permutation, transposed(b), not is_adjoint))


def _unpacked(call: Call, factors: Tensor, permutation: Tensor | None) -> list[Tensor]:
    """A matrix that was not asked for is empty."""
    rows, columns = (call.writer.iota(factors.shape[-2:], d) for d in (0, 1))
    inner = min(factors.shape[-2:])
    results = [
        None if permutation is None else permutation.reshape(permutation.with_size(-1, 1, factors.shape[-2])).eq(rows),
        (rows > columns).where(factors, is_diagonal(factors)).narrow(-1, 0, inner),
        (rows <= columns).where(factors, 0).narrow(-2, 0, inner),
    ]
    return [
        call.writer.full(layout.shape, 0 if x is None or 0 in layout.shape else x, layout.dtype)
        for x, layout in zip(results, call.layouts, strict=True)
    ]


@lowers("lu_unpack")
def _lu_unpack(call: Call, factors: Tensor, pivots: Tensor, _has_data: bool, has_pivots: bool) -> list[Tensor]:
    return _unpacked(call, factors, _permutation(pivots, factors.shape[-2]) if has_pivots else None)


@lowers("linalg_lu", when=lambda _, pivots: pivots)
def _lu(call: Call, a: Tensor, _pivots: bool) -> list[Tensor]:
    factors, _swaps, permutation, _status = _factor(a)
    return _unpacked(call, factors, permutation)


@lowers_factoring("_linalg_solve_ex", when=lambda *arguments: not arguments[3], takes_complex=True)
def _solve_any(call: Call, a: Tensor, b: Tensor, is_left: bool, _checks: bool) -> list[Tensor]:
    factors, pivots, permutation, status = _factor(a)
    if not is_left:
        x = transposed(_solve_factored(factors, permutation, transposed(b), True))
    elif b.rank == 1 or (b.rank + 1 == a.rank and b.shape == a.shape[:-1]):
        x = _solve_factored(factors, permutation, b.reshape((*b.shape, 1))).reshape(call.shape)
    else:
        x = _solve_factored(factors, permutation, b)
    return [x, factors, pivots + 1, status]


def _is_contiguous(x: Tensor) -> bool:
    assert x.layout
    return x.count == 0 or all(
        size == 1 or stride == math.prod(x.shape[d + 1 :])
        for d, (size, stride) in enumerate(zip(x.shape, x.layout.strides, strict=True))
    )


def _for_determinant(a: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Terms whose product is the determinant, the factors and the pivots.

    Eager factors the transpose of a contiguous matrix, and its gradients rely on that.
    """
    factors, pivots, _permuted, _status = _factor(transposed(a) if _is_contiguous(a) else a)
    diagonal = diagonal_of(factors)
    return pivots.eq(a.writer.iota(pivots.shape, -1)).where(diagonal, -diagonal), factors, pivots + 1


@lowers_factoring("_linalg_det")
def _determinant(_: Call, a: Tensor) -> list[Tensor]:
    terms, *factored = _for_determinant(a)
    return [terms.reduce("multiply", 1, [-1]), *factored]


@lowers_factoring("_linalg_slogdet")
def _log_determinant(_: Call, a: Tensor) -> list[Tensor]:
    terms, *factored = _for_determinant(a)
    signs = (terms > 0).to(a.dtype) - (terms < 0)
    return [signs.reduce("multiply", 1, [-1]), terms.abs().log().sum([-1]), *factored]
