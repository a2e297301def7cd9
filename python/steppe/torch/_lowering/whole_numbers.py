"""Python's whole numbers, where eager converts them to a narrow type of integers and does not let them wrap."""

from typing import Any

import torch

from steppe.torch._lowering.registry import Call
from steppe.torch._sizes import Size
from steppe.torch._tensor import Tensor, extremes

_NARROW = (torch.uint8, torch.int8, torch.int16, torch.int32)


def is_whole_number(x: Any) -> bool:
    """It is a tensor if it changes from call to call."""
    return x.is_python_scalar and x.dtype == torch.int64 if isinstance(x, Tensor) else isinstance(x, int | Size)


def _limited(call: Call, x: Any, ignored: str = "") -> Any:
    if call.dtype not in _NARROW or not is_whole_number(x):
        return x
    low, high = extremes(call.dtype)
    if type(x) in (int, bool) and low <= x <= high:
        return x
    number = call.writer.full((), x, torch.int64)
    if ignored:
        number = number.maximum(low) if ignored == "below" else number.minimum(high)
    elif low == 0:
        low = -high
    message = f"value {{value}} cannot be converted to type {call.dtype} without overflow"
    call.writer.refuse((number < low) | (number > high), number, RuntimeError, message)
    return number


def fitting(call: Call, x: Any) -> Any:
    """An unsigned type takes the negatives of its numbers too."""
    return _limited(call, x)


def lower_bound(call: Call, x: Any) -> Any:
    return _limited(call, x, ignored="below")


def upper_bound(call: Call, x: Any) -> Any:
    return _limited(call, x, ignored="above")
