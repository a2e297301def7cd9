"""Steppe's own tracer: the work that it saves, what it tells apart, and what it leaves to AOTAutograd."""

import collections
import math

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing._internal.two_tensor import TwoTensor
from torch.utils.checkpoint import checkpoint

from against_eager import assert_matches_eager, compiled, leaf, outcome
from steppe.torch import _expansion, _recorder, _result_forms

own_tracer = pytest.mark.usefixtures("without_aot_autograd")


@pytest.fixture
def work(monkeypatch):
    counts = collections.Counter()

    def count(owner, name):
        method = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *arguments: counts.update([name]) or method(*arguments))

    count(_expansion.Expansion, "__init__")
    count(_expansion.Expansion, "_differentiate")
    count(_recorder.Recording, "add_step")
    return counts


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.mix = nn.LayerNorm(8), nn.Linear(8, 8)

    def forward(self, x):
        heads = self.mix(self.norm(x)).view(len(x), -1, 2, 4).transpose(1, 2)
        y = F.scaled_dot_product_attention(heads, heads, heads).transpose(1, 2).flatten(2) * 2
        y[..., 0] = 1
        return (y + x).relu_()


@own_tracer
@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("is_training", [False, True])
def test_equal_layers_are_traced_once(is_training, dynamic, work):
    counts = []
    for layers in (3, 6):
        torch.compiler.reset()
        work.clear()
        model, x = nn.Sequential(*(Block() for _ in range(layers))), torch.randn(3, 5, 8)
        run = compiled(model)
        if dynamic:
            torch._dynamo.mark_dynamic(x, 1)
        with torch.set_grad_enabled(is_training):
            torch.testing.assert_close(run(x), model(x))
        counts.append(dict(work))
    assert counts[0] == counts[1]
    assert ("_differentiate" in counts[0]) == is_training


@own_tracer
def test_normalizations_of_other_sizes_ask_pytorch_for_no_shapes(monkeypatch):
    asked, result = collections.Counter(), _result_forms.ResultForms.result

    def counting(forms, run, op, *rest):
        return result(forms, lambda *arguments: asked.update([op.name()]) or run(*arguments), op, *rest)

    monkeypatch.setattr(_result_forms.ResultForms, "result", counting)
    layers = [x for n in range(9, 14) for x in (nn.Conv2d(n, n + 1, 1), nn.BatchNorm2d(n + 1), nn.Tanh())]
    assert_matches_eager(nn.Sequential(*layers).double(), torch.randn(2, 9, 3, 4, dtype=torch.float64))
    assert asked["aten::convolution"] == 5
    assert asked["aten::native_batch_norm_backward"] == asked["aten::tanh"] == 1


@own_tracer
def test_results_of_one_form_keep_eagers_strides():
    def function(*tensors):
        return [(x.sin(), x + x[..., :1], x.sum(0) * x) for x in tensors]

    cubes = [torch.randn(shape) for shape in ((2, 3, 4), (5, 6, 7), (3, 3, 3), (2, 1, 4), (4, 2, 0))]
    assert_matches_eager(function, *cubes, *(x.permute(2, 0, 1) for x in cubes), *(x[:, :, 1:] for x in cubes))


def scalars(x, y):
    whole = x.long()
    return whole + 1, whole + 1.0, x.bool() + True, x.bool() + 1, 1 / (x.abs() * 0.0), 1 / (x.abs() * -0.0)


def modes(x, y):
    with torch.no_grad():
        constant = x @ y
    with torch.autocast("cpu", torch.bfloat16):
        narrow = x @ y
    return constant, x @ y, narrow.detach(), x.detach() @ y


ALIKE = {
    "scalars": scalars,
    "modes": modes,
    "one tensor twice": lambda x, y: (x * x, x * y, y * x),
    "strides": lambda x, y: (x.reshape(-1).sin(), y.t().reshape(-1).sin(), x + 1, y.t() + 1),
    "lists and tuples": lambda x, y: (x[[0, 1]] * 1, x[0, 1] * 1),
    "constants": lambda x, y: [torch.tensor(n).add_(x[0, 0]) for n in (1.0, 1.0, 2.0)],
    "draws": lambda x, y: (F.dropout(x, 0.5), F.dropout(x, 0.5), torch.rand(3), torch.rand(3)),
}


@own_tracer
@pytest.mark.parametrize("name", ALIKE)
def test_calls_that_look_alike_are_told_apart(name):
    x, y = (torch.randint(-4, 5, (4, 4)).float().requires_grad_() for _ in range(2))
    assert_matches_eager(ALIKE[name], x, y)
    assert [z.requires_grad for z in compiled(ALIKE[name])(x, y)] == [z.requires_grad for z in ALIKE[name](x, y)]


@own_tracer
def test_numbers_from_sizes_follow_them():
    def function(x):
        rows, columns = x.shape
        return x / math.sqrt(columns) + rows // 2, torch.arange(rows * columns % 7) * (rows / columns), rows - 1

    run = compiled(function, dynamic=True)
    for turn, shape in enumerate([(4, 6), (5, 9), (11, 3)]):
        with torch.compiler.set_stance("fail_on_recompile" if turn else "default"):
            got = outcome(run, [x := leaf(*shape)])
        torch.testing.assert_close(got, outcome(function, [x]))


