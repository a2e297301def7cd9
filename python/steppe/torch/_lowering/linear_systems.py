"""Triangular systems, and those that an LU factorization solves."""

from typing import Any

import torch

from steppe.torch._lowering.gathers import gather_along
from steppe.torch._lowering.registry import Call, lowers
from steppe.torch._tensor import Tensor, broadcast_shapes


def _transposed(x: Tensor) -> Tensor:
    return x.movedim(-1, -2)


def _solve(a: Tensor, b: Tensor, is_upper: bool, is_left: bool = True, has_unit_diagonal: bool = False) -> Tensor:
    batch = broadcast_shapes(a.shape[:-2], b.shape[:-2])
    a, b = (x.expand((*batch, *x.shape[-2:])) for x in (a, b))
    flags: dict[str, Any] = {"left_side": is_left, "lower": not is_upper, "unit_diagonal": has_unit_diagonal}
    return a.writer.op("triangular_solve", [a, b], b.dtype, b.shape, transpose_a="NO_TRANSPOSE", **flags)


def _is_diagonal(a: Tensor) -> Tensor:
    return a.writer.iota(a.shape[-2:], 0).eq(a.writer.iota(a.shape[-2:], 1))


lowers("linalg_solve_triangular")(lambda _, *arguments: _solve(*arguments))


@lowers("triangular_solve")
def _triangular_solve(
    call: Call, b: Tensor, a: Tensor, is_upper: bool, transposes: bool, is_unit: bool
) -> list[Tensor]:
    x = _solve(_transposed(a) if transposes else a, b, is_upper != transposes, True, is_unit)
    return [x, a.expand(call.layouts[1].shape)]


@lowers("cholesky_solve")
def _cholesky_solve(_: Call, b: Tensor, factor: Tensor, is_upper: bool) -> Tensor:
    lower = _transposed(factor) if is_upper else factor
    return _solve(_transposed(lower), _solve(lower, b, False), True)


def _routine(name: str, x: Tensor, results: list[tuple[Any, tuple[int, ...]]], config: str = "") -> list[Tensor]:
    return x.writer.variadic("custom_call", [x], results, call_target_name=f"steppe_{name}", backend_config=config)


def _factor(a: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Both factors in one, the pivots from 0, their permutation, and LAPACK's status: the first zero pivot, from 1."""
    *batch, rows, columns = a.shape
    types = [(a.dtype, a.shape), (torch.int32, (*batch, min(rows, columns))), (torch.int32, (*batch, rows))]
    factors, pivots, permutation = _routine("lu", a, types)
    positions = a.writer.iota(a.shape[-2:], 0, torch.int32) + 1
    first = (_is_diagonal(a) & factors.eq(0)).where(positions, rows + 1).amin([-2, -1])
    return factors, pivots, permutation, (first > rows).where(0, first)


def _permutation(pivots: Tensor, rows: int) -> Tensor:
    is_bad = (pivots < 1) | (pivots > rows)
    pivots.writer.refuse(is_bad, pivots, RuntimeError, f"the pivot {{value}} is not between 1 and {rows}")
    results = [(torch.int32, pivots.with_size(-1, rows))]
    return _routine("pivots_to_permutation", pivots.clamp(1, rows) - 1, results, str(rows))[0]


def _solve_factored(factors: Tensor, permutation: Tensor, b: Tensor, is_transposed: bool = False) -> Tensor:
    b = b.expand((*broadcast_shapes(factors.shape[:-2], b.shape[:-2]), *b.shape[-2:]))
    order = permutation.reshape((*permutation.shape, 1))
    if not is_transposed:
        return _solve(factors, _solve(factors, gather_along(b, -2, order.expand(b.shape)), False, True, True), True)
    x = _solve(_transposed(factors), _solve(_transposed(factors), b, False), True, True, True)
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
    return [_solve_factored(factors, permutation, _is_diagonal(a).to(a.dtype)), status]


@lowers("linalg_lu_solve")
def _lu_solve(_: Call, factors: Tensor, pivots: Tensor, b: Tensor, is_left: bool, is_adjoint: bool) -> Tensor:
    permutation = _permutation(pivots, factors.shape[-1])
    if is_left:
        return _solve_factored(factors, permutation, b, is_adjoint)
    return _transposed(_solve_factored(factors, permutation, _transposed(b), not is_adjoint))


def _unpacked(call: Call, factors: Tensor, permutation: Tensor | None) -> list[Tensor]:
    """A matrix that was not asked for is empty."""
    rows, columns = (call.writer.iota(factors.shape[-2:], d) for d in (0, 1))
    inner = min(factors.shape[-2:])
    results = [
        None if permutation is None else permutation.reshape(permutation.with_size(-1, 1, factors.shape[-2])).eq(rows),
        (rows > columns).where(factors, _is_diagonal(factors)).narrow(-1, 0, inner),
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
