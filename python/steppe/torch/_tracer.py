"""Turns Dynamo's graph into functional ATen ops. Calls that look alike share one expansion, and cost a copy of it.

An expansion knows only its call. What holds between calls is followed here: which tensors share memory, and which
views an update has outdated. Such a view is made again from its base when it is next read.
"""

import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.fx.node import map_aggregate, map_arg

from steppe.torch import _private
from steppe.torch._aten_graph import AtenGraph
from steppe.torch._expansion import Expansion, Given, Made
from steppe.torch._nodes import CALLED_NAME, ORIGIN, Node, called_name, float_in, input_nodes, origin_of
from steppe.torch._recorder import NotPlainError, Recorder
from steppe.torch._symbols import SYMBOLIC, sources_in

_LITERALS = {int, bool, str, type(None), type(...), torch.dtype, torch.device, torch.layout, torch.memory_format}
_AUTOCAST_DEVICES = ("cpu", "cuda", "xpu")
_OUTDATED = -1


@dataclass(eq=False, slots=True)
class Value:
    """What a tensor holds between two updates."""

    node: Node
    example: Any
    requires_grad: bool = False


@dataclass(eq=False, slots=True)
class Storage:
    input: int | None = None  # its position among the graph's
    version: int = 0
    # Its tensors cannot be made again from one of them.
    is_opaque: bool = False
    is_seen_whole: bool = False


@dataclass(eq=False, slots=True)
class Call:
    target: Any  # a function, or the name of a method
    args: Any
    kwargs: dict[str, Any]
    meta: dict[str, Any]
    is_grad_enabled: bool = False

    def run(self, tensors: dict["Tensor", Any]) -> Any:
        args, kwargs = _substituted((self.args, self.kwargs), tensors)
        with torch.set_grad_enabled(self.is_grad_enabled):
            if isinstance(self.target, str):
                return getattr(args[0], self.target)(*args[1:], **kwargs)
            return self.target(*args, **kwargs)


@dataclass(eq=False, slots=True)
class Tensor:
    """One tensor of the user's program."""

    value: Value
    storage: Storage = field(default_factory=Storage)
    version: int = 0  # of the storage, when the value was right
    # Of a view: the call that gave it, and the path to it in the result.
    source: tuple[Call, tuple[int, ...]] | None = None


@dataclass(slots=True)
class Applied:
    """An expansion that a gradient may pass through."""

    expansion: Expansion
    meta: dict[str, Any]
    slots: list[Node]
    arguments: list[Value]
    outputs: dict[int, Value]  # by their slots
    versions: dict[int, tuple[Storage, int]]  # after the call, by the slots of bases