@own_tracer
def test_floats_that_change_are_data_or_guarded():
    def function(x, scale, slope, epsilon):
        return F.layer_norm(F.leaky_relu(x * scale, slope), [5], eps=epsilon) + scale

    run, x = compiled(function, dynamic=True), leaf(3, 5)
    for turn, numbers in enumerate([(0.5, 0.25, 0.125), (1.5, 0.25, 0.125), (1.5, 0.75, 0.125), (1.5, 0.75, 2.5)]):
        with torch.compiler.set_stance("fail_on_recompile" if turn == 1 else "default"):
            got = outcome(run, [x, *numbers])
        torch.testing.assert_close(got, outcome(function, [x, *numbers]))


@own_tracer
def test_an_update_counts_as_a_version_and_spoils_what_eager_saved():
    x, y, w = torch.ones(4), torch.ones(4), leaf(4)
    loss = (x * w).sum()
    compiled(lambda x, y: x[1:].add_(y[1:]))(x, y)
    assert x._version > y._version == 0
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@own_tracer
@pytest.mark.parametrize("spoilt", ["input", "result"])
def test_an_update_of_what_the_graph_saved_is_an_error(spoilt):
    x, w = torch.ones(2, 3, 4), leaf(4, 4)
    y = compiled(lambda x, w: (x @ w).softmax(-1).flatten(0, 1))(x, w)
    (x if spoilt == "input" else y).mul_(2)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


@own_tracer
def test_a_result_that_is_a_view_of_a_temporary_may_be_updated():
    def step(linear):
        return lambda x, w: linear(x, w).relu_()

    assert_matches_eager(step(F.linear), leaf(2, 3, 4), leaf(5, 4), compiler=lambda _: step(compiled(F.linear)))


@own_tracer
def test_a_gradient_passes_an_update_that_autograd_does_not_see():
    def function(x, w):
        y = x + w
        with torch.no_grad():
            y[0].mul_(3)
            w.add_(1)
        y.detach()[1].zero_()
        return y.sin() * w

    assert_matches_eager(function, leaf(3, 4), leaf(4))


@own_tracer
def test_gradients_may_come_in_any_layout_or_not_at_all():
    def function(x):
        y = x.sin()
        return y.view(-1, 2, 3).transpose(0, 2) * 2, y.sum(0).view(2, 3), x.argmax()

    run, x = compiled(function, dynamic=True), leaf(5, 6)
    for loss in (lambda y: y[0].sum(), lambda y: (y[1].t() * torch.arange(6.0).view(3, 2)).sum()):
        torch.testing.assert_close(*(torch.autograd.grad(loss(f(x)), x) for f in (run, function)))


@own_tracer
def test_a_second_gradient_is_an_error_and_not_a_wrong_one():
    x = leaf(4)
    (slope,) = torch.autograd.grad(compiled(lambda x: x.sin())(x).sum(), x, create_graph=True)
    torch.testing.assert_close(slope, x.cos())
    with pytest.raises(RuntimeError, match="double backward"):
        torch.autograd.grad((slope + x).sum(), x)


@own_tracer
def test_modes_around_the_call():
    def function(x, w):
        x[0] = 1
        return x @ w

    run, w, packed = compiled(function), torch.ones(4, 4, requires_grad=True), []
    hooks = torch.autograd.graph.saved_tensors_hooks(lambda x: packed.append(type(x)) or x, lambda x: x)
    for mode in (torch.inference_mode(), hooks, torch.autocast("cpu", torch.bfloat16)):
        with mode:
            got, want = (f(torch.full((4, 4), 2.0), w) for f in (run, function))
        torch.testing.assert_close(got, want)
        assert (got.is_inference(), got.requires_grad) == (want.is_inference(), want.requires_grad)
    assert set(packed) == {torch.Tensor}


def reshaped_in_place(x):
    y = x + 1
    y.t_()
    return y * x


def strided_after_update(x):
    y = x * 2
    y[0] = 0
    return y.as_strided((2, 2), (1, 2), 3) * 1


def detached_with_gradient(x):
    y = (x * 2).detach()
    return y.add_(x) * 3


def leaves_autocast_midway(x):
    with torch.autocast("cpu", torch.bfloat16), torch.no_grad():
        y = x + 1
        y.unsqueeze_(0)
    return x @ x + y


NOT_PLAIN = {
    "shape or storage": reshaped_in_place,
    "as_strided": strided_after_update,
    "detached": detached_with_gradient,
    "a change of": leaves_autocast_midway,
    "shares memory": lambda x: (x.t(), x * 2),
    "a higher-order op": lambda x: checkpoint(torch.sin, x, use_reentrant=False),
}


@pytest.mark.parametrize("reason", NOT_PLAIN)
def test_the_log_says_why_a_graph_is_left_to_aot_autograd(reason, caplog):
    caplog.set_level("INFO", "steppe")
    assert_matches_eager(NOT_PLAIN[reason], leaf(3, 3))
    assert reason in caplog.text
    assert torch.is_grad_enabled()
    assert not torch.is_autocast_enabled("cpu")


def test_an_update_of_what_a_gradient_needs_is_an_error():
    with pytest.raises(Exception, match="modified by an inplace operation"):
        compiled(lambda x: x.exp().add_(1))(leaf(3)).sum().backward()


def test_an_update_is_seen_through_another_input():
    def function(x, y):
        x.add_(1)
        return y * 2

    results = [(f(base[:4], base[2:]), base) for f in (compiled(function), function) for base in [torch.arange(6.0)]]
    torch.testing.assert_close(*results)


def test_a_subclass_keeps_its_own_ops():
    a, b = torch.randn(2, 3)
    result = compiled(lambda x: x.sin() * 2)(TwoTensor(a.clone(), b.clone()))
    torch.testing.assert_close((result.a, result.b), (a.sin() * 2, b.sin() * 2))
