"""A part's tensors of fixed sizes. A model has hundreds, so one call recognizes them all."""

from collections.abc import Callable
from typing import Any

from steppe.torch import _memory, _places, _private


class FixedInputs:
    def __init__(self, place: _places.Host) -> None:
        self._place = place
        self._last: tuple[Callable[..., bool], str] | None = None

    def read(self, given: list[Any]) -> tuple[list[Any], list[int], str]:
        """Gives them ready to be read, their addresses, and their types and layouts as text, whose hash is kept."""
        last = self._last
        if last and last[0](*given) and all(addresses := _memory.addresses_of(given)):
            return given, addresses, last[1]
        tensors = [self._place.readable(_memory.as_tensor(x)) for x in given]
        layouts = repr([(tensor.dtype, tensor.shape, tensor.stride()) for tensor in tensors])
        # On a GPU the address decides too whether a tensor is read in place.
        if type(self._place) is _places.Host and all(x is y for x, y in zip(given, tensors, strict=True)):
            self._last = _private.recognizer_of(given), layouts
        return tensors, _memory.addresses_of(tensors), layouts
