"""Each output answers for its own terms: a NaN, an infinity or a huge value goes no further than in eager."""

import pytest
import torch
import torch.nn.functional as F

from against_eager import compiled

IMAGE, VOLUME, CHANNELS, HEADS = (2, 4, 9, 10), (2, 2, 5, 5, 5), (4,), (1, 2, 40, 8)
TARGETS = torch.arange(20) % 7 - 1


def with_statistics(x, means, variances):
    means, variances = means.detach().clone(), variances.detach().abs()
    return F.batch_norm(x, means, variances, training=True), means, variances


def causal(query, key, value):
    return F.scaled_dot_product_attention(query, key, value, is_causal=True, enable_gqa=True)


# Each function, with the shapes of its arguments.
CASES = {
    "nearest": (lambda x: F.interpolate(x, (13, 7)), IMAGE),
    "bilinear": (lambda x: F.interpolate(x, (9, 23), mode="bilinear"), IMAGE),
    "bicubic": (lambda x: F.interpolate(x, (18, 5), mode="bicubic"), IMAGE),
    "antialiased": (lambda x: F.interpolate(x, (4, 7), mode="bilinear", antialias=True), IMAGE),
    "sampled image": (lambda x, grid: F.grid_sample(x, grid, align_corners=False), IMAGE, (2, 5, 6, 2)),
    "sampled volume": (lambda x, grid: F.grid_sample(x, grid, align_corners=True), VOLUME, (2, 3, 4, 3, 3)),
    "sampled cubic": (lambda x, grid: F.grid_sample(x, grid, "bicubic", align_corners=False), IMAGE, (2, 9, 8, 2)),
    "sampled nearest": (lambda x, grid: F.grid_sample(x, grid, "nearest", align_corners=False), IMAGE, (2, 5, 6, 2)),
    "average": (lambda x: F.avg_pool2d(x, 3, 2, 1), IMAGE),
    "adaptive average": (lambda x: F.adaptive_avg_pool2d(x, (4, 3)), IMAGE),
    "maximum": (lambda x: F.max_pool2d(x, 3, 2, 1), IMAGE),
    "reflection": (lambda x: F.pad(x, (2, 3, 1, 1), "reflect"), IMAGE),
    "cumsum": (lambda x: x.cumsum(2), IMAGE),
    "std": (lambda x: x.std(3), IMAGE),
    "layer norm": (lambda x, weight: F.layer_norm(x, (10,), weight), IMAGE, (10,)),
    "group norm": (lambda x, weight: F.group_norm(x, 2, weight), IMAGE, CHANNELS),
    "batch norm": (with_statistics, IMAGE, CHANNELS, CHANNELS),
    "ignored targets": (lambda x: F.cross_entropy(x, TARGETS, ignore_index=-1, reduction="none"), (20, 6)),
    "no product": (lambda x, a, b: torch.addmm(x, a, b, alpha=0), (9, 9), (9, 10), (10, 9)),
    "no bias": (lambda x, a, b: torch.addmm(x, a, b, beta=0), (9, 9), (9, 10), (10, 9)),
    "masked": (lambda *x: F.scaled_dot_product_attention(*x, (torch.arange(40) < 30)[None]), HEADS, HEADS, HEADS),
    "causal": (causal, HEADS, HEADS, HEADS),
    "long causal": (causal, (1, 2, 1100, 8), (1, 1, 600, 8), (1, 1, 600, 8)),
}


def both_passes(function, tensors):
    """The last tensor is the gradient of the first result."""
    arguments = [x.clone().requires_grad_() for x in tensors[:-1]]
    results = function(*arguments)
    results = results if isinstance(results, tuple) else (results,)
    return [*results, *torch.autograd.grad(results[0], arguments, tensors[-1], materialize_grads=True)]


@pytest.mark.parametrize("name", CASES)
def test_what_is_not_finite_goes_no_further_than_in_eager(name):
    function, *shapes = CASES[name]
    run, tensors = compiled(function), [torch.randn(shape) for shape in shapes]
    result = function(*tensors)
    tensors.append(torch.randn_like(result[0] if isinstance(result, tuple) else result))
    for position, x in enumerate(tensors):
        for special in (torch.nan, torch.inf, -torch.inf):
            spoiled = x.clone()
            spoiled.view(-1)[[x.numel() * 2 // 5, x.numel() * 9 // 10]] = special
            given = [*tensors[:position], spoiled, *tensors[position + 1 :]]
            pairs = zip(both_passes(run, given), both_passes(function, given), strict=True)
            for i, (got, want) in enumerate(pairs):
                is_clean = want.isfinite()
                torch.testing.assert_close(got[is_clean], want[is_clean], rtol=1e-3, atol=1e-3)
                if i == 0:
                    assert got.isfinite().all() == is_clean.all()


@pytest.mark.parametrize("name", ["nearest", "antialiased", "average", "adaptive average", "cumsum", "std"])
def test_a_huge_value_leaves_the_other_outputs_their_digits(name):
    function, shape = CASES[name]
    x = torch.rand(shape) + 1
    x[:, :, 4, 5] = 1e30
    torch.testing.assert_close(compiled(function)(x), function(x), rtol=1e-5, atol=0)


def test_a_variance_is_not_lost_beside_a_large_mean():
    def function(x):
        return x.var(3), F.layer_norm(x, (10,)), F.group_norm(x, 2), F.batch_norm(x, None, None, training=True)

    x = torch.randint(-8, 9, IMAGE) + 1e4
    torch.testing.assert_close(compiled(function)(x), [y.float() for y in function(x.double())], rtol=1e-3, atol=1e-3)


def test_long_causal_attention_does_not_see_a_future_that_is_not_finite():
    query, key, value = torch.randn(3, 1, 2, 700, 8)
    want = causal(query, key, value)
    value[:, 0, 600, 0], value[:, 1, 650, 1] = torch.nan, -torch.inf
    want[:, 0, 600:, 0], want[:, 1, 650:, 1] = torch.nan, -torch.inf
    torch.testing.assert_close(compiled(causal)(query, key, value), want, equal_nan=True)


@pytest.mark.parametrize("options", [{}, {"freeze": True}, {"tune": 1}])
@pytest.mark.parametrize(("shape", "taps"), [((4, 64, 56, 56), 3), ((1, 1, 512, 512), 31)])
@torch.no_grad()
def test_a_large_convolution_keeps_whole_numbers_and_confines_a_nan(shape, taps, options):
    layer = torch.nn.Conv2d(shape[1], shape[1], taps, padding=taps // 2, bias=False)
    layer.weight.copy_(torch.randint(-8, 9, layer.weight.shape))
    x = torch.randint(-8, 9, shape).float()
    want = F.conv2d(x, layer.weight, padding=taps // 2).round()
    x[0, 0, 30, 30] = torch.nan
    window = slice(30 - taps // 2, 31 + taps // 2)
    want[0, :, window, window] = torch.nan
    got = torch.compile(layer, backend="steppe", options=options)(x)
    torch.testing.assert_close(got, want, rtol=0, atol=0, equal_nan=True)
