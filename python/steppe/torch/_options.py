"""The `mode` and `options` of `torch.compile`."""

import numbers
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from steppe import InputError, _native

_MODES = ("default", "lite", "reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs")
_CHOICES: dict[str, tuple[Any, ...]] = {
    "algorithms": ("fastest", "direct"),
    "fallback": ("warn", "error"),
    "freeze": (False, True),
}
_AUTOTUNE_SECONDS = 10.0


@dataclass(frozen=True)
class Options:
    algorithms: str = ""
    device: str = ""
    fallback: str = "warn"
    freeze: bool = False
    tune: float = 0

    @classmethod
    def parse(cls, mode: str | None, options: Mapping[str, Any] | None) -> Self:
        if mode is not None and mode not in _MODES:
            raise InputError(f"mode is {mode!r}, expected {_one_of(_MODES)}")
        chosen = dict(options or {})
        tune = chosen.pop("tune", None)
        if isinstance(tune, bool) or not isinstance(tune, numbers.Real | None):
            raise InputError(f"the option 'tune' is {tune!r}, expected a number of seconds")
        device = chosen.pop("device", "")
        if not isinstance(device, str):
            raise InputError(f"the option 'device' is {device!r}, expected a name such as 'opencl'")
        _native.device_name(device)
        for name, value in chosen.items():
            if name not in _CHOICES:
                raise InputError(f"Steppe has no option {name!r}, expected {_one_of((*_CHOICES, 'device', 'tune'))}")
            if value not in _CHOICES[name]:
                raise InputError(f"the option {name!r} is {value!r}, expected {_one_of(_CHOICES[name])}")
        seconds = _native.tuning_seconds(None if tune is None else float(tune))
        if seconds is None:
            seconds = _AUTOTUNE_SECONDS if (mode or "").startswith("max-autotune") else 0
        return cls(**chosen, device=device, tune=seconds)

    def sharing(self, share: float) -> Self:
        """For a piece of the graph, which gets this share of the time for tuning."""
        return replace(self, tune=self.tune * share)


def _one_of(choices: tuple[Any, ...]) -> str:
    return f"{', '.join(map(repr, choices[:-1]))} or {choices[-1]!r}"
