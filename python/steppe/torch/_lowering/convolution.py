"""Convolutions. A transposed one is the input gradient of a plain one, so three forms serve all."""

from collections.abc import Sequence
from typing import Any

from steppe.torch._lowering.reductions import total
from steppe.torch._lowering.registry import Call, lowers
from steppe.torch._sizes import example_of
from steppe.torch._tensor import Shape, Tensor, widened

_FEW_TAPS = 16


def _each(numbers: Sequence[int], rank: int) -> list[int]:
    return list(numbers) * (rank // len(numbers))


def _convolve(
    x: Tensor,
    kernel: Tensor,
    shape: Shape,
    steps: tuple[Sequence[int], Sequence[int], Sequence[int]],
    lows: Sequence[int],
    **attributes: Any,
) -> Tensor:
    """`steps` are the strides and the dilations of input and kernel. The high padding is whatever gives `shape`."""
    if 0 in shape or x.count == 0 or kernel.count == 0:
        return x.writer.full(shape, 0, widened(x.dtype))
    padding = []
    for d, (stride, spread, dilation, low) in enumerate(zip(*steps, lows, strict=True), 2):
        reach = (shape[d] - 1) * stride + (kernel.shape[d] - 1) * dilation
        padding += [low, reach - (x.shape[d] - 1) * spread - low]
    spatial = range(2, x.rank)
    numbers = {
        "input_batch_dimension": 0,
        "input_feature_dimension": 1,
        "kernel_output_feature_dimension": 0,
        "kernel_input_feature_dimension": 1,
        "output_batch_dimension": 0,
        "output_feature_dimension": 1,
        "feature_group_count": 1,
        "batch_group_count": 1,
    }
    return x.writer.op(
        "convolution",
        [x, kernel],
        widened(x.dtype),
        shape,
        window_strides=steps[0],
        lhs_dilation=steps[1],
        rhs_dilation=steps[2],
        padding=padding,
        precision_config=x.writer.precision,
        input_spatial_dimensions=spatial,
        kernel_spatial_dimensions=spatial,
        output_spatial_dimensions=spatial,
        **numbers | attributes,
    )


class _Window:
    def __init__(self, rank: int, strides: list[int], padding: list[int], dilations: list[int], groups: int) -> None:
        self._strides, self._padding, self._dilations = (_each(x, rank - 2) for x in (strides, padding, dilations))
        self._ones = [1] * (rank - 2)
        self._groups = groups

    def output(self, x: Tensor, weight: Tensor, shape: Shape) -> Tensor:
        steps = (self._strides, self._ones, self._dilations)
        return _convolve(x, weight, shape, steps, self._padding, feature_group_count=self._groups)

    def input_gradient(self, grad: Tensor, weight: Tensor, shape: Shape) -> Tensor:
        features, channels, *taps = weight.shape
        groups = self._groups
        by_group = weight.reshape((groups, features // groups, channels, *taps)).movedim(2, 1)
        kernel = by_group.reshape((groups * channels, features // groups, *taps)).flip(range(2, weight.rank))
        lows = [(n - 1) * d - p for n, d, p in zip(taps, self._dilations, self._padding, strict=True)]
        steps = (self._ones, self._strides, self._dilations)
        return _convolve(grad, kernel, shape, steps, lows, feature_group_count=groups)

    def weight_gradient(self, x: Tensor, grad: Tensor, shape: Shape) -> Tensor:
        return _convolve(
            x,
            grad,
            shape,
            (self._dilations, self._ones, self._strides),
            self._padding,
            input_batch_dimension=1,
            input_feature_dimension=0,
            kernel_output_feature_dimension=1,
            kernel_input_feature_dimension=0,
            output_batch_dimension=1,
            output_feature_dimension=0,
            batch_group_count=self._groups,
        )


def _with_fixed_taps(weight: Tensor) -> Tensor:
    """A few taps are much quicker with code of their own."""
    return weight.reshape([*weight.shape[:2], *(int(n) if example_of(n) <= _FEW_TAPS else n for n in weight.shape[2:])])


@lowers("convolution _convolution")
def _convolution(
    call: Call,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    strides: list[int],
    padding: list[int],
    dilations: list[int],
    is_transposed: bool,
    _output_padding: list[int],
    groups: int,
    *_: Any,
) -> Tensor:
    weight = _with_fixed_taps(weight)
    window = _Window(x.rank, strides, padding, dilations, groups)
    y = (window.input_gradient if is_transposed else window.output)(x, weight, call.shape)
    return y if bias is None else y + bias.along(y.rank, 1)


@lowers("convolution_backward")
def _convolution_backward(
    call: Call,
    grad: Tensor,
    x: Tensor,
    weight: Tensor,
    _bias_shape: Any,
    strides: list[int],
    padding: list[int],
    dilations: list[int],
    is_transposed: bool,
    _output_padding: list[int],
    groups: int,
    _mask: list[bool],
) -> list[Tensor | None]:
    weight = _with_fixed_taps(weight)
    window = _Window(x.rank, strides, padding, dilations, groups)
    results: list[Tensor | None] = [None] * 3
    if 0 in call.used:
        results[0] = (window.output if is_transposed else window.input_gradient)(grad, weight, x.shape)
    if 1 in call.used:
        results[1] = window.weight_gradient(*((grad, x) if is_transposed else (x, grad)), weight.shape)
    if 2 in call.used:
        results[2] = total(grad.widen(), [0, *range(2, x.rank)]).reshape([grad.shape[1]])
    return results
