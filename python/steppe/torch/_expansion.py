"""What one call in Dynamo's graph is in ATen ops, with its updates, its views and its gradient.

PyTorch's own functionalization and autograd work that out, on stand-ins for the arguments. It holds for each call whose
arguments look alike.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx.node import map_aggregate

from steppe.torch import _private
from steppe.torch._recorder import NotPlainError, Recorder, Recording, Step
from steppe.torch._symbols import SYMBOLIC, Layout

aten = torch.ops.aten

_SEE_STORAGE = (aten.as_strided.default, aten.as_strided_copy.default, aten.as_strided_scatter.default)


@dataclass(frozen=True)
class Given:
    """A result that is one of the call's tensors itself."""

    number: int


@dataclass(frozen=True)
class Made:
    """A new tensor, or the new value of an argument."""

    slot: int
    example: Any
    requires_grad: bool
    has_history: bool
    # The slot that its memory began with. That of an argument makes it a view.
    base: int


@dataclass(frozen=True)
class Gradient:
    """Its slots go on from those of the call: first the gradients that it is given, and then its steps."""

    steps: list[Step]
    results: dict[int, tuple[int, Any]]  # the slot and the example, by the number of the argument
    saved: set[int]  # the bases of what it reads


# Takes the arguments, and gives the call's result and the views that it made of them on the way.
Function = Callable[[list[Any]], tuple[Any, list[Any]]]


class Expansion:
    def __init__(self, recorder: Recorder, function: Function, arguments: Sequence[tuple[Any, bool]]) -> None:
        """`arguments` has the example of each tensor, and whether it needs a gradient."""
        self._recorder = recorder
        self._recording = recording = Recording()
        self._gradients: dict[tuple[Any, ...], Gradient] = {}
        self._outputs: dict[int, Any] = {}  # by their slots
        for example, _ in arguments:
            recording.add_value(recorder.distinct(example, recording))
        with recorder.functionalizing():
            self._given = given = [_private.functional_tensor(example) for example in recording.values]
            self._edges = {i: _give_history(given[i]) for i, (_, needs) in enumerate(arguments) if needs}
        with recorder.into(recording):
            with recorder.functionalizing():
                result, views = function(given)
                numbers = {id(tensor): number for number, tensor in enumerate([*given, *views])}
                tensors = {id(x): x for x in _leaves(result) if isinstance(x, torch.Tensor) and id(x) not in numbers}
                histories = {id(x): x.grad_fn is not None for x in (*given, *tensors.values())}
                _check_arguments(given, views)
            self.updates = {
                number: self._made(tensor, histories[id(tensor)], recording.values[number])
                for number, tensor in enumerate(given)
                if _private.value_of_functional(tensor) is not recording.values[number]
            }
            made = {key: self._made(tensor, histories[key]) for key, tensor in tensors.items()}
        self.steps = recording.steps
        self.made = list(made.values())
        self.result = map_aggregate(
            _plain(result), lambda x: made.get(id(x)) or Given(numbers[id(x)]) if isinstance(x, torch.Tensor) else x
        )
        self.has_history = any(output.has_history for output in (*self.made, *self.updates.values()))
        self.only_views = all(base < len(given) for base in recording.bases)
        # The arguments whose memory it may address beyond their own elements.
        seen = (recording.bases[step.args[0].index] for step in self.steps if step.target in _SEE_STORAGE)
        self.seen_whole = {base for base in seen if base < len(given)}
        self._check_results(len(given))
        if given and result is None and not self.steps:
            raise NotPlainError("a call whose effect is not on values")

    def has_history_at(self, slot: int) -> bool:
        return any(made.slot == slot and made.has_history for made in (*self.made, *self.updates.values()))

    def gradient(self, given: Sequence[tuple[int, Any]]) -> Gradient:
        """From the slots of some outputs, each with the example of its gradient."""
        key = tuple((slot, id(example)) for slot, example in given)
        if key not in self._gradients:
            self._gradients[key] = self._differentiate(given)
        return self._gradients[key]

    def _differentiate(self, given: Sequence[tuple[int, Any]]) -> Gradient:
        recorder, recording = self._recorder, Recording(self._recording)
        for _, example in given:
            recording.add_value(recorder.distinct(example, recording))
        with recorder.into(recording):
            with recorder.functionalizing():
                tangents = [_private.functional_tensor(x) for x in recording.values[-len(given) :]]
                outputs, inputs = [self._outputs[slot] for slot, _ in given], list(self._edges.values())
                found = torch.autograd.grad(outputs, inputs, tangents, retain_graph=True, allow_unused=True)
            values = {i: self._value_of(x) for i, x in zip(self._edges, found, strict=True) if x is not None}
        results = {number: (recording.slot_of(x), recorder.shared(x)) for number, x in values.items()}
        return Gradient(recording.steps, results, {recording.bases[slot] for slot in recording.read})

    def _made(self, tensor: Any, has_history: bool, old: Any = None) -> Made:
        value = self._value_of(tensor, old)
        slot = self._recording.slot_of(value)
        if slot in self._outputs:
            raise NotPlainError("two tensors with one value")
        self._outputs[slot] = tensor
        example = self._recorder.shared(value)
        return Made(slot, example, tensor.requires_grad, has_history, self._recording.bases[slot])

    @staticmethod
    def _value_of(tensor: Any, old: Any = None) -> Any:
        """With eager's strides, which the functional form of an update may not keep, and which later views rely on."""
        value = _private.value_of_functional(tensor)
        if value.is_conj() or value.is_neg() or _private.is_zero_placeholder(value):
            raise NotPlainError("a tensor whose values are put off")
        wanted, found = Layout.of(tensor), Layout.of(value)
        # Two formulas may give one size.
        if wanted.dtype != found.dtype or (wanted.shape != found.shape and tensor.shape != value.shape):
            raise NotPlainError("a tensor that is resized")
        if all(size == 1 or a == b for size, a, b in zip(wanted.shape, wanted.strides, found.strides, strict=True)):
            return value
        if old is None:
            old = torch.empty_strided(tensor.shape, tensor.stride(), dtype=value.dtype, device=value.device)
        return aten.copy.default(old, value)

    def _check_results(self, count: int) -> None:
        sharers = Counter(output.base for output in (*self.made, *self.updates.values()))
        if any(output.base < count or sharers[output.base] > 1 for output in self.updates.values()):
            raise NotPlainError("a call that gives a view of what it updates")
        if any(output.slot < count or (self.updates and output.base < count) for output in self.made):
            raise NotPlainError("a call that updates and gives a view")
        if any(output.requires_grad and not output.has_history and output.base >= count for output in self.made):
            raise NotPlainError("a new leaf that needs a gradient")


