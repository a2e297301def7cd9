"""Factorizations against eager: at sizes that are generated code, and at those that go to LAPACK."""

import pytest
import torch
from torch import linalg

from against_eager import assert_matches_eager, compiled, leaf

SHAPES = [(40, 1), (40, 3), (2, 6), (17, 8), (2, 11)]


def definite(a):
    return a @ a.mT + torch.eye(a.shape[-1])


def systems(a, b):
    return [
        *(linalg.solve(x, b) for x in (a, a.mT)),
        linalg.solve(a, b[..., 0]),
        linalg.solve(a, b.mT, left=False),
        *(linalg.det(x) for x in (a, a.mT)),
        *linalg.slogdet(a),
        linalg.inv(a),
    ]


def factors(a, b):
    lower = linalg.cholesky(definite(a))
    return [
        lower,
        linalg.cholesky(definite(a), upper=True),
        torch.cholesky_inverse(lower),
        *linalg.qr(a),
        *linalg.qr(b),
        *linalg.qr(b.mT),
        *linalg.lu(a),
    ]


def spectra(a, b):
    values, vectors = linalg.eigh(definite(a))
    left, singular, right = linalg.svd(b, full_matrices=False)
    return [
        vectors * values.log()[..., None, :] @ vectors.mT,
        left * singular.sqrt()[..., None, :] @ right,
        linalg.eigvalsh(a.detach(), "U"),
        linalg.svdvals(b),
        linalg.pinv(b),
        linalg.matrix_exp(a),
    ]


@pytest.mark.parametrize(("batch", "side"), SHAPES)
@pytest.mark.parametrize("function", [systems, factors, spectra])
def test_results_and_gradients(function, batch, side):
    arguments = (leaf(batch, side, columns, dtype=torch.float64) for columns in (side, 2))
    assert_matches_eager(function, *arguments, tolerance=1e-8)


def test_each_exponential_is_squared_as_often_as_its_own_norm_needs():
    a = torch.randn(5, 4, 4, dtype=torch.float64) * torch.tensor([0, 1e-3, 1, 30, torch.inf]).view(5, 1, 1)
    assert_matches_eager(lambda a: linalg.matrix_exp(a - a.mT), a, tolerance=1e-11)


@pytest.mark.parametrize("side", [3, 12])
@pytest.mark.parametrize(
    ("function", "flaw"),
    [
        (linalg.cholesky, -1),
        (linalg.cholesky, torch.nan),
        (linalg.inv, 0),
        (lambda a: linalg.solve(a, a), 0),
        (torch.cholesky_inverse, 0),
        (linalg.svdvals, torch.nan),
    ],
)
def test_a_bad_matrix_raises_as_in_eager(function, flaw, side):
    a = torch.eye(side).repeat(4, 1, 1)
    a[2, 1, 1] = flaw
    for engine in (function, compiled(function)):
        with pytest.raises(linalg.LinAlgError):
            engine(a)


@pytest.mark.parametrize("side", [3, 12])
def test_singular_and_indefinite_matrices_have_eagers_statuses(side):
    a = torch.eye(side).repeat(3, 1, 1)
    a[1, 1, 1], a[2, 2, 2] = 0, -1
    assert_matches_eager(
        lambda a: (linalg.cholesky_ex(a).info, linalg.inv_ex(a).info, linalg.det(a), *linalg.slogdet(a)), a
    )


@pytest.mark.parametrize("side", [3, 11])
@pytest.mark.parametrize("function", [systems, factors, spectra])
def test_a_batch_that_varies_is_planned_once(function, side, plans):
    def of_batch(a, b):
        torch._check(a.shape[1:] == (side, side) and b.shape[1:] == (side, 2))
        return function(a, b)

    run = compiled(of_batch, dynamic=True)
    for batch in (20, 33, 17):
        a, b = (torch.randn(batch, side, columns, dtype=torch.float64) for columns in (side, 2))
        torch.testing.assert_close(run(a, b), function(a, b), rtol=1e-8, atol=1e-8)
        if batch == 20:
            plans.clear()
    assert not plans
