"""Scaled dot-product attention. Heads that share their keys get a dimension of their own."""

import math
from typing import Any

import torch

from steppe.torch._lowering.products import contract
from steppe.torch._lowering.reductions import softmax
from steppe.torch._lowering.registry import Call, lowers
from steppe.torch._tensor import Tensor

_MOST_SCORES_OF_A_HEAD = 1 << 20


def _grouped(x: Tensor, key: Tensor) -> Tensor:
    groups = max(key.shape[1], 1)
    return x.reshape(x.with_size(1, groups, x.shape[1] // groups))


def _scale(query: Tensor, given: float | None) -> float:
    return 1 / math.sqrt(query.shape[-1]) if given is None else given


def _products(by_query: Tensor, by_key: Tensor, has_keys_first: bool) -> Tensor:
    """[batch, head, group, query, key], or with the key before the group."""
    if has_keys_first:
        return contract(by_key, by_query, [3], [4], batch=2)
    return contract(by_query, by_key, [4], [3], batch=2)


def _arranged(x: Tensor, has_keys_first: bool) -> Tensor:
    return x.movedim(4, 2) if has_keys_first else x


def _scores(
    query: Tensor, key: Tensor, is_causal: bool, mask: Tensor | None, scale: float | None, has_keys_first: bool = False
) -> Tensor:
    scores = _products(_grouped(query, key), key, has_keys_first) * _scale(query, scale)
    if mask is not None:
        mask = _arranged(_grouped(mask.expand((*query.shape[:3], key.shape[2])), key), has_keys_first)
        scores = mask.where(scores, -math.inf) if mask.dtype == torch.bool else scores + mask
    if is_causal:
        rows, columns = (query.writer.iota(scores.shape, d) for d in ((4, 2) if has_keys_first else (3, 4)))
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
    offsets = (grad.widen() * output).sum([-1], keepdim=True)

    def weights_and_slopes(has_keys_first: bool) -> tuple[Tensor, Tensor]:
        scores = _scores(query, key, is_causal, mask, scale, has_keys_first)
        weights = (scores - _arranged(log_total, has_keys_first)).exp()
        slopes = _products(grad, value, has_keys_first) - _arranged(offsets, has_keys_first)
        return weights.to(value.dtype), (weights * slopes * _scale(query, scale)).to(query.dtype)

    weights, slopes = weights_and_slopes(False)
    of_query = contract(slopes, key, [4], [2], batch=2).reshape(query.shape)
    queries = [2, 3]
    # The other gradients sum over the queries. Working the scores out again lets them go a few keys at a time.
    if math.prod(weights.shape[2:]) > _MOST_SCORES_OF_A_HEAD:
        (weights, slopes), queries = weights_and_slopes(True), [3, 4]
    return [
        of_query,
        contract(slopes, _grouped(query, key), queries, [2, 3], batch=2),
        contract(weights, grad, queries, [2, 3], batch=2),
    ]
