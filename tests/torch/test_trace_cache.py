"""Traced graphs on disk. After `torch.compiler.reset`, a compilation finds what a second process would."""

import copy
import json
import os
import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import steppe.torch
from against_eager import assert_matches_eager, compiled, leaf, outcome
from steppe.torch import _backend, _trace_cache, _trace_files

pytestmark = pytest.mark.usefixtures("without_aot_autograd")


@pytest.fixture(autouse=True)
def folder(monkeypatch, tmp_path):
    monkeypatch.setenv("STEPPE_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(_trace_cache, "_LEAST_CALLS", 0)
    return tmp_path / "traces"


def afresh(function, *arguments, **options):
    torch.compiler.reset()
    assert_matches_eager(function, *arguments, compiler=lambda f: compiled(f, **options))


@pytest.mark.parametrize("is_training", [False, True])
def test_a_network_is_found_with_its_updates_and_its_lines(is_training, traces):
    model = nn.Sequential(nn.Conv2d(4, 4, 1), nn.BatchNorm2d(4), nn.ReLU(True), nn.Dropout(0.2)).train(is_training)
    x, places = torch.randn(3, 4, 5, 5), []
    with torch.set_grad_enabled(is_training):
        for _ in range(2):
            torch.compiler.reset()
            explained = json.loads(steppe.torch.explain(compiled(model), x).json)
            places.append([kernel["place"] for kernel in explained["kernels"]])
        afresh(model, x)
    assert places[0] == places[1]
    assert len(traces) == 1


def test_the_command_counts_and_clears_them(folder):
    afresh(lambda x: x.sin() + 1, torch.randn(3))
    (folder / "notes.txt").touch()
    command = [os.path.join(os.path.dirname(sys.executable), "steppe"), "cache"]
    assert "1 of PyTorch's graphs" in subprocess.check_output([*command, "info"], text=True)
    subprocess.run([*command, "clear"], check=True)
    assert os.listdir(folder) == ["notes.txt"]


def test_another_process_finds_a_graph_whose_sizes_vary(tmp_path):
    (tmp_path / "program.py").write_text("""
import sys, torch
from steppe.torch import _plain

def function(x):
    for _ in range(12):
        x = (x[:, 1:].sum(1, keepdim=True) / x.shape[1] + x).sin()
    return x.flatten() * torch.tensor([2.0])

if sys.argv[1] != "5":
    _plain._trace = _plain._private.trace_to_aten = None
run = torch.compile(function, backend="steppe", dynamic=True)
x = torch.rand(int(sys.argv[1]), 9, dtype=torch.float64, requires_grad=True)
torch.testing.assert_close(*([y := f(x), torch.autograd.grad(y.sum(), x)] for f in (run, function)))
""")
    for rows in ("5", "7"):
        subprocess.run([sys.executable, tmp_path / "program.py", rows], check=True)


def test_an_optimizer_that_is_found_updates_its_own_tensors(traces):
    for _ in range(2):
        torch.compiler.reset()
        model = nn.Linear(3, 2)
        twin = copy.deepcopy(model)
        for each, wrap in ((model, lambda step: step), (twin, lambda step: torch.compile(step, backend="steppe"))):
            step = wrap(torch.optim.Adam(each.parameters(), lr=0.1).step)
            for _ in range(2):
                each(torch.ones(3)).square().sum().backward()
                step()
        torch.testing.assert_close(twin.state_dict(), model.state_dict())
    assert len(traces) == 1


def test_a_guard_that_tracing_added_is_added_again(traces):
    def function(x):
        # Its gradient is written out for one length.
        return x.cumprod(0)

    for lengths in ([4], [4, 5], [3]):
        torch.compiler.reset()
        run = compiled(function, dynamic=True)
        for x in (leaf(length, 7) for length in lengths):
            torch.testing.assert_close(outcome(run, [x]), outcome(function, [x]))
    assert len(traces) == 3


def test_what_is_known_of_a_size_is_part_of_the_key(traces):
    def function(x, is_long):
        torch._check(x.shape[0] > 8 if is_long else x.shape[0] < 8)
        return x[:8] * 2

    afresh(function, torch.randn(12), True, dynamic=True)
    afresh(function, torch.randn(5), False, dynamic=True)
    assert len(traces) == 2


def test_modes_and_inputs_are_part_of_the_key(traces):
    def function(x):
        return F.linear(x, x) + torch.ones(4)

    x = torch.randint(3, (4, 4)).float()
    for argument in (x, x.t(), x.double(), x.clone().requires_grad_()):
        afresh(function, argument)
    with torch.autocast("cpu", torch.bfloat16):
        afresh(function, x)
    torch.set_default_dtype(torch.float64)
    try:
        afresh(function, x)
    finally:
        torch.set_default_dtype(torch.float32)
    afresh(function, x)
    assert len(traces) == 6


@torch.library.custom_op("steppe_test::triple", mutates_args=[])
def triple(x: torch.Tensor) -> torch.Tensor:
    return x * 3


triple.register_fake(torch.empty_like)


def test_a_graph_with_a_custom_op_is_not_kept(folder):
    with pytest.warns(steppe.torch.FallbackWarning):
        assert torch.compile(lambda x: triple(x) + 1, backend="steppe")(torch.ones(1)).item() == 4
    assert not folder.exists()


def test_a_graph_that_is_found_takes_the_options_of_its_new_caller(traces):
    def function(x):
        return torch.special.airy_ai(x.sin())

    for _ in range(2):
        torch.compiler.reset()
        _backend.backend.reset()
        with pytest.warns(steppe.torch.FallbackWarning, match="airy_ai"):
            torch.compile(function, backend="steppe")(torch.ones(3))
    torch.compiler.reset()
    with pytest.raises(Exception, match='fallback="error" forbids'):
        compiled(function)(torch.ones(3))
    assert len(traces) == 1


SPOILERS = {
    "damaged": lambda entry: entry.write_bytes(entry.read_bytes()[:-9]),
    "may write": lambda entry: entry.chmod(0o666),
}


@pytest.mark.parametrize("name", SPOILERS)
def test_an_entry_that_cannot_be_trusted_is_replaced(name, folder, traces, caplog):
    afresh(torch.sin, torch.randn(3))
    SPOILERS[name](*folder.iterdir())
    for _ in range(2):
        afresh(torch.sin, torch.randn(3))
    assert len(traces) == 2
    assert name in caplog.text


def test_a_folder_that_cannot_be_made_costs_only_time(folder, caplog):
    folder.touch()
    afresh(torch.sin, torch.randn(3))
    assert "is not kept" in caplog.text


def test_the_least_recently_used_entries_go(folder, monkeypatch):
    monkeypatch.setattr(_trace_files, "_MOST_BYTES", 2500)
    for age, name in enumerate("ab"):
        _trace_files.write(folder / name, bytes(1000))
        os.utime(folder / f"{name}.trace", (age, age))
    assert _trace_files.read(folder / "a") == bytes(1000)
    _trace_files.write(folder / "c", bytes(1000))
    assert sorted(path.stem for path in folder.iterdir()) == ["a", "c"]
