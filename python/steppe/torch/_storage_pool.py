"""Large storages of PyTorch's own, used again once nothing refers to them.

PyTorch's allocator maps fresh pages for each large tensor, and faulting them in costs more than most kernels. Memory of
Steppe's own would do too, but PyTorch could not resize it.
"""

import itertools
import os
import sys
import threading
from collections import OrderedDict
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import torch

from steppe import _native
from steppe.torch import _private
from steppe.torch._symbols import Layout

_MOST_BYTES = min(1 << 30, os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE") // 8)
# Bounds the search where many results of one size stay alive.
_MOST_TRIES = 64


@dataclass(eq=False)
class _Entry:
    storage: Any
    size: int
    # A tensor of the last form that was asked for. A shallow copy of it takes a tenth of the time of a new one.
    model: Any = None
    form: Hashable = None
    address: int = 0
    references: int = 0  # to the storage's Python object, while only this has one

    def count_references(self) -> int:
        return sys.getrefcount(self.storage)

    def is_idle(self) -> bool:
        return _private.has_one_tensor(self.storage) and self.count_references() == self.references

    def is_unchanged(self) -> bool:
        """Its last user may have resized it, or moved it to shared memory."""
        return bool(
            self.storage.resizable() and self.storage.nbytes() == self.size and self.storage.data_ptr() == self.address
        )

    def tensor(self, layout: Layout) -> Any:
        form = (layout.dtype, layout.shape, layout.strides, torch.is_inference_mode_enabled())
        if form != self.form:
            empty = torch.empty(0, dtype=layout.dtype, device="cpu")
            self.model, self.form = empty.set_(self.storage, 0, layout.shape, layout.strides), form
            self.references = self.count_references()
        return self.model.data


class StoragePool:
    def __init__(self) -> None:
        self._start()
        os.register_at_fork(after_in_child=self._start)

    def _start(self) -> None:
        self._lock = threading.Lock()
        self._by_age: OrderedDict[_Entry, None] = OrderedDict()
        self._by_size: dict[int, OrderedDict[_Entry, None]] = {}
        self._bytes = 0

    def take(self, layout: Layout, size: int) -> Any:
        with self._lock:
            for entry in itertools.islice(self._by_size.get(size, ()), _MOST_TRIES):
                if not entry.is_idle():
                    continue
                if entry.is_unchanged():
                    self._by_age.move_to_end(entry)
                    self._by_size[size].move_to_end(entry)
                    return entry.tensor(layout)
                self._remove(entry)
                break
            entry = _allocate(size)
            if size <= _MOST_BYTES:
                self._by_age[entry] = self._by_size.setdefault(size, OrderedDict())[entry] = None
                self._bytes += size
            while self._bytes > _MOST_BYTES:
                self._remove(next(iter(self._by_age)))
            return entry.tensor(layout)

    def _remove(self, entry: _Entry) -> None:
        del self._by_age[entry], self._by_size[entry.size][entry]
        if not self._by_size[entry.size]:
            del self._by_size[entry.size]
        self._bytes -= entry.size


def _allocate(size: int) -> _Entry:
    entry = _Entry(torch.UntypedStorage(size, device="cpu"), size)
    entry.address = entry.storage.data_ptr()
    _native.ask_for_huge_pages(entry.address, size)
    return entry
