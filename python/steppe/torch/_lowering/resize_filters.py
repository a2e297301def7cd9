"""The taps of each mode of `interpolate`. Coordinates are rounded as in eager, so the same pixels are read."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from steppe.torch._lowering.resampling import Filter, Taps
from steppe.torch._sizes import Size, are_equal
from steppe.torch._tensor import DType, Tensor

Kernel = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Axis:
    inputs: int
    outputs: int
    factor: float | None
    aligns_corners: bool
    dtype: DType  # of the coordinates

    @property
    def scale(self) -> float:
        real = np.float64 if self.dtype == torch.float64 else np.float32
        if self.aligns_corners:
            return float(real(self.inputs - 1) / real(self.outputs - 1)) if self.outputs > 1 else 0.0
        return float(
            real(1 / self.factor) if self.factor and self.factor > 0 else real(self.inputs) / real(self.outputs)
        )

    def scale_like(self, like: Tensor) -> Tensor:
        writer, lost = like.writer, int(self.aligns_corners)
        varies = isinstance(self.inputs, Size) or isinstance(self.outputs, Size)
        if not varies or self.outputs <= lost or (not lost and self.factor and self.factor > 0):
            return writer.full((), self.scale, like.dtype)
        return (writer.full((), self.inputs - lost, self.dtype) / (self.outputs - lost)).to(like.dtype)

    def filter(self, taps_of: Callable[[Tensor], Taps], shift: float, before: float, after: float) -> Filter:
        return Filter(self.inputs, self.outputs, taps_of, lambda: self.scale, shift, before, after)

    def coordinates(self, outputs: Tensor, is_fused: bool = False) -> Tensor:
        places = outputs.to(self.dtype)
        scale = self.scale_like(places).expand(places.shape)
        if self.aligns_corners:
            return places * scale
        return (places + 0.5).apply("fma", scale, places.like(-0.5)) if is_fused else (places + 0.5) * scale - 0.5

    def split(self, coordinates: Tensor) -> tuple[Tensor, Tensor]:
        """The pixel at or before each coordinate, and how far that is past it."""
        pixels = coordinates.to(torch.float32).floor().to(torch.int64)
        pixels = pixels.minimum(self.inputs - 1)
        return pixels, (coordinates - pixels).clamp(0, 1)

    def clamped(self, pixels: Tensor) -> Tensor:
        return pixels.clamp(0, self.inputs - 1)


def _offsets(count: int, outputs: Tensor) -> Tensor:
    return outputs.writer.iota((count, *outputs.shape[1:]))


def nearest(axis: Axis, is_exact: bool, is_by_channels: bool) -> Filter:
    """Eager has two kernels. The one that goes by channels ignores the scale factor where the size stays or doubles."""
    if is_by_channels and not is_exact and any(are_equal(axis.outputs, n * axis.inputs) for n in (1, 2)):
        repeats = 1 if are_equal(axis.outputs, axis.inputs) else 2
        return Filter(axis.inputs, axis.outputs, lambda outputs: Taps(outputs / repeats), lambda: 1 / repeats, 0, 0, 1)

    def taps_of(outputs: Tensor) -> Taps:
        fine = outputs.writer.finest(axis.dtype)
        if is_exact and not is_by_channels:
            centers = axis.coordinates(outputs, is_fused=True).maximum(0).to(fine) + 0.5
        else:
            places = outputs.to(fine) + 0.5 if is_exact else outputs.to(axis.dtype)
            centers = places * axis.scale_like(places)
        return Taps(axis.clamped(centers.to(torch.float32).floor().to(torch.int64)))

    shift = 0.5 * is_exact
    return axis.filter(taps_of, shift, shift, 1 - shift)


def linear(axis: Axis) -> Filter:
    def taps_of(outputs: Tensor) -> Taps:
        offsets = _offsets(2, outputs)
        if are_equal(axis.inputs, axis.outputs):
            return Taps(outputs + 0 * offsets, offsets.eq(0).to(axis.dtype).expand((2, *outputs.shape[1:])))
        pixels, fractions = axis.split(axis.coordinates(outputs).maximum(0))
        return Taps(axis.clamped(pixels + offsets), offsets.eq(0).where(1 - fractions, fractions))

    if are_equal(axis.inputs, axis.outputs):
        return Filter(axis.inputs, axis.outputs, taps_of, lambda: 1, 0, 0, 0)
    return axis.filter(taps_of, 0 if axis.aligns_corners else 0.5, 1, 1)


def triangle(distances: Tensor) -> Tensor:
    return (1 - distances).maximum(0)


def cubic_kernel(slope: float) -> Kernel:
    """Keys's cubic convolution."""

    def weights(x: Tensor) -> Tensor:
        near = ((slope + 2) * x - (slope + 3)) * x * x + 1
        far = ((slope * x - 5 * slope) * x + 8 * slope) * x - 4 * slope
        return (x < 1).where(near, (x < 2).where(far, 0))

    return weights


