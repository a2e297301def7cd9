"""Ops whose results have a size that data decides."""

import math

import pytest
import torch

from against_eager import assert_matches_eager, compiled, leaf

NUMBERS = torch.tensor([3, 0, 0, 7, 3, 3, 1, 0, 7, 7, 2])


def assigned(x):
    y = x.clone()
    y[x > 0] = x[x > 0].exp()
    return y


SELECTIONS = {
    "nonzero": lambda x: (x > 0).nonzero(),
    "where": lambda x: x[torch.where(x > 0)] * 2,
    "masked_select": lambda x: x.masked_select(x[0] > 0).exp(),
    "elements": lambda x: (x[x > 0] * 2, x[x > 0].sum()),
    "rows": lambda x: x[x[:, 0, 0] > 0].softmax(-1),
    "inner_rows": lambda x: x[:, x[0, :, 0] > 0] @ x[0].T,
    "twice": lambda x: (y := x[x > 0])[y < 1],
    "assigned": assigned,
}


@pytest.mark.parametrize("name", SELECTIONS)
def test_masks(name):
    assert_matches_eager(SELECTIONS[name], leaf(6, 5, 7))


@pytest.mark.parametrize("name", SELECTIONS)
def test_one_plan_serves_many_counts_and_others_none_or_one(name, plans):
    function = SELECTIONS[name]
    run = compiled(function)
    torch.testing.assert_close(run(x := torch.randn(30, 20, 16)), function(x))
    made = len(plans)
    for _ in range(4):
        torch.testing.assert_close(run(x := torch.randn(30, 20, 16)), function(x))
    assert len(plans) == made
    one = -torch.ones_like(x)
    one[0, 0, 0] = 0.5
    for edge in (-x.abs(), one, x.abs()):
        torch.testing.assert_close(run(edge), function(edge))


def test_the_input_may_vary_too(plans):
    def function(x):
        return x[x.sum(1) > 0], x.nonzero(), x.round().unique(return_counts=True)

    run = compiled(function, dynamic=True)
    made = []
    for rows in (90, 100, 83):
        torch.testing.assert_close(run(x := torch.randn(rows, 4).relu() - 0.3), function(x))
        made.append(len(plans))
    assert made[0] == made[-1]


@pytest.mark.parametrize("function", [torch.unique, torch.unique_consecutive])
@pytest.mark.parametrize(
    ("x", "dimension"),
    [
        (NUMBERS, None),
        (NUMBERS > 2, None),
        (torch.tensor([[0.0, math.inf, 1], [1, -2, 0]]), None),
        (torch.tensor(4), None),
        (torch.stack([NUMBERS, NUMBERS.flip(0) % 2], 1), 0),
    ],
)
def test_distinct_values(function, x, dimension):
    assert_matches_eager(lambda x: function(x, return_inverse=True, return_counts=True, dim=dimension), x)


def test_distinct_edges():
    assert_matches_eager(lambda edges: edges[:, edges[0] > 0].unique(dim=1), torch.randint(4, (2, 50)))


def test_each_nan_is_distinct():
    assert_matches_eager(torch.unique, torch.tensor([math.nan, 1, 1, math.nan, -1]))


def test_counts_and_repeats():
    def function(numbers, x):
        counts = numbers.bincount(), numbers.bincount(x.detach(), 20), numbers.bincount(x.detach().half())
        return *counts, x.repeat_interleave(numbers), x.repeat_interleave(numbers, output_size=33)

    assert_matches_eager(function, NUMBERS, leaf(11))


@pytest.mark.parametrize(
    ("function", "error"),
    [
        (lambda x: (x - 1).bincount(), RuntimeError),
        (lambda x: x.bincount(x[:1].float()), RuntimeError),
        (lambda x: x.repeat_interleave(x - 1), RuntimeError),
        (lambda x: x.repeat_interleave(x, output_size=32), RuntimeError),
        (lambda x: x.index_put([x > 2], x[:2]), RuntimeError),
        (lambda x: x.outer(x).index_put([x > 2], x[:2]), RuntimeError),
        (lambda x: x.index_put([x[:1] > 2], x[:1]), IndexError),
        (lambda x: x[x > 9].max(), RuntimeError),
        (lambda x: x[x > 9].min(0), IndexError),
    ],
)
def test_bad_counts_raise(function, error):
    for engine in (function, compiled(function)):
        with pytest.raises(error):
            engine(NUMBERS)
