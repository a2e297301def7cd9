"""Every mode of `interpolate` and `grid_sample` against eager, and the work that they take."""

import itertools
import json
import os
import random
import re

import pytest
import torch
import torch.nn.functional as F

from against_eager import assert_matches_eager, compiled, explanation, leaf
from op_checker import OpChecker

SEEDS = int(os.environ.get("STEPPE_TEST_SEEDS", "8"))
MODES = [
    *((mode, rank, False) for mode in ("nearest", "nearest-exact", "area") for rank in (1, 2, 3)),
    *(("linear", 1, False), ("bilinear", 2, False), ("trilinear", 3, False), ("bicubic", 2, False)),
    *((mode, 2, True) for mode in ("bilinear", "bicubic", "lanczos")),
    ("inter-area", 2, False),
]


def random_resize(rng, mode, rank, antialias):
    longest = {1: 300, 2: 90, 3: 12}[rank]
    sizes = [rng.choice([1, 2, rng.randint(3, longest), rng.randint(3, longest)]) for _ in range(rank)]
    takes_bytes = mode.startswith("nearest") or (rank == 2 and mode != "area")
    dtype = rng.choice([torch.float32, torch.float32, torch.float64, *[torch.uint8] * takes_bytes])
    x = torch.rand(rng.randint(1, 3), rng.choice([1, 3, 4, 17]), *sizes, dtype=torch.float64).mul(256).to(dtype)
    if rank > 1 and rng.random() < 0.4:
        x = x.movedim(1, -1).contiguous().movedim(-1, 1)
    options = {"mode": mode, "antialias": antialias}
    if rng.random() < 0.5:
        options["size"] = [rng.choice([1, n, 2 * n, rng.randint(1, longest), rng.randint(1, longest)]) for n in sizes]
    else:
        options["scale_factor"] = [max(rng.choice([0.25, 0.6, 1.01, 1.3, 2, 2.1, 3.7]), 1.001 / n) for n in sizes]
    if "linear" in mode or mode == "bicubic":
        options["align_corners"] = rng.random() < 0.5
    return x.requires_grad_(x.is_floating_point() and mode != "inter-area"), options


@pytest.mark.parametrize(("mode", "rank", "antialias"), MODES)
def test_random_resizes_and_their_gradients(mode, rank, antialias):
    for seed in range(SEEDS):
        x, options = random_resize(random.Random(f"{mode} {rank} {seed}"), mode, rank, antialias)
        with OpChecker() as checker:
            y = F.interpolate(x, **options)
            if y.requires_grad:
                y.backward(torch.randn_like(y))
        assert any(re.search("upsample|pool|mean", name) for name in checker.checked)


@pytest.mark.parametrize(("mode", "rank", "antialias"), [entry for entry in MODES if entry[1] == 2])
def test_each_mode_compiles_without_a_fallback(mode, rank, antialias):
    x = torch.randn(2, 3, 17, 40).requires_grad_(mode != "inter-area")
    assert_matches_eager(lambda x: F.interpolate(x, scale_factor=(0.6, 1.5), mode=mode, antialias=antialias), x)


@pytest.mark.parametrize("antialias", [False, True])
def test_an_infinity_reaches_only_the_outputs_that_read_it(antialias):
    x = torch.rand(1, 1, 40, 50)
    x[0, 0, 20, 25] = torch.inf
    function = lambda x: F.interpolate(x, (17, 23), mode="bilinear", antialias=antialias)  # noqa: E731
    assert compiled(function)(x).isfinite().equal(function(x).isfinite())


@pytest.mark.parametrize(
    ("mode", "rank"), [("bilinear", 2), ("nearest", 2), ("bicubic", 2), ("bilinear", 3), ("nearest", 3)]
)
def test_grid_sample_and_its_gradients(mode, rank):
    for padding, aligns in itertools.product(["zeros", "border", "reflection"], [False, True]):
        x, grid = leaf(2, 3, *[7, 5, 6][:rank]), (torch.rand(2, *[4, 9, 3][:rank], rank) * 5 - 2.5).requires_grad_()
        with OpChecker() as checker:
            y = F.grid_sample(x, grid, mode, padding, aligns)
            y.backward(torch.randn_like(y))
        assert {f"aten::grid_sampler_{rank}d", f"aten::grid_sampler_{rank}d_backward"} <= checker.checked


@pytest.mark.parametrize("aligns", [False, True])
@pytest.mark.parametrize("rank", [2, 3])
def test_grid_sample_breaks_ties_as_eager_does(rank, aligns):
    x = torch.randn(1, 2, *[14, 22, 6][:rank])
    grid = F.affine_grid(torch.eye(rank, rank + 1)[None], [1, 2, *[7, 11, 3][:rank]], aligns)
    assert_matches_eager(lambda x, grid: F.grid_sample(x, grid, "nearest", align_corners=aligns), x, grid, tolerance=0)


def by_hand(x):
    def taps(source, target):
        position = (torch.arange(target) + 0.5) * (source / target) - 0.5
        left = position.floor()
        return [((left.long() + k).clamp(0, source - 1), 1 / (1 + (position - left - k).abs())) for k in (-1, 0, 1, 2)]

    rows, columns = taps(x.shape[2], 120), taps(x.shape[3], 200)
    return sum(
        x[:, :, row[:, None], column] * (down[:, None] * across) for row, down in rows for column, across in columns
    )


def operations(explained):
    """Of the kernels that ran."""
    return sum(kernel["operations"] * kernel["runs"] for kernel in json.loads(explained.json)["kernels"])


@pytest.mark.parametrize("function", [by_hand, lambda x: F.interpolate(x, (120, 200), mode="bicubic")])
def test_a_resize_is_two_passes_that_share_the_cache_and_index_in_32_bits(function):
    x = torch.randn(32, 4, 60, 100)
    assert_matches_eager(function, x)
    text = explanation(function, x)
    assert operations(text) < 16 * 128 * 120 * 200
    assert "step 2 of 2 on each" in text
    assert "32-bit from data" in text
    assert not re.search("64-bit (in lanes|from data)", text)
    assert ("by a permute" in text) == ("sse2" not in text)


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact", "linear"])
def test_an_axis_too_long_for_float32_loses_the_pixels_that_eager_loses(mode):
    x = (torch.arange(2**24 + 5001) % 251).float()[None, None]
    function = lambda x: F.interpolate(x, 2**24 + 9000, mode=mode)  # noqa: E731
    torch.testing.assert_close(compiled(function)(x), function(x), rtol=0, atol=1e-3)


@pytest.mark.parametrize(
    ("mode", "rank"), [("nearest", 1), ("nearest", 3), ("linear", 1), ("bilinear", 2), ("bicubic", 2), ("trilinear", 3)]
)
def test_a_gradient_with_sizes_that_vary(mode, rank):
    def function(x):
        return F.interpolate(x, scale_factor=2, mode=mode)

    assert_matches_eager(function, leaf(2, 3, *[5, 6, 7][:rank]), compiler=lambda f: compiled(f, dynamic=True))


@pytest.mark.parametrize("padding", ["zeros", "border"])
@pytest.mark.parametrize(("channels", "aligns"), [(1, True), (3, False), (9, False)])
def test_dense_bicubic_sampling_reads_rows(padding, channels, aligns):
    def sample(x, grid):
        return torch.nn.functional.grid_sample(x, grid, "bicubic", padding, aligns)

    grid = torch.randn(2, 11, 13, 2)
    grid[0, 0, :4, 0] = torch.tensor([50, -50, 1, -1])
    assert_matches_eager(sample, torch.randn(2, channels, 7, 9), grid)
