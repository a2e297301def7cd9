"""How lowerings differ for tensors on GPUs and for devices without float64. Their programs run on the CPU here."""

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from against_eager import assert_matches_eager, compiled, leaf
from steppe.torch import _part, _places
from steppe.torch._tensor import Writer

f32 = np.float32
special = torch.special


def pretend(monkeypatch, device_type, target):
    monkeypatch.setattr(_part, "Writer", lambda assumptions, *_: Writer(assumptions, device_type, target))


def resized(mode, **settings):
    return lambda x: F.interpolate(x, mode=mode, **settings)


RESIZES = {
    **{mode: resized(mode, size=(17, 4)) for mode in ("nearest", "nearest-exact", "bilinear", "bicubic", "area")},
    **{f"antialiased {mode}": resized(mode, size=(17, 4), antialias=True) for mode in ("bilinear", "bicubic")},
    "corners": resized("bicubic", scale_factor=1.7, align_corners=True),
    "adaptive": lambda x: F.adaptive_avg_pool2d(x, (4, 5)),
}
OTHERS = {
    "scans": lambda x: (x.cumsum(3), x.detach().cumprod(2), x.logcumsumexp(1)),
    "arange": lambda x: x * torch.arange(0.25, 11 * 0.3, 0.3),
    "linspace": lambda x: x * torch.linspace(-1, 2, 11) + torch.hann_window(11),
    "std": lambda x: x.std(3),
    "log10": lambda x: x.abs().log10(),
    "frexp": lambda x: torch.frexp(x.detach()),
    "histc": lambda x: torch.histc(x.detach(), 7),
    "pinv": lambda x: torch.linalg.pinv(x.detach()[0, 0, :3, :2]),
    "bessel": lambda x: (special.i0(x), special.bessel_j1(x.detach() * 9), special.bessel_y0(x.detach().abs() * 9)),
    "tails": lambda x: (
        special.erfcx(x),
        special.log_ndtr(x * 9),
        special.ndtri((x.detach() * 4).clamp(max=3).sigmoid()),
    ),
    "polynomials": lambda x: (
        special.legendre_polynomial_p(x.detach(), 4),
        special.hermite_polynomial_h(x.detach(), 3),
    ),
}
CASES = RESIZES | OTHERS


@pytest.fixture
def arc_plans(monkeypatch):
    """Has the description of each program, which is planned for an Arc and does not run."""
    texts = []

    class Arc(_places.Host):
        absent_target = "intel-dg2"

        def run(self, native, *_):
            texts.append(native.describe())

    monkeypatch.setenv("PATH", "")  # so that no ocloc takes its time
    monkeypatch.setattr(_places, "place_for", lambda *_: Arc("cpu"))
    return texts


@pytest.mark.parametrize("name", CASES)
def test_an_arc_takes_float32_programs(name, arc_plans):
    results = compiled(CASES[name])(leaf(1, 2, 9, 11))
    first = results if torch.is_tensor(results) else results[0]
    if first.requires_grad:
        first.backward(torch.ones_like(first))
    assert len(arc_plans) >= 1 + first.requires_grad


def test_an_arc_takes_bytes_and_floats_that_change(arc_plans):
    run = compiled(lambda x, rate: (x * rate) ** rate)
    for rate in (0.5, 0.6, 0.7):
        run(torch.ones(3), rate)
    compiled(resized("bicubic", size=(3, 9), antialias=True))(torch.ones(1, 1, 5, 5, dtype=torch.uint8))
    assert len(arc_plans) == 4


def test_an_arc_refuses_real_float64(arc_plans):
    with pytest.raises(Exception, match="needs float64, which Intel Arc A770 lacks"):
        compiled(lambda x: x.cumsum(0))(torch.ones(5, dtype=torch.float64))
    assert not arc_plans


@pytest.mark.parametrize("name", CASES)
def test_values_without_float64(name, monkeypatch):
    pretend(monkeypatch, "cpu", "opencl")
    assert_matches_eager(CASES[name], leaf(1, 2, 9, 11))


@pytest.mark.parametrize("mode", ["linear", "nearest-exact"])
def test_the_gradient_of_a_long_resize_misses_no_reader_without_float64(mode, monkeypatch):
    def gradient():
        torch.compiler.reset()
        x = torch.zeros(1, 1, 700001, requires_grad=True)
        return torch.autograd.grad(compiled(resized(mode, size=3000017))(x).sum(), x)[0]

    want = gradient()
    pretend(monkeypatch, "cpu", "opencl")
    torch.testing.assert_close(gradient(), want)


