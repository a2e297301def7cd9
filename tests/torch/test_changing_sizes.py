"""One plan serves a range of sizes."""

import ctypes
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.nn import functional

import steppe.torch
from against_eager import compiled, explanation, outcome

# The first are distinct from each other and from the models' own, or Dynamo would take them to be equal.
SIZES = [(7, 34), (5, 9), (2, 2), (12, 12), (3, 65), (16, 31)]


def image_network():
    """It pools first, as rounding would decide the near ties among computed values, and so move their gradients."""
    return nn.Sequential(
        nn.MaxPool2d(3, 2, 1), nn.Conv2d(3, 32, 7, 2, 3), nn.BatchNorm2d(32), nn.Tanh(), nn.Conv2d(32, 20, 3, 2, 1)
    )


def perceptron():
    return nn.Sequential(nn.Linear(96, 160), nn.GELU(), nn.Linear(160, 96), nn.LayerNorm(96))


def resize(x):
    return functional.interpolate(functional.interpolate(x, scale_factor=2, mode="bilinear"), scale_factor=2)


CASES = {
    "perceptron": (perceptron, lambda rows, length: (rows, length, 96)),
    "encoder": (lambda: nn.TransformerEncoderLayer(64, 4, 128, 0, batch_first=True), lambda *sizes: (*sizes, 64)),
    "images": (image_network, lambda rows, length: (rows, 3, length + 30, 110 - length)),
    "scan": (lambda: lambda x: x.softmax(-1).cumsum(1).flip(1), lambda *sizes: sizes),
    "pieces": (lambda: lambda x: torch.cat([x, x.sin(), x[:, :1]], 1).mean(1), lambda *sizes: sizes),
    "order": (lambda: lambda x: x.sort(1)[0] + x.argmax(1, keepdim=True), lambda *sizes: sizes),
    "resize": (lambda: resize, lambda *sizes: (1, 3, *sizes)),
}


