"""The ways to ask for tuning. tests/compiler/tuner_test.cc has what the tuner does."""

import os
import pty
import signal
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import steppe
from programs import PRODUCT, sample

SQUARE = """
func.func @main(%x: tensor<300x300xf32>) -> tensor<300x300xf32> {
  %0 = stablehlo.dot_general %x, %x, contracting_dims = [1] x [0]
      : (tensor<300x300xf32>, tensor<300x300xf32>) -> tensor<300x300xf32>
  return %0 : tensor<300x300xf32>
}
"""

FILTER = """
func.func @main(%x: tensor<1x1x50000xf32>, %w: tensor<1x1x2001xf32>) -> tensor<1x1x48000xf32> {
  %0 = stablehlo.convolution(%x, %w) dim_numbers = [b, f, 0]x[o, i, 0]->[b, f, 0], window = {}
      {batch_group_count = 1 : i64, feature_group_count = 1 : i64}
      : (tensor<1x1x50000xf32>, tensor<1x1x2001xf32>) -> tensor<1x1x48000xf32>
  return %0 : tensor<1x1x48000xf32>
}
"""


@pytest.fixture(autouse=True)
def folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("STEPPE_CACHE_DIR", str(tmp_path / "cache"))
    Path("square.mlir").write_text(SQUARE)


def log_of(words: str, **settings: str) -> str:
    command = [sys.executable, "-m", "steppe", *words.split()]
    environment = os.environ | {"STEPPE_LOG": "1"} | settings
    return subprocess.run(command, capture_output=True, text=True, check=True, env=environment).stderr


def test_a_tuned_program_is_right() -> None:
    x = sample("float32", 300, 300)
    np.testing.assert_array_equal(steppe.compile(SQUARE, tune=0.5)(x)[0], x @ x)


def test_another_process_finds_the_choices() -> None:
    first = log_of("run square.mlir --tune 0.3")
    assert "tuned 1 kernels, 0 of them from the cache" in first
    assert "tuning [" not in first
    assert "tuned 1 kernels, 1 of them from the cache: 0 candidates" in log_of("run square.mlir", STEPPE_TUNE="0.3")
    assert "tuned" not in log_of("run square.mlir --tune 0", STEPPE_TUNE="0.3")


def test_a_terminal_shows_progress_and_ctrl_c_ends_it() -> None:
    terminal, its_end = pty.openpty()
    script = "import pathlib, signal, steppe; signal.signal(signal.SIGINT, signal.default_int_handler); "
    script += "steppe.compile(pathlib.Path('square.mlir'), tune=1000)"
    with subprocess.Popen([sys.executable, "-c", script], stderr=its_end, env=os.environ | {"TERM": "xterm"}) as child:
        os.close(its_end)
        shown = b""
        while b"2 candidates" not in shown:
            shown += os.read(terminal, 4096)
        child.send_signal(signal.SIGINT)
        while b"KeyboardInterrupt" not in shown:
            shown += os.read(terminal, 4096)
    os.close(terminal)
    assert b"\rsteppe: tuning [" in shown
    log = log_of("run square.mlir --tune 0.2")
    assert "tuned 1 kernels, 0 of them from the cache" in log
    assert "damaged" not in log


@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        ({"tune": -1}, steppe.InputError, "tune is -1, expected a number of seconds"),
        ({"tune": float("nan")}, steppe.InputError, "tune is nan"),
        ({"tune": "10"}, TypeError, "tune must be a number of seconds, not str"),
        ({"tune": True}, TypeError, "not bool"),
        ({"algorithms": "exact"}, steppe.InputError, "algorithms is 'exact', expected 'fastest' or 'direct'"),
    ],
)
def test_bad_keywords_are_named(keywords: dict[str, Any], error: type[Exception], message: str) -> None:
    with pytest.raises(error, match=message):
        steppe.compile(PRODUCT, **keywords)


@pytest.mark.parametrize("name", ["STEPPE_TUNE", "STEPPE_ALGORITHMS"])
def test_bad_settings_are_named(name: str, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv(name, "10s")
    with pytest.raises(steppe.InputError, match=f"{name} is '10s'"):
        steppe.compile(PRODUCT)


def test_transforms_run_only_on_request(monkeypatch: pytest.MonkeyPatch) -> None:
    x, w = np.ones((1, 1, 50000), np.float32), np.ones((1, 1, 2001), np.float32)
    x[0, 0, 0] = np.nan
    for program in (steppe.compile(FILTER), steppe.compile(FILTER, tune=0.3)):
        assert np.isnan(program(x, w)[0]).sum() == 1
    assert 'algorithms="fastest" may be' in steppe.compile(FILTER).explain().splitlines()[2]
    assert "algorithm   FFT" in steppe.compile(FILTER, algorithms="fastest").explain()
    monkeypatch.setenv("STEPPE_ALGORITHMS", "fastest")
    assert "algorithm   FFT" in steppe.compile(FILTER).explain()
    assert np.isnan(steppe.compile(FILTER, algorithms="direct")(x, w)[0]).sum() == 1


def test_choices_that_were_tuned_with_transforms_do_not_serve_the_default() -> None:
    assert "algorithm   FFT" in steppe.compile(FILTER, algorithms="fastest", tune=0.3).explain()
    assert "algorithm   FFT" not in steppe.compile(FILTER, tune=0.3).explain()


def test_a_saved_program_uses_transforms_only_if_the_loader_asks() -> None:
    steppe.compile(FILTER, algorithms="fastest").save("filter.steppe")
    assert "algorithm   FFT" not in steppe.load("filter.steppe").explain()
    assert "algorithm   FFT" in steppe.load("filter.steppe", algorithms="fastest").explain()
