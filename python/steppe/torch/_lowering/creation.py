"""Tensors that are made from nothing but a shape and numbers."""

from typing import Any

import torch

from steppe.torch._lowering.registry import Call, lowers
from steppe.torch._lowering.whole_numbers import fitting
from steppe.torch._sizes import is_same
from steppe.torch._tensor import Number, Tensor


def _filled(names: str, value: Number) -> None:
    lowers(names, takes_complex=True)(lambda call, *_: call.writer.full(call.shape, value, call.dtype))


_filled("zeros zeros_like new_zeros zero _efficientzerotensor", 0)
_filled("empty.memory_format empty_like empty_strided empty_permuted new_empty new_empty_strided", 0)
_filled("prims::empty_strided prims::empty_permuted", 0)
_filled("ones ones_like new_ones", 1)


def _filled_by_argument(names: str, position: int) -> None:
    def lower(call: Call, *arguments: Any) -> Tensor:
        return call.writer.full(call.shape, fitting(call, arguments[position]), call.dtype)

    lowers(names, takes_complex=True, takes_scalars=True)(lower)


_filled_by_argument("scalar_tensor", 0)
_filled_by_argument("full full_like fill.Scalar fill.Tensor prims::fill", 1)
_filled_by_argument("new_full", 2)


def _range(call: Call, start: Number, step: Number) -> Tensor:
    is_whole = not (call.dtype.is_floating_point and (isinstance(start, float) or isinstance(step, float)))
    dtype = torch.int64 if is_whole else call.writer.finest(call.dtype)
    steps = call.writer.iota(call.shape).to(dtype)
    steps = steps if step == 1 else steps * step
    return steps if is_same([start], [0]) else steps + start


lowers("arange")(lambda call, *_: _range(call, 0, 1))
lowers("arange.start")(lambda call, start, *_: _range(call, start, 1))
lowers("arange.start_step")(lambda call, start, _end, step, *_: _range(call, start, step))
lowers("prims::iota")(lambda call, _length, start, step, *_: _range(call, start, step))


def _triangle(names: str, is_upper: bool) -> None:
    @lowers(names, takes_complex=True)
    def lower(call: Call, x: Tensor, diagonal: int) -> Tensor:
        distance = call.writer.iota(x.shape[-2:], 1) - call.writer.iota(x.shape[-2:], 0)
        return (distance >= diagonal if is_upper else distance <= diagonal).where(x, 0)


_triangle("triu", True)
_triangle("tril", False)