def assert_agree(run, function, x):
    module = function if isinstance(function, nn.Module) else None
    got, want = (outcome(each, [x], module) for each in (run, function))
    for part in ("results", "gradients"):
        torch.testing.assert_close(got[part], want[part], rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("name", CASES)
def test_new_sizes_train_as_in_eager_on_few_plans(name, plans):
    make, shape_of = CASES[name]
    function = make()
    run = compiled(function, dynamic=True)
    for sizes in SIZES:
        assert_agree(run, function, torch.randn(shape_of(*sizes), requires_grad=True))
    assert len(plans) <= 4


def test_another_process_finds_the_plans(tmp_path):
    script = """
import sys, torch
from test_changing_sizes import CASES, assert_agree, compiled

for name in ("encoder", "images", "order"):
    make, shape_of = CASES[name]
    function = make()
    run = compiled(function, dynamic=True)
    for sizes in [(7, int(sys.argv[1])), (5, 12)]:
        assert_agree(run, function, torch.randn(shape_of(*sizes), requires_grad=True))
"""
    settings = {"STEPPE_CACHE_DIR": str(tmp_path), "STEPPE_LOG": "1", "PYTHONPATH": str(Path(__file__).parent)}
    first, second = (
        subprocess.run(
            [sys.executable, "-c", script, length],
            env=os.environ | settings,
            capture_output=True,
            text=True,
            check=True,
        ).stderr
        for length in ("42", "44")
    )
    assert "comes from the cache" not in first
    assert second.count("comes from the cache") == second.count("it serves") >= 6


@pytest.mark.parametrize("is_causal", [False, True])
def test_long_attention_takes_any_length(is_causal, plans):
    def attend(x):
        return functional.scaled_dot_product_attention(
            x, x[:, :2].cos(), x[:, 2:], is_causal=is_causal, enable_gqa=True
        )

    run = compiled(attend)
    for rows, length in [(3, 1500), (2, 1024), (2, 1025), (5, 513), (2, 700)]:
        x = torch.randn(rows, 4, length, 8, requires_grad=True)
        for dimension in (0, 2):
            torch._dynamo.mark_dynamic(x, dimension)
        assert_agree(run, attend, x)
    assert len(plans) == 2
    assert ("which a mask rules out" in steppe.torch.explain(run, x)) == is_causal


def pools(x):
    for _ in range(3):
        x = functional.avg_pool2d(x, 2, ceil_mode=True)
    return x


def warp(x):
    return functional.grid_sample(x, x.permute(0, 2, 3, 1).detach().sin(), padding_mode="reflection")


EVERYDAY = {
    "second half": lambda x: x[:, :, x.shape[2] // 2 :] * 2,
    "middle": lambda x: x[..., x.shape[3] // 4 : x.shape[3] - x.shape[3] // 4] * 2,
    "fftshift": lambda x: torch.fft.fftshift(x, (2, 3)),
    "padded roll": lambda x: functional.pad(x, (0, -x.shape[3] % 4)).roll(-2, 3),
    "pools that round up": pools,
    "warp": warp,
}


@pytest.mark.parametrize("name", EVERYDAY)
def test_halves_and_parities_need_no_plan_for_each_size(name, plans):
    run = compiled(EVERYDAY[name], dynamic=True)
    for height, width in zip(range(65, 77), range(101, 65, -3), strict=True):
        assert_agree(run, EVERYDAY[name], torch.randn(1, 2, height, width, requires_grad=True))
    assert len(plans) <= 4


def test_the_edges_of_a_range_are_right(plans):
    def function(x):
        return x.softmax(0), x.sum(0), x @ x.T

    run = compiled(function, dynamic=True)
    for rows, plans_so_far in [(20, 1), (2, 1), (1023, 1), (1024, 1), (1025, 2), (1, 3), (0, 4), (33, 4)]:
        assert_agree(run, function, torch.randn(rows, 1))
        assert len(plans) == plans_so_far


@pytest.mark.parametrize("options", [{"freeze": True}, {"tune": 0.3}], ids=["frozen", "tuned"])
def test_options_keep_the_range(options, plans):
    model = perceptron().eval().requires_grad_(False)
    run = torch.compile(model, backend="steppe", dynamic=True, options=options)
    for sizes in [(7, 34), (5, 9), (12, 12), (3, 65), (16, 31)]:
        assert_agree(run, model, torch.randn(*sizes, 96))
    assert len(plans) == 1


def test_explain_shows_the_ranges():
    text = explanation(lambda x: x.sin().sum(1), varying(torch.randn(40, 6)))
    assert "planned for n0 from 2 to 1024, priced at 48" in text


def varying(x):
    torch._dynamo.mark_dynamic(x, 0)
    return x


def test_a_bad_index_is_told_with_the_size_of_its_call():
    run = compiled(lambda x, index: x[index], dynamic=True)
    run(torch.randn(9), torch.tensor([8, 0, 1]))
    with pytest.raises(IndexError, match="size 5"):
        run(torch.randn(5), torch.tensor([8, 0, 1]))


def test_what_is_saved_takes_the_memory_of_similar_sizes(monkeypatch):
    run, weight = compiled(lambda x, w: (x @ w).sin().sum(1), dynamic=True), torch.randn(8, 512, requires_grad=True)
    run(torch.randn(300, 8), weight).sum().backward()
    monkeypatch.setattr("steppe.torch._storage_pool._allocate", lambda size: pytest.fail(f"{size} new bytes"))
    for rows in (290, 333, 410):
        x = torch.randn(rows, 8)
        torch.testing.assert_close(run(x, weight), (x @ weight).sin().sum(1), rtol=1e-3, atol=1e-3)


def test_a_result_has_a_storage_of_its_own_size():
    run = compiled(lambda x: x.exp().transpose(0, 1), dynamic=True)
    result = run(torch.randn(300, 500, requires_grad=True))
    assert result.untyped_storage().nbytes() == result.nbytes


class HeapUse(ctypes.Structure):
    _fields_ = (("before", ctypes.c_size_t * 7), ("allocated", ctypes.c_size_t), ("after", ctypes.c_size_t * 2))


def test_memory_does_not_grow_with_the_count_of_shapes(plans):
    heap_use = ctypes.CDLL(None).mallinfo2
    heap_use.restype = HeapUse
    run = compiled(lambda x: x.softmax(0).sum(1), dynamic=True)
    marks = []
    for rows in range(60, 20, -1):
        for columns in range(20, 70):
            run(torch.ones(rows, columns))
        marks.append(heap_use().allocated)
    assert len(plans) == 1
    assert marks[-1] - marks[9] < 100 * 30 * 50
