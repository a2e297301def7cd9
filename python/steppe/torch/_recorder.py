"""Runs PyTorch code on tensors without memory, and lists the functional ATen ops that it comes to."""

import contextlib
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch.fx.node import map_aggregate

from steppe.torch import _private
from steppe.torch._decompositions import decompositions
from steppe.torch._nodes import is_view_op
from steppe.torch._result_forms import ResultForms
from steppe.torch._symbols import Layout

aten = torch.ops.aten


class NotPlainError(Exception):
    """The graph has something that only AOTAutograd traces. The message names it."""


class Slot:
    """Stands for a value of a recording among the arguments of a step."""

    __slots__ = ("index",)

    def __init__(self, index: int) -> None:
        self.index = index


class Step(NamedTuple):
    target: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    example: Any


class Recording:
    """Its values are numbered: first those that it was given, and then one for each step."""

    def __init__(self, earlier: "Recording | None" = None) -> None:
        self.steps: list[Step] = []
        self.values: list[Any] = list(earlier.values) if earlier else []
        # For each value, the first one in its memory.
        self.bases: list[int] = list(earlier.bases) if earlier else []
        self.read: set[int] = set()
        self._slots: dict[int, int] = dict(earlier._slots) if earlier else {}

    def __contains__(self, value: Any) -> bool:
        return id(value) in self._slots

    def add_value(self, value: Any, viewed: int | None = None) -> None:
        slot = self._slots[id(value)] = len(self.values)
        self.values.append(value)
        self.bases.append(slot if viewed is None else self.bases[viewed])

    def add_step(self, op: Any, args: Sequence[Any], kwargs: dict[str, Any], result: Any) -> None:
        if op is not aten.lift_fresh_copy.default or args[0] in self:
            args, kwargs = map_aggregate((tuple(args), kwargs), self._as_argument)
        slot = len(self.values)
        is_view = is_view_op(op)
        self.steps.append(Step(op, tuple(args), kwargs, result))
        self.add_value(result, args[0].index if is_view else None)
        for position, item in enumerate(result if isinstance(result, list | tuple) else ()):
            if item is not None:
                self.steps.append(Step(operator.getitem, (Slot(slot), position), {}, item))
                self.add_value(item, slot if is_view else None)

    def slot_of(self, tensor: Any) -> int:
        if tensor not in self:
            raise NotPlainError("a tensor that is no argument of the call that reads it")
        return self._slots[id(tensor)]

    def _as_argument(self, value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return value
        self.read.add(slot := self.slot_of(value))
        return Slot(slot)


class Recorder:
    def __init__(self) -> None:
        self._fakes = _private.Fakes()
        self._forms = ResultForms(self._fakes.empty)
        self._decompositions = decompositions()
        self._recording: Recording | None = None
        self._examples: dict[tuple[Any, ...], Any] = {}

    def active(self) -> contextlib.AbstractContextManager[None]:
        """The other methods need it."""
        return self._fakes.active(self._run_op)

    def functionalizing(self) -> contextlib.AbstractContextManager[None]:
        """Under it, all tensors are functional ones."""
        return self._fakes.functionalizing()

    @contextlib.contextmanager
    def into(self, recording: Recording) -> Iterator[None]:
        self._recording = recording
        try:
            yield
        finally:
            self._recording = None
        recording.steps = [
            step._replace(example=map_aggregate(step.example, self._shared_item)) for step in recording.steps
        ]

    def shared(self, example: Any) -> Any:
        """One tensor stands for all that look alike, so its identity serves as their key."""
        return self._examples.setdefault(_looks_of(example), example)

    def like(self, tensor: Any) -> Any:
        """The shared example for a tensor that is real, or belongs to another trace."""
        looks = _looks_of(tensor)
        if looks not in self._examples:
            self._examples[looks] = self._copy_of(tensor)
        return self._examples[looks]

    def distinct(self, example: Any, recording: Recording) -> Any:
        """The example, or an equal one if the recording has a use for it already."""
        return self._copy_of(example) if example in recording else example

    def _copy_of(self, tensor: Any) -> Any:
        if tensor.is_conj() or tensor.is_neg():
            raise NotPlainError("a tensor whose values are put off")
        return self._fakes.empty(tensor.shape, tensor.stride(), tensor.storage_offset(), tensor.dtype, tensor.device)

    def _shared_item(self, item: Any) -> Any:
        return self.shared(item) if isinstance(item, torch.Tensor) else item

    def _run_op(self, run: Callable[..., Any], op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        recording = self._recording
        if recording is None or op.namespace == "prim":
            return run(op, args, kwargs)
        schema = _private.schema_of(op)
        if schema is None or schema.is_mutable or torch.Tag.data_dependent_output in op.tags:
            raise NotPlainError(op.name())
        if (result := self._fakes.decompose(op, self._decompositions.get(op), args, kwargs)) is not NotImplemented:
            return result
        # An update of the result must not reach the constant, which later calls read.
        op = aten.lift_fresh_copy.default if op is aten.lift_fresh.default else op
        self._recording = None
        try:
            result = self._forms.result(run, op, args, kwargs)
            if self._fakes.forget_sizes_from_data():
                raise NotPlainError(f"{op.name()}, where data decides a size")
            items = result if isinstance(result, list | tuple) else [result]
            if not all(item is None or isinstance(item, torch.Tensor) for item in items):
                if op.namespace != "aten" or len(items) > 1:
                    raise NotPlainError(f"{op.name()}, which gives more than tensors")
                return result
            items = [item if item is None else self.distinct(item, recording) for item in items]
            result = items if isinstance(result, list) else tuple(items) if isinstance(result, tuple) else items[0]
        finally:
            self._recording = recording
        recording.add_step(op, args, kwargs, result)
        return result


def _looks_of(tensor: Any) -> tuple[Any, ...]:
    if tensor.layout != torch.strided or tensor.is_nested or tensor.is_quantized:
        raise NotPlainError("a sparse, nested or quantized tensor")
    return Layout.of(tensor), tensor.device, tensor.is_conj(), tensor.is_neg()
