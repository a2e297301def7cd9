"""The contract with torch.compile: options, strides, aliases, mutation, fallbacks, random numbers and errors."""

import json
import re
import threading
import warnings
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from torch.utils.checkpoint import checkpoint

import steppe
from against_eager import assert_matches_eager, compiled, explanation, kernel_count, leaf
from steppe.torch import FallbackWarning, _part


def lenient(function):
    return torch.compile(function, backend="steppe")


@pytest.mark.parametrize("mode", torch._inductor.list_mode_options())
def test_takes_each_of_pytorchs_modes(mode):
    assert torch.compile(lambda x: x + 1, backend="steppe", mode=mode)(torch.zeros(2)).tolist() == [1, 1]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"mode": "fast"}, "mode is 'fast', expected 'default', "),
        ({"options": {"frozen": True}}, "'frozen', expected 'algorithms', 'fallback', 'freeze', 'device' or 'tune'"),
        ({"options": {"fallback": "no"}}, "'fallback' is 'no', expected 'warn' or 'error'"),
    ],
)
def test_names_a_bad_option(keywords, message):
    with pytest.raises(Exception, match=message):
        torch.compile(lambda x: x + 1, backend="steppe", **keywords)(torch.zeros(2))


LAYOUTS = {
    "transposed": lambda x: x.permute(2, 0, 3, 1),
    "channels last": lambda x: x.contiguous(memory_format=torch.channels_last),
    "sliced": lambda x: x[1:, ::2, 1:-1, 3:],
    "expanded": lambda x: x[:, :1].expand(-1, 4, -1, -1),
    "overlapping": lambda x: x[0].unfold(2, 4, 1),
    "empty": lambda x: x[:0],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_reads_any_strides_in_place(layout):
    x = LAYOUTS[layout](torch.randn(3, 5, 6, 19))
    assert_matches_eager(lambda x: (x.sin() * 2, x.sum(1)), x)
    assert kernel_count(explanation(lambda x: x.sin() * 2, x)) == int(x.numel() > 0)


def test_an_offset_may_change_without_a_new_trace():
    x, function = torch.arange(40.0), compiled(lambda x: (x * 2, x[1:]))
    for start in (0, 3):
        doubled, tail = function(x[start : start + 20])
        assert doubled.equal(x[start : start + 20] * 2)
        assert tail.data_ptr() == x[start + 1 :].data_ptr()


def test_results_that_are_views_share_memory():
    def function(x):
        y = x + 1
        return y, y.t(), y[1], y[0].expand(5, -1), x.view(-1)

    x = torch.randn(3, 4)
    y, *views, of_input = compiled(function)(x)
    y.zero_()
    assert not any(view.any() for view in views)
    assert of_input.data_ptr() == x.data_ptr()
    assert_matches_eager(function, leaf(3, 4))


def test_a_large_result_outlives_its_function_and_is_not_reused():
    function = compiled(lambda x: x + 1)
    results = [function(torch.full((300, 1000), float(i))) for i in range(3)]
    torch.compiler.reset()
    assert [result.unique().item() for result in results] == [1, 2, 3]


def test_a_large_result_is_reused_only_when_nothing_can_see_it():
    function, x = compiled(lambda x: x + 1), torch.zeros(301, 1000)
    address = function(x).data_ptr()
    storage = function(x).untyped_storage()
    assert storage.data_ptr() == address
    array = function(x).numpy()
    function(x).share_memory_()
    later = [function(x + 5) for _ in range(4)]
    assert not {address, array.ctypes.data} & {result.data_ptr() for result in later}
    assert not any(result.is_shared() for result in later)
    assert later[0].resize_(400, 1000)[:301].eq(6).all()


def swap(x, y):
    kept = x.clone()
    x.copy_(y)
    y.copy_(kept)


def write_through_views(x, y):
    x[1:, ::2].mul_(2)
    x.diagonal().zero_()
    y.t()[0] = x[2]
    return x + y


MUTATIONS = [
    lambda x, y: x.add_(y),
    lambda x, y: y + x.t().mul_(3),
    lambda x, y: x.add_(x.flip(0)),
    swap,
    write_through_views,
]


@pytest.mark.parametrize("function", MUTATIONS)
def test_mutates_as_eager_does(function):
    assert_matches_eager(function, torch.randn(37, 37), torch.randn(37, 37).t())
    assert_matches_eager(function, torch.randn(37, 74)[:, ::2], torch.randn(37, 37))


def test_an_update_is_made_in_place():
    text = explanation(lambda x, y: x.add_(y, alpha=0.1).shape, torch.randn(100, 100), torch.randn(100, 100))
    assert kernel_count(text) == 1
    assert "temporary memory 0 B" in text


def test_an_update_reads_an_overlapping_argument_first():
    function = compiled(lambda x, y: x.add_(y * 2))
    function(torch.zeros(99), torch.zeros(99))
    base = torch.arange(100.0)
    function(base[1:], base[:-1])
    assert base[1:].equal(torch.arange(1, 100.0) + 2 * torch.arange(99.0))


def test_a_mutation_waits_for_an_eager_reader():
    def function(x):
        y = torch.special.airy_ai(x.abs() + 1) + x
        z = torch.special.airy_ai(y.abs() * x.abs())
        x.zero_()
        return z

    with pytest.warns(FallbackWarning):
        assert_matches_eager(function, torch.randn(50), compiler=lenient, tolerance=1e-3)


def twice_lacking(x):
    return torch.special.airy_ai(torch.special.airy_ai(x * 2).abs()) + 1


def test_warns_once_of_an_op_that_it_lacks_and_explains_it():
    function, x = lenient(twice_lacking), torch.rand(5) + 1
    with warnings.catch_warnings(record=True, action="always", category=FallbackWarning) as caught:
        for size in (5, 5, 4):
            torch.testing.assert_close(function(x[:size]), twice_lacking(x[:size]))
    line = f"{__file__}:{twice_lacking.__code__.co_firstlineno + 1}"
    expected = f"aten.special_airy_ai at {line} (twice_lacking), which Steppe lacks, runs in eager PyTorch"
    assert [str(warning.message) for warning in caught if warning.category is FallbackWarning] == [expected]
    assert steppe.torch.explain(function, x).count(f"fallback: {expected}") == 2


def test_a_fallback_can_be_an_error():
    with pytest.raises(Exception, match=r'aten.special_airy_ai at .* which fallback="error" forbids'):
        compiled(twice_lacking)(torch.rand(5))


@torch.library.custom_op("steppe_test::double_", mutates_args=["x"])
def double_(x: torch.Tensor) -> None:
    x.mul_(2)


def test_a_custom_op_runs_between_parts():
    def function(x):
        y = x + 1
        double_(y)
        double_(x)
        return y + x

    with pytest.warns(FallbackWarning, match="steppe_test.double_"):
        assert_matches_eager(function, torch.randn(4), compiler=lenient)


def test_sizes_that_depend_on_data():
    def function(x):
        chosen = (x * 2)[x > 0]
        return chosen.cumsum(0) / chosen.shape[0], x * x.sum().item()

    run, inputs = compiled(function), torch.randn(3, 20)
    torch.testing.assert_close([run(x) for x in inputs], [function(x) for x in inputs])


def test_views_whose_sizes_depend_on_data():
    for cuts in ([1, 4], [2, 2]):
        assert_matches_eager(
            lambda x, cuts: [y * 2 for y in (x + 1).tensor_split(cuts)], torch.randn(6), torch.tensor(cuts)
        )


def test_a_graph_break():
    def function(x):
        y = x.tanh()
        return y * 2 if y.sum() > 0 else y - 1

    assert_matches_eager(function, leaf(9), compiler=lenient)


def test_control_flow_is_compiled():
    def function(x):
        y = torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,))
        return torch.while_loop(lambda i, y: i < 3, lambda i, y: (i + 1, y * 2), (torch.tensor(0), y))[1]

    for sign in (1, -1):
        assert_matches_eager(function, sign * torch.ones(5))


