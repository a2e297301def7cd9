"""`grid_sample` and its gradients, in two and three dimensions."""

import functools
import itertools
import math
import operator
from collections.abc import Iterable
from dataclasses import dataclass

import torch

from steppe.torch._lowering.gathers import gather, scatter
from steppe.torch._lowering.registry import Call, lowers
from steppe.torch._lowering.resize_filters import cubic_kernel
from steppe.torch._sizes import Size
from steppe.torch._tensor import Tensor, concatenate, stack_last, widened

_LINEAR, _NEAREST, _CUBIC = range(3)
_ZEROS, _BORDER, _REFLECTION = range(3)
_CUBIC_SLOPE, _CUBIC_TAPS = -0.75, 4


@dataclass
class _Tap:
    """Along one dimension, for each point of the grid."""

    index: Tensor
    is_inside: Tensor
    weight: Tensor
    slope: Tensor  # of the weight, by the grid's value


def _padded(x: Tensor, size: int, padding: int, aligns: bool) -> tuple[Tensor, Tensor]:
    """Brings coordinates into the image. Gives them, and their slopes."""
    slope = x.like(1)
    if padding == _REFLECTION:
        start, span = (0, size - 1) if aligns else (-0.5, size)
        if span == 0:
            return x.like(0), x.like(0)
        distance = (x - start).abs()
        extra = distance - (distance / (2 * span)).floor() * (2 * span)
        slope = ((x < start) ^ (extra > 2 * span - extra)).where(-1, slope)
        x = extra.minimum(2 * span - extra) + start
    if padding == _ZEROS:
        return x, slope
    return (x > 0).where(x, 0).minimum(size - 1), ((x > 0) & (x < size - 1)).where(slope, 0)


def _cubic_slope(distance: Tensor) -> Tensor:
    near = (3 * (_CUBIC_SLOPE + 2) * distance - 2 * (_CUBIC_SLOPE + 3)) * distance
    return (distance < 1).where(near, (3 * _CUBIC_SLOPE * distance - 10 * _CUBIC_SLOPE) * distance + 8 * _CUBIC_SLOPE)


def _pixels(values: Tensor, size: int, aligns: bool) -> tuple[Tensor, Tensor]:
    """The coordinates, and their slope."""
    half = values.writer.full((), size - aligns, widened(values.dtype)) / 2
    # In the grid's own precision, as eager picks its pixels.
    return ((values + 1) * half if aligns else (values + 1) * half - 0.5).widen(), half


def _taps(values: Tensor, size: int, mode: int, padding: int, aligns: bool) -> list[_Tap]:
    def tap(pixel: Tensor, weight: Tensor, slope: Tensor) -> _Tap:
        return _Tap(pixel.clamp(0, size - 1).to(torch.int32), (pixel >= 0) & (pixel <= size - 1), weight, slope)

    x, half = _pixels(values, size, aligns)
    if mode == _CUBIC:
        fraction = x - x.floor()
        distances = {offset: (fraction - offset).abs() for offset in (-1, 0, 1, 2)}
        return [
            tap(
                _padded(x.floor() + offset, size, padding, aligns)[0],
                cubic_kernel(_CUBIC_SLOPE)(distance) + 0 * fraction,
                _cubic_slope(distance) * (half if offset <= 0 else -half),
            )
            for offset, distance in distances.items()
        ]
    x, slope = _padded(x, size, padding, aligns)
    if mode == _NEAREST:
        return [tap(x.apply("round_nearest_even"), x.like(1), x.like(0))]
    fraction = x - x.floor()
    return [tap(x.floor(), 1 - fraction, slope * -half), tap(x.floor() + 1, fraction, slope * half)]


def _all_taps(x: Tensor, grid: Tensor, mode: int, padding: int, aligns: bool) -> list[list[_Tap]]:
    """The grid's last dimension lists the coordinates from the innermost."""
    return [_taps(grid.select(-1, x.rank - 1 - d), x.shape[d], mode, padding, aligns) for d in range(2, x.rank)]


def _product(factors: Iterable[Tensor]) -> Tensor:
    """With a dimension for the channels."""
    product = functools.reduce(operator.mul, factors)
    return product.reshape(product.with_size(0, product.shape[0], 1))


def _inside(corner: tuple[_Tap, ...], values: Tensor) -> Tensor:
    for tap in corner:
        values = _product([tap.is_inside]).where(values, 0)
    return values


def _read(x: Tensor, corner: tuple[_Tap, ...]) -> Tensor:
    return _inside(corner, gather(x, {d: tap.index for d, tap in enumerate(corner, 2)}, batch=1).widen())


