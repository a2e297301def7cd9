"""Works out the results of elementwise ops and normalizations once for all sizes.

PyTorch finds the shape and strides of such a result by running a dozen smaller ops, which takes milliseconds. They
follow from the form of the operands: their types, the order of their dimensions, and which sizes are equal.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from steppe.torch import _private
from steppe.torch._symbols import Formula, Layout

# Each size of their results is 0, 1 or a size of an operand, as with the pointwise ops.
_NORMALIZATIONS = {
    *("aten::_native_batch_norm_legit_functional", "aten::_native_batch_norm_legit_no_training"),
    *("aten::native_batch_norm_backward", "aten::native_layer_norm", "aten::native_layer_norm_backward"),
}

# The type, the device, the number of each size, and the dimensions from the innermost in memory.
_Form = tuple[Any, Any, tuple[int, ...], tuple[int, ...]]


class ResultForms:
    def __init__(self, empty: Callable[..., Any]) -> None:
        self._empty = empty
        self._known: dict[tuple[Any, ...], tuple[bool, list[_Form | None]]] = {}

    def result(self, run: Callable[..., Any], op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """What `run(op, args, kwargs)` would give."""
        if torch.Tag.pointwise not in op.tags and op.name() not in _NORMALIZATIONS:
            return run(op, args, kwargs)
        sizes: dict[Any, tuple[int, Any]] = {0: (0, 0), 1: (1, 1)}
        operands = [_form_of(x, sizes) if isinstance(x, torch.Tensor) else repr(x) for x in (*args, *kwargs.values())]
        if None in operands:
            return run(op, args, kwargs)
        key = (op, *kwargs, *operands)
        if key in self._known:
            has_many, forms = self._known[key]
            numbers = [size for _, size in sizes.values()]
            made = tuple(form and self._made(form, numbers) for form in forms)
            return made if has_many else made[0]
        result, count = run(op, args, kwargs), len(sizes)
        items = result if isinstance(result, tuple) else [result]
        forms = [_form_of(item, sizes) if isinstance(item, torch.Tensor) else None for item in items]
        pairs = zip(items, forms, strict=True)
        if len(sizes) == count and all(item is None or (form and Layout.of(item).offset == 0) for item, form in pairs):
            self._known[key] = isinstance(result, tuple), forms
        return result

    def _made(self, form: _Form, sizes: Sequence[Any]) -> Any:
        dtype, device, numbers, order = form
        shape = [sizes[number] for number in numbers]
        strides, stride = [0] * len(shape), 1
        for dimension in order:
            strides[dimension] = stride
            stride = stride * shape[dimension] if numbers[dimension] > 1 else stride
        return self._empty(shape, strides, 0, dtype, device)


def _form_of(tensor: Any, sizes: dict[Any, tuple[int, Any]]) -> _Form | None:
    """Numbers its sizes in `sizes`. None unless that and an order say all about its strides."""
    if tensor.layout != torch.strided or tensor.is_conj() or tensor.is_neg():
        return None
    layout = Layout.of(tensor)
    shape, strides = (tuple(map(_expression, numbers)) for numbers in (layout.shape, layout.strides))
    # A symbol that is 1 today may be broadcast.
    traced = [_private.traced_size(size) or 0 for size in tensor.shape]
    if any(isinstance(size, Formula) and hint < 2 for size, hint in zip(layout.shape, traced, strict=True)):
        return None
    order = _dense_order(shape, strides)
    if order is None:
        return None
    pairs = zip(shape, tensor.shape, strict=True)
    numbers = tuple(sizes.setdefault(expression, (len(sizes), size))[0] for expression, size in pairs)
    return tensor.dtype, tensor.device, numbers, order


def _expression(number: Any) -> Any:
    return number.expression if isinstance(number, Formula) else number


@functools.lru_cache(maxsize=1024)
def _dense_order(shape: tuple[Any, ...], strides: tuple[Any, ...]) -> tuple[int, ...] | None:
    """From the innermost dimension, if each stride is the product of the sizes before it, whatever the symbols."""
    order: list[int] = []
    left, stride = sorted(range(len(shape)), key=lambda d: (shape[d] not in (0, 1), -d)), 1
    while left:
        dimension = next((d for d in left if strides[d] == stride), None)
        if dimension is None:
            return None
        left.remove(dimension)
        order.append(dimension)
        stride = stride if shape[dimension] == 0 else stride * shape[dimension]
    return tuple(order)