def noisy(x):
    y = F.dropout(x * 2, 0.3) + torch.rand_like(x) * torch.randn(x.shape[-1])
    y = y + torch.empty_like(x).uniform_(-1, 1) + torch.randint(5, x.shape)
    y = y + torch.bernoulli(x.detach(), 0.5) + 2 * torch.empty_like(x).bernoulli_(0.5)
    return F.dropout2d(y, 0.5).sum(0)


@pytest.mark.parametrize("layout", ["channels last", "sliced"])
def test_random_ops_draw_what_eager_draws_without_cutting_the_graph(layout):
    x = LAYOUTS[layout](torch.randn(3, 5, 6, 19))
    assert_matches_eager(noisy, x.clone().requires_grad_())
    text = explanation(noisy, x)
    assert "random numbers: aten.rand_like" in text
    assert len(re.findall(r"kernels? for", text)) == 1


def test_a_draw_that_depends_on_data():
    assert_matches_eager(lambda x: torch.bernoulli(x.sigmoid()) + torch.multinomial(x.softmax(0), 1), torch.randn(50))


def test_checkpointing_draws_the_same_again():
    def block(x, w):
        return F.dropout((x @ w).sin(), 0.5).tanh()

    assert_matches_eager(lambda x, w: checkpoint(block, x, w, use_reentrant=False) * 2, leaf(6, 8), leaf(8, 8))


