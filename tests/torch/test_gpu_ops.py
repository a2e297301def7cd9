"""The ops that only tensors on GPUs trace to, called on tensors of the CPU and held against formulas in float64."""

import math

import pytest
import torch
import torch.nn.functional as F
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils.checkpoint import checkpoint

from against_eager import compiled, leaf, outcome, significant_strides
from steppe.torch import _attention_op
from steppe.torch._decompositions import decompositions

aten = torch.ops.aten

# Each takes query, key, value, bias, dropout, causality and scale.
FORMS = {
    "flash": lambda q, k, v, _, *rest, scale: aten._scaled_dot_product_flash_attention(q, k, v, *rest, scale=scale),
    "efficient": lambda *x, scale: aten._scaled_dot_product_efficient_attention(*x[:4], True, *x[4:], scale=scale),
    "cudnn": lambda *x, scale: aten._scaled_dot_product_cudnn_attention(*x[:4], True, *x[4:], scale=scale),
    "overrideable": aten._scaled_dot_product_fused_attention_overrideable,
}


def in_float64(function, *arguments):
    def widened(*tensors):
        return function(*(x.double() if x is not None else x for x in tensors))

    return outcome(widened, arguments)


def assert_follows(function, formula, *arguments, tolerance=2e-5, **options):
    got, want = outcome(compiled(function, **options), arguments), in_float64(formula, *arguments)
    for part in ("results", "gradients", "arguments"):
        torch.testing.assert_close(got[part], want[part], rtol=tolerance, atol=tolerance, check_dtype=False)


