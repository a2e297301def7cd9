"""PyTorch's fused optimizer steps as elementwise ops, which fuse as well and need no lowering."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from steppe.torch._nodes import calls_in
from steppe.torch._tensor import widened


def _adam(x: Any, gradient: Any, mean: Any, square: Any, largest: Any, step: Any, **given: Any) -> Sequence[Any]:
    rate, decay, first, second = given["lr"], given["weight_decay"], given["beta1"], given["beta2"]
    if decay != 0:
        x, gradient = (x * (1 - rate * decay), gradient) if given["is_decoupled"] else (x, gradient + x * decay)
    mean = mean.lerp(gradient, 1 - first)
    square = square * second + gradient * gradient * (1 - second)
    largest = largest.maximum(square) if given["amsgrad"] else largest
    step = step.double()
    scale = (largest if given["amsgrad"] else square).sqrt() / (1 - second**step).sqrt().to(x.dtype) + given["eps"]
    return x - (rate / (1 - first**step)).to(x.dtype) * mean / scale, mean, square, largest


def _sgd(x: Any, gradient: Any, velocity: Any, **given: Any) -> Sequence[Any]:
    decay, momentum = given["weight_decay"], given["momentum"]
    gradient = gradient + x * decay if decay != 0 else gradient
    if momentum != 0:
        velocity = gradient if given["is_first_step"] else velocity * momentum + gradient * (1 - given["dampening"])
        gradient = gradient + velocity * momentum if given["nesterov"] else velocity
    return x - gradient * given["lr"], velocity


def _adagrad(x: Any, gradient: Any, total: Any, step: Any, **given: Any) -> Sequence[Any]:
    decay = given["weight_decay"]
    gradient = gradient + x * decay if decay != 0 else gradient
    total = total + gradient * gradient
    return x - given["lr"] / (1 + (step - 1) * given["lr_decay"]) * gradient / (total.sqrt() + given["eps"]), total


# Each takes one parameter, its gradient and its states, and gives the parameter and the states that change.
_RULES: dict[str, Callable[..., Sequence[Any]]] = {
    "_fused_adam_": functools.partial(_adam, is_decoupled=False),
    "_fused_adamw_": functools.partial(_adam, is_decoupled=True),
    "_fused_sgd_": _sgd,
    "_fused_adagrad_": _adagrad,
}


def run_step(name: str, *lists: Sequence[Any], grad_scale: Any = None, found_inf: Any = None, **given: Any) -> None:
    if isinstance(given["lr"], torch.Tensor):
        given["lr"] = given["lr"].reshape(())
    for i, parameter in enumerate(lists[0]):
        old = [items[i] if items else None for items in lists]
        wide: list[Any] = [x if x is None else x.to(widened(parameter.dtype)) for x in old]
        x, gradient, *states = wide
        gradient = gradient if grad_scale is None else gradient / grad_scale.reshape(())
        x, *states = _RULES[name](x, -gradient if given["maximize"] else gradient, *states, **given)
        for tensor, new in zip(old, (x, None if grad_scale is None else gradient, *states), strict=False):
            if tensor is not None and new is not None:
                tensor.copy_(new if found_inf is None else torch.where((found_inf == 1).all(), tensor, new))


def replace_fused_steps(graph: Any) -> None:
    """In Dynamo's graph, as PyTorch cannot trace most forms of them further."""
    for module, nodes in calls_in(graph, [getattr(torch, name) for name in _RULES]):
        for node in nodes:
            node.args, node.target = (node.target.__name__, *node.args), run_step
        module.recompile()