def lanczos(distances: Tensor) -> Tensor:
    def sinc(x: Tensor) -> Tensor:
        return x.eq(0).where(1, (x * math.pi).apply("sine") / (x * math.pi))

    return (distances < 3).where(sinc(distances) * sinc(distances / 3), 0)


def cubic(axis: Axis) -> Filter:
    def taps_of(outputs: Tensor) -> Taps:
        offsets = _offsets(4, outputs) - 1
        pixels, fractions = axis.split(axis.coordinates(outputs))
        return Taps(axis.clamped(pixels + offsets), cubic_kernel(-0.75)((fractions - offsets).abs()))

    return axis.filter(taps_of, 0 if axis.aligns_corners else 0.5, 2, 2)


def antialiased(axis: Axis, kernel: Kernel, radius: int) -> Filter:
    stretch = max(axis.scale, 1)
    support = float(np.dtype(np.float64 if axis.dtype == torch.float64 else np.float32).type(radius * stretch))

    def taps_of(outputs: Tensor) -> Taps:
        fine = outputs.writer.finest(axis.dtype)
        centers = ((outputs.to(fine) + 0.5) * axis.scale).to(axis.dtype)
        first = ((centers - support).to(fine) + 0.5).to(torch.int64).maximum(0)
        end = ((centers + support).to(fine) + 0.5).to(torch.int64).minimum(axis.inputs)
        pixels = first + _offsets(math.floor(2 * support + 0.01) + 1, outputs)
        exists = pixels < end
        weights = exists.where(kernel(((pixels.to(axis.dtype) - centers + 0.5) * (1 / stretch)).abs()), 0)
        totals = weights.sum([0], keepdim=True)
        return Taps(axis.clamped(pixels), weights / totals.eq(0).where(1, totals), exists)

    return axis.filter(taps_of, 0.5, support, support)


def covered_area(axis: Axis) -> Filter:
    """Each input counts by how much of it an output covers, as in OpenCV when it shrinks."""

    def taps_of(outputs: Tensor) -> Taps:
        start = outputs.to(axis.dtype) * axis.scale
        end = (start + axis.scale).minimum(axis.inputs)
        pixels = start.floor() + _offsets(math.ceil(axis.scale) + 1, outputs)
        shares = end.minimum(pixels + 1) - start.maximum(pixels)
        weights = (shares / (end - start)).to(torch.float32).to(axis.dtype)
        return Taps(axis.clamped(pixels.to(torch.int64)), weights, shares > 1e-3)

    return axis.filter(taps_of, 0, axis.scale, 1)


def straddled_area(axis: Axis) -> Filter:
    """An output blends two inputs only if it straddles their border, as in OpenCV when it enlarges."""

    def taps_of(outputs: Tensor) -> Taps:
        places = outputs.to(axis.dtype)
        pixels = (places * axis.scale).floor()
        beyond = (places + 1 - (pixels + 1) * (axis.factor or axis.outputs / axis.inputs)).to(torch.float32)
        fractions = (beyond <= 0).where(0, beyond - beyond.floor())
        offsets = _offsets(2, outputs)
        weights = offsets.eq(0).where(1 - fractions, fractions).to(axis.dtype)
        return Taps(axis.clamped(pixels.to(torch.int64) + offsets), weights)

    return axis.filter(taps_of, 0, 1, 1)


def adaptive(inputs: int, outputs: int, dtype: DType) -> Filter:
    """The mean over the inputs that an output touches."""
    longest = -(-inputs // outputs) + (inputs % outputs != 0 and outputs % inputs != 0)

    def taps_of(places: Tensor) -> Taps:
        first, end = places * inputs / outputs, ((places + 1) * inputs + (outputs - 1)) / outputs
        pixels = first + _offsets(longest, places)
        weights = (1 / (end - first).to(dtype)).expand(pixels.shape)
        return Taps(pixels.minimum(end - 1), weights, pixels < end)

    return Filter(inputs, outputs, taps_of, lambda: inputs / outputs, 0, inputs / outputs, 1)
