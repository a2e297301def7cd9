"""LSTM, GRU and plain recurrent layers, whose steps are a loop."""

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

from against_eager import assert_matches_eager, compiled, explanation, kernel_count, leaf


@pytest.fixture(autouse=True)
def _dynamo_takes_them():
    with torch._dynamo.config.patch(allow_rnn=True):
        yield


@pytest.mark.usefixtures("without_aot_autograd")
@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU, nn.RNN])
@pytest.mark.parametrize(
    "settings", [{"bias": False}, {"num_layers": 2, "bidirectional": True, "batch_first": True, "dropout": 0.4}]
)
def test_layers(kind, settings):
    assert_matches_eager(kind(5, 18, **settings), leaf(4, 3, 5))


def test_given_states_projections_and_no_batch():
    assert_matches_eager(nn.LSTM(5, 18, 2, proj_size=7), leaf(4, 3, 5), (leaf(2, 3, 7), leaf(2, 3, 18)))
    assert_matches_eager(nn.GRU(5, 6).double(), leaf(1, 5, dtype=torch.float64), leaf(1, 6, dtype=torch.float64))
    assert_matches_eager(nn.RNN(5, 6, nonlinearity="relu"), leaf(4, 2, 5))


def test_transforms_of_a_layer():
    layer = nn.GRU(3, 3).requires_grad_(False)

    def function(x):
        tangent = torch.func.jvp(lambda x: layer(x)[0] + x, (x,), (torch.ones_like(x),))[1]
        return tangent, torch.func.grad(lambda x: layer(x)[0].sum())(x)

    x = torch.randn(2, 1, 3)
    torch.testing.assert_close(compiled(function)(x), function(x))


def test_a_layer_under_checkpointing():
    layer = nn.LSTM(5, 6, 2).requires_grad_(False)
    assert_matches_eager(lambda x: checkpoint(lambda x: layer(x)[0], x, use_reentrant=False), leaf(4, 3, 5))


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_autocast(kind):
    # Eager's own LSTM fails on float32 under autocast where oneDNN has no bfloat16.
    dtype = torch.float32 if kind is nn.GRU or torch.ops.mkldnn._is_mkldnn_bf16_supported() else torch.bfloat16
    with torch.autocast("cpu"):
        assert_matches_eager(kind(8, 16), torch.randn(3, 2, 8).to(dtype), tolerance=3e-2)


def test_the_kernels_do_not_grow_with_the_steps():
    layer = nn.LSTM(8, 32).requires_grad_(False)
    counts = []
    for steps in (10, 100):
        torch.compiler.reset()
        counts.append(kernel_count(str(explanation(layer, torch.randn(steps, 4, 8)))))
    assert counts[0] == counts[1]


def test_the_batch_may_vary():
    layer = nn.LSTM(5, 18).requires_grad_(False)
    run = compiled(layer, dynamic=True)
    for steps, batch in ((4, 3), (4, 9), (7, 2)):
        torch.testing.assert_close(run(x := torch.randn(steps, batch, 5)), layer(x))
