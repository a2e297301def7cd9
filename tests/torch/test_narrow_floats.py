"""Where float16 and bfloat16 round: beside a single number, and in long sums."""

import pytest
import torch
import torch.nn.functional as F

from against_eager import compiled

aten = torch.ops.aten
pytestmark = pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])


def everyday_values(dtype):
    """All in a range, so one equals each rounded number. They fill whole vectors, as eager's tails round otherwise."""
    x = torch.arange(1 << 16).to(torch.int16).view(dtype)
    x = x[(x.abs() >= 1 / 128) & (x.abs() < 32)]
    return x, x[torch.randperm(len(x))]


def assert_same_bits(got, want):
    torch.testing.assert_close(got, want, rtol=0, atol=0, equal_nan=True)


def updated(x, update):
    x = x.clone()
    update(x)
    return x


def with_a_number(x, y, s):
    return {
        "sum": (x + s, x - s, s - x, updated(x, lambda x: x.sub_(s)), x + 2049),
        "product": (x * s, torch.mul(s, x), x / s, s / x, torch.div(s, x), updated(x, lambda x: x.mul_(s)), x * 2049),
        "quotient": (x // s, torch.floor_divide(s, x), x.div(s, rounding_mode="trunc"), x // y),
        "truncated quotient": x.div(y, rounding_mode="trunc"),
        "rest": (x % s, torch.remainder(s, x), x.fmod(s)),
        "alpha": (x.add(y, alpha=s), x.sub(y, alpha=s), torch.rsub(x, 1.3, alpha=s)),
        "comparison": (x == s, x > s, x <= s),
        "choice": (x.clamp(-s, s), torch.where(y > 0, x, s), x.masked_fill(y > 0, s), F.threshold(x, s, 1.3)),
        "activation": (F.leaky_relu(x, s), F.hardtanh(x, -s, s), F.hardshrink(x, s)),
        "gradient": (aten.threshold_backward(y, x, s), aten.hardshrink_backward(y, x, s)),
        "list": (torch._foreach_add([x], s), torch._foreach_mul([x], s), torch._foreach_div([x], [s])),
        "list in place": [updated(x, lambda x, op=op: op([x], s)) for op in (torch._foreach_mul_, torch._foreach_div_)],
    }


@pytest.mark.parametrize("number", [0.1, 0.3])
def test_a_number_rounds_as_in_eager(dtype, number):
    x, y = everyday_values(dtype)
    assert_same_bits(compiled(with_a_number)(x, y, number), with_a_number(x, y, number))


def test_a_tensor_without_dimensions_rounds_as_in_eager(dtype):
    def function(x, s):
        return x - s, s - x, x * s, s * x, x / s, s / x, x // s, s // x, x % s, x == s

    x = everyday_values(dtype)[0]
    for wide in (torch.float32, torch.float64):
        s = torch.tensor(0.3, dtype=wide)
        assert_same_bits(compiled(function)(x, s), function(x, s))


@pytest.mark.parametrize("has_dimensions", [False, True])
def test_a_changing_number_rounds_as_in_eager(dtype, has_dimensions):
    def function(x, s):
        return x - s, x + 2 * s, x * s, x / s, x == s, x > s * 1.0001

    run = compiled(function)
    for call, s in enumerate((0.1, 0.3, 1.3, 1.7)):
        x = everyday_values(dtype)[0] if has_dimensions else torch.tensor(s, dtype=dtype)
        with torch.compiler.set_stance("fail_on_recompile" if call > 1 else "default"):
            assert_same_bits(run(x, s), function(x, s))


def test_a_number_rounds_as_in_eager_where_the_last_place_may_differ(dtype):
    def function(x, y, s):
        return {
            "power": (x.abs() ** s, s**x, x**3, x**-2),
            "lerp": (x.lerp(y, s), x.lerp(y, torch.tensor(s)), torch._foreach_lerp([x], [y], s)),
            "value": (x.addcmul(y, y, value=s), x.addcdiv(x, y, value=s)),
            "value in place": [updated(x, lambda z: z.addcmul_(y, y, value=s).addcdiv_(x, y, value=s))],
            "other": (x.logit(s), x.logaddexp(torch.tensor(s)), F.elu(x, s), F.softplus(x, s)),
        }

    x, y = everyday_values(dtype)
    got, want = (run(x, y, 0.3) for run in (compiled(function), function))
    for name in want:
        for i, (result, wanted) in enumerate(zip(got[name], want[name], strict=True)):
            result, wanted = (torch.stack(z) if isinstance(z, list | tuple) else z for z in (result, wanted))
            # A number with the wrong digits changes at least one result in twenty, and a fused product only ties.
            assert (result != wanted).float().mean() < 0.005, f"{name} {i}"


def test_a_scaled_product_does_not_overflow_on_its_way(dtype):
    x, y = torch.zeros(64, dtype=dtype), torch.full((64,), 301.0, dtype=dtype)
    function = lambda x, y: x.clone().addcmul_(y, y, value=0.001)  # noqa: E731
    assert_same_bits(compiled(function)(x, y), function(x, y))


def test_dropout_scales_both_passes_as_in_eager(dtype):
    x, results = everyday_values(dtype)[0].requires_grad_(), []
    for run in (F.dropout, compiled(F.dropout)):
        torch.manual_seed(1)
        y = run(x, 0.1)
        results.append((y, torch.autograd.grad(y, x, x)))
    assert_same_bits(*results)


# Beyond where sums of ones stop growing in either type, and exact in both.
COUNT = 4096


def test_scatters_accumulate_in_float32(dtype):
    def function(x, rows, ones):
        places = rows[:, None].expand(-1, 3)
        return {
            "index_add": x.index_add(0, rows, ones),
            "in place": x.clone().index_add_(0, rows, ones / 2, alpha=2),
            "index_put": x.index_put((rows,), ones, accumulate=True),
            "put": x.put(places + torch.arange(3), ones, accumulate=True),
            "scatter_add": x.scatter_add(0, places, ones),
            "scatter": x.scatter(0, places, 1.0, reduce="add"),
            "scatter_reduce": x.scatter_reduce(0, places, ones, "sum", include_self=False),
            "cumsum": ones.cumsum(0)[-1:],
        }

    x, rows, ones = torch.zeros(1, 3, dtype=dtype), torch.zeros(COUNT, dtype=torch.long), torch.ones(COUNT, 3).to(dtype)
    results = compiled(function)(x, rows, ones)
    assert {name: result.tolist() for name, result in results.items()} == {name: [[COUNT] * 3] for name in results}


def test_scattered_means_and_products_round_once(dtype):
    def function(x, rows, values, reduce):
        return (
            x.index_reduce(0, rows, values, reduce, include_self=False),
            x.scatter_reduce(0, rows, values, reduce, include_self=False),
        )

    x, rows = torch.zeros(1, dtype=dtype), torch.zeros(COUNT, dtype=torch.long)
    # Their sum is too large for float16.
    values = torch.tensor([20.0, 40.0], dtype=dtype).repeat(COUNT // 2)
    assert [result.item() for result in compiled(function)(x, rows, values, "mean")] == [30, 30]
    factors = torch.tensor([1 + 2**-7, 1 - 2**-7], dtype=dtype).repeat(COUNT // 2)
    for result in compiled(function)(x, rows, factors, "prod"):
        assert_same_bits(result, factors.double().prod(0, keepdim=True).to(dtype))


READERS = {
    "embedding": lambda x, rows: F.embedding(rows, x),
    "gather": lambda x, rows: x.gather(0, rows[:, None]),
    "index": lambda x, rows: x[rows],
    "index_select": lambda x, rows: x.index_select(0, rows),
    "take": lambda x, rows: x.take(rows),
    "grid_sample": lambda x, _: F.grid_sample(x[None, None], x.new_zeros(1, 64, 64, 2), align_corners=False),
    "interpolate": lambda x, _: F.interpolate(x[None, None], (64, 64)),
    "padding": lambda x, _: F.pad(x[None], (0, COUNT - 1), "replicate"),
}


@pytest.mark.parametrize("name", READERS)
def test_the_gradient_of_many_reads_accumulates_in_float32(dtype, name):
    x = torch.ones(1, 1, dtype=dtype, requires_grad=True)
    y = compiled(READERS[name])(x, torch.zeros(COUNT, dtype=torch.long))
    assert torch.autograd.grad(y, x, torch.ones_like(y))[0].item() == COUNT


@pytest.mark.parametrize("function", [lambda x: x.unfold(0, 64, 1) * 1, lambda x: F.max_pool1d(x[None], 64, 1)])
def test_the_gradient_of_overlapping_windows_accumulates_in_float32(dtype, function):
    x = (-torch.arange(-63, 64).abs()).to(dtype).requires_grad_()
    y = compiled(function)(x)
    grad = torch.full_like(y, 1 + 2**-7)
    assert torch.autograd.grad(y, x, grad)[0][63].item() == 64 * (1 + 2**-7)