def test_a_long_sum_keeps_its_digits_without_float64(monkeypatch):
    pretend(monkeypatch, "xpu", "opencl")
    x = torch.rand(3_000_000)
    torch.testing.assert_close(compiled(lambda x: x.cumsum(0))(x), x.double().cumsum(0).float(), rtol=1e-5, atol=0)


def test_frexp_is_exact_without_float64(monkeypatch):
    pretend(monkeypatch, "xpu", "opencl")
    x = torch.cat([torch.logspace(-45, 38, 300), torch.tensor([0, -0.75, -1e-40, math.inf])])
    torch.testing.assert_close(tuple(compiled(torch.frexp)(x)), tuple(torch.frexp(x)), rtol=0, atol=0)


def test_a_float64_number_is_rounded_from_its_bits(monkeypatch):
    pretend(monkeypatch, "xpu", "opencl")
    run = compiled(lambda x, number: x * number)
    ties = [1 + 2**-24, 1 + 3 * 2**-24, 1 + 2**-24 + 2**-52, 2 - 2**-25]
    for number in [*ties, 0.1, -3e38, 4e38, 1e300, 2.0**-140, 1e-300, 5e-324, 0.0, -0.0, -math.inf, math.nan]:
        given = torch.tensor(number, dtype=torch.float64)
        got = run(torch.ones(1), given)[0]
        torch.testing.assert_close(got, given.float(), rtol=0, atol=0, equal_nan=True)
        assert got.isnan() or got.signbit() == given.signbit()


def test_a_float64_number_keeps_its_digits_where_it_stays_float64(monkeypatch):
    pretend(monkeypatch, "xpu", "opencl")
    assert_matches_eager(lambda x: x.mul_(3) + 1, torch.tensor(0.1, dtype=torch.float64), tolerance=1e-15)


def read_pixels(inputs, outputs, factor, is_exact):
    """As the GPUs' kernels have it: [outputs, inputs]."""
    scale = f32(1 / factor) if factor else f32(inputs) / f32(outputs)
    pixels = np.floor((np.arange(outputs, dtype=f32) + f32(is_exact / 2)) * scale).astype(np.int64)
    return F.one_hot(torch.from_numpy(pixels).clamp(max=inputs - 1), inputs).double()


def summed_pixels(inputs, outputs, factor, is_exact):
    """The same for their gradient."""
    scale = f32(factor) if factor else f32(outputs) / f32(inputs)
    borders = torch.from_numpy(np.ceil((np.arange(inputs + 1) * float(scale) - is_exact / 2).astype(f32)))
    places = torch.arange(outputs).unsqueeze(1)
    return ((borders[:-1] <= places) & (places < borders[1:])).double()


def along_sides(matrices, x):
    for dimension, matrix in enumerate(matrices, 2):
        x = (x.double().movedim(dimension, -1) @ matrix).movedim(-1, dimension)
    return x


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact"])
@pytest.mark.parametrize(
    ("sides", "factors", "size"),
    [
        ((4,), (2.2,), None),  # where the CPU ignores the factor, as the size doubles
        ((4,), (1.2,), None),
        ((4, 4), (1.2, 2.2), None),
        ((4, 4), (1.2, 1.2), None),
        ((26, 41), None, (22, 2)),
        ((14, 6), None, (46, 74)),
        ((3, 4, 9), (3.0, 1.2, 0.6), None),
    ],
)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_nearest_resizing_follows_the_gpus_rule(mode, sides, factors, size, dtype, monkeypatch):
    pretend(monkeypatch, "cuda", "cuda:0")
    x = torch.randint(-99, 99, (1, 2, *sides)).to(dtype).requires_grad_()
    y = compiled(resized(mode, size=size, scale_factor=factors))(x)
    grad = torch.randint_like(y, -99, 99)
    axes = [(*axis, mode != "nearest") for axis in zip(sides, y.shape[2:], factors or [None] * len(sides), strict=True)]
    is_image = len(sides) == 2
    reads = [torch.eye(axis[0]).double() if is_image and axis[0] == axis[1] else read_pixels(*axis) for axis in axes]
    assert torch.equal(y.double(), along_sides([matrix.T for matrix in reads], x))
    want = grad if is_image and x.shape == y.shape else along_sides([summed_pixels(*axis) for axis in axes], grad)
    assert torch.equal(torch.autograd.grad(y, x, grad)[0].double(), want.double())


def test_the_gpus_nearest_resizing_takes_sizes_that_vary(monkeypatch, plans):
    pretend(monkeypatch, "cuda", "cuda:0")

    def double(x):
        return F.interpolate(x, scale_factor=2)

    run = compiled(double, dynamic=True)
    for height, width in [(20, 30), (22, 34)]:
        assert_matches_eager(double, leaf(2, 3, height, width), compiler=lambda _: run)
    assert len(plans) == 2
