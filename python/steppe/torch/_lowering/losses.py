"""The losses for which eager checks its data. PyTorch decomposes the others."""

import torch

from steppe.torch._lowering.gathers import checked, gather, gather_along
from steppe.torch._lowering.reductions import mean, total
from steppe.torch._lowering.registry import Call, lowers
from steppe.torch._tensor import Tensor, widened

_NO_REDUCTION, _MEAN = 0, 1


def _targets(x: Tensor, target: Tensor, weight: Tensor | None, ignored: int) -> tuple[int, Tensor, Tensor, Tensor]:
    """The dimension of the classes; and with it kept, each target, whether it counts and its weight."""
    dimension = min(1, x.rank - 1)
    target = target.to(torch.int64).reshape(x.with_size(dimension, 1))
    counts = target.ne(ignored)
    classes = checked(counts.where(target, 0), x.shape[dimension], IndexError, "Target {value} is out of bounds.")
    weights = counts if weight is None else counts.where(gather(weight, {0: classes}), 0)
    return dimension, classes, counts, weights.to(widened(x.dtype))


@lowers("binary_cross_entropy")
def _binary_cross_entropy(call: Call, x: Tensor, target: Tensor, weight: Tensor | None, reduction: int) -> Tensor:
    x, target = x.widen(), target.widen()
    for name, values in (("input", x), ("target", target)):
        is_bad = ~((values >= 0) & (values <= 1))
        call.writer.refuse(is_bad, is_bad, RuntimeError, f"all elements of {name} should be between 0 and 1")
    lowest = -100
    losses = (target - 1) * (-x).apply("log_plus_one").maximum(lowest) - target * x.log().maximum(lowest)
    losses = losses if weight is None else losses * weight
    if reduction == _NO_REDUCTION:
        return losses
    return (mean if reduction == _MEAN else total)(losses, range(losses.rank)).reshape(())


@lowers("nll_loss_forward nll_loss2d_forward")
def _nll_loss(
    call: Call, x: Tensor, target: Tensor, weight: Tensor | None, reduction: int, ignored: int
) -> list[Tensor]:
    dimension, classes, counts, weights = _targets(x, target, weight, ignored)
    losses = counts.where(-gather_along(x, dimension, classes).widen() * weights, 0)
    if reduction == _NO_REDUCTION and x.rank > 1:
        return [losses.reshape(call.shape), call.writer.full((), 0, x.dtype)]
    loss, total_weight = (total(terms, range(x.rank)).reshape(()) for terms in (losses, weights))
    return [loss / total_weight if reduction == _MEAN else loss, total_weight]


@lowers("nll_loss_backward nll_loss2d_backward")
def _nll_loss_backward(
    call: Call,
    grad: Tensor,
    x: Tensor,
    target: Tensor,
    weight: Tensor | None,
    reduction: int,
    ignored: int,
    total_weight: Tensor,
) -> Tensor:
    dimension, classes, counts, weights = _targets(x, target, weight, ignored)
    grad = grad.widen().reshape(classes.shape if grad.count == classes.count else ())
    slopes = counts.where(-(grad / total_weight.reshape(()) if reduction == _MEAN else grad) * weights, 0)
    return call.writer.iota(x.shape, dimension, torch.int32).eq(classes).where(slopes, 0)
