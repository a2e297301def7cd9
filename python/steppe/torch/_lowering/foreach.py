"""The ops on lists of tensors that optimizers use, item by item."""

from dataclasses import replace
from typing import Any

import torch

from steppe.torch._lowering import pointwise, reductions  # noqa: F401
from steppe.torch._lowering.registry import LOWERINGS, Call, lowers
from steppe.torch._tensor import Tensor

_UNARY = (
    "abs acos asin atan ceil cos cosh erf erfc exp expm1 floor frac lgamma log log10 log1p log2 max neg reciprocal "
    "round rsqrt sigmoid sign sin sinh sqrt tan tanh trunc clone copy"
)
_OVERLOADS = ("List", "Scalar", "ScalarList")


def _itemwise(names: str, op: str, *defaults: Any, has_scalars_in_tensor: bool = False) -> None:
    """`defaults` stand for the last arguments of `op` where the list form lacks them."""
    single = LOWERINGS[f"aten::{op}"]

    def lower(call: Call, *arguments: Any) -> list[Tensor]:
        if has_scalars_in_tensor:
            arguments = (*arguments[:-1], [arguments[-1].select(0, i) for i in range(len(call.layouts))])
        rest = defaults[len(arguments) - 2 :]
        results = []
        for i, layout in enumerate(call.layouts):
            items = [x[i] if isinstance(x, list) else x for x in arguments]
            # This one alone puts the number first in eager, where it is rounded.
            if call.called == "_foreach_mul_" and _is_python_number(items[1]):
                items.reverse()
            results.append(single.function(replace(call, layouts=[layout], used={0}), *items, *rest))
        return results

    prefixed = " ".join(f"_foreach_{name}" for name in names.split())
    lowers(prefixed, takes_complex=single.takes_complex, takes_scalars=single.takes_scalars)(lower)


def _is_python_number(x: Any) -> bool:
    return not isinstance(x, Tensor) or x.is_python_scalar


def _all_of(name: str, *more: str) -> str:
    return " ".join(f"{name}.{overload}" for overload in (*_OVERLOADS, *more))


for _name in _UNARY.split():
    _itemwise(_name, _name)
_itemwise(_all_of("add", "Tensor"), "add.Tensor", 1)
_itemwise(_all_of("sub"), "sub.Tensor", 1)
_itemwise(_all_of("mul", "Tensor"), "mul.Tensor")
_itemwise(_all_of("div", "Tensor"), "div.Tensor")
_itemwise(_all_of("pow", "ScalarAndTensor"), "pow.Tensor_Tensor")
_itemwise("lerp.List", "lerp.Tensor")
_itemwise("lerp.Scalar lerp.ScalarList", "lerp.Scalar")
_itemwise(f"{_all_of('maximum')} {_all_of('clamp_min')}", "clamp_min")
_itemwise(f"{_all_of('minimum')} {_all_of('clamp_max')}", "clamp_max")
for _name in ("addcmul", "addcdiv"):
    _itemwise(f"{_name}.Scalar {_name}.ScalarList", _name)
    _itemwise(f"{_name}.Tensor", _name, has_scalars_in_tensor=True)


@lowers("_foreach_zero", takes_complex=True)
def _zero(_: Call, tensors: list[Tensor]) -> list[Tensor]:
    return [x.like(0) for x in tensors]


@lowers("_foreach_norm.Scalar")
def _norm(_: Call, tensors: list[Tensor], order: float, dtype: torch.dtype | None) -> list[Tensor]:
    return [reductions.vector_norm(x.to(dtype or x.dtype), order, range(x.rank)) for x in tensors]
