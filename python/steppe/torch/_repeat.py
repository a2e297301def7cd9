"""Repeats a part's last call with as little Python as can be.

A kernel pushes the interpreter out of the caches, so each step of the general path costs about a microsecond.
"""

from typing import Any

import torch

from steppe.torch import _memory, _places, _private
from steppe.torch._plan import Program


class Repeat:
    def __init__(self, program: Program, given: list[Any]) -> None:
        self._run = program.native.try_run
        self._recognizes, self._threads = _private.recognizer_of(given), torch.get_num_threads()
        self._allocators = [_memory.allocator(layout) for layout in program.stored]

    @staticmethod
    def of(program: Program, given: list[Any]) -> "Repeat | None":
        """Needs: fixed sizes, and tensors that are read where they lie."""
        plan = program.plan
        return None if plan.targets or plan.spread or type(plan.place) is not _places.Host else Repeat(program, given)

    def __call__(self, given: list[Any]) -> list[Any] | None:
        """None if the call is another, or has an error, which the general path then finds again."""
        if not self._recognizes(*given) or torch.get_num_threads() != self._threads:
            return None
        results = [allocate() for allocate in self._allocators]
        return results if self._run(_memory.addresses_of(given), _memory.addresses_of(results)) else None
