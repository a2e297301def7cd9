"""Consecutive nodes that become one native program for each set of shapes and strides."""

import ctypes
import threading
from collections import OrderedDict
from dataclasses import dataclass
from typing import Any

import torch

from steppe import Error, _native
from steppe.torch import _memory, _private, _report
from steppe.torch._lowering import Call
from steppe.torch._options import Options
from steppe.torch._stages import Kind, Node, Stages, origin_of, title_of
from steppe.torch._symbols import SYMBOLIC, Bindings, Formula, Layout, dense_order, formula_of, resolve
from steppe.torch._tensor import Check, Tensor, Writer

# Enough for each length of a long generated text.
_MOST_PROGRAMS = 1024
_SCALAR_TYPES = {bool: torch.bool, int: torch.int64, float: torch.float64}


class Part:
    def __init__(
        self, stages: Stages, stage: int, outputs: list[Node], mutations: list[Node], title: str, options: Options
    ) -> None:
        self._options = options
        self._title = title
        self._outputs = outputs
        self._mutations = mutations
        self._is_frozen = stage < 0
        self._frozen: tuple[list[Any], list[Any], list[Any]] | None = None
        self._calls: dict[Node, _Node] = {}
        inputs: dict[Node, None] = {}
        pending = [*outputs, *mutations]
        while pending:
            node = pending.pop()
            kind = stages.kinds[node]
            if kind is Kind.VIEW or (kind in (Kind.COMPILED, Kind.MUTATION) and stages.stages[node] == stage):
                if node not in self._calls:
                    self._calls[node] = _Node(node, stages)
                    pending += self._calls[node].reads
            else:
                inputs[node] = None
        self._calls = {node: self._calls[node] for node in stages.nodes if node in self._calls}
        self.reads = list(inputs)
        self._symbols = frozenset().union(*(call.symbols for call in self._calls.values()))
        self._programs: OrderedDict[tuple[Any, ...], _Program] = OrderedDict()
        self._lock = threading.Lock()

    def __call__(self, values: dict[Node, Any], bindings: Bindings, run: _report.Run | None) -> None:
        given = [values[node] for node in self.reads]
        results = self._frozen_results(given, bindings, run) if self._is_frozen else self._run(given, bindings, run)
        values.update(zip(self._outputs, results, strict=True))
        for node in self._mutations:
            values[node] = values[node.args[0]]

    def _frozen_results(self, given: list[Any], bindings: Bindings, run: _report.Run | None) -> list[Any]:
        """Another instance of a module runs the same graph, with other parameters."""
        frozen, identities = self._frozen, [(tensor.data_ptr(), _private.version_of(tensor)) for tensor in given]
        if frozen is None or frozen[0] != identities:
            # The aliases keep the memory, so no other parameter can come to have its address.
            frozen = self._frozen = (identities, [tensor.detach() for tensor in given], self._run(given, bindings, run))
        return frozen[2]

    def _run(self, given: list[Any], bindings: Bindings, run: _report.Run | None) -> list[Any]:
        tensors = [_memory.readable(value) if isinstance(value, torch.Tensor) else _as_tensor(value) for value in given]
        sizes = {key: value for key, value in bindings.items() if self._depends_on(key)}
        key = (torch.get_num_threads(), *sizes.values(), *[(t.dtype, t.shape, t.stride()) for t in tensors])
        with self._lock:
            program = self._programs.get(key)
            if program is None:
                program = self._programs[key] = self._specialize(given, tensors, sizes)
                if len(self._programs) > _MOST_PROGRAMS:
                    self._programs.popitem(last=False)
            self._programs.move_to_end(key)
        return program(given, tensors, run)

    def _depends_on(self, expression: Any) -> bool:
        return expression in self._symbols if expression.is_Symbol else bool(self._symbols & expression.free_symbols)

    def _specialize(self, given: list[Any], tensors: list[Any], bindings: Bindings) -> "_Program":
        sizes = {size for call in self._calls.values() for size in call.varying_sizes}
        numbers = {*bindings.values(), *(size(bindings) for size in sizes)}
        writer = Writer([number for number in numbers if isinstance(number, int)])
        values = {node: writer.argument(tensor) for node, tensor in zip(self.reads, tensors, strict=True)}
        for node, value in zip(self.reads, given, strict=True):
            values[node].is_python_scalar = not isinstance(value, torch.Tensor)
        for node, call in self._calls.items():
            values[node] = call.lower(writer, values, bindings)

        layouts = [self._calls[node].layouts(bindings)[0] for node in self._outputs]
        targets = [self.reads.index(node.args[0]) for node in self._mutations]
        layouts += [Layout(t.dtype, tuple(t.shape), t.stride()) for t in (tensors[target] for target in targets)]
        results: list[Tensor] = []
        stored, donations = [], {}
        for node, layout in zip([*self._outputs, *self._mutations], layouts, strict=True):
            self._calls[node].locate(writer)
            order = dense_order(layout.shape, layout.strides)
            if order is not None and node in self._mutations:
                donations[self.reads.index(node.args[0])] = len(results)
            results.append(values[node] if order is None else values[node].permute(order))
            stored.append(_row_major(layout) if order is None else layout)
        team = _native.Team(*_private.openmp_functions(), torch.get_num_threads())
        # Only the first shapes are tuned, or changing shapes would have no deadline.
        options = _native.Options("", self._options.algorithms, 0 if self._programs else self._options.tune)
        native = writer.compile(self._title, results, donations, team, options)
        return _Program(native, layouts, stored, targets, native.results_in_place(), writer.checks)


