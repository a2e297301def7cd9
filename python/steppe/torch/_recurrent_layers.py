"""Traces `nn.LSTM`, `nn.GRU` and `nn.RNN` as one op for each layer and direction, whose lowering is a loop.

PyTorch would write out every step, and lose the dropout between layers. All that does not depend on the state, such as
the products with the inputs and the gradients of the weights, stays outside the loop as ordinary ops.
"""

from collections.abc import Sequence
from typing import Any

import torch

from steppe.torch import _private
from steppe.torch._nodes import calls_in

_library = torch.library.Library("steppe", "FRAGMENT")
# `drive` is what the inputs add to the gates. The results are the states, the last cell, and for the backward pass the
# cells and the gates. Only an LSTM has cells and a projection, and only a GRU a bias that the drive cannot hold.
_library.define(
    "recurrence(str kind, Tensor drive, Tensor state, Tensor weight, Tensor? bias, Tensor? cell, Tensor? projection)"
    " -> (Tensor, Tensor, Tensor, Tensor)"
)
# Gives the gradients of the drive, of the state's product with the weight, of each state, and of the first two inputs.
_library.define(
    "recurrence_backward(str kind, Tensor of_states, Tensor of_cell, Tensor earlier_states, Tensor weight,"
    " Tensor? projection, Tensor cells, Tensor gates) -> (Tensor, Tensor, Tensor, Tensor, Tensor)"
)


@torch.library.register_fake("steppe::recurrence")  # type: ignore[untyped-decorator]
def _results(kind: str, drive: Any, state: Any, _weight: Any, _bias: Any, cell: Any, _projection: Any) -> Any:
    steps, batch, width = drive.shape
    cell = state if cell is None else cell
    return (
        state.new_empty(steps, *state.shape),
        cell.new_empty(cell.shape),
        cell.new_empty(steps + 1 if kind == "lstm" else 0, *cell.shape),
        drive.new_empty(steps, batch, width + state.shape[1] if kind == "gru" else width),
    )


@torch.library.register_fake("steppe::recurrence_backward")  # type: ignore[untyped-decorator]
def _gradients(_kind: str, of_states: Any, of_cell: Any, _earlier: Any, weight: Any, *_: Any) -> Any:
    gates = (*of_states.shape[:2], weight.shape[0])
    others = (of_states.shape, of_states.shape[1:], of_cell.shape)
    return weight.new_empty(gates), weight.new_empty(gates), *map(of_states.new_empty, others)


def _save(ctx: Any, inputs: Any, output: Any) -> None:
    ctx.kind, _, state, weight, bias, cell, projection = inputs
    ctx.has_bias, ctx.has_cell = bias is not None, cell is not None
    states, _, cells, gates = output
    ctx.mark_non_differentiable(cells, gates)
    ctx.save_for_backward(state, states, weight, projection, cells, gates)


def _outer_sum(left: Any, right: Any) -> Any:
    return left.flatten(0, 1).mT @ right.flatten(0, 1).to(left.dtype)


def _backward(ctx: Any, of_states: Any, of_cell: Any, *_: Any) -> tuple[Any, ...]:
    state, states, weight, projection, cells, gates = ctx.saved_tensors
    earlier = torch.cat([state[None], states[:-1]])
    of_drive, of_product, of_states, of_state, of_cell = torch.ops.steppe.recurrence_backward(
        ctx.kind, of_states, of_cell, earlier, weight, projection, cells, gates
    )
    of_product = of_product if ctx.kind == "gru" else of_drive
    return (
        None,
        of_drive,
        of_state,
        _outer_sum(of_product, earlier),
        of_product.sum((0, 1)) if ctx.has_bias else None,
        of_cell if ctx.has_cell else None,
        None if projection is None else _outer_sum(of_states, gates.chunk(4, 2)[3] * cells[1:].tanh()),
    )


torch.library.register_autograd("steppe::recurrence", _backward, setup_context=_save)


def _unrolled_layer(kind: str, x: Any, state: Any, cell: Any, weights: Sequence[Any], has_biases: bool) -> Any:
    first = (state[None], cell[None]) if kind == "lstm" else state[None]
    states, *last = getattr(torch, kind)(x, first, weights, has_biases, 1, 0.0, True, False, False)
    return states, last[-1][0]


def _looped_layer(kind: str, x: Any, state: Any, cell: Any, weights: Sequence[Any], has_biases: bool) -> Any:
    bias, late_bias = weights[2:4] if has_biases else (None, None)
    if has_biases and kind != "gru":
        bias, late_bias = weights[2] + weights[3], None
    projection = weights[-1] if len(weights) % 2 else None
    drive = torch.nn.functional.linear(x, weights[0], bias)
    if state.dtype != weights[1].dtype and not torch.is_autocast_enabled(x.device.type):
        raise RuntimeError(f"the state of a recurrent layer is {state.dtype}, but its weights are {weights[1].dtype}")
    # Under autocast these take the types that they have in eager.
    state = state if kind == "gru" else state.to(drive.dtype)
    cell = cell.to(drive.dtype) if kind == "lstm" and projection is None else cell
    weight = weights[1].to(drive.dtype)
    return torch.ops.steppe.recurrence(kind, drive, state, weight, late_bias, cell, projection)[:2]


def run_layers(kind: str, may_loop: bool, x: Any, first: Any, parameters: Sequence[Any], *settings: Any) -> Any:
    # The op has no rules for `torch.func`.
    run = _looped_layer if may_loop and not _private.is_under_transform() else _unrolled_layer
    has_biases, layers, dropout, is_training, is_bidirectional, is_batch_first = settings
    first_states, first_cells = first if kind == "lstm" else (first, None)
    directions = 1 + is_bidirectional
    each = len(parameters) // (layers * directions)
    x = x.transpose(0, 1) if is_batch_first else x
    last_states, last_cells = [], []
    for layer in range(layers):
        x = torch.dropout(x, dropout, True) if layer and dropout and is_training else x
        outputs = []
        for i in range(layer * directions, (layer + 1) * directions):
            is_reversed = i % directions == 1
            cell = None if first_cells is None else first_cells[i]
            weights = parameters[i * each : (i + 1) * each]
            states, cell = run(kind, x.flip(0) if is_reversed else x, first_states[i], cell, weights, has_biases)
            outputs.append(states.flip(0) if is_reversed else states)
            last_states.append(states[-1])
            last_cells.append(cell)
        x = torch.cat(outputs, 2) if is_bidirectional else outputs[0]
    results = x.transpose(0, 1) if is_batch_first else x, torch.stack(last_states)
    return (*results, torch.stack(last_cells)) if kind == "lstm" else results


def replace_recurrent_layers(graph: Any) -> None:
    """In Dynamo's graph. The op has no eager form, so it serves only layers on the device that the graph is for."""
    kinds = {getattr(torch, kind): kind for kind in ("lstm", "gru", "rnn_tanh", "rnn_relu")}
    for module, nodes in calls_in(graph, kinds):
        examples = (node.meta.get("example_value") for node in module.graph.nodes)
        devices = {x.device for x in examples if isinstance(x, torch.Tensor) and not x.is_cpu}
        for node in nodes:
            output = node.meta["example_value"][0]
            # The form for packed sequences has one more tensor.
            if not node.kwargs and isinstance(node.args[3], bool):
                may_loop = output.is_floating_point() and devices <= {output.device} and not output.is_meta
                node.args, node.target = (kinds[node.target], may_loop, *node.args), run_layers
        module.recompile()
