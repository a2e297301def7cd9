"""`steppe::attention`, which the attention ops of GPUs are traced as.

Theirs count as random even without dropout, and give seeds and Python numbers too. This one is a plain function of
tensors [batch, head, position, feature]. With a `diagonal`, query i sees the keys up to i + diagonal.
"""

import math
from typing import Any

import torch

from steppe.torch._tensor import widened

_LIBRARY = torch.library.Library("steppe", "DEF")
_OPERANDS = "Tensor query, Tensor key, Tensor value, Tensor? bias, SymInt? diagonal, float? scale"
_LIBRARY.define(f"attention({_OPERANDS}) -> (Tensor output, Tensor log_total)")
_LIBRARY.define(f"attention_backward(Tensor grad, Tensor output, Tensor log_total, {_OPERANDS}) -> Tensor[]")

attention = torch.ops.steppe.attention.default
# Gives the gradients of query, key and value, and of the bias if there is one.
attention_backward = torch.ops.steppe.attention_backward.default


def _result_forms(query: Any, _key: Any, value: Any, *_: Any) -> tuple[Any, Any]:
    rows = query.shape[:3]
    return query.new_empty((*rows, value.shape[3])), query.new_empty(rows, dtype=widened(query.dtype))


def _gradient_forms(*arguments: Any) -> list[Any]:
    return [torch.empty_like(x) for x in arguments[3:7] if x is not None]


torch.library.register_fake(attention, _result_forms, lib=_LIBRARY)
torch.library.register_fake(attention_backward, _gradient_forms, lib=_LIBRARY)


# The rest runs only as a fallback, as on the second GPU of a graph.
def _by_query_head(x: Any, query: Any) -> Any:
    return x.to(widened(x.dtype)).repeat_interleave(query.shape[1] // x.shape[1], 1)


def _scores(query: Any, key: Any, bias: Any, diagonal: int | None, scale: float) -> Any:
    scores = query.to(key.dtype) @ key.mT * scale + (0 if bias is None else bias)
    if diagonal is None:
        return scores
    return scores.where(scores.new_ones(scores.shape[2:], dtype=torch.bool).tril(diagonal), -math.inf)


def _in_eager(query: Any, key: Any, value: Any, bias: Any, diagonal: int | None, scale: float | None) -> Any:
    scale = query.shape[3] ** -0.5 if scale is None else scale
    scores = _scores(query, _by_query_head(key, query), bias, diagonal, scale)
    log_total = scores.logsumexp(3)
    log_total = log_total.masked_fill(log_total == -math.inf, math.inf)
    return ((scores - log_total.unsqueeze(3)).exp() @ _by_query_head(value, query)).to(query.dtype), log_total


def _backward_in_eager(grad: Any, output: Any, log_total: Any, *operands: Any) -> list[Any]:
    query, key, value, bias, diagonal, scale = operands
    scale = query.shape[3] ** -0.5 if scale is None else scale
    grad, queries, keys, values = (_by_query_head(x, query) for x in (grad, query, key, value))
    weights = (_scores(queries, keys, bias, diagonal, scale) - log_total.unsqueeze(3)).exp()
    slopes = weights * (grad @ values.mT - (grad * output).sum(3, keepdim=True))
    shared = (x.unflatten(1, (key.shape[1], -1)).sum(2) for x in (slopes.mT @ queries * scale, weights.mT @ grad))
    gradients = [slopes @ keys * scale, *shared, *([] if bias is None else [slopes.sum_to_size(bias.shape)])]
    return [gradient.to(x.dtype) for gradient, x in zip(gradients, operands, strict=False)]


_LIBRARY.impl("attention", _in_eager, "CompositeExplicitAutograd")
_LIBRARY.impl("attention_backward", _backward_in_eager, "CompositeExplicitAutograd")
