"""Runs each ATen op that a piece of eager code calls on Steppe too, without tracing, and compares the results."""

import operator

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from steppe.torch._decompositions import decompositions
from steppe.torch._graph import CompiledGraph
from steppe.torch._lowering import find_lowering
from steppe.torch._options import Options
from steppe.torch._stages import Stages

TOLERANCES = {torch.bfloat16: 3e-2, torch.float16: 4e-3, torch.float32: 5e-5, torch.float64: 1e-9}
WITHOUT_VALUES = ("aten::empty", "aten::new_empty", "aten::_conj", "aten::_neg_view")
# How many results count. Equal elements may come in any order, and eager does not fill all that it saves of a bag.
UNSPECIFIED_RESULTS = dict.fromkeys(
    ["aten::topk", "aten::kthvalue", "aten::mode", "aten::_embedding_bag", "aten::_embedding_bag_forward_only"], 1
)
# Each of their vectors may have either sign.
UP_TO_SIGNS = ("aten::_linalg_eigh", "aten::_linalg_svd")


def single_op_graph(op, args, kwargs, result):
    graph = torch.fx.Graph()
    inputs = []

    def placeholder(tensor):
        inputs.append(tensor)
        node = graph.placeholder(f"x{len(inputs)}")
        node.meta["val"] = tensor
        return node

    node = graph.call_function(op, *tree_map_only(torch.Tensor, placeholder, (tuple(args), kwargs)))
    node.meta["val"] = result
    graph.output(node)
    return graph, node, inputs


def with_copied_results(graph, node):
    graph.erase_node(graph.output_node())
    result, outputs = node.meta["val"], [node]
    if isinstance(result, list | tuple):
        outputs = [graph.call_function(operator.getitem, (node, i)) for i, x in enumerate(result) if x is not None]
    # A copy of each, since PyTorch would make a result that is a view.
    copies = []
    for output, example in zip(outputs, (x for x in tree_leaves(result) if x is not None), strict=True):
        output.meta["val"] = example
        copies.append(graph.call_function(torch.ops.aten.clone.default, (output,)))
        copies[-1].meta["val"] = example.clone()
    graph.output(copies)
    return graph


def is_traced_away(op):
    """Whether tracing puts other ops in its place."""
    is_composite = torch._C.DispatchKey.CompositeImplicitAutograd in op.py_kernels
    return find_lowering(op.name()) is None and (op._schema.is_mutable or op in decompositions() or is_composite)


def refuse(fallback):
    raise AssertionError(f"{fallback} falls back to eager")


class Module:
    def __init__(self, graph):
        self.graph = graph


def assert_close(got, want, message):
    tolerance = TOLERANCES.get(want.dtype.to_real() if want.dtype.is_complex else want.dtype, 0)
    finite = want[want.isfinite()] if tolerance else []
    scale = max(1.0, float(finite.abs().max())) if len(finite) else 1.0
    torch.testing.assert_close(
        got, want, rtol=tolerance, atol=tolerance * scale, equal_nan=True, msg=lambda details: f"{message}\n{details}"
    )


class OpChecker(TorchDispatchMode):
    """Collects the names of the ops that it checked. A fallback fails, unless `expects` says so of it."""

    def __init__(self, expects=lambda _fallback: False):
        super().__init__()
        self.checked = set()
        self._expects = expects

    def __torch_dispatch__(self, op, _types, args=(), kwargs=None):
        kwargs = kwargs or {}
        result = op(*args, **kwargs)
        name = op.name()
        has_no_memory = any(isinstance(x, torch.Tensor) and x._is_zerotensor() for x in tree_leaves((args, result)))
        if is_traced_away(op) or name.startswith(WITHOUT_VALUES) or has_no_memory:
            return result
        graph, node, inputs = single_op_graph(op, args, kwargs, result)
        stages = Stages(graph)
        if fallback := stages.fallbacks.get(node):
            assert self._expects(fallback), f"{fallback} falls back to eager"
        elif node in stages.lowerings:
            compiled = CompiledGraph(Module(with_copied_results(graph, node)), name, Options(), refuse)
            self.checked.add(name)
            described = tree_map_only(torch.Tensor, lambda x: (x.dtype, tuple(x.shape), x.stride()), (args, kwargs))
            wanted = [x for x in tree_leaves(result) if x is not None][: UNSPECIFIED_RESULTS.get(name)]
            for i, (got, want) in enumerate(zip(compiled(inputs), wanted, strict=False)):
                pair = (got.abs(), want.abs()) if name in UP_TO_SIGNS and want.dim() == args[0].dim() else (got, want)
                assert_close(*pair, f"result {i} of {name}{described}")
        return result
