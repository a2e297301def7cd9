"""Bags of embeddings, segments and histograms, with empty runs, ties and values on the edges."""

import pytest
import torch
from torch.nn import functional

from against_eager import assert_matches_eager, compiled, leaf

LENGTHS = torch.tensor([3, 0, 1, 40, 0, 700, 2, 0])
OFFSETS = functional.pad(LENGTHS.cumsum(0), (1, 0))
ROWS = int(LENGTHS.sum())


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
@pytest.mark.parametrize(("padding", "has_last"), [(None, False), (2, True)])
def test_bags(mode, padding, has_last):
    def bags(weight, indices, offsets, factors):
        options = {"mode": mode, "padding_idx": padding, "include_last_offset": has_last}
        return functional.embedding_bag(indices, weight, offsets, per_sample_weights=factors, **options)

    weight = torch.randn(9, 50).round().requires_grad_()
    offsets = OFFSETS if has_last else OFFSETS[:-1]
    assert_matches_eager(bags, weight, torch.randint(9, (ROWS,)), offsets, leaf(ROWS) if mode == "sum" else None)


@pytest.mark.parametrize(("indices", "offsets"), [([0, 9], [0]), ([0, 1], [1]), ([0, 1], [0, 3])])
def test_bad_bags_raise(indices, offsets):
    for engine in (functional.embedding_bag, compiled(functional.embedding_bag)):
        with pytest.raises(RuntimeError):
            engine(torch.tensor(indices), torch.ones(9, 2), torch.tensor(offsets))


@pytest.mark.parametrize("reduce", ["sum", "mean", "max", "min", "prod"])
@pytest.mark.parametrize("initial", [None, 1])
def test_segments(reduce, initial):
    data = torch.tensor([1, -1, 1, 0.5, 2])[torch.randint(5, (ROWS, 3))].double()
    data[1, 0] = data[5, 1] = data[6, 1] = 0
    assert_matches_eager(
        lambda data, lengths: torch.segment_reduce(data, reduce, lengths=lengths, initial=initial, unsafe=True),
        data.requires_grad_(),
        LENGTHS,
    )


@pytest.mark.parametrize(
    "x",
    [
        torch.arange(-20, 121) / 10,
        torch.arange(101).double() / 10,
        torch.full((5,), 3.0),
        torch.full((5,), 2e7),
        torch.randn(50_000),
    ],
)
def test_histograms_put_each_value_in_eagers_bin(x):
    def histograms(x, edges):
        return [
            torch.histc(x, 30),
            torch.histc(x, 100, 0, 10),
            *torch.histogram(x, 100, range=(0.0, 10.0)),
            torch.histogram(x, edges).hist,
        ]

    assert_matches_eager(histograms, x, torch.tensor([-1, 0, 0.5, 3, 7], dtype=x.dtype), tolerance=1e-6)


@pytest.mark.parametrize("reduce", ["sum", "amax", "mean"])
def test_an_expanded_index_moves_whole_rows(reduce):
    def pass_messages(x, index):
        rows = index[:, None].expand(-1, x.shape[1])
        return torch.zeros_like(x).scatter_reduce(
            0, index.flip(0)[:, None].expand_as(rows), x.gather(0, rows), reduce, include_self=False
        )

    assert_matches_eager(pass_messages, leaf(50, 20), torch.randint(50, (3000,)))


def test_sizes_that_vary():
    def function(weight, indices, offsets):
        bags = functional.embedding_bag(indices, weight, offsets, mode="max")
        return bags, bags.histc(7), bags.round().mode(0).values, torch.special.legendre_polynomial_p(bags, 3)

    run, weight = compiled(function, dynamic=True), torch.randn(9, 5)
    for count in (20, 31, 12):
        arguments = weight, torch.randint(9, (count,)), torch.arange(0, count, 3)
        torch.testing.assert_close(run(*arguments), function(*arguments))


def test_threads_share_a_scatter_whose_sizes_vary(plans):
    def function(x, index, rows):
        return rows.index_add(0, index, x), rows[:, 0].scatter_reduce(0, index, x[:, 0], "amax")

    run = compiled(function, dynamic=True)
    for edges, nodes in ((40_000, 300), (52_001, 411), (33_333, 250)):
        arguments = torch.randn(edges, 3).round(), torch.randint(nodes, (edges,)), torch.randn(nodes, 3).round()
        torch.testing.assert_close(run(*arguments), function(*arguments), rtol=0, atol=0)
    assert len(plans) == 1
