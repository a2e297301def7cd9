"""`interpolate` and its gradients."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from steppe.torch._lowering import gpu_nearest
from steppe.torch._lowering import resize_filters as filters
from steppe.torch._lowering.gathers import gather
from steppe.torch._lowering.registry import Call, lowers
from steppe.torch._lowering.resampling import Filter, Taps, resample, resample_all
from steppe.torch._lowering.resize_filters import Axis
from steppe.torch._sizes import are_equal
from steppe.torch._symbols import dense_order
from steppe.torch._tensor import DType, Tensor, inverse, widened

_Mode = Callable[[Axis], Filter]
# Eager resizes uint8 with weights of 16 bits, which have at most this many behind the point.
_MOST_FRACTION_BITS = 22


def _axes(
    inputs: Sequence[int], outputs: Sequence[int], factors: Sequence[float | None], aligns: bool, dtype: DType
) -> dict[int, Axis]:
    real = torch.float64 if dtype == torch.float64 else torch.float32
    return {d: Axis(inputs[d], outputs[d], factor, aligns, real) for d, factor in enumerate(factors, 2)}


def _order(call: Call) -> list[int]:
    return dense_order(call.shape, call.layouts[0].strides) or list(range(len(call.shape)))


def _nearest(prefix: str, is_exact: bool) -> None:
    @lowers(" ".join(f"{prefix}{rank}d" for rank in (1, 2, 3)))
    def forward(call: Call, x: Tensor, _size: list[int], *factors: float | None) -> Tensor:
        if not call.is_on_cpu:
            return _nearest_on_gpu(call, x, factors, is_exact)
        # Eager has two kernels, which read different pixels for some scale factors. This is how it chooses.
        is_channels_last = x.rank > 3 and x.shape[1] > 3 and _is_channels_last(x)
        by_channels = is_channels_last or (x.rank == 4 and sum(call.shape[2:]) <= 128)
        indices = {}
        for d, axis in _axes(x.shape, call.shape, factors, False, torch.float32 if by_channels else x.dtype).items():
            pixels = filters.nearest(axis, is_exact, by_channels).taps(x).indices
            indices[d] = pixels.reshape([axis.outputs]).along(len(factors), d - 2)
        return gather(x, indices)

    @lowers(" ".join(f"{prefix}{rank}d_backward" for rank in (1, 2, 3)))
    def backward(call: Call, grad: Tensor, _size: list[int], _shape: list[int], *factors: float | None) -> Tensor:
        axes = _axes(call.shape, grad.shape, factors, False, torch.float32)
        if call.is_on_cpu:
            passes = {d: filters.nearest(axis, is_exact, True) for d, axis in axes.items()}
            return resample_all(grad, passes, _order(call), True)
        if grad.rank == 4 and all(map(are_equal, grad.shape, call.shape)):
            return grad  # eager copies an image, whatever the scale factors
        return resample_all(grad, {d: gpu_nearest.gradient(axis, is_exact) for d, axis in axes.items()}, _order(call))


def _nearest_on_gpu(call: Call, x: Tensor, factors: Sequence[float | None], is_exact: bool) -> Tensor:
    indices = {
        d: gpu_nearest.pixels(axis, is_exact, x).along(len(factors), d - 2)
        for d, axis in _axes(x.shape, call.shape, factors, False, torch.float32).items()
    }
    # Only an image's sides ignore their scale factors where they keep their sizes.
    kept = [d for d in indices if x.rank == 4 and factors[d - 2] and are_equal(x.shape[d], call.shape[d])]
    return gather(x, indices | {d: call.writer.iota([x.shape[d]]).along(2, d - 2) for d in kept})


def _is_channels_last(x: Tensor) -> bool:
    order = dense_order(x.shape, x.layout.strides) if x.layout else None
    long = [d for d in (0, *range(2, x.rank), 1) if x.shape[d] > 1]
    return order is not None and [d for d in order if x.shape[d] > 1] == long


_nearest("upsample_nearest", False)
_nearest("_upsample_nearest_exact", True)


def _resize_bytes(x: Tensor, dimension: int, taps: Taps) -> Tensor:
    """In eager's fixed-point arithmetic. Taps that the border has clamped to one pixel are merged before rounding."""
    assert taps.weights is not None
    writer, count = x.writer, taps.indices.shape[0]
    pixels = taps.indices.narrow(0, 0, 1) + writer.iota((count, 1))
    weights = pixels.along(3, 0, 2).eq(taps.indices).where(taps.weights, 0).sum([1])
    trials = writer.iota([_MOST_FRACTION_BITS], dtype=torch.int32) + 1
    fits = weights.amax([0, 1]) * trials.like(1).apply("shift_left", trials) + 0.5 < 1 << 15
    bits = fits.to(torch.int32).sum([0])
    unit = bits.like(1).apply("shift_left", bits)
    whole = (weights * unit).apply("round_nearest_afz").to(torch.int32)
    sums = resample(x, dimension, Taps(pixels, whole)) + unit / 2
    return sums.apply("shift_right_arithmetic", bits.expand(sums.shape)).clamp(0, 255).to(torch.uint8)


