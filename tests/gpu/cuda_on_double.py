"""Has tensors of the CPU stand for those of a GPU, since the double's device memory is the host's."""

import contextlib
import ctypes
import gc
import os

import pytest

import steppe
import support

# Before PyTorch brings the real NVRTC.
steppe.compile(support.product(2))
import torch  # noqa: E402

from steppe.torch import _places  # noqa: E402

__all__ = ["InStreamOrder", "calls", "capturing", "double", "gc", "os", "place", "pytest", "steppe", "support"]
__all__ += ["torch", "whole"]

double = ctypes.CDLL("libcuda.so.1")


def calls(name):
    return double.double_calls(name.encode())


def whole(*shape):
    """Small whole numbers, whose sums are exact in any order."""
    return torch.randint(-3, 4, shape).float()


class InStreamOrder(torch.overrides.TorchFunctionMode):
    """PyTorch's work comes after what its stream holds, and its allocator keeps memory until the stream is done."""

    tensors = []  # noqa: RUF012
    reads = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        double.double_finish(ctypes.c_void_p(place.current))
        InStreamOrder.reads += function in (torch.Tensor.tolist, torch.Tensor.item)
        if not (place.is_capturing() and function is torch._assert_async):
            self.tensors.append(function(*args, **kwargs or {}))
        return self.tensors[-1]


class OnDouble(_places.Cuda):
    current = 0
    CAPTURED = 5

    def stream(self):
        return self.current

    def is_capturing(self):
        return self.current == self.CAPTURED

    def run(self, *arguments):
        with InStreamOrder():
            failure = super().run(*arguments)
        double.double_finish(ctypes.c_void_p(self.current))
        return failure


@contextlib.contextmanager
def capturing():
    place.current = place.CAPTURED
    double.double_begin_capture(ctypes.c_void_p(place.current))
    reads = InStreamOrder.reads
    yield
    assert InStreamOrder.reads == reads
    double.double_end_capture()
    place.current = 0


place = OnDouble(torch.device("cpu"))
_places.place_for = lambda *_: place
torch.manual_seed(0)
