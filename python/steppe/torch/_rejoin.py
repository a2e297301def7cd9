"""Puts together again the ops that Dynamo splits before a backend sees them."""

from typing import Any

import torch

from steppe.torch._nodes import name_of

_SCALED_UPDATES = {"mul": torch.addcmul, "div": torch.addcdiv}


def rejoin_scaled_updates(graph: Any) -> None:
    """Dynamo's `addcmul_` and `addcdiv_` round the product to the tensors' type, where it may overflow or vanish."""
    for module in graph.modules():
        nodes = module.graph.nodes if isinstance(module, torch.fx.GraphModule) else ()
        updates = [node for node in nodes if name_of(node) == "prims::fma" and _is_scaled_update(*node.args)]
        for node in updates:
            product, value, x = node.args
            node.target = _SCALED_UPDATES[name_of(product)]
            node.args, node.kwargs = (x, *product.args), {"value": value}
        if updates:
            module.recompile()


def _is_scaled_update(product: Any, value: Any, _x: Any) -> bool:
    """With a tensor for its value it may be `add_`, of a product that the user wrote."""
    is_tensor = isinstance(value, torch.fx.Node) and isinstance(value.meta.get("example_value"), torch.Tensor)
    return not is_tensor and product.op == "call_function" and name_of(product) in _SCALED_UPDATES