def test_autocast():
    def function(x, w, kernel):
        with torch.autocast("cpu", torch.bfloat16):
            y = F.conv2d(x, kernel, padding=1).relu()
            return y, F.linear(y, w).softmax(-1)

    assert_matches_eager(
        function,
        leaf(2, 3, 8, 8),
        *((torch.randn(shape) / 4).requires_grad_() for shape in [(5, 8), (4, 3, 3, 3)]),
        tolerance=0.05,
    )


def test_per_sample_gradients():
    def loss(w, x, target):
        return F.cross_entropy(F.max_pool2d(F.conv2d(x[None], w).relu(), 2).flatten(1), target[None])

    function = torch.func.vmap(torch.func.grad(loss), (None, 0, 0))
    assert_matches_eager(function, torch.randn(4, 2, 3, 3), torch.randn(7, 2, 6, 6), torch.randint(16, (7,)))


BAD_DATA = {
    "index": lambda x, i: x[i],
    "index_put": lambda x, i: x.index_put((i,), x[0]),
    "embedding": lambda x, i: F.embedding(i, x),
    "gather": lambda x, i: x.gather(0, i[:, None]),
    "scatter": lambda x, i: x.scatter(0, i[:, None], 1.0),
    "cross_entropy": lambda x, i: F.cross_entropy(x[:2], i),
    "division": lambda x, i: i // (i - 7),
    "probability": lambda x, i: F.binary_cross_entropy(i / 4, x[0, :2].sigmoid()),
}


@pytest.mark.parametrize("name", BAD_DATA)
def test_bad_data_raises_eagers_error_and_names_the_line(name):
    function, x = compiled(BAD_DATA[name]), torch.randn(5, 5)
    good, bad = torch.tensor([0, 4]), torch.tensor([1, 7])
    with pytest.raises((IndexError, RuntimeError)) as eager:
        BAD_DATA[name](x, bad)
    with pytest.raises(eager.type, match=f"at {__file__}"):
        function(x, bad)
    torch.testing.assert_close(function(x, good), BAD_DATA[name](x, good))


def test_inverting_a_singular_matrix_raises_eagers_error():
    function = compiled(torch.linalg.inv)
    torch.testing.assert_close(function(2 * torch.eye(3)), torch.eye(3) / 2)
    with pytest.raises(torch.linalg.LinAlgError, match="diagonal element 2 is zero"):
        function(torch.ones(3, 3))


def test_a_check_that_the_ranges_decide_costs_nothing():
    text = explanation(lambda x: x[torch.arange(50).clamp(max=9)], torch.randn(10))
    assert "reducing" not in text


def test_floats_that_do_not_fit_convert_as_in_eager():
    x = torch.tensor([float("nan"), float("inf"), -1.5, 300.7, 3e9, -3e9, 1e30])
    assert_matches_eager(
        lambda x: [x.to(t) for t in (torch.uint8, torch.int8, torch.int32, torch.int64, torch.bool)], x
    )


def test_a_long_sum_keeps_its_digits():
    x = torch.full((3_000_001, 3), 0.1)
    torch.testing.assert_close(compiled(lambda x: (x.sum(0), x.mean()))(x), (x.sum(0), x.mean()), rtol=5e-5, atol=0)