class Tracer:
    def __init__(self, recorder: Recorder) -> None:
        self.recorder = recorder
        self.written = AtenGraph(recorder.like)
        self.inputs: list[Any] = []  # the first Value of each, or a symbolic number
        self.updated: list[int] = []
        self.read_late: set[int] = set()  # the inputs that a call takes after one has been updated
        self._has_updated_input = False
        self.tape: list[Applied] = []
        self._expansions: dict[tuple[Any, ...], Expansion] = {}
        self._autocast = _autocast_state()
        self._update_meta: dict[Storage, dict[str, Any]] = {}

    def trace(self, module: Any, inputs: Sequence[Any]) -> list[Any]:
        """Gives the results. The graph ends with a copy into each input that it updates."""
        values: dict[Node, Any] = {}
        placeholders = input_nodes(module)
        for position, (node, given) in enumerate(zip(placeholders, inputs, strict=True)):
            example = node.meta.get("example_value", given) if (number := float_in(node)) is None else number
            values[node] = self._add_input(position, example, given)
        with _private.ModeSwitcher() as switcher:
            for node in module.graph.nodes:
                if node in values:
                    continue
                args, kwargs = map_arg((node.args, node.kwargs), values.__getitem__)
                if node.op == "output":
                    results = list(args[0])
                elif node.target in _private.mode_switches():
                    values[node] = switcher.run(node.target, args, kwargs)
                    self._autocast = _autocast_state()
                elif node.target is operator.getitem and isinstance(args[0], tuple):
                    values[node] = args[0][args[1]]
                elif node.target == "item" and not isinstance(args[0], Tensor):
                    values[node] = args[0]
                else:
                    meta = {ORIGIN: origin_of(node), CALLED_NAME: called_name(node), **_private.FORWARD_TAG}
                    values[node] = self.apply(Call(node.target, args, kwargs, meta, torch.is_grad_enabled()))
            if not switcher.is_balanced():
                raise NotPlainError("a change of the gradient mode or of autocast that outlasts it")
        self._copy_into_inputs([values[node] for node in placeholders])
        # Results that are views of an updated input are made from the input itself.
        updated = {storage for storage in self._update_meta if storage.input is not None}
        for view in _views_among([x for x in results if isinstance(x, Tensor)], updated, {}):
            view.version = _OUTDATED
        return results

    def symbols(self) -> dict[Any, Any]:
        """The symbolic numbers that a call can read from its inputs, by their expressions."""
        examples = [value.example if isinstance(value, Value) else value for value in self.inputs]
        return {source.expression: source.read(example) for example in examples for source in sources_in(example)}

    def add(self, first: Value, second: Value, meta: dict[str, Any]) -> Value:
        total: Tensor = self.apply(Call(torch.add, (Tensor(first), Tensor(second)), {}, meta))
        return total.value

    def current(self, tensor: Tensor) -> Value:
        if tensor.version != tensor.storage.version:
            assert tensor.source
            call, path = tensor.source
            again = _item(self.apply(call), path)
            if again.storage is not tensor.storage:
                raise NotPlainError("a view that an update turns into a copy")
            tensor.value, tensor.version = again.value, again.version
        return tensor.value

    def apply(self, call: Call) -> Any:
        """Writes the call's ops into the graph, and gives its result."""
        views: list[Tensor] = []
        expansion, tensors = self._expand(call, views)
        if expansion.updates:
            storages = {tensors[number].storage for number in expansion.updates}
            # PyTorch is shown how the views came from their bases, and works out what becomes of those.
            if views := list(_views_among(tensors, storages, {})):
                expansion, tensors = self._expand(call, views)
            if storages != {tensors[number].storage for number in expansion.updates} or any(
                storage.is_opaque for storage in storages
            ):
                raise NotPlainError("an update of memory that is shared in an unknown way")
        if self._has_updated_input:
            self.read_late.update(x.storage.input for x in tensors if x.storage.input is not None)
        arguments = [tensor.value for tensor in tensors]
        slots = [value.node for value in arguments]
        self.written.add_steps(expansion.steps, slots, call.meta)
        outputs = {
            made.slot: Value(slots[made.slot], made.example, made.requires_grad)
            for made in (*expansion.made, *expansion.updates.values())
        }
        storages_by_base = {number: tensor.storage for number, tensor in enumerate(tensors)}
        for number in expansion.seen_whole:
            tensors[number].storage.is_seen_whole = True
        for number, made in expansion.updates.items():
            storages_by_base[made.base] = storages_by_base.pop(number)
            self._update(tensors[number], outputs[made.slot], call)
        made_tensors: dict[int, Tensor] = {}

        def result_of(item: Any, path: tuple[int, ...]) -> Any:
            if type(item) is Made:
                if item.slot not in made_tensors:
                    is_view = item.base < len(tensors)
                    if storage := storages_by_base.get(item.base):
                        storage.is_opaque |= not (is_view and expansion.only_views)
                    else:
                        storage = storages_by_base[item.base] = Storage()
                    source = (call, path) if is_view else None
                    made_tensors[item.slot] = Tensor(outputs[item.slot], storage, storage.version, source)
                return made_tensors[item.slot]
            if type(item) is Given:
                return [*tensors, *views][item.number]
            return tuple(result_of(x, (*path, i)) for i, x in enumerate(item)) if isinstance(item, tuple) else item

        result = result_of(expansion.result, ())
        if expansion.has_history:
            versions = {base: (storage, storage.version) for base, storage in storages_by_base.items()}
            versions |= {number: (tensors[number].storage, _OUTDATED) for number in expansion.updates}
            self.tape.append(Applied(expansion, call.meta, slots, arguments, outputs, versions))
        return result

    def _expand(self, call: Call, views: list[Tensor]) -> tuple[Expansion, list[Tensor]]:
        """Gives the tensors that it takes too. It makes the `views` anew from those."""
        numbers = {view: -1 - position for position, view in enumerate(views)}
        sources = [view.source for view in views if view.source]
        calls = tuple(
            (each.target, each.is_grad_enabled, path, _key(each.args, numbers), _key(each.kwargs, numbers))
            for each, path in (*sources, (call, ()))
        )
        tensors = list(numbers)[len(views) :]
        values = [self.current(tensor) for tensor in tensors]
        key = (calls, self._autocast, *[(id(value.example), value.requires_grad) for value in values])

        def run(given: list[Any]) -> tuple[Any, list[Any]]:
            stand_ins = dict(zip(tensors, given, strict=True))
            for view, (source, path) in zip(views, sources, strict=True):
                stand_ins[view] = _item(source.run(stand_ins), path)
            return call.run(stand_ins), [stand_ins[view] for view in views]

        expansion = self._expansions.get(key)
        if expansion is None:
            arguments = [(value.example, value.requires_grad) for value in values]
            expansion = self._expansions[key] = Expansion(self.recorder, run, arguments)
        return expansion, tensors

    def _update(self, tensor: Tensor, value: Value, call: Call) -> None:
        storage = tensor.storage
        if storage.input is not None and value.requires_grad and call.is_grad_enabled:
            raise NotPlainError("an update of an input that a gradient passes through")
        self._has_updated_input |= storage.input is not None
        tensor.value = value
        tensor.version = storage.version = storage.version + 1
        self._update_meta[storage] = {**call.meta, CALLED_NAME: ""}

    def _add_input(self, position: int, example: Any, given: Any) -> Any:
        if not isinstance(example, torch.Tensor):
            self.written.add_input(example)
            self.inputs.append(example)
            return example
        example = self.recorder.like(example)
        self.inputs.append(Value(self.written.add_input(example), example, given.requires_grad))
        return Tensor(self.inputs[-1], Storage(position))

    def _copy_into_inputs(self, tensors: Sequence[Any]) -> None:
        if any(storage.is_seen_whole for storage in self._update_meta):
            raise NotPlainError("as_strided on memory that is updated")
        self.updated = sorted(storage.input for storage in self._update_meta if storage.input is not None)
        for position in self.updated:
            tensor, first = tensors[position], self.inputs[position]
            arguments, meta = (first.node, tensor.value.node), self._update_meta[tensor.storage]
            node = self.written.add("call_function", torch.ops.aten.copy_.default, arguments, {}, first.example, meta)
            tensor.value = Value(node, first.example, first.requires_grad)


