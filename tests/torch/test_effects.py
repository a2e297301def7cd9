"""What a call leaves behind: updates when it fails, the generator's state, and saved tensors."""

import json
import warnings
import weakref

import pytest
import torch
import torch.nn.functional as F
from torch.utils.checkpoint import checkpoint

import steppe.torch
from against_eager import compiled, leaf

FAILURES = {
    "index": lambda table, i: table[i],
    "target": lambda table, i: F.cross_entropy(table[:2], i),
    "division": lambda table, i: 5 // (i - 9),
}
GOOD, BAD = torch.tensor([1, 3]), torch.tensor([1, 9])


def assign(x, where, value):
    x[where] = value


UPDATES = {
    "whole": lambda x, y: x.add_(y),
    "copy": lambda x, y: x.copy_(y),
    "slice": lambda x, y: assign(x, slice(2, 5), y[:3] + x[:3]),
    "steps": lambda x, y: x[::2].mul_(3),
    "row": lambda x, y: x[3].zero_(),
    "diagonal": lambda x, y: x.diagonal().sub_(2),
    "mask": lambda x, y: assign(x, y > 0, 7.0),
    "index_put": lambda x, y: assign(x.view(-1), GOOD, x[1, :2] + 1),
    "index_add": lambda x, y: x.t().index_add_(1, GOOD, y[:, :2]),
    "mean": lambda x, y: x[1:].index_reduce_(0, GOOD, y[:2], "mean", include_self=False),
    "decomposed": lambda x, y: F.elu(x[1:], inplace=True),
}
# These cannot be told from an op that gives a new tensor, so only a tensor's last update has its place.
LAST_UPDATES = {
    "out": lambda x, y: torch.add(x * 2, y, out=x),
    "list": lambda x, y: torch._foreach_add_([x], [y]),
}


def assert_leaves_what_eager_leaves(function, *tensors, run=None):
    run = run or compiled(function)
    for index in (BAD, GOOD):
        want, got = ([x.detach().clone().requires_grad_(x.requires_grad) for x in tensors] for _ in range(2))
        for call, arguments in ((function, want), (run, got)):
            if index is GOOD:
                call(*arguments, index)
                continue
            with pytest.raises((IndexError, RuntimeError), match=r"out of|ZeroDivision"):
                call(*arguments, index)
        torch.testing.assert_close(got, want)


@pytest.mark.parametrize("name", UPDATES)
def test_an_error_parts_the_updates_before_it_from_those_after(name):
    def function(before, both, after, y, i):
        UPDATES[name](before, y)
        UPDATES[name](both, y)
        result = y[i]
        UPDATES[name](both, y)
        UPDATES[name](after, y)
        return result

    assert_leaves_what_eager_leaves(function, *torch.randn(4, 6, 6))


@pytest.mark.parametrize("failure", FAILURES)
@pytest.mark.parametrize("name", LAST_UPDATES)
def test_each_kind_of_error_stops_later_updates(name, failure):
    def function(before, after, y, i):
        LAST_UPDATES[name](before, y)
        result = FAILURES[failure](y, i)
        LAST_UPDATES[name](after, y)
        return result

    assert_leaves_what_eager_leaves(function, *torch.randn(3, 6, 6))


def test_a_value_that_was_ready_before_the_error_is_not_stored_after_it():
    def function(x, y, z, i):
        added, put = x + 1, z.index_add(0, GOOD, y[:2])
        result = y[i]
        x.copy_(added)
        torch.index_add(put, 0, GOOD, y[:2], out=z)
        return result

    assert_leaves_what_eager_leaves(function, *torch.randn(3, 6, 6))


@pytest.mark.parametrize("layout", [lambda x: x, lambda x: x[:, ::2]])
@pytest.mark.parametrize(
    "update",
    [
        lambda x, i: x.index_fill_(0, i, 1),
        lambda x, i: x.index_copy_(0, i, x[:2] + 1),
        lambda x, i: assign(x, i, 1.0),
        lambda x, i: x.scatter_add_(0, i[:, None], x[:2] + 1),
        lambda x, i: x.floor_divide_(i[:, None, None].prod(0) - 9),
    ],
)
def test_an_update_that_fails_itself_writes_nothing(update, layout):
    x = layout(torch.zeros(6, 6, dtype=torch.long)).add_(5)
    with pytest.raises((IndexError, RuntimeError), match=r"out of|ZeroDivision"):
        compiled(update)(x, BAD.flip(0) if x.is_contiguous() else BAD)
    assert x.eq(5).all()


def test_an_error_stops_updates_when_sizes_vary():
    def function(before, after, y, i):
        before[:2] = y[:2]
        after[:2] = y[i]

    run = compiled(function, dynamic=True)
    for size in (6, 7):
        assert_leaves_what_eager_leaves(function, *torch.randn(3, size, size), run=run)


def test_an_error_stops_updates_across_parts_and_eager_ops():
    def function(x, y, z, i):
        result = y[i]
        x.add_(1)
        z.copy_(torch.special.erfcx(x).abs())
        return result + 1

    with warnings.catch_warnings(action="ignore"):
        run = torch.compile(function, backend="steppe", fullgraph=True)
        assert_leaves_what_eager_leaves(function, *torch.randn(3, 6, 6), run=run)