@pytest.mark.parametrize(
    ("function", "shape"),
    [
        (lambda x: F.interpolate(x, scale_factor=(1.3, 1.5)), (1, 1, 3, 4)),
        (lambda x: F.interpolate(x, (1, 1), mode="bilinear"), (1, 2, 5, 4)),
        (lambda x: F.interpolate(x, (1, 1), mode="bilinear", align_corners=True), (1, 2, 5, 4)),
        (lambda x: F.interpolate(x, scale_factor=0.6, mode="bicubic"), (1, 2, 16, 23)),
        (lambda x: F.max_pool2d(x, 1, 2, ceil_mode=True), (1, 1, 6, 7)),
    ],
)
def test_what_other_compilers_got_wrong(function, shape):
    assert_matches_eager(function, leaf(*shape))


@pytest.mark.parametrize("mode", ["nearest", "bilinear", "bicubic"])
def test_resizing_to_nothing_is_an_error(mode):
    def function(x):
        return F.interpolate(x, (0, 3), mode=mode)

    # Dynamo meets it first, and words it in its own way.
    for run in (function, lenient(function)):
        with pytest.raises(RuntimeError):
            run(torch.randn(1, 1, 4, 4))


def test_explain_gives_the_line_of_each_kernel_forward_and_backward():
    def function(x, w):
        return (x @ w).relu().sum()

    run = compiled(function)
    text = steppe.torch.explain(lambda: run(torch.randn(8, 8), leaf(8, 8)).backward())
    forward, backward = text.split("backward graph")
    origin = f"from        {__file__}:{function.__code__.co_firstlineno + 1} (function)"
    assert forward.count(origin) == kernel_count(forward) > 0
    assert "aten.threshold_backward" in backward
    assert origin in backward


def test_explain_charges_time_to_lines_and_to_fallbacks():
    def function(x):
        y = x @ x
        return torch.special.airy_ai(y[0, :3].abs())

    run, x = lenient(function), torch.rand(700, 700)
    with pytest.warns(FallbackWarning):
        run(x)
    report = json.loads(steppe.torch.explain(run, x).json)
    first = function.__code__.co_firstlineno
    assert {spot["place"] for spot in report["hotspots"]} == {f"{__file__}:{first + i} (function)" for i in (1, 2)}
    (outside,) = report["outside"]
    assert "airy_ai" in outside["text"]
    assert outside["seconds"] > 0


@pytest.mark.parametrize("how", [{"mode": "max-autotune"}, {"options": {"tune": 0.6}}])
def test_tuning_covers_forward_and_backward_for_the_first_shapes(how, monkeypatch, capfd, tmp_path):
    monkeypatch.setenv("STEPPE_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("STEPPE_TUNE", "0.6" if "mode" in how else "0")
    monkeypatch.setenv("STEPPE_LOG", "1")
    run, w = torch.compile(lambda x, w: x @ w, backend="steppe", dynamic=True, **how), leaf(200, 150)
    for rows in (300, 310):
        x = torch.randn(rows, 200)
        torch.testing.assert_close(*(torch.autograd.grad(f(x, w).sum(), w) for f in (run, torch.mm)), atol=1e-4, rtol=0)
    assert capfd.readouterr().err.count("tuned 1 kernels") == 2


def test_winograd_runs_only_on_request():
    x, w = torch.randn(4, 64, 32, 32), torch.randn(64, 64, 3, 3)
    for options in ({"algorithms": "fastest"}, {"algorithms": "direct"}, {}):
        run = torch.compile(lambda x, w: torch.conv2d(x, w).relu(), backend="steppe", options=options)
        assert ("algorithm   Winograd" in steppe.torch.explain(run, x, w)) == ("fastest" in options.values())
        torch.testing.assert_close(run(x, w), torch.conv2d(x, w).relu(), atol=1e-3, rtol=0)


def test_explain_names_layers_that_have_no_line():
    model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Sequential(torch.nn.Tanh(), torch.nn.Linear(8, 8)))
    report = json.loads(steppe.torch.explain(compiled(model), torch.rand(4, 8)).json)
    assert {"layer 0 (Linear)", "layer 1.1 (Linear)"} <= {spot["place"] for spot in report["hotspots"]}


def test_explain_needs_a_compiled_function():
    with pytest.raises(steppe.Error, match="ran no graph on Steppe"):
        steppe.torch.explain(torch.sin, torch.zeros(1))


