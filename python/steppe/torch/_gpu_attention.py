"""The flash, efficient, cuDNN and overrideable forms of attention, traced as `steppe::attention`.

They differ in their results' strides, the shape of the logsumexp, and the corner that a causal mask starts from. With
dropout they stay whole and fall back, as the mask exists only inside their kernels.
"""

import math
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch

from steppe.torch import _private
from steppe.torch._attention_op import attention, attention_backward
from steppe.torch._tensor import ELEMENT_TYPES

aten = torch.ops.aten

# The efficient form pads each head's logsumexp to a multiple of this.
_PADDED_ROWS = 32

DECOMPOSITIONS: dict[Any, Callable[..., Any]] = {}
_Form = Callable[[Any], Any]


def _decomposes(op: Any) -> Callable[[_Form], _Form]:
    """The function takes one object with all arguments, since the ops agree on their names but not their order."""

    def register(form: _Form) -> _Form:
        def decompose(*arguments: Any, **keywords: Any) -> Any:
            parameters = _private.schema_of(op).arguments
            named = {parameter.name.rstrip("_"): parameter.default_value for parameter in parameters}
            named |= dict(zip(named, arguments, strict=False)) | keywords
            given = SimpleNamespace(**{"attn_bias": None, "return_debug_mask": False} | named)
            return form(given) if _is_plain(given) else NotImplemented

        DECOMPOSITIONS[op] = decompose
        return form

    return register


def _is_plain(given: Any) -> bool:
    tensors = (given.query, given.key, given.value)
    return bool(
        given.dropout_p == 0
        and not given.return_debug_mask
        and all(x.dim() == 4 and not x.is_nested and x.dtype in ELEMENT_TYPES for x in tensors)
        and given.query.device.type in ("cpu", "cuda", "xpu")
        and given.query.shape[0] == given.key.shape[0]
        and given.key.shape[:3] == given.value.shape[:3]
    )


def _operands(given: Any, is_from_end: bool = False) -> tuple[Any, ...]:
    """Flash alone aligns the last query with the last key, and the others the first with the first."""
    diagonal = given.key.shape[2] - given.query.shape[2] if is_from_end else 0
    return given.query, given.key, given.value, given.attn_bias, diagonal if given.is_causal else None, given.scale


def _in_order_of(query: Any, x: Any) -> Any:
    """With the strides that eager gives it, which the graph's views were traced for."""
    if x.shape == query.shape:
        return aten.copy(torch.empty_like(query), x)
    inner_first = sorted(range(4), key=lambda d: query.stride(d) or math.inf)
    return _in_order(inner_first[::-1], x)


def _in_order(order: list[int], x: Any) -> Any:
    return aten.copy(torch.empty_permuted(x.shape, order, dtype=x.dtype, device=x.device), x)


def _seeds(query: Any, is_one_state: bool = False) -> list[Any]:
    shapes, dtype = ([[2], []], torch.uint64) if is_one_state else ([[], []], torch.int64)
    return [query.new_zeros(shape, dtype=dtype) for shape in shapes]


def _results(given: Any, output: Any, log_total: Any, seeds: list[Any], debug_mask: Any = None) -> tuple[Any, ...]:
    lengths = given.query.shape[2], given.key.shape[2]
    return _in_order_of(given.query, output), log_total.float(), None, None, *lengths, *seeds, debug_mask


@_decomposes(aten._scaled_dot_product_flash_attention.default)
def _flash(given: Any) -> Any:
    seeds = _seeds(given.query, given.query.device.type != "xpu")
    output, log_total = attention(*_operands(given, True))
    return _results(given, output, log_total, seeds, given.query.new_empty(0))


@_decomposes(aten._scaled_dot_product_cudnn_attention.default)
def _cudnn(given: Any) -> Any:
    output, log_total = attention(*_operands(given))
    return _results(given, output, log_total.unsqueeze(3), _seeds(given.query))


@_decomposes(aten._scaled_dot_product_fused_attention_overrideable.default)
def _overrideable(given: Any) -> Any:
    output, log_total = attention(*_operands(given))
    return _results(given, output, log_total, _seeds(given.query))


@_decomposes(aten._scaled_dot_product_efficient_attention.default)
def _efficient(given: Any) -> Any:
    output, log_total = attention(*_operands(given))
    batch, heads, rows = log_total.shape
    if given.compute_log_sumexp:
        padded = (rows + _PADDED_ROWS - 1) // _PADDED_ROWS * _PADDED_ROWS
        log_total = aten.constant_pad_nd(log_total, [0, padded - rows], math.inf)
    else:
        log_total = log_total.new_empty((batch, heads, 0))
    return _in_order([0, 2, 1, 3], output), log_total.float(), *_seeds(given.query)


def _gradients(given: Any, log_total: Any, is_from_end: bool = False) -> list[Any]:
    """The fourth is the bias's, or None."""
    return [*attention_backward(given.grad_out, given.out, log_total, *_operands(given, is_from_end)), None][:4]


@_decomposes(aten._scaled_dot_product_flash_attention_backward.default)
def _flash_backward(given: Any) -> Any:
    return tuple(_gradients(given, given.logsumexp, True)[:3])


@_decomposes(aten._scaled_dot_product_cudnn_attention_backward.default)
def _cudnn_backward(given: Any) -> Any:
    return tuple(_gradients(given, given.logsumexp.reshape(given.query.shape[:3]))[:3])


@_decomposes(aten._scaled_dot_product_fused_attention_overrideable_backward.default)
def _overrideable_backward(given: Any) -> Any:
    return tuple(_gradients(given, given.logsumexp))


@_decomposes(aten._scaled_dot_product_efficient_attention_backward.default)
def _efficient_backward(given: Any) -> Any:
    *gradients, of_bias = _gradients(given, given.logsumexp.narrow(2, 0, given.query.shape[2]))
    return *(_in_order([0, 2, 1, 3], x) for x in gradients), of_bias if given.grad_input_mask[3] else None