class _Node:
    """A node, with all that does not depend on the sizes worked out."""

    def __init__(self, node: Node, stages: Stages) -> None:
        self._lowering = stages.lowerings.get(node)
        self._origin, self._title = origin_of(node), title_of(node)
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
        call = Call(writer, self.layouts(bindings), self._used)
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
        return result.to(layout.dtype).laid_out(layout)


@dataclass
class _Program:
    native: _native.RawProgram
    layouts: list[Layout]  # of the outputs, and then of the inputs that are mutated
    stored: list[Layout]  # the same without gaps
    targets: list[int]  # the positions of those inputs
    in_place: dict[int, int]  # from a result to the argument whose memory it can take
    checks: list[Check]

    def __call__(self, given: list[Any], tensors: list[Any], run: _report.Run | None) -> list[Any]:
        addresses = [tensor.data_ptr() for tensor in tensors]
        in_place = self.in_place
        if in_place and (self.native.has_overlap(addresses) or any(given[i] is not tensors[i] for i in self.targets)):
            in_place = {}
        results = [tensors[in_place[i]] if i in in_place else _memory.allocate(x) for i, x in enumerate(self.stored)]
        result_addresses = [result.data_ptr() for result in results]
        failure = (ctypes.c_int64 * 2)() if self.checks else None
        if failure:
            start = ctypes.addressof(failure)
            result_addresses += [start, start + ctypes.sizeof(ctypes.c_int64)]
        if run:
            self.native.run_recorded(run.recording, run.section, addresses, result_addresses)
        else:
            self.native.run(addresses, result_addresses)
        if failure and failure[0] != 0:
            raise self.checks[failure[0] - 1].error_for(failure[1])
        outputs = len(results) - len(self.targets)
        for target, result in zip(self.targets, results[outputs:], strict=True):
            if result is not given[target]:
                given[target].copy_(result)
        return [
            result if layout is stored else _memory.with_strides(result, layout)
            for result, layout, stored in zip(results[:outputs], self.layouts, self.stored, strict=False)
        ]


def _as_tensor(number: bool | int | float) -> Any:
    return torch.tensor(number, dtype=_SCALAR_TYPES[type(number)], device="cpu")


def _row_major(layout: Layout) -> Layout:
    return Layout(layout.dtype, layout.shape, torch.empty(layout.shape, device="meta").stride())
