"""Writes recorded steps into an FX graph, in the form that CompiledGraph takes."""

from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import torch

from steppe.torch._nodes import Node, is_random
from steppe.torch._recorder import Slot, Step
from steppe.torch._symbols import SYMBOLIC, Formula, formula_of


class AtenGraph:
    def __init__(self, example_of: Callable[[Any], Any]) -> None:
        """`example_of` takes a constant tensor."""
        self.graph = torch.fx.Graph()
        self._example_of = example_of
        self._constants: dict[str, Any] = {}
        self._leaves: dict[Any, Node] = {}
        self._count = 0

    def module(self, graph: Any = None) -> Any:
        """For this graph, or for another that has its constants."""
        return SimpleNamespace(graph=graph or self.graph, **self._constants)

    def add(self, op: str, target: Any, args: Any, kwargs: Any, example: Any, meta: dict[str, Any]) -> Node:
        # FX takes long to think of a name.
        self._count += 1
        node = self.graph.create_node(op, target, args, kwargs, f"n{self._count}")
        node.meta = {**meta, "val": example}
        return node

    def add_input(self, example: Any) -> Node:
        return self.add("placeholder", "input", (), {}, example, {})

    def add_steps(self, steps: Sequence[Step], slots: list[Node], meta: dict[str, Any]) -> None:
        """Appends the node of each to `slots`."""
        for target, args, kwargs, example in steps:
            args = tuple([self.argument(value, slots) for value in args])
            kwargs = {name: self.argument(value, slots) for name, value in kwargs.items()}
            slots.append(self.add("call_function", target, args, kwargs, example, meta))

    def argument(self, value: Any, slots: Sequence[Node] = ()) -> Any:
        if type(value) is Slot:
            return slots[value.index]
        if type(value) is int:
            return value
        if isinstance(value, list | tuple):
            return [self.argument(item, slots) for item in value]
        if isinstance(value, SYMBOLIC):
            return self._number(value)
        return self._constant(value) if isinstance(value, torch.Tensor) else value

    def formulas(self) -> list[Formula]:
        """Of the symbolic numbers that the graph uses."""
        numbers = [formula_of(node.meta["val"]) for node in self._leaves.values() if node.op != "get_attr"]
        # A later guard may have fixed one.
        return [number for number in numbers if isinstance(number, Formula)]

    def _number(self, value: Any) -> Any:
        """Its formula says all, so no nodes work it out."""
        formula = formula_of(value)
        if not isinstance(formula, Formula):
            return float(formula) if isinstance(value, torch.SymFloat) else formula
        key = type(value), formula.expression
        if key not in self._leaves:
            self._leaves[key] = self.add("call_function", type(value), (), {}, value, {})
        return self._leaves[key]

    def _constant(self, tensor: Any) -> Node:
        name = f"constant_{id(tensor)}"
        if name not in self._constants:
            self._constants[name] = tensor
            self._leaves[name] = self.add("get_attr", name, (), {}, self._example_of(tensor), {})
        return self._leaves[name]


def remove_dead_nodes(graph: Any) -> None:
    """A draw stays, as it advances the generator."""
    for node in reversed(graph.nodes):
        if not node.users and not node.is_impure() and not is_random(node):
            graph.erase_node(node)
