"""Special functions over their whole ranges, with eager's float64 as the truth."""

import pytest
import torch
from torch import special

from against_eager import compiled

SIZES = torch.cat([torch.logspace(-30, 3, 300), torch.linspace(0, 12, 601), torch.tensor([torch.inf, torch.nan])])
# Near their zeros only the absolute error is small.
OSCILLATING = [*(f"bessel_{kind}{order}" for kind in "jy" for order in "01"), "spherical_bessel_j0"]
MODIFIED = ["i", "modified_bessel_i", "modified_bessel_k", "scaled_modified_bessel_k"]
STEADY = [*(name + order for name in MODIFIED for order in "01"), "i0e", "erfcx", "log_ndtr"]
POLYNOMIALS = [f"{shift}chebyshev_polynomial_{kind}" for shift in ("", "shifted_") for kind in "tuvw"]
POLYNOMIALS += ["hermite_polynomial_h", "hermite_polynomial_he", "laguerre_polynomial_l", "legendre_polynomial_p"]
TOLERANCES = {torch.float32: 2e-7, torch.float64: 2e-13}


def assert_accurate(function, *arguments, absolute=0, factor=1):
    dtype = arguments[0].dtype
    want = function(*(x.double() for x in arguments)).to(dtype)
    tolerance = TOLERANCES[dtype] * factor
    least = max(absolute * tolerance, torch.finfo(dtype).tiny)
    got = compiled(lambda *given: function(*given))(*arguments)
    torch.testing.assert_close(got, want, rtol=tolerance, atol=least, equal_nan=True)


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("name", STEADY + OSCILLATING)
def test_one_argument(name, dtype):
    assert_accurate(getattr(special, name), torch.cat([SIZES, -SIZES]).to(dtype), absolute=name in OSCILLATING)


@pytest.mark.parametrize("dtype", TOLERANCES)
def test_the_normal_quantile_keeps_its_digits_in_the_tails(dtype):
    small = torch.logspace(-300 if dtype == torch.float64 else -37, 0, 2000, dtype=dtype)
    assert_accurate(special.ndtri, torch.cat([small, 1 - small, torch.linspace(-0.5, 1.5, 201, dtype=dtype)]))


@pytest.mark.parametrize("name", POLYNOMIALS)
def test_polynomials_of_mixed_degrees(name):
    x = torch.cat([torch.linspace(-2, 2, 17), torch.randn(20), torch.tensor([torch.nan])]).double()
    degrees = torch.tensor([-1, 0, 1, 2, 2.5, 3, 8, 17, 18, 41]).double()
    assert_accurate(getattr(special, name), x, degrees[:, None], absolute=1, factor=100)


@pytest.mark.parametrize("dtype", [torch.float16, *TOLERANCES])
def test_frexp_is_exact(dtype):
    tiny = torch.finfo(dtype).tiny
    x = torch.cat([SIZES.to(dtype), torch.tensor([-0.0, -3, tiny, tiny / 64], dtype=dtype)])
    torch.testing.assert_close(compiled(torch.frexp)(x), torch.frexp(x), rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("dtype", TOLERANCES)
def test_powers_of_two_are_exact_and_take_sizes_that_vary(dtype, plans):
    run = compiled(lambda n: (n.exp2(), n.exp2().log2()), dynamic=True)
    for count in (1200, 1100):
        n = torch.arange(-count, count).to(dtype)
        torch.testing.assert_close(run(n), (n.exp2(), n.exp2().log2()), rtol=0, atol=0)
    assert len(plans) == 1


@pytest.mark.parametrize(
    ("name", "points"),
    [("legendre_polynomial_p", [1, -1]), ("laguerre_polynomial_l", [0]), ("chebyshev_polynomial_t", [1, -1])],
)
def test_a_huge_degree_takes_no_steps_where_eager_takes_none(name, points):
    degrees = torch.tensor([[1e12], [1e12 + 1]], dtype=torch.float64)
    assert_accurate(getattr(special, name), torch.tensor(points).double(), degrees)
