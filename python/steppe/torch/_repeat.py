"""Repeats a part's last call with as little Python as can be.

A kernel pushes the interpreter out of the caches, so each step of the general path costs about a microsecond.
"""

from typing import Any

import torch

from steppe.torch import _memory, _places
from steppe.torch._plan import Program


def _forms_of(tensors: list[Any]) -> list[Any]:
    return [(x.dtype, x.shape, x.stride(), x.is_cpu, x.is_neg(), x.is_conj()) for x in tensors]


class Repeat:
    def __init__(self, program: Program, given: list[Any]) -> None:
        self._run = program.native.try_run
        self._forms, self._threads = _forms_of(given), torch.get_num_threads()
        self._allocators = [_memory.allocator(layout) for layout in program.stored]

    @staticmethod
    def of(program: Program, given: list[Any]) -> "Repeat | None":
        """Needs: fixed sizes, and tensors that are read where they lie."""
        plan = program.plan
        return None if plan.targets or plan.spread or type(plan.place) is not _places.Host else Repeat(program, given)

    def __call__(self, given: list[Any]) -> list[Any] | None:
        """None if the call is another, or has an error, which the general path then finds again."""
        if _forms_of(given) != self._forms or torch.get_num_threads() != self._threads:
            return None
        results = [allocate() for allocate in self._allocators]
        return results if self._run([x.data_ptr() for x in given], [x.data_ptr() for x in results]) else None