def _key(value: Any, numbers: dict[Tensor, int]) -> Any:
    """Equal only for arguments that no op can tell apart, as it can 1, 1.0 and True. Numbers the tensors."""
    kind = type(value)
    if kind is Tensor:
        return numbers.setdefault(value, len(numbers))
    if kind in _LITERALS:
        return kind, value
    if isinstance(value, tuple | list):
        return isinstance(value, tuple), *[_key(item, numbers) for item in value]
    if isinstance(value, dict):
        return dict, *[(name, _key(item, numbers)) for name, item in value.items()]
    if kind is slice:
        return kind, _key((value.start, value.stop, value.step), numbers)
    if kind in (float, complex):
        return kind, repr(value)
    if kind in SYMBOLIC:
        return kind, _private.expression_of(value)
    raise NotPlainError(f"an argument of the type {kind.__name__}")


def _substituted(value: Any, tensors: dict[Tensor, Any]) -> Any:
    """With plain lists, which the called code may change."""
    if isinstance(value, tuple | list):
        items = [_substituted(item, tensors) for item in value]
        return tuple(items) if isinstance(value, tuple) else items
    if isinstance(value, dict):
        return {name: _substituted(item, tensors) for name, item in value.items()}
    return map_aggregate(value, lambda item: tensors[item] if type(item) is Tensor else item)


def _item(result: Any, path: tuple[int, ...]) -> Any:
    for position in path:
        result = result[position]
    return result


def _views_among(tensors: Iterable[Tensor], storages: set[Storage], found: dict[Tensor, None]) -> dict[Tensor, None]:
    """Those of these storages, each after the views that it was made from."""
    for tensor in tensors:
        if tensor.source and tensor.storage in storages and tensor not in found:
            call, _ = tensor.source
            arguments: dict[Tensor, int] = {}
            _key((call.args, call.kwargs), arguments)
            _views_among(arguments, storages, found)[tensor] = None
    return found


def _autocast_state() -> tuple[Any, ...]:
    return tuple(torch.is_autocast_enabled(kind) and torch.get_autocast_dtype(kind) for kind in _AUTOCAST_DEVICES)
