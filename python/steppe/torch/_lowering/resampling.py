"""Weighted sums of nearby elements along one dimension, and their gradients, as in resizing."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch

from steppe.torch._lowering.gathers import gather
from steppe.torch._sizes import Size, example_of
from steppe.torch._tensor import Tensor, inverse

# A float32 coordinate is off by less than this share of it.
_COORDINATE_ERROR = 2.0**-22


def bound_of(size: int) -> int:
    return next(bound for bits in range(16, 64) if size <= (bound := 1 << bits)) if isinstance(size, Size) else size


def _times(scale: float, size: int) -> float:
    """Rounded up if the size varies."""
    unit = 1 << 20
    return -(-math.ceil(scale * unit) * size // unit) if isinstance(size, Size) else scale * size


@dataclass
class Taps:
    """What some outputs read. The first dimension counts the taps, and the others are the outputs' own."""

    indices: Tensor
    weights: Tensor | None = None  # ones
    exists: Tensor | None = None  # all do


@dataclass
class Filter:
    """Output o reads input i only if `scale * (o + shift) - shift` lies in [i - before, i + after]."""

    inputs: int
    outputs: int
    taps_of: Callable[[Tensor], Taps]  # takes the outputs' positions, with a first dimension of one element
    scale: Callable[[], float]  # asked only for gradients, since it may fix the sizes
    shift: float
    before: float
    after: float

    def taps(self, like: Tensor) -> Taps:
        return self.taps_of(like.writer.iota((1, self.outputs), 1))

    def transposed_taps(self, like: Tensor) -> Taps:
        """For each input, the run of outputs that may read it. So the gradient gathers too, and scatters nothing."""
        writer = like.writer
        count, first = self.outputs, writer.full((1, 1), 0, torch.int64)
        inputs = writer.iota((1, self.inputs), 1)
        scale = self.scale()
        # Outputs that a scale factor puts past the end all read the last input.
        if scale > 0 and _times(scale, self.outputs - 1) <= self.inputs:
            fine = writer.finest(like.dtype)
            # In float32 the bound itself is rounded, in up to five steps.
            margin = 0.01 + bound_of(self.outputs) * _COORDINATE_ERROR * (1 if fine == torch.float64 else 4)
            count = min(count, math.floor((self.before + self.after) / scale + 2 * margin) + 1)
            lowest = (inputs.to(fine) + (self.shift - self.before)) / scale - (self.shift + margin)
            first = lowest.apply("ceil").to(torch.int64).clamp(0, self.outputs - count)
        readers = (first + writer.iota((count, 1))).expand((count, self.inputs))
        taps = self.taps_of(readers.reshape((1, *readers.shape)))
        reads = taps.indices.eq(inputs) if taps.exists is None else taps.indices.eq(inputs) & taps.exists
        weights = None if taps.weights is None else reads.where(taps.weights, 0).sum([0])
        return Taps(readers, weights, reads.reduce("or", False, [0]))


def resample(x: Tensor, dimension: int, taps: Taps) -> Tensor:
    terms = gather(x, {dimension: taps.indices})
    if taps.weights is not None:
        terms = terms.to(taps.weights.dtype)
    if taps.exists is not None:
        terms = taps.exists.along(terms.rank, dimension, dimension + 1).where(terms, 0)
    if taps.weights is not None:
        terms *= taps.weights.along(terms.rank, dimension, dimension + 1)
    return terms.sum([dimension])


def resample_all(x: Tensor, filters: dict[int, Filter], order: list[int], is_gradient: bool = False) -> Tensor:
    """One pass for each dimension, with the tensors between them laid out in `order`.

    A pass along the innermost dimension has to pick its lanes, so it goes where the tensor is smallest.
    """

    def rank(dimension: int) -> tuple[bool, int]:
        grows = (example_of(filters[dimension].outputs - filters[dimension].inputs) > 0) != is_gradient
        return grows, order.index(dimension) * (-1 if grows else 1)

    y = x.permute(order)
    for dimension in sorted(filters, key=rank):
        taps = filters[dimension].transposed_taps(y) if is_gradient else filters[dimension].taps(y)
        y = resample(y.widen(), order.index(dimension), taps)
    return y.permute(inverse(order))