def test_follows_pytorchs_thread_count_and_starts_no_threads():
    x, before = torch.randn(1000, 1000), torch.get_num_threads()
    try:
        for count, text in ((1, "on 1 thread"), (3, "on 3 threads")):
            torch.set_num_threads(count)
            assert text in explanation(lambda x: x.exp(), x)
    finally:
        torch.set_num_threads(before)
    assert "steppe\n" not in {name.read_text() for name in Path("/proc/self/task").glob("*/comm")}


def test_threads_call_one_function_at_once():
    function, inputs, results = compiled(lambda x: (x @ x).sum(0)), torch.randn(4, 200, 200), {}
    function(inputs[0])
    threads = [threading.Thread(target=lambda i=i: results.update({i: function(inputs[i])})) for i in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    torch.testing.assert_close(
        torch.stack([results[i] for i in range(4)]), (inputs @ inputs).sum(1), atol=1e-2, rtol=1e-4
    )


class Normalized(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.randn(6, 6))

    def forward(self, x):
        return x @ F.normalize(self.weight.exp()).t(), self.weight * 2


@torch.no_grad()
def test_freezing_does_the_work_on_parameters_once():
    first, second, x = Normalized(), Normalized(), torch.randn(4, 6)
    frozen = torch.compile(first, backend="steppe", options={"freeze": True})
    assert "aten.exp" in steppe.torch.explain(frozen, x)
    assert "aten.exp" not in steppe.torch.explain(frozen, x)
    frozen(x)[1].zero_()
    torch.testing.assert_close(frozen(x), first(x))
    torch.testing.assert_close(torch.compile(second, backend="steppe", options={"freeze": True})(x), second(x))
    frozen(x)
    first.load_state_dict(second.state_dict())
    torch.testing.assert_close(frozen(x), second(x))


@torch.no_grad()
def test_without_freezing_a_silent_update_is_seen():
    module, x = Normalized(), torch.randn(4, 6)
    run = compiled(module)
    run(x)
    module.weight.data.neg_()
    torch.testing.assert_close(run(x), module(x))


def test_a_repeated_call_skips_the_general_path_until_something_changes(monkeypatch):
    general, run = [], _part.Part._run
    monkeypatch.setattr(_part.Part, "_run", lambda *arguments: general.append(1) or run(*arguments))
    function, x, index = compiled(lambda x, index: x[index] * 2), torch.randn(9), torch.tensor([1, 8])
    results = [function(x + i, index) for i in range(3)]
    torch.testing.assert_close(results, [(x + i)[index] * 2 for i in range(3)])
    assert len(general) == 1
    with pytest.raises(IndexError, match="index 9"):
        function(x, index + 1)
    x.untyped_storage().resize_(0)
    with pytest.raises(steppe.InputError, match="freed"):
        function(x, index)


@pytest.mark.parametrize("scaling", [{}, {"grad_scale": torch.tensor(4.0), "found_inf": torch.tensor(0.0)}])
@pytest.mark.parametrize("rate", [0.1, torch.tensor(0.1)])
def test_the_fused_steps_of_optimizers(rate, scaling):
    shared = {"lr": rate, "weight_decay": 0.1, "maximize": bool(scaling), **scaling}
    adam = {"beta1": 0.9, "beta2": 0.99, "eps": 1e-6, **shared}

    def step(x, gradients, means, squares, largest, counts):
        torch._fused_adam_(x, gradients, means, squares, largest, counts, amsgrad=True, **adam)
        torch._fused_adamw_(x, gradients, means, squares, [], counts, amsgrad=False, **adam)
        torch._fused_adagrad_(x, gradients, squares, counts, lr_decay=0.1, eps=1e-6, **shared)
        torch._fused_sgd_(x, gradients, means, momentum=0.9, dampening=0, nesterov=True, is_first_step=False, **shared)
        torch._fused_adamw_(
            x, gradients, means, squares, [], counts, amsgrad=False, **adam | {"found_inf": torch.ones(())}
        )

    lists = [[torch.rand(3, 40), torch.rand(7)] for _ in range(5)]
    assert_matches_eager(step, *lists, [torch.tensor(3.0), torch.tensor(1.0)])