def attention_formula(query, key, value, bias=None, diagonal=None, scale=None):
    """Gives the logsumexp too."""
    key, value = (x.repeat_interleave(query.shape[1] // x.shape[1], 1) for x in (key, value))
    scores = torch.einsum("bhqd,bhkd->bhqk", query, key) * (scale or 1 / math.sqrt(query.shape[3]))
    terms = (scores if bias is None else scores + bias).exp()
    terms = terms if diagonal is None else terms.tril(diagonal)
    totals = terms.sum(3, keepdim=True)
    is_empty = totals == 0
    return (terms / (totals + is_empty)) @ value, totals.log().masked_fill(is_empty, math.inf).squeeze(3).detach()


def operands(queries=5, keys=7, key_heads=2, width=8, dtype=torch.float32):
    shapes = [(queries, 4, 8), (keys, key_heads, 8), (keys, key_heads, width)]
    return [torch.randn(2, *shape).to(dtype).transpose(1, 2).requires_grad_() for shape in shapes]


@pytest.mark.usefixtures("without_aot_autograd")
@pytest.mark.parametrize(
    ("queries", "keys", "is_causal"), [(5, 7, False), (5, 7, True), (7, 4, True), (520, 520, True)]
)
@pytest.mark.parametrize("form", FORMS)
def test_attention_with_shared_keys_and_each_causal_corner(form, queries, keys, is_causal):
    def attend(*x):
        output, log_total = FORMS[form](*x, None, 0.0, is_causal, scale=0.3)[:2]
        return output, log_total.flatten(2)[..., :queries]

    diagonal = (keys - queries if form == "flash" else 0) if is_causal else None
    assert_follows(attend, lambda *x: attention_formula(*x, None, diagonal, 0.3), *operands(queries, keys))


@pytest.mark.parametrize("shape", [(2, 4, 5, 7), (1, 4, 1, 7), (5, 7)])
@pytest.mark.parametrize("form", ["efficient", "cudnn", "overrideable"])
def test_attention_with_a_bias_and_narrower_values(form, shape):
    bias = torch.randn(shape).masked_fill(torch.rand(shape) < 0.3, -math.inf)
    bias[..., 0] = -math.inf
    assert_follows(
        lambda *x: FORMS[form](*x, 0.0, True, scale=None)[0],
        lambda *x: attention_formula(*x, 0)[0],
        *operands(width=3),
        bias.requires_grad_(form != "cudnn"),
    )


@pytest.mark.parametrize("width", [3, 8])
@pytest.mark.parametrize("form", FORMS)
def test_attention_gives_the_shapes_and_strides_that_pytorch_promises(form, width):
    def attend(*x):
        return FORMS[form](*x, None, 0.0, False, scale=None)

    def looks(results):
        return [(x.dtype, x.shape, significant_strides(x)) if torch.is_tensor(x) else x for x in results]

    given = [x.detach() for x in operands(width=width, dtype=torch.bfloat16)]
    got = compiled(attend)(*given)
    assert looks(got) == looks(attend(*(x.to("meta") for x in given)))
    want, _ = attention_formula(*(x.double() for x in given))
    # The weights and the result are each rounded once.
    torch.testing.assert_close(got[0].double(), want, rtol=2**-8, atol=2**-8 * float(given[2].abs().max()))


@pytest.mark.parametrize("form", FORMS)
def test_attention_with_lengths_that_vary(form, plans):
    def attend(*x):
        return FORMS[form](*x, None, 0.0, True, scale=None)[0]

    counts = []
    for queries, keys in [(35, 41), (37, 45), (70, 75)]:
        diagonal = keys - queries if form == "flash" else 0
        formula = lambda *x, diagonal=diagonal: attention_formula(*x, None, diagonal)[0]  # noqa: E731
        assert_follows(attend, formula, *operands(queries, keys), dynamic=True)
        counts.append(len(plans))
    assert counts[0] == counts[1]


@pytest.mark.parametrize("form", FORMS)
def test_checkpointed_attention_is_no_random_op(form):
    def attend(*x):
        return FORMS[form](*x, None, 0.0, False, scale=None)[0].sin()

    assert_follows(
        lambda *x: checkpoint(attend, *x, use_reentrant=False), lambda *x: attention_formula(*x)[0].sin(), *operands()
    )


@pytest.mark.parametrize("form", FORMS)
def test_attention_with_dropout_is_reported(form):
    attend = compiled(lambda *x: FORMS[form](*x, None, 0.1, False, scale=None)[0])
    with pytest.raises(Exception, match=rf'aten._scaled_dot_product_\w*{form}.* fallback="error" forbids'):
        attend(*operands())


@pytest.mark.parametrize("diagonal", [None, 0, -2])
def test_attention_as_a_fallback(diagonal):
    given, grad = [*operands(width=3), leaf(4, 1, 7)], torch.randn(2, 4, 5, 3)
    want = attention_formula(*(x.double() for x in given), diagonal)
    with torch.no_grad():
        got = _attention_op.attention(*given, diagonal, None)
        gradients = _attention_op.attention_backward(grad, *got, *given, diagonal, None)
    torch.testing.assert_close(got, tuple(x.float() for x in want))
    torch.testing.assert_close(gradients, list(torch.autograd.grad(want[0], given, grad.double())))


@pytest.mark.parametrize("eps", [None, 0.1])
def test_rms_norm(eps):
    def formula(x, weight):
        return x / (x.square().mean((1, 2), keepdim=True) + (eps or 2**-23)).sqrt() * weight

    def both_passes(x, weight, grad):
        y, factor = aten._fused_rms_norm(x, [3, 5], weight, eps)
        return y, *aten._fused_rms_norm_backward(grad, x, [3, 5], factor, weight, [True, True])

    x, weight, grad = leaf(4, 3, 5), leaf(3, 5), torch.randn(4, 3, 5)
    want = formula(x.double(), weight.double())
    with torch.no_grad():
        got = compiled(both_passes)(x, weight, grad)
    torch.testing.assert_close(got, (want.float(), *torch.autograd.grad(want, (x, weight), grad.double())))


@pytest.mark.parametrize("is_training", [False, True])
def test_cudnn_batch_norm(is_training):
    def formula(x, weight, bias, center, variance):
        return F.batch_norm(x, center, variance, weight, bias, is_training, 0.2, 0.01)

    given = leaf(4, 3, 2, 5), leaf(3), leaf(3), torch.randn(3), torch.rand(3) + 0.5
    got = outcome(compiled(lambda *x: aten.cudnn_batch_norm(*x, is_training, 0.2, 0.01)[0]), given)
    want = outcome(formula, [x.detach().double().requires_grad_(x.requires_grad) for x in given])
    torch.testing.assert_close(got, want, rtol=2e-5, atol=2e-5, check_dtype=False)


@pytest.mark.parametrize("dynamic", [False, True])
def test_cudnn_grid_sampler(dynamic):
    def formula(x, grid):
        return F.grid_sample(x, grid, "bilinear", "zeros", align_corners=True)

    assert_follows(aten.cudnn_grid_sampler, formula, leaf(2, 3, 5, 6), leaf(2, 4, 7, 2), dynamic=dynamic)


def test_cudnn_convolutions():
    """PyTorch traces these only by running them, so their decompositions stand in."""
    plain, transposed = (
        decompositions()[op.default] for op in (aten.cudnn_convolution, aten.cudnn_convolution_transpose)
    )
    x, weight, flags = torch.randn(2, 4, 9, 8), torch.randn(4, 2, 3, 2), (False, False, False)
    window = {"padding": [1, 0], "stride": [2, 3], "dilation": [1, 2], "groups": 2}
    torch.testing.assert_close(plain(x, weight, *window.values(), *flags), F.conv2d(x, weight, **window))
    torch.testing.assert_close(
        transposed(x, weight, [1, 0], [0, 1], [2, 3], [1, 2], 2, *flags),
        F.conv_transpose2d(x, weight, output_padding=[0, 1], **window),
    )


def test_fused_dropout_keeps_its_share_and_scales_it():
    def both_passes(x):
        y, mask = aten._fused_dropout(x, 0.8)
        return y, mask, aten._masked_scale(x, mask, 1.25)

    x = torch.randn(10000)
    y, mask, scaled = compiled(both_passes)(x)
    assert mask.dtype == torch.uint8
    assert mask.float().mean() == pytest.approx(0.8, abs=0.02)
    torch.testing.assert_close([y, scaled], [x * mask / 0.8] * 2)


@pytest.mark.parametrize("has_bias", [False, True])
@pytest.mark.parametrize("results", [slice(0, 1), slice(1, 2), slice(0, 2)])
def test_fused_lstm_cell(has_bias, results):
    def fused(x, hidden, cell, on_x, on_hidden, *biases):
        return aten._thnn_fused_lstm_cell(x @ on_x.T, hidden @ on_hidden.T, cell, *biases)[results]

    def formula(x, hidden, cell, *parameters):
        return torch.lstm_cell(x, (hidden, cell), *parameters)[results]

    biases = [leaf(12), leaf(12)] if has_bias else []
    assert_follows(fused, formula, leaf(2, 5), leaf(2, 3), leaf(2, 3), leaf(12, 5), leaf(12, 3), *biases)


@pytest.mark.parametrize("has_bias", [False, True])
def test_fused_gru_cell(has_bias):
    def fused(x, hidden, on_x, on_hidden, *biases):
        return aten._thnn_fused_gru_cell(x @ on_x.T, hidden @ on_hidden.T, hidden, *biases)[0]

    biases = [leaf(9), leaf(9)] if has_bias else []
    assert_follows(fused, torch.gru_cell, leaf(2, 5), leaf(2, 3), leaf(9, 5), leaf(9, 3), *biases)


def test_a_product_with_a_wider_result():
    a, b = torch.randn(5, 64).half(), torch.randn(64, 3).half()
    run = compiled(lambda a, b: [torch.mm(a, b, torch.float32), torch.addmm(b[:5], a, b, torch.float32, beta=2)])
    want = a.double() @ b.double()
    torch.testing.assert_close(run(a, b), [want.float(), (want + 2 * b[:5]).float()])


def test_logspace_in_float32():
    """The meta device stands for a GPU, and the traced ops then run on the CPU."""
    logspace = decompositions()[aten.logspace.default]
    module = make_fx(lambda: logspace(-2, 3, 9, 2.0, device=torch.device("meta")))()
    for node in module.graph.nodes:
        if "device" in node.kwargs:
            node.update_kwarg("device", "cpu")
    module.recompile()
    torch.testing.assert_close(module(), torch.logspace(-2, 3, 9, 2.0, dtype=torch.float64).float())
