"""Python numbers that a tensor's type cannot hold, and exponents that change."""

import pytest
import torch
import torch.nn.functional as F

from against_eager import compiled

FIRST = torch.tensor([0])
FUNCTIONS = {
    "upper bounds": lambda x, k: [x.clamp(3, k), x.clamp_max(k), *torch._foreach_minimum([x], k)],
    "lower bounds": lambda x, k: [x.clamp(min=k), x.clamp_min(k), F.hardtanh(x, k, 400)],
    "masked_fill": lambda x, k: x.masked_fill(x > 50, k),
    "where": lambda x, k: torch.where(x > 50, x, k),
    "threshold": lambda x, k: F.threshold(x, k, 1),
    "full": torch.full_like,
    "index_fill": lambda x, k: x.index_fill(0, FIRST, k),
    "scatter": lambda x, k: x.scatter(0, FIRST, k),
    "power": lambda x, k: x**k,
    "wrapping": lambda x, k: [x + k, x * k],
}


def result_or_error(function, *arguments):
    try:
        return function(*arguments)
    except RuntimeError:
        return torch.tensor(torch.nan)


@pytest.mark.parametrize("dynamic", [False, None])
@pytest.mark.parametrize("dtype", [torch.uint8, torch.int8])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_number_past_the_type_is_ignored_wrapped_or_refused_as_in_eager(name, dtype, dynamic):
    x, function = torch.tensor([0, 5, 100], dtype=dtype), FUNCTIONS[name]
    run = compiled(lambda x, k: function(x, k), dynamic=dynamic)
    for k in (7, 9, -300, -2, 200, 300):
        torch.testing.assert_close(result_or_error(run, x, k), result_or_error(function, x, k), equal_nan=True)


@pytest.mark.parametrize("exponents", [(5, 6, 3, 2, -1, -2), (0.3, 0.7, 0.5, -0.5, 3.0)])
def test_a_changing_exponent_keeps_the_special_cases(exponents):
    x, run = torch.tensor([259, 295, -torch.inf, -0.0]), compiled(lambda x, k: x**k)
    for turn, k in enumerate(exponents):
        tolerance = 1e-6 if turn < 2 or k == -0.5 else 0
        torch.testing.assert_close(run(x, k), x**k, rtol=tolerance, atol=0, equal_nan=True)
