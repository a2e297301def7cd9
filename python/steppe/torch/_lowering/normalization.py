"""Batch, layer and group normalization."""

import math
from collections.abc import Sequence
from typing import Any

from steppe.torch._lowering.reductions import mean, mean_and_variance, total
from steppe.torch._lowering.registry import Call, lowers
from steppe.torch._sizes import example_of, is_same
from steppe.torch._tensor import Tensor

_Results = list[Tensor | None]

# In elements.
_LARGE_BATCH = 1 << 19
_LARGE_PLANE = 64


def _affine(deviation: Tensor, factor: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    """Multiplies the small tensors first, if their product is small too."""
    if weight is None:
        y = deviation * factor
    elif example_of(weight.count * factor.count - deviation.count) < 0 or is_same(weight.shape, factor.shape):
        y = deviation * (factor * weight)
    else:
        y = deviation * factor * weight
    return y if bias is None else y + bias


def _input_gradient(grad: Tensor, normalized: Tensor, factor: Tensor, dimensions: Sequence[int]) -> Tensor:
    """`grad` is that of the normalized values."""
    return (grad - mean(grad, dimensions) - normalized * mean(grad * normalized, dimensions)) * factor


def _shaped(call: Call, results: Sequence[Tensor | None]) -> _Results:
    """Statistics lose their dimensions of one element. Those that eager leaves empty are zeros."""
    shaped: _Results = []
    for result, layout in zip(results, call.layouts, strict=True):
        is_there = result is not None and layout is not None and result.count == math.prod(layout.shape)
        if result is not None and is_there:
            shaped.append(result.reshape(layout.shape))
        else:
            shaped.append(layout and call.writer.full(layout.shape, 0, layout.dtype))
    return shaped


def _by_channel(x: Tensor, *vectors: Tensor | None) -> list[Any]:
    return [None if vector is None else vector.to(x.dtype).along(x.rank, 1) for vector in vectors]


def _channel_statistics(x: Tensor) -> tuple[Tensor, Tensor]:
    """Those of a large batch are merged from each image's, which are taken while that is still in the cache."""
    places = range(2, x.rank)
    if example_of(x.count) < _LARGE_BATCH or x.shape[0] == 1 or example_of(math.prod(x.shape[2:])) < _LARGE_PLANE:
        return mean_and_variance(x, [0, *places])
    centers, variances = mean_and_variance(x, places)
    center, between = mean_and_variance(centers, [0])
    return center, mean(variances, [0]) + between


def _batch_norm(
    x: Tensor, parameters: Sequence[Tensor | None], is_training: bool, momentum: float, eps: float
) -> _Results:
    """Takes weight, bias and the running statistics. Gives the output, what is saved, and the next statistics."""
    x = x.widen()
    weight, bias, center, variance = _by_channel(x, *parameters)
    following = [center, variance]
    if is_training:
        count = math.prod(x.with_size(1))
        running_center, running_variance = following
        center, variance = _channel_statistics(x)
        if running_center is not None:
            unbiased = variance * (x.writer.full((), count, x.dtype) / (count - 1) if count > 1 else math.nan)
            following = [
                center * momentum + running_center * (1 - momentum),
                unbiased * momentum + running_variance * (1 - momentum),
            ]
    factor = (variance + eps).rsqrt()
    if is_training:
        return [_affine(x - center, factor, weight, bias), center, factor, *following]
    # One multiply-add for each element, as in eager.
    scale = factor if weight is None else factor * weight
    return [x * scale + ((0 if bias is None else bias) - center * scale), center, factor, *following]


@lowers("_native_batch_norm_legit_functional")
def _with_statistics(call: Call, x: Tensor, *rest: Any) -> _Results:
    return _shaped(call, _batch_norm(x, rest[:4], *rest[4:]))


@lowers("_native_batch_norm_legit_no_training")
def _for_inference(call: Call, x: Tensor, *rest: Any) -> _Results:
    return _shaped(call, _batch_norm(x, rest[:4], False, *rest[4:])[:3])


@lowers("_native_batch_norm_legit.no_stats")
def _without_statistics(call: Call, x: Tensor, weight: Tensor | None, bias: Tensor | None, *rest: Any) -> _Results:
    return _shaped(call, _batch_norm(x, [weight, bias, None, None], *rest)[:3])


@lowers("_batch_norm_with_update_functional")
def _with_update(call: Call, x: Tensor, *rest: Any) -> _Results:
    results = _batch_norm(x, rest[:4], True, *rest[4:])
    return _shaped(call, [*results[:3], None, *results[3:]])


@lowers("_batch_norm_no_update")
def _without_update(call: Call, x: Tensor, *rest: Any) -> _Results:
    return _shaped(call, [*_batch_norm(x, rest[:4], False, *rest[4:])[:3], None])


@lowers("native_batch_norm_backward batch_norm_backward")
def _batch_norm_backward(call: Call, grad: Tensor, x: Tensor, *rest: Any) -> _Results:
    grad, x = grad.widen(), x.widen()
    is_training, eps = rest[5:7]
    weight, center, spread = _by_channel(x, rest[0], *(rest[3:5] if is_training else rest[1:3]))
    factor = spread if is_training else (spread + eps).rsqrt()
    dimensions = [0, *range(2, x.rank)]
    deviation = x - center
    of_bias, of_weight = total(grad, dimensions), total(grad * deviation, dimensions) * factor
    if is_training:
        count = math.prod(x.with_size(1))
        grad = grad - of_bias / count - deviation * (of_weight * factor / count)
    return _shaped(call, [_affine(grad, factor, weight, None), of_weight, of_bias])


@lowers("native_layer_norm")
def _layer_norm(
    call: Call, x: Tensor, shape: list[int], weight: Tensor | None, bias: Tensor | None, eps: float
) -> _Results:
    x = x.widen()
    center, variance = mean_and_variance(x, range(x.rank - len(shape), x.rank))
    factor = (variance + eps).rsqrt()
    return _shaped(call, [_affine(x - center, factor, weight, bias), center, factor])


@lowers("native_layer_norm_backward")
def _layer_norm_backward(
    call: Call,
    grad: Tensor,
    x: Tensor,
    shape: list[int],
    center: Tensor,
    factor: Tensor,
    weight: Tensor | None,
    *_: Any,
) -> _Results:
    grad, rows = grad.widen(), range(x.rank - len(shape))
    normalized = (x.widen() - center) * factor
    of_input = _input_gradient(grad if weight is None else grad * weight, normalized, factor, range(len(rows), x.rank))
    return _shaped(call, [of_input, total(grad * normalized, rows), total(grad, rows)])


def _in_groups(x: Tensor, groups: int) -> Tensor:
    return x.widen().reshape((x.shape[0], groups, x.shape[1] // groups, math.prod(x.shape[2:])))


def _by_group(vector: Tensor | None, x: Tensor) -> Tensor | None:
    return None if vector is None else vector.reshape((1, *x.shape[1:3], 1))


@lowers("native_group_norm")
def _group_norm(call: Call, x: Tensor, weight: Tensor | None, bias: Tensor | None, *rest: Any) -> _Results:
    *_, groups, eps = rest
    x = _in_groups(x, groups)
    center, variance = mean_and_variance(x, [2, 3])
    factor = (variance + eps).rsqrt()
    return _shaped(call, [_affine(x - center, factor, _by_group(weight, x), _by_group(bias, x)), center, factor])


@lowers("native_group_norm_backward")
def _group_norm_backward(
    call: Call, grad: Tensor, x: Tensor, center: Tensor, factor: Tensor, weight: Tensor | None, *rest: Any
) -> _Results:
    *_, groups, _mask = rest
    grad, x = _in_groups(grad, groups), _in_groups(x, groups)
    center, factor = (statistic.along(4, 0, 1) for statistic in (center, factor))
    normalized = (x - center) * factor
    weight = _by_group(weight, x)
    of_input = _input_gradient(grad if weight is None else grad * weight, normalized, factor, [2, 3])
    return _shaped(call, [of_input, total(grad * normalized, [0, 3]), total(grad, [0, 3])])