class _Computed(torch.autograd.Function):  # type: ignore[misc]
    """Makes a tensor the result of something, as a leaf could not be updated."""

    @staticmethod
    def forward(context: Any, tensor: Any, _leaf: Any) -> Any:
        context.mark_dirty(tensor)
        return tensor


with torch.inference_mode(False):
    _LEAF = torch.empty(0, device="cpu", requires_grad=True)


def _give_history(tensor: Any) -> Any:
    """Gives the place of its gradient as it is now, which lasts as long as the tensor."""
    with torch.enable_grad():
        return torch.autograd.graph.GradientEdge(_Computed.apply(tensor, _LEAF).grad_fn, 0)


def _check_arguments(given: Sequence[Any], views: Sequence[Any]) -> None:
    if any(map(_private.has_new_metadata, (*given, *views))):
        raise NotPlainError("a change of a tensor's shape or storage")
    # Such a view is later made again from its base, which would lose that history.
    if any(view.requires_grad and not any(_private.base_of(view) is x for x in given) for view in views):
        raise NotPlainError("an update that gives a detached tensor a gradient")


def _plain(result: Any) -> Any:
    """With tuples in place of PyTorch's named ones."""
    if isinstance(result, list | tuple):
        return tuple(map(_plain, result))
    if result is None or isinstance(result, (torch.Tensor, int, float, *SYMBOLIC)):
        return result
    raise NotPlainError(f"a result of the type {type(result).__name__}")


def _leaves(result: Any) -> list[Any]:
    return [leaf for item in result for leaf in _leaves(item)] if isinstance(result, list | tuple) else [result]
