"""The kernel cache across processes, and `steppe cache`."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

COMMAND = [sys.executable, "-m", "steppe"]

# The sine calls a library, which lies at another address in each process.
PROGRAM = """
func.func @main(%x: tensor<40xf32>, %y: tensor<9xi32>) -> (tensor<40xf32>, tensor<9xi32>) {
  %0 = stablehlo.sine %x : tensor<40xf32>
  %1 = stablehlo.negate %y : tensor<9xi32>
  return %0, %1 : tensor<40xf32>, tensor<9xi32>
}
"""
RUN = "run program.mlir --check"


@pytest.fixture(autouse=True)
def folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("STEPPE_CACHE_DIR", str(tmp_path / "Chosen"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "xdg"))
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("STEPPE_LOG", "1")
    Path("program.mlir").write_text(PROGRAM)


def run(words: str, code: int = 0, **settings: str) -> str:
    result = subprocess.run([*COMMAND, *words.split()], capture_output=True, text=True, env=os.environ | settings)
    assert result.returncode == code, result.stderr
    return result.stdout + result.stderr


def cached(log: str) -> list[int]:
    return [int(count) for count in re.findall(r"2 functions, (\d+) of them from the cache", log)]


def test_a_second_start_compiles_nothing_until_the_cache_is_cleared() -> None:
    assert cached(run(RUN)) == [0]
    assert cached(run(RUN)) == [2]
    assert re.search(r"Chosen/kernels\nentries +2\nsize +0.01 MiB of at most 256.00 MiB", run("cache info"))
    assert re.search(r"removed +2\n", run("cache clear"))
    assert cached(run(RUN)) == [0]


def test_processes_share_a_new_folder() -> None:
    processes = [subprocess.Popen([*COMMAND, *RUN.split()], stderr=subprocess.PIPE, text=True) for _ in range(4)]
    for process in processes:
        assert "kernel cache:" not in process.communicate()[1]
        assert process.returncode == 0
    assert cached(run(RUN)) == [2]


def test_memory_serves_when_the_folder_cannot(
    monkeypatch: pytest.MonkeyPatch, capfd: pytest.CaptureFixture[str]
) -> None:
    monkeypatch.setenv("STEPPE_CACHE_DIR", "program.mlir")
    script = f"import steppe; steppe.compile({PROGRAM!r}); steppe.compile({PROGRAM!r})"
    subprocess.run([sys.executable, "-c", script], check=True)
    log = capfd.readouterr().err
    assert "so the code is not saved" in log
    assert cached(log) == [0, 2]
    assert "cannot open program.mlir/kernels" in run("cache info", code=3)


def test_off_writes_nothing() -> None:
    assert cached(run(RUN, STEPPE_CACHE_DIR="off")) == [0]
    assert "nothing is kept on disk" in run("cache clear", STEPPE_CACHE_DIR="off")
    assert os.listdir() == ["program.mlir"]


def test_default_folders(tmp_path: Path) -> None:
    assert f"{tmp_path}/xdg/steppe/kernels\n" in run("cache info", STEPPE_CACHE_DIR="")
    assert f"{tmp_path}/home/.cache/steppe/kernels\n" in run("cache info", STEPPE_CACHE_DIR="", XDG_CACHE_HOME="")
    assert "needs 'info' or 'clear'" in run("cache", code=2)
