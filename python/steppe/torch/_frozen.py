"""What is kept from call to call of the work on frozen parameters."""

from dataclasses import dataclass, field
from typing import Any

from torch.utils.weak import WeakTensorKeyDictionary

from steppe import _native
from steppe.torch import _memory, _places, _private


@dataclass
class Frozen:
    """One state of some parameters."""

    identities: tuple[list[int], list[int]] = field(default_factory=lambda: ([], []))
    # These keep the memory, so that no other parameter can come to have its address.
    aliases: list[Any] = field(default_factory=list)
    tensors: list[Any] = field(default_factory=list)  # ready to be read
    addresses: list[int] = field(default_factory=list)
    sizes: list[int] = field(default_factory=list)  # in bytes; 0 on a GPU, where sampling would wait
    # Versions miss many updates, and inference tensors have none.
    samples: int = 0
    layouts: str = ""  # as text, whose hash is kept
    kept: Any = None  # whatever was computed from them


class FrozenStates:
    """Another instance of a module runs the same graph, with other parameters. Its state lasts as long as they do."""

    def __init__(self, place: _places.Host) -> None:
        self._place = place
        self._by_first = WeakTensorKeyDictionary()

    def of(self, parameters: list[Any]) -> Frozen:
        identities = _memory.addresses_of(parameters), _private.versions_of(parameters)
        state: Frozen | None = self._by_first.get(parameters[0])
        if (
            state is None
            or state.identities != identities
            or state.samples != _native.hash_of_samples(state.addresses, state.sizes)
        ):
            aliases = [parameter.detach() for parameter in parameters]
            tensors = [self._place.readable(alias) for alias in aliases]
            layouts = repr([(tensor.dtype, tensor.shape, tensor.stride()) for tensor in tensors])
            addresses = _memory.addresses_of(tensors)
            sizes = [_memory.span_of(x.shape, x.stride()) * x.itemsize if x.is_cpu else 0 for x in tensors]
            samples = _native.hash_of_samples(addresses, sizes)
            state = Frozen(identities, aliases, tensors, addresses, sizes, samples, layouts)
            self._by_first[parameters[0]] = state
        return state
