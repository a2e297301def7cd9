"""The `mode` and `options` of `torch.compile`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from steppe import InputError

_MODES = ("default", "lite", "reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs")
_CHOICES: dict[str, tuple[Any, ...]] = {"fallback": ("warn", "error"), "freeze": (False, True)}


@dataclass(frozen=True)
class Options:
    fallback: str = "warn"
    freeze: bool = False

    @classmethod
    def parse(cls, mode: str | None, options: Mapping[str, Any] | None) -> Self:
        if mode is not None and mode not in _MODES:
            raise InputError(f"mode is {mode!r}, expected {_one_of(_MODES)}")
        for name, value in (options or {}).items():
            if name not in _CHOICES:
                raise InputError(f"Steppe has no option {name!r}, expected {_one_of(tuple(_CHOICES))}")
            if value not in _CHOICES[name]:
                raise InputError(f"the option {name!r} is {value!r}, expected {_one_of(_CHOICES[name])}")
        return cls(**(options or {}))


def _one_of(choices: tuple[Any, ...]) -> str:
    return f"{', '.join(map(repr, choices[:-1]))} or {choices[-1]!r}"