@pytest.mark.parametrize(
    "wrap", [lambda block, x: block(x), lambda block, x: checkpoint(block, x, use_reentrant=False)]
)
def test_an_error_in_training_stops_later_statistics(wrap):
    def function(x, means, variances, later, i):
        equal = later + 1
        y = F.batch_norm(wrap(torch.sin, x), means, variances, training=True)
        loss = F.cross_entropy(y[:2], i)
        later.add_(1)
        return loss, equal * 2

    assert_leaves_what_eager_leaves(function, leaf(6, 6), *torch.rand(3, 6))


def test_an_error_stops_an_update_that_pytorch_applies_afterwards():
    def function(x, y, i):
        result = y[i]
        x.mul_(y)
        return result

    x, y = leaf(6, 6) * 1, leaf(6, 6)
    before = x.clone()
    with pytest.raises(IndexError):
        compiled(function)(x, y, BAD)
    assert x.equal(before)


CACHE_UPDATES = {
    "index_copy": lambda cache, places, new: cache.index_copy_(2, places, new),
    "index_put": lambda cache, places, new: assign(cache, (slice(None), slice(None), places), new),
    "flat": lambda cache, places, new: assign(cache.view(-1, 16), places, new[0, 0]),
    "slice": lambda cache, places, new: cache[:, :, 5:7].copy_(new),
    "decomposed": lambda cache, places, new: F.elu(cache[:, :, 5:7].copy_(new), inplace=True),
}


@pytest.mark.parametrize("name", CACHE_UPDATES)
def test_a_cache_between_checks_is_still_updated_in_place(name):
    def step(cache, table, tokens, places):
        CACHE_UPDATES[name](cache, places, table[tokens].expand(1, 4, 2, 16))
        return table[cache[:, :, :8].sum(-1).long().abs() % 3]

    cache = torch.zeros(1, 4, 1 << 14, 16)
    report = json.loads(steppe.torch.explain(compiled(step), cache, torch.randn(6, 16), GOOD, GOOD + 1).json)
    assert cache.any()
    assert sum(kernel["bytes"] for kernel in report["kernels"]) < cache.nbytes / 100


@pytest.fixture(params=[0, 40], ids=["traced", "cached"])
def padding(request, monkeypatch, tmp_path):
    """So many more ops make a graph worth keeping in the cache of traces."""
    monkeypatch.setenv("STEPPE_CACHE_DIR", str(tmp_path))
    return request.param


def compile_twice(function, padding, traces):
    """The second time takes from the cache what a second process would."""
    for count in (1, 1 if padding else 2):
        torch.compiler.reset()
        yield compiled(function)
        assert len(traces) == count


def longer(x, padding):
    for _ in range(padding):
        x = x.sin()
    return x


def wasteful(x):
    torch.rand(5)
    F.dropout(x, 0.5)
    torch.randn_like(x * 2)
    torch.multinomial(x.detach().softmax(0), 1)
    torch.empty(3).uniform_()
    y = F.dropout(x.exp(), 0.5) + torch.rand(20)
    torch.randperm(7)
    return y


def assert_draws_as_eager(run, function, x):
    outcomes = []
    for call in (run, function):
        torch.manual_seed(1)
        y = call(x)
        between = torch.rand(3)
        outcomes.append((y, between, torch.autograd.grad(y.sum(), x) if x.requires_grad else (), torch.rand(3)))
    torch.testing.assert_close(*outcomes)


@pytest.mark.parametrize("is_training", [False, True])
def test_an_unused_draw_advances_the_generator(is_training, padding, traces):
    def function(x):
        return wasteful(longer(x, padding))

    for run in compile_twice(function, padding, traces):
        assert_draws_as_eager(run, function, torch.randn(20, requires_grad=is_training))


def test_an_unused_draw_advances_the_generator_once_beside_checkpointing():
    def function(x):
        return wasteful(checkpoint(wasteful, x, use_reentrant=False).tanh())

    assert_draws_as_eager(compiled(function), function, leaf(20))


class Noisy(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        y = x * 2
        context.save_for_backward(torch.rand_like(x))
        return y

    @staticmethod
    def backward(context, grad):
        torch.rand(4)
        return grad * context.saved_tensors[0] + torch.rand(20)


def test_each_draw_stays_in_its_pass():
    assert_draws_as_eager(compiled(lambda x: Noisy.apply(x)), Noisy.apply, leaf(20))


def test_a_graph_can_be_retained_after_a_plain_backward(padding, traces):
    def function(x, w):
        return (longer(x @ w, padding).tanh() @ w).tanh().sum()

    x, w = torch.randn(4, 8), leaf(8, 8)
    want = torch.autograd.grad(function(x, w), w)
    for run in compile_twice(function, padding, traces):
        plain, loss = torch.autograd.grad(run(x, w), w), run(x, w)
        again = [torch.autograd.grad(loss, w, retain_graph=keeps) for keeps in (True, True, False)]
        torch.testing.assert_close([plain, *again], [want] * 4)


def test_a_plain_backward_frees_what_was_saved():
    loss = compiled(lambda x, w: (x @ w).sin().sum())(torch.randn(4, 8), leaf(8, 9))
    (product,) = [weakref.ref(x.untyped_storage()) for x in loss.grad_fn.saved_tensors if x.shape == (4, 9)]
    loss.backward(retain_graph=True)
    assert product() is not None
    loss.backward()
    assert product() is None
