"""Nearest resizing by the rule of eager's CUDA and XPU kernels, which round in float32 whatever the tensor's type."""

import math

import numpy as np
import torch

from steppe.torch._lowering.resampling import Filter, Taps, bound_of
from steppe.torch._lowering.resize_filters import Axis
from steppe.torch._tensor import Tensor

# A border between two runs is off by less than this share of its position.
_BORDER_ERROR = 2.0**-22


def pixels(axis: Axis, is_exact: bool, like: Tensor) -> Tensor:
    """The input that each output reads."""
    places = like.writer.iota([axis.outputs]).to(torch.float32)
    places = places + 0.5 if is_exact else places
    return axis.clamped((places * axis.scale_like(places)).floor().to(torch.int64))


def gradient(axis: Axis, is_exact: bool) -> Filter:
    """From outputs to inputs. Eager rounds each input's run of outputs anew, so not all of those need have read it."""
    given = axis.factor if axis.factor and axis.factor > 0 else None
    scale = float(np.float32(given) if given else np.float32(axis.outputs) / np.float32(axis.inputs))
    has_equal_runs = scale.is_integer() and axis.outputs <= 1 << 23
    longest = int(scale) if has_equal_runs else math.ceil(scale + 2 * _BORDER_ERROR * (bound_of(axis.outputs) + scale))

    def start(inputs: Tensor) -> Tensor:
        x = inputs.to(torch.float32)
        # The kernels' compilers fuse this product and sum.
        border = x.apply("fma", x.like(scale), x.like(-0.5)) if is_exact else x * scale
        return border.apply("ceil").to(torch.int64).minimum(axis.outputs)

    def taps_of(inputs: Tensor) -> Taps:
        readers = start(inputs) + inputs.writer.iota((longest, 1))
        return Taps(readers.minimum(axis.outputs - 1), None, readers < start(inputs + 1))

    return Filter(axis.outputs, axis.inputs, taps_of, lambda: scale, 0, scale, 1)
