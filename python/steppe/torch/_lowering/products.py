"""Matrix products and distances."""

from collections.abc import Sequence
from typing import Any

from steppe.torch._lowering.gathers import gather, scatter
from steppe.torch._lowering.pointwise import power, scaled
from steppe.torch._lowering.reductions import vector_norm
from steppe.torch._lowering.registry import Call, lowers
from steppe.torch._tensor import Number, Tensor, Writer, rounded, widened


def contract(a: Tensor, b: Tensor, left: Sequence[int], right: Sequence[int], batch: int = 0) -> Tensor:
    """Sums over dimensions of each, in the wider type. The result has the batch, then the rest of `a`, then of `b`."""
    rests = [
        size
        for x, summed in ((a, left), (b, right))
        for d, size in enumerate(x.shape)
        if d >= batch and d not in summed
    ]
    attributes: dict[str, Any] = {
        "lhs_batching_dimensions": range(batch),
        "rhs_batching_dimensions": range(batch),
        "lhs_contracting_dimensions": left,
        "rhs_contracting_dimensions": right,
        "precision_config": a.writer.precision,
    }
    return a.writer.op("dot_general", [a, b.to(a.dtype)], widened(a.dtype), (*a.shape[:batch], *rests), **attributes)


def product(a: Tensor, b: Tensor) -> Tensor:
    batch = max(a.rank - 2, 0)
    return contract(a, b, [a.rank - 1], [batch], batch)


def _with_bias(bias: Tensor, sums: Tensor, beta: Number, alpha: Number) -> Tensor:
    """A term whose factor is zero is not read, so its NaNs stay out."""
    sums = sums.like(0) if alpha == 0 else scaled(sums, alpha)
    return sums if beta == 0 else sums + scaled(bias.to(sums.dtype), beta)


lowers("mm bmm mv dot", takes_complex=True)(lambda _, a, b: product(a, b))
lowers("mm.dtype bmm.dtype")(lambda _, a, b, _dtype: product(a, b))
lowers("vdot", takes_complex=True)(lambda _, a, b: product(a.conj(), b))


@lowers("addmm baddbmm", takes_complex=True)
def _addmm(_: Call, bias: Tensor, a: Tensor, b: Tensor, beta: Number, alpha: Number) -> Tensor:
    return _with_bias(bias, product(a, b), beta, alpha)


@lowers("addmm.dtype baddbmm.dtype")
def _addmm_with_type(call: Call, bias: Tensor, a: Tensor, b: Tensor, _dtype: object, *factors: Number) -> Tensor:
    return _addmm(call, bias, a, b, *factors)


@lowers("addmv", takes_complex=True)
def _addmv(call: Call, bias: Tensor, a: Tensor, b: Tensor, *factors: Number) -> Tensor:
    """Unlike the products of matrices, eager's rounds its factors."""
    return _with_bias(bias, product(a, b), *(rounded(factor, call.dtype) for factor in factors))


@lowers("addbmm", takes_complex=True)
def _addbmm(_: Call, bias: Tensor, a: Tensor, b: Tensor, beta: Number, alpha: Number) -> Tensor:
    return _with_bias(bias, contract(a, b, [0, 2], [0, 1]), beta, alpha)


def _differences(a: Tensor, b: Tensor) -> Tensor:
    """Of each row of one from each row of the other."""
    return a.reshape(a.with_size(-1, 1, a.shape[-1])) - b.reshape(b.with_size(-2, 1, b.shape[-2]))


@lowers("_cdist_forward")
def _cdist(_: Call, a: Tensor, b: Tensor, order: float, _mode: int | None) -> Tensor:
    differences = _differences(a, b)
    return vector_norm(differences, order, [differences.rank - 1])


@lowers("_cdist_backward")
def _cdist_backward(call: Call, grad: Tensor, a: Tensor, b: Tensor, order: float, distances: Tensor) -> Tensor:
    differences = _differences(a, b)
    grad, distances = (x.reshape((*x.shape, 1)) for x in (grad, distances))
    if order == 0 or differences.count == 0:
        return call.writer.full(call.shape, 0, call.dtype)
    share = (
        differences.abs().eq(distances) if order == float("inf") else power(differences.abs() / distances, order - 1)
    )
    slopes = differences.eq(0).where(0, differences.apply("sign") * share)
    return (slopes * grad).sum([-2])


def _pair_numbers(rows: int, writer: Writer) -> tuple[Tensor, Tensor]:
    """For each two rows: whether the first comes first, and their place in the list of all pairs."""
    first, second = (writer.iota([rows, rows], d) for d in (0, 1))
    low, high = first.minimum(second), first.maximum(second)
    return first < second, low * (2 * rows - 3 - low) / 2 + high - 1


@lowers("_pdist_forward")
def _pdist(call: Call, x: Tensor, order: float) -> Tensor:
    is_pair, numbers = _pair_numbers(x.shape[0], call.writer)
    distances = _cdist(call, x, x, order, None)
    return scatter(call.writer.full(call.shape, 0, distances.dtype), {0: is_pair.where(numbers, -1)}, distances)


@lowers("_pdist_backward")
def _pdist_backward(call: Call, grad: Tensor, x: Tensor, order: float, distances: Tensor) -> Tensor:
    is_pair, numbers = _pair_numbers(x.shape[0], call.writer)
    grad, distances = ((is_pair | is_pair.permute([1, 0])).where(gather(y, {0: numbers}), 0) for y in (grad, distances))
    return _cdist_backward(call, grad, x, x, order, distances)
