"""Consecutive nodes that become one native program for each set of shapes and strides."""

import functools
import threading
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from steppe import Error, _native
from steppe.torch import _memory, _places, _private, _report
from steppe.torch._frozen import Frozen, FrozenStates
from steppe.torch._lowering import Call
from steppe.torch._nodes import Node, called_name, name_of, origin_of, title_of
from steppe.torch._options import Options
from steppe.torch._stages import Kind, Stages
from steppe.torch._symbols import SYMBOLIC, Bindings, Formula, Layout, dense_order, formula_of, resolve
from steppe.torch._tensor import Check, Tensor, Writer
from steppe.torch._updates import find_updates, in_eager_order

# Enough for each length of a long generated text.
_MOST_PROGRAMS = 1024
_SCALAR_TYPES = {bool: torch.bool, int: torch.int64, float: torch.float64}
_NOTHING_FROZEN = Frozen()
_NOTHING_KEPT = _native.Kept()


@dataclass(frozen=True)
class Results:
    outputs: list[Node]
    mutations: list[Node]
    free: set[Node]  # the outputs that may have any layout


class Part:
    def __init__(self, stages: Stages, stage: int, results: Results, title: str, options: Options) -> None:
        self._options = options
        self._place = _places.place_for(stages.device, options.device)
        self._title = title
        self._outputs = results.outputs
        self._mutations = results.mutations
        self._free = results.free
        self._python_floats = stages.python_floats
        self._runs_once = stage < 0
        self._calls: dict[Node, _Node] = {}
        inputs: dict[Node, None] = {}
        pending = [*self._outputs, *self._mutations]
        while pending:
            node = pending.pop()
            kind = stages.kinds[node]
            if kind is Kind.VIEW or (kind in (Kind.COMPILED, Kind.MUTATION) and stages.stages[node] == stage):
                if node not in self._calls:
                    self._calls[node] = _Node(node, stages)
                    pending += self._calls[node].reads
            else:
                inputs[node] = None
        self._calls = {node: self._calls[node] for node in in_eager_order(self._calls, stages)}
        self._updates = find_updates(list(self._calls), stages)
        self._symbols = frozenset().union(*(call.symbols for call in self._calls.values()))
        # Where sizes vary, each would pack the weights again.
        frozen = set() if self._symbols and not self._runs_once else stages.frozen & inputs.keys()
        self.reads = sorted(inputs, key=lambda node: node not in frozen)
        self._frozen_count = len(frozen)
        self._frozen_states = FrozenStates()
        self._programs: OrderedDict[tuple[Any, ...], _Program] = OrderedDict()
        self._lock = threading.Lock()

    def __call__(self, values: dict[Node, Any], bindings: Bindings, run: _report.Run | None) -> None:
        given = [values[node] for node in self.reads]
        frozen = self._frozen_states.of(given[: self._frozen_count]) if self._frozen_count else _NOTHING_FROZEN
        if not self._runs_once:
            results = self._run(given, frozen, bindings, run)
        elif (results := frozen.kept) is None:
            results = frozen.kept = self._run(given, frozen, bindings, run)
        values.update(zip(self._outputs, results, strict=True))
        for node in self._mutations:
            values[node] = values[node.args[0]]

    def _run(self, given: list[Any], frozen: Frozen, bindings: Bindings, run: _report.Run | None) -> list[Any]:
        others = given[self._frozen_count :]
        readable = self._place.readable
        others = [readable(x if isinstance(x, torch.Tensor) else _as_tensor(x)) for x in others]
        tensors = frozen.tensors + others
        sizes = {key: value for key, value in bindings.items() if self._depends_on(key)}
        layouts = [(tensor.dtype, tensor.shape, tensor.stride()) for tensor in others]
        key = (torch.get_num_threads(), frozen.layouts, *sizes.values(), *layouts)
        with self._lock:
            program = self._programs.get(key)
            if program is None:
                program = self._programs[key] = self._specialize(given, tensors, sizes)
                if len(self._programs) > _MOST_PROGRAMS:
                    self._programs.popitem(last=False)
            elif len(self._programs) > 1:
                self._programs.move_to_end(key)
        addresses = frozen.addresses + [tensor.data_ptr() for tensor in others]
        kept = _NOTHING_KEPT
        if self._frozen_count and not self._runs_once:
            latest = frozen.kept
            if latest is None or latest[0] is not program:
                latest = frozen.kept = program, program.native.set_up(addresses)
            kept = latest[1]
        return program(given, tensors, addresses, kept, run)

    def _depends_on(self, expression: Any) -> bool:
        return expression in self._symbols if expression.is_Symbol else bool(self._symbols & expression.free_symbols)

    def _specialize(self, given: list[Any], tensors: list[Any], bindings: Bindings) -> "_Program":
        sizes = {size for call in self._calls.values() for size in call.varying_sizes}
        numbers = {*bindings.values(), *(size(bindings) for size in sizes)}
        varying = [number for number in numbers if isinstance(number, int)]
        writer = Writer(has_varying_sizes=bool(varying))
        values = {node: writer.argument(tensor) for node, tensor in zip(self.reads, tensors, strict=True)}
        for node, value in zip(self.reads, given, strict=True):
            values[node].is_python_scalar = not isinstance(value, torch.Tensor) or node in self._python_floats
        for node, call in self._calls.items():
            lower = functools.partial(call.lower, writer, values, bindings)
            values[node] = writer.update(values[node.args[0]], lower) if node in self._updates else lower()

        layouts = [self._calls[node].layouts(bindings)[0] for node in self._outputs]
        positions = {node: position for position, node in enumerate(self.reads)}
        targets = [positions[node.args[0]] for node in self._mutations]
        layouts += [Layout(t.dtype, tuple(t.shape), t.stride()) for t in (tensors[target] for target in targets)]
        results: list[Tensor] = []
        stored, donations, free = [], {}, []
        mutations = set(self._mutations)
        for node, layout in zip([*self._outputs, *self._mutations], layouts, strict=True):
            self._calls[node].locate(writer)
            order = dense_order(layout.shape, layout.strides)
            if order is not None and node in mutations:
                donations[positions[node.args[0]]] = len(results)
            # A convolution's result has no layout yet. Any other follows its operands, as the traced one does.
            if node in self._free and (order == sorted(order or ()) or name_of(node) == "aten::convolution"):
                free.append(len(results))
                order = None
            results.append(values[node] if order is None else values[node].permute(order))
            stored.append(layout if order is not None else _dense(layout, range(len(layout.shape))))
        team = _native.Team(*_private.openmp_functions(), torch.get_num_threads())
        # Only the first shapes are tuned, or changing shapes would have no deadline.
        tune = 0 if self._programs else self._options.tune
        options = _native.Options(self._place.device_name, self._options.algorithms, tune)
        hints = _native.Hints(
            varying, range(0 if self._runs_once else self._frozen_count), free, self._place.absent_target
        )
        native = writer.compile(self._title, results, donations, team, hints, options)
        orders = native.result_orders()
        for i in free:
            layouts[i] = stored[i] = _dense(stored[i], orders[i]) if i in orders else stored[i]
        return _Program(native, self._place, layouts, stored, targets, native.results_in_place(), writer.checks)