def _term(corner: tuple[_Tap, ...], product: Tensor) -> Tensor:
    """Eager skips a corner that is outside a volume, but takes one outside an image as zero, even beside a NaN."""
    return _inside(corner, product) if len(corner) == 3 else product


def _sum(terms: Iterable[Tensor]) -> Tensor:
    total: Tensor = functools.reduce(operator.add, terms)
    return total


def _bicubic_by_rows(x: Tensor, grid: Tensor, padding: int, aligns: bool) -> Tensor:
    """In a padded copy with its channels innermost, a point's window is four short rows, and no gather of elements."""
    batch, channels, height, width = x.shape
    taps = _CUBIC_TAPS
    image = x.permute([0, 2, 3, 1])
    starts, weights = [], []
    for dimension, size in ((1, height), (2, width)):
        if padding == _BORDER:
            edges = [image.narrow(dimension, i, 1).expand(image.with_size(dimension, taps)) for i in (0, size - 1)]
            image = concatenate([edges[0], image, edges[1]], dimension)
        else:
            image = image.pad(dimension, taps, taps)
        pixel, _ = _pixels(
            grid.select(-1, 2 - dimension).reshape([batch, grid.shape[1] * grid.shape[2], 1]), size, aligns
        )
        starts.append(((pixel.floor() - 1).clamp(-taps, size) + taps).to(torch.int32))
        fraction = pixel - pixel.floor()
        distances = (fraction - (x.writer.iota([taps], dtype=fraction.dtype) - 1)).abs()
        weights.append(cubic_kernel(_CUBIC_SLOPE)(distances) + 0 * fraction)
    pitch, pixels = image.shape[2], image.shape[1] * image.shape[2]
    # Fused into the overlapping view, the copy would be made once for each tap.
    image = image.reshape([image.count]).apply("optimization_barrier")
    runs = image.strided((batch, pixels - taps + 1, taps * channels), (pixels * channels, channels, 1))
    rows = gather(runs, {1: (starts[0] + x.writer.iota([taps], dtype=torch.int32)) * pitch + starts[1]}, batch=1)
    columns = (rows.widen() * weights[0].along(4, 0, 1, 2)).sum([2])
    columns = columns.reshape(columns.with_size(2, taps, channels))
    points = (columns * weights[1].along(4, 0, 1, 2)).sum([2])
    return points.movedim(2, 1).reshape((batch, channels, *grid.shape[1:3]))


@lowers("grid_sampler_2d grid_sampler_3d")
def _grid_sample(call: Call, x: Tensor, grid: Tensor, mode: int, padding: int, aligns: bool) -> Tensor:
    # The copy must cost less than the windows.
    is_dense = Size not in map(type, (*x.shape, *call.shape)) and 0 < x.count <= min(
        1 << 28, _CUBIC_TAPS * math.prod(call.shape)
    )
    if mode == _CUBIC and padding != _REFLECTION and is_dense:
        return _bicubic_by_rows(x, grid, padding, aligns)
    taps = _all_taps(x, grid, mode, padding, aligns)

    # One dimension at a time, so that no corner needs a weight of its own.
    def interpolate(chosen: tuple[_Tap, ...]) -> Tensor:
        if len(chosen) == len(taps):
            return _read(x, chosen)
        terms = ((tap, interpolate((*chosen, tap)) * _product([tap.weight])) for tap in taps[len(chosen)])
        return _sum(_inside((tap,), term) if len(taps) == 3 else term for tap, term in terms)

    return interpolate(())


@lowers("grid_sampler_2d_backward grid_sampler_3d_backward")
def _grid_sample_backward(
    _: Call, grad: Tensor, x: Tensor, grid: Tensor, mode: int, padding: int, aligns: bool, _mask: list[bool]
) -> list[Tensor]:
    grad = grad.widen()
    corners = list(itertools.product(*_all_taps(x, grid, mode, padding, aligns)))
    of_input = x.widen().like(0)
    for corner in corners:
        indices = {d: tap.is_inside.where(tap.index, -1) for d, tap in enumerate(corner, 2)}
        of_input = scatter(of_input, indices, grad * _product(tap.weight for tap in corner), "add", batch=1)
    if mode == _NEAREST:
        return [of_input, grid.like(0)]
    pulls = [(grad * _read(x, corner)).sum([1], keepdim=True) for corner in corners]
    of_grid = [
        _sum(
            _term(corner, pull * _product(tap.slope if i == d else tap.weight for i, tap in enumerate(corner)))
            for pull, corner in zip(pulls, corners, strict=True)
        ).select(1, 0)
        for d in reversed(range(x.rank - 2))
    ]
    return [of_input, stack_last(of_grid)]