def _interpolating(names: str, mode: _Mode, skips_equal_sizes: bool = False) -> None:
    @lowers(names)
    def forward(call: Call, x: Tensor, _size: list[int], aligns: bool, *factors: float | None) -> Tensor:
        is_bytes = x.dtype == torch.uint8
        axes = _axes(x.shape, call.shape, factors, aligns, call.writer.finest(x.dtype) if is_bytes else x.dtype)
        passes = {
            d: mode(a)
            for d, a in axes.items()
            if not ((is_bytes or skips_equal_sizes) and are_equal(a.inputs, a.outputs))
        }
        order = _order(call)
        if not is_bytes:
            return resample_all(x, passes, order)
        y = x.permute(order)
        for d in sorted(passes, reverse=True):
            y = _resize_bytes(y, order.index(d), passes[d].taps(y))
        return y.permute(inverse(order))

    @lowers(" ".join(f"{name}_backward" for name in names.split()))
    def backward(call: Call, grad: Tensor, _size: Any, _shape: Any, aligns: bool, *factors: float | None) -> Tensor:
        if mode is filters.cubic and all(map(are_equal, grad.shape, call.shape)):
            return grad  # eager copies, whatever the scale factors
        axes = _axes(call.shape, grad.shape, factors, aligns, grad.dtype)
        return resample_all(grad, {d: mode(axis) for d, axis in axes.items()}, _order(call), True)


_interpolating("upsample_linear1d upsample_bilinear2d upsample_trilinear3d", filters.linear)
_interpolating("upsample_bicubic2d", filters.cubic)
for _name, _kernel, _radius in (
    ("bilinear", filters.triangle, 1),
    ("bicubic", filters.cubic_kernel(-0.5), 2),
    ("lanczos", filters.lanczos, 3),
):
    _interpolating(
        f"_upsample_{_name}2d_aa", functools.partial(filters.antialiased, kernel=_kernel, radius=_radius), True
    )


@lowers("_upsample_inter_area2d")
def _inter_area(call: Call, x: Tensor, _size: list[int], *factors: float | None) -> Tensor:
    if all(map(are_equal, x.shape, call.shape)):
        return x
    axes = _axes(x.shape, call.shape, factors, False, call.writer.finest(x.dtype))
    mode = filters.covered_area if all(axis.scale >= 1 for axis in axes.values()) else filters.straddled_area
    order = _order(call)
    y = x.permute(order)
    for d in sorted(axes, reverse=True):
        taps = mode(axes[d]).taps(y)
        assert taps.weights is not None
        if x.dtype == torch.uint8:
            weights = taps.weights if taps.exists is None else taps.exists.where(taps.weights, 0)
            y = _resize_bytes(y, order.index(d), Taps(taps.indices, weights))
        else:
            y = resample(y, order.index(d), dataclasses.replace(taps, weights=taps.weights.to(widened(x.dtype))))
    return y.permute(inverse(order))
