"""Scaled dot-product attention. Heads that share their keys get a dimension of their own."""

import math
from typing import Any

import torch

from steppe.torch._lowering.products import contract
from steppe.torch._lowering.reductions import softmax
from steppe.torch._lowering.registry import Call, lowers
from steppe.torch._tensor import Tensor


def _grouped(x: Tensor, key: Tensor) -> Tensor:
    groups = max(key.shape[1], 1)
    return x.reshape(x.with_size(1, groups, x.shape[1] // groups))


def _scale(query: Tensor, given: float | None) -> float:
    return 1 / math.sqrt(query.shape[-1]) if given is None else given


def _scores(query: Tensor, key: Tensor, is_causal: bool, mask: Tensor | None, scale: float | None) -> Tensor:
    scores = contract(_grouped(query, key), key, [4], [3], batch=2) * _scale(query, scale)
    if mask is not None:
        mask = _grouped(mask.expand((*query.shape[:3], key.shape[2])), key)
        scores = mask.where(scores, -math.inf) if mask.dtype == torch.bool else scores + mask
    if is_causal:
        rows, columns = (query.writer.iota(scores.shape[-2:], d) for d in (0, 1))
        scores = (columns <= rows).where(scores, -math.inf)
    return scores


def _has_no_dropout(position: int) -> Any:
    return lambda *arguments: arguments[position] == 0


@lowers("_scaled_dot_product_flash_attention_for_cpu", when=_has_no_dropout(3))
def _attention(
    call: Call,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    _dropout: float,
    is_causal: bool,
    mask: Tensor | None,
    scale: float | None,
) -> list[Tensor]:
    weights, log_total = softmax(_scores(query, key, is_causal, mask, scale), -1, is_safe=True)
    output = contract(weights.to(value.dtype), value, [4], [2], batch=2)
    return [output.reshape(call.shape), log_total.reshape(query.shape[:3])]


@lowers("_scaled_dot_product_flash_attention_for_cpu_backward", when=_has_no_dropout(6))
def _attention_backward(
    _: Call,
    grad: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    output: Tensor,
    log_total: Tensor,
    _dropout: float,
    is_causal: bool,
    mask: Tensor | None,
    scale: float | None,
) -> list[Tensor]:
    grad, output, log_total = (_grouped(x, key) for x in (grad, output, log_total.reshape((*query.shape[:3], 1))))
    weights = (_scores(query, key, is_causal, mask, scale) - log_total).exp()
    slopes = contract(grad, value, [4], [3], batch=2) - (grad.widen() * output).sum([-1], keepdim=True)
    slopes = (weights * slopes * _scale(query, scale)).to(query.dtype)
    return [
        contract(slopes, key, [4], [2], batch=2).reshape(query.shape),
        contract(slopes, _grouped(query, key), [2, 3], [2, 3], batch=2),
        contract(weights.to(value.dtype), grad, [2, 3], [2, 3], batch=2),
    ]
