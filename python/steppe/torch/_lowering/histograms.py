"""Histograms of one variable."""

import math
from typing import Any

import torch

from steppe.torch._lowering.gathers import scatter
from steppe.torch._lowering.registry import Call, lowers
from steppe.torch._lowering.sorting import search
from steppe.torch._tensor import Tensor


def _range(x: Tensor, given: Any, margin: float, name: str) -> tuple[Tensor, Tensor]:
    """One that is empty grows by the margin to each side, and for `histc` at least to the next numbers."""
    fine = x.writer.finest(x.dtype)
    if given is None and x.count > 0:
        low, high = (extreme(x, range(x.rank)).to(fine) for extreme in (Tensor.amin, Tensor.amax))
    else:
        low, high = (x.writer.full((), end, fine) for end in given or (0, margin < 1))
    is_bad = ~(low.abs().maximum(high.abs()) < math.inf) | (low > high)
    x.writer.refuse(is_bad, is_bad, RuntimeError, f"torch.{name}: the range is not finite, or does not rise")
    is_empty = low.eq(high)

    def moved(end: Tensor, sign: int) -> Tensor:
        far, end = (end + sign * margin).to(x.dtype), end.to(x.dtype)
        if name == "histc":
            far = far.eq(end).where(end.apply("chlo.next_after", end.like(sign * math.inf)), far)
        return is_empty.where(far, end)

    return moved(low, -1), moved(high, 1)


def _tally(x: Tensor, places: Tensor, ends: tuple[Tensor, Tensor], bins: int, weights: Tensor | None) -> Tensor:
    """The last bin has its upper edge too."""
    places = ((x >= ends[0]) & (x <= ends[1])).where(places.minimum(bins - 1), -1)
    terms = x.writer.full((), 1, torch.int64) if weights is None else weights
    return scatter(x.writer.full([bins], 0, terms.dtype), {0: places}, terms, "add").to(x.dtype)


@lowers("histc", when=lambda x, *_: x.dtype in (torch.float32, torch.float64))
def _histc(_: Call, x: Tensor, bins: int, least: float, most: float) -> Tensor:
    low, high = _range(x, None if least == most and x.count else (least, most), 1, "histc")
    return _tally(x, ((x - low) * bins / (high - low)).to(torch.int32), (low, high), bins, None)


@lowers("histogram.bins_tensor")
def _histogram(_: Call, x: Tensor, edges: Tensor, weights: Tensor | None, is_density: bool) -> list[Tensor]:
    bins = edges.shape[0] - 1
    counts = _tally(x, search(edges, x, True) - 1, (edges.select(0, 0), edges.select(0, bins)), bins, weights)
    if is_density:
        counts = counts / counts.sum([0]) / (edges.narrow(0, 1, bins) - edges.narrow(0, 0, bins))
    return [counts, edges]


@lowers("histogram.bin_ct")
def _even_histogram(call: Call, x: Tensor, bins: int, given: Any, *rest: Any) -> list[Tensor]:
    low, high = _range(x, given, 0.5, "histogram")
    # As `linspace` does it: from the nearer end, with one rounding.
    numbers = call.writer.iota([bins + 1])
    is_low = numbers < (bins + 1) // 2
    counts, step = is_low.where(numbers, numbers - bins).to(x.dtype).aligned_with((high - low) / bins)
    edges = counts.apply("fma", step, is_low.where(low, high))
    return _histogram(call, x, edges, *rest)
