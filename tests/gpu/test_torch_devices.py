"""Graphs of tensors on GPUs, as far as they can be tested without one."""

import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx

import steppe
from steppe.torch import _places
from steppe.torch._nodes import name_of
from steppe.torch._stages import Kind, Stages
from support import ON_DOUBLE, launching, run_python


def stages_of(function, *examples):
    with FakeTensorMode():
        return Stages(make_fx(function)(*(torch.empty(shape, device=device) for shape, device in examples)).graph)


def test_a_graph_is_compiled_for_its_gpu_and_takes_scalars_from_the_cpu():
    stages = stages_of(lambda x, scale: (x * scale).relu(), ((4,), "cuda:1"), ((), "cpu"))
    assert stages.device == torch.device("cuda:1")
    assert [name_of(node) for node, kind in stages.kinds.items() if kind is Kind.COMPILED] == [
        "aten::mul.Tensor",
        "aten::relu",
    ]
    assert not stages.fallbacks


def test_work_on_another_device_is_a_fallback_but_a_transfer_is_none():
    def mixed(x, y):
        return torch.ops.aten._to_copy(y.exp(), device=x.device) + x

    stages = stages_of(mixed, ((4,), "cuda:0"), ((4,), "cpu"))
    assert [(fallback.op, fallback.reason) for fallback in stages.fallbacks.values()] == [
        ("aten.exp", "is on cpu in a graph for cuda:0")
    ]


def test_the_option_must_fit_the_tensors():
    with pytest.raises(
        steppe.InputError, match="the option 'device' is 'opencl', but the graph's tensors are on cuda:0"
    ):
        _places.place_for(torch.device("cuda:0"), "opencl")


def test_xpu_tensors_go_through_copies_with_a_warning(monkeypatch):
    with pytest.warns(UserWarning, match="tensors on xpu:0 are copied through the host's memory"):
        place = _places.place_for(torch.device("xpu:0"), "")
    # The CPU stands for the tensors' device.
    place._device = torch.device("cpu")
    monkeypatch.setattr(_places, "place_for", lambda *_: place)
    x, total = torch.arange(15.0).view(3, 5).T, torch.ones(5, 3)
    torch.compiler.reset()
    with launching():
        got = torch.compile(lambda x, total: total.add_(x).sum(0), backend="steppe")(x, total)
    torch.testing.assert_close(total, x + 1)
    torch.testing.assert_close(got, (x + 1).sum(0))


def test_cuda_tensors_are_used_in_place_on_the_current_stream():
    """The double's device memory is the host's, so tensors of the CPU stand for those of a GPU."""
    run_python(
        """
        import ctypes, steppe, support

        # Before PyTorch brings the real NVRTC.
        steppe.compile(support.product(2))
        import torch
        from steppe.torch import _places

        double = ctypes.CDLL("libcuda.so.1")

        class OnDouble(_places.Cuda):
            current = 0

            def stream(self):
                return self.current

            def run(self, *arguments):
                with Keeping():
                    failure = super().run(*arguments)
                double.double_finish(ctypes.c_void_p(self.current))
                return failure

        class Keeping(torch.overrides.TorchFunctionMode):
            # As PyTorch's allocator keeps a stream's memory until the stream is done with it.
            tensors = []

            def __torch_function__(self, function, types, args=(), kwargs=None):
                self.tensors.append(function(*args, **kwargs or {}))
                return self.tensors[-1]

        place = OnDouble(torch.device("cpu"))
        _places.place_for = lambda *_: place

        def step(x, w, total):
            return total.add_((x @ w).relu() @ w @ w).sum(1)

        fast = torch.compile(step, backend="steppe", mode="reduce-overhead")
        # Small whole numbers, whose sums are exact in any order.
        torch.manual_seed(0)
        w, total, expected = torch.randint(-3, 4, (8, 8)).float(), torch.zeros(4, 8), torch.zeros(4, 8)
        for place.current, start in [(0, 0), (7, 0), (9, 1), (5, 0)]:
            double.double_capture(ctypes.c_void_p(5))
            x = torch.randint(-3, 4, (33,)).float()[start : start + 32].view(4, 8)
            assert torch.equal(fast(x, w, total), step(x, w, expected))
            assert double.double_last_stream() == place.current
        assert torch.equal(total, expected)
        assert double.double_calls(b"cuGraphLaunch") == 2
        assert double.double_calls(b"cuMemAlloc_v2") == double.double_calls(b"cuMemcpyHtoDAsync_v2") == 0
        """,
        **ON_DOUBLE,
    )
