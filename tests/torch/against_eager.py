"""Runs a function in eager and on Steppe, and compares all that a user could see."""

import copy
import re

import torch
from torch.utils._pytree import tree_leaves

import steppe.torch


def compiled(function, **options):
    return torch.compile(function, backend="steppe", fullgraph=True, options={"fallback": "error"}, **options)


def outcome(function, arguments, module=None):
    """The results, the gradients of their randomly weighted sum, and the arguments and buffers afterwards."""
    arguments = copy.deepcopy(arguments)
    torch.manual_seed(1)
    results = tree_leaves(function(*arguments))
    leaves = [x for x in (*tree_leaves(arguments), *(module.parameters() if module else ())) if needs_gradient(x)]
    roots = [x for x in results if needs_gradient(x)]
    weights = [torch.randn(x.shape).to(x.dtype) for x in roots]
    gradients = torch.autograd.grad(roots, leaves, weights, allow_unused=True) if roots else ()
    return {"results": results, "gradients": gradients, "arguments": arguments, "state": module and module.state_dict()}


def needs_gradient(x):
    return getattr(x, "requires_grad", False)


def assert_matches_eager(function, *arguments, tolerance=1e-4, compiler=compiled):
    is_module = isinstance(function, torch.nn.Module)
    twin = copy.deepcopy(function) if is_module else function
    want = outcome(function, arguments, function if is_module else None)
    got = outcome(compiler(twin), arguments, twin if is_module else None)
    torch.testing.assert_close(got, want, rtol=tolerance, atol=tolerance, equal_nan=True)
    for result, wanted in zip(got["results"], want["results"], strict=True):
        if isinstance(wanted, torch.Tensor):
            assert significant_strides(result) == significant_strides(wanted)


def significant_strides(x):
    return [stride for size, stride in zip(x.shape, x.stride(), strict=True) if size > 1 and x.numel()]


def explanation(function, *arguments):
    return steppe.torch.explain(compiled(function), *arguments)


def kernel_count(text):
    return len(re.findall(r"^kernel \d+:", text, re.MULTILINE))


def leaf(*shape, **options):
    return torch.randn(*shape, **options).requires_grad_()