class _Node:
    """A node, with all that does not depend on the sizes worked out."""

    def __init__(self, node: Node, stages: Stages) -> None:
        self._lowering = stages.lowerings.get(node)
        self._origin, self._title, self._called = origin_of(node), title_of(node), called_name(node)
        self._is_python_float = node in stages.python_floats
        self._is_on_cpu = stages.device.type == "cpu"
        example = node.meta["val"]
        self._has_many = isinstance(example, list | tuple)
        self._layouts = [
            None if item is None else Layout.of(item) for item in (example if self._has_many else [example])
        ]
        self._used = {user.args[1] for user in node.users if user in stages.stages} if self._has_many else {0}
        self.reads: list[Node] = []
        self.symbols = set().union(*(layout.symbols for layout in self._layouts if layout))
        self.varying_sizes = {n for layout in self._layouts if layout for n in layout.shape if isinstance(n, Formula)}
        takes_scalars = self._lowering is not None and self._lowering.takes_scalars
        arguments = self._lowering.arguments(node) if self._lowering else node.args
        self._arguments = [self._prepare(argument, takes_scalars) for argument in arguments]

    def _prepare(self, argument: Any, takes_scalars: bool) -> Any:
        if isinstance(argument, list | tuple):
            return [self._prepare(item, False) for item in argument]
        if not isinstance(argument, torch.fx.Node):
            return argument
        example = argument.meta.get("val")
        if isinstance(example, (int, float, *SYMBOLIC)):
            number = formula_of(example)
            if not (takes_scalars and isinstance(number, Formula)):
                self.symbols.update(getattr(number, "symbols", ()))
                return number
        self.reads.append(argument)
        return argument

    def layouts(self, bindings: Bindings) -> list[Any]:
        return [layout and layout.resolved(bindings) for layout in self._layouts]

    def locate(self, writer: Writer) -> None:
        writer.locate(self._origin, self._title)

    def lower(self, writer: Writer, values: dict[Node, Any], bindings: Bindings) -> Any:
        def value_of(argument: Any) -> Any:
            if isinstance(argument, list):
                return [value_of(item) for item in argument]
            return values[argument] if isinstance(argument, torch.fx.Node) else resolve(argument, bindings)

        arguments = value_of(self._arguments)
        if self._lowering is None:
            return arguments[0][arguments[1]]
        self.locate(writer)
        call = Call(writer, self.layouts(bindings), self._used, self._called, self._is_on_cpu)
        results = self._lowering.function(call, *arguments)
        if not self._has_many:
            return self._conform(results, call.layouts[0])
        pairs = enumerate(zip(results, call.layouts, strict=True))
        return [self._conform(result, layout) if i in self._used and layout else None for i, (result, layout) in pairs]

    def _conform(self, result: Tensor, layout: Layout) -> Tensor:
        if result.shape != layout.shape:
            raise Error(
                f"a bug in Steppe: {self._title} at {self._origin} gave the shape {result.shape}, not {layout.shape}"
            )
        result = result.to(layout.dtype).laid_out(layout)
        result.is_python_scalar = self._is_python_float
        return result


