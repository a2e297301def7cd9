"""Real data past 2^31 and 2^32 elements. Run with: pytest tests/torch --slow"""

import pytest
import torch
import torch.nn.functional as F

import steppe.torch
from against_eager import compiled

pytestmark = pytest.mark.slow


def noise(*shape):
    x = torch.empty(shape, dtype=torch.uint8)
    flat, pattern = x.view(-1), torch.randint(256, (10_000_019,), dtype=torch.uint8)
    for start in range(0, len(flat), len(pattern)):
        flat[start : start + len(pattern)] = pattern[: len(flat) - start]
    return x


@pytest.mark.parametrize("power", [31, 32])
@pytest.mark.parametrize("mode", ["nearest", "bilinear"])
def test_a_resize(mode, power):
    x = noise(2**power // (3 * 1000 * 1100) + 2, 3, 1000, 1100)
    function = lambda x: F.interpolate(x, (1010, 1111), mode=mode)  # noqa: E731
    y = compiled(function)(x)
    assert x.numel() > 2**power
    assert all(got.equal(function(part)) for got, part in zip(y.split(50), x.split(50), strict=True))


@pytest.mark.parametrize("power", [31, 32])
def test_reductions_along_one_axis(power):
    x = noise(2**power + 12345).clamp_(max=254)
    x[-7] = 255
    total, place = compiled(lambda x: (x.sum(), x.argmax()))(x)
    assert total == sum(part.sum() for part in x.split(2**26))
    assert place == len(x) - 7


def test_a_gather_past_32_bits_says_so():
    x, places = noise(2**32 + 1000), torch.randint(2**31, 2**32 + 1000, (5000,))
    function = compiled(lambda x, places: x[places])
    assert function(x, places).equal(x[places])
    assert "64-bit from data" in steppe.torch.explain(function, x, places)


def test_a_resize_of_an_axis_longer_than_31_bits():
    x, size = noise(1, 1, 2**31 + 1000), 2**31 + 5000
    y = compiled(lambda x: F.interpolate(x, size))(x)
    # Eager would keep eight bytes for each output, so this works out its float32 coordinates piece by piece.
    scale = torch.tensor(x.numel(), dtype=torch.float32) / torch.tensor(size, dtype=torch.float32)
    for start in range(0, size, 2**26):
        pixels = (torch.arange(start, min(start + 2**26, size)).float() * scale).long().clamp(max=x.numel() - 1)
        assert y[0, 0, start : start + 2**26].equal(x[0, 0, pixels])
