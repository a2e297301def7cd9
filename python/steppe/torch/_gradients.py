"""Adds the backward pass to a traced graph, by going through its calls in reverse, and cuts the two passes apart."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from steppe.torch import _private
from steppe.torch._aten_graph import remove_dead_nodes
from steppe.torch._nodes import CALLED_NAME, Node
from steppe.torch._partition import choose_saved
from steppe.torch._recorder import NotPlainError
from steppe.torch._symbols import Layout
from steppe.torch._tracer import Applied, Tracer, Value


@dataclass(frozen=True)
class Passes:
    """The forward pass gives its results, then the tensors that it saves, then the numbers.

    The backward pass takes what was saved, then the gradients of the results, and gives those of the inputs.
    """

    forward: Any
    backward: Any
    results: int
    saved_tensors: int
    symbols: list[Any]  # the expression of each number
    gradients: dict[int, Layout]  # what the backward pass was traced for, by the positions of the results


def differentiate(tracer: Tracer, results: Sequence[Any], parameters: Sequence[int]) -> Passes:
    """`results` has a Value for each tensor."""
    written, graph = tracer.written, tracer.written.graph
    inputs = graph.find_nodes(op="placeholder")
    outputs = [result.node if isinstance(result, Value) else written.argument(result) for result in results]
    given: dict[int, Value] = {}
    for position, result in enumerate(results):
        if isinstance(result, Value) and result.requires_grad:
            example = tracer.recorder.shared(torch.empty_like(result.example))
            given[position] = Value(written.add_input(example), example)
    sums = {results[position]: gradient for position, gradient in given.items()}
    for applied in tracer.tape[::-1]:
        _pass_through(tracer, applied, sums)
    found = [sums.get(value) if isinstance(value, Value) else None for value in tracer.inputs]
    output = graph.output([*outputs, *(gradient and gradient.node for gradient in found)])
    remove_dead_nodes(graph)
    choose_saved(graph, {inputs[position] for position in parameters})
    remove_dead_nodes(graph)

    tangents = [gradient.node for gradient in given.values()]
    backward, saved = _move_backward_pass(graph, tangents, output.args[0][len(outputs) :])
    symbols = tracer.symbols()
    numbers = [written.argument(number) for number in symbols.values()]
    backward_inputs = backward.find_nodes(op="placeholder")
    with backward.inserting_before(backward_inputs[len(saved)]):
        for number in numbers:
            backward.placeholder("number").meta["val"] = number.meta["val"]
    graph.output([*outputs, *saved, *numbers])
    layouts = {position: Layout.of(gradient.example) for position, gradient in given.items()}
    return Passes(written.module(), written.module(backward), len(outputs), len(saved), list(symbols), layouts)


def _pass_through(tracer: Tracer, applied: Applied, sums: dict[Value, Value]) -> None:
    """Adds the call's share to the gradients of its arguments."""
    reached = {slot: sums.pop(value) for slot, value in applied.outputs.items() if value in sums}
    given = {slot: gradient for slot, gradient in reached.items() if applied.expansion.has_history_at(slot)}
    if not given:
        return
    gradient = applied.expansion.gradient([(slot, value.example) for slot, value in given.items()])
    for base in gradient.saved & applied.versions.keys():
        storage, version = applied.versions[base]
        if storage.version != version:
            raise NotPlainError("an update of a tensor that a gradient needs")
    meta = {**applied.meta, CALLED_NAME: "", **_private.BACKWARD_TAG}
    slots = [*applied.slots, *(value.node for value in given.values())]
    tracer.written.add_steps(gradient.steps, slots, meta)
    for number, (slot, example) in gradient.results.items():
        argument, share = applied.arguments[number], Value(slots[slot], example)
        sums[argument] = tracer.add(sums[argument], share, meta) if argument in sums else share


def _move_backward_pass(graph: Any, tangents: list[Node], results: Sequence[Node | None]) -> tuple[Any, list[Node]]:
    """Leaves the forward pass, without an output. Gives the other, and the tensors of the first that it reads."""
    moved = [node for node in graph.nodes if _private.is_in_backward(node)]
    own = {*moved, *tangents}
    read = [*(source for node in moved for source in node.all_input_nodes), *filter(None, results)]
    outside = [node for node in dict.fromkeys(read) if node not in own]
    # Constants and formulas are at hand in both.
    repeated = [node for node in outside if node.op == "get_attr" or not isinstance(node.meta["val"], torch.Tensor)]
    saved = [node for node in outside if node not in repeated]
    backward = torch.fx.Graph()
    copies: dict[Node, Node] = {}
    for node in (*saved, *tangents):
        copies[node] = backward.create_node("placeholder", "input", name=node.name)
    for node in (*repeated, *moved):
        args, kwargs = torch.fx.node.map_arg((node.args, node.kwargs), copies.__getitem__)
        copies[node] = backward.create_node(node.op, node.target, args, kwargs, node.name)
    for node, copy in copies.items():
        copy.meta = dict(node.meta)
    backward.output([node and copies[node] for node in results])
    for node in (graph.output_node(), *reversed(moved), *tangents):
        graph.erase_node(node)
    return backward, saved