@dataclass
class _Program:
    native: _native.RawProgram
    place: _places.Host
    layouts: list[Layout]  # of the outputs, and then of the inputs that are mutated
    stored: list[Layout]  # the same without gaps
    targets: list[int]  # the positions of those inputs
    in_place: dict[int, int]  # from a result to the argument whose memory it can take
    checks: list[Check]

    def __call__(
        self, given: list[Any], tensors: list[Any], addresses: list[int], kept: _native.Kept, run: _report.Run | None
    ) -> list[Any]:
        in_place = self.in_place
        if in_place and (self.native.has_overlap(addresses) or any(given[i] is not tensors[i] for i in self.targets)):
            in_place = {}
        place = self.place
        results = [tensors[in_place[i]] if i in in_place else place.allocate(x) for i, x in enumerate(self.stored)]
        failure = place.run(
            self.native, addresses, [result.data_ptr() for result in results], kept, bool(self.checks), run
        )
        outputs = len(results) - len(self.targets)
        for target, result in zip(self.targets, results[outputs:], strict=True):
            if result is not given[target]:
                given[target].copy_(result)
        if failure and failure[0] != 0:
            raise self.checks[failure[0] - 1].error_for(failure[2])
        return [
            result if layout is stored else _memory.with_strides(result, layout)
            for result, layout, stored in zip(place.deliver(results[:outputs]), self.layouts, self.stored, strict=False)
        ]


def _as_tensor(number: bool | int | float) -> Any:
    return torch.tensor(number, dtype=_SCALAR_TYPES[type(number)], device="cpu")


def _dense(layout: Layout, order: Sequence[int]) -> Layout:
    """With its dimensions in this order, from the outermost."""
    strides, stride = [0] * len(order), 1
    for dimension in reversed(order):
        strides[dimension] = stride
        stride *= max(layout.shape[dimension], 1)
    return Layout(layout.dtype, layout.shape, tuple(strides))
