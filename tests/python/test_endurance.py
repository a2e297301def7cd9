"""A process that runs for long: its memory, its threads, and a cache that fails under it."""

import os
import resource
import signal
import subprocess
import sys
import textwrap
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import steppe
from programs import applying, assert_identical, sample

START = """
import resource, numpy as np, steppe
from programs import PRODUCT, applying, sample
x, w = sample("float32", 2, 3), sample("float32", 3, 5)

def resident_kib():
    return int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize() // 1024
"""
CHECKED_CALL = "assert (steppe.compile(PRODUCT)(x, w)[0] == x @ w).all()"


def run(script: str, code: int = 0, before: Callable[[], None] | None = None) -> str:
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parent)}
    command = [sys.executable, "-B", "-c", START + textwrap.dedent(script)]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, preexec_fn=before, timeout=300)
    assert result.returncode == code, result.stderr
    return result.stdout + result.stderr


def test_memory_is_flat_over_many_calls() -> None:
    growth = run("""
        program = steppe.compile(PRODUCT)
        for i in range(101_000):
            program(x, w)
            if i == 1000:
                before = resident_kib()
        print(resident_kib() - before)""")
    assert int(growth) < 512


def test_memory_is_flat_over_dropped_programs(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("STEPPE_CACHE_DIR", "off")
    growth = run("""
        for i in range(2200):
            y = np.ones(i + 1, np.int32)
            steppe.compile(applying([("negate", "int32")], y))(y)
            if i == 200:
                before = resident_kib()
        print(resident_kib() - before)""")
    assert int(growth) < 2048


def test_eight_threads_compile_and_call() -> None:
    def work(size: int) -> None:
        x = sample("float32", 300 + size % 16, 300)
        (doubled,) = steppe.compile(applying([("add", "float32")], x, x))(x, x)
        assert_identical(doubled, np.float32(2) * x)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(64)))


@pytest.mark.parametrize("is_killed", [False, True], ids=["full", "killed"])
def test_a_cache_write_that_ends_midway(is_killed: bool, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("STEPPE_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("STEPPE_LOG", "1")
    other = 'steppe.compile(applying([("abs", "int8")], np.ones(70, np.int8)))'
    run(other)

    def limit_files() -> None:
        resource.setrlimit(resource.RLIMIT_FSIZE, (20, 20))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    # Past the limit a write fails, as on a full disk, or with the default action its signal kills the process.
    if is_killed:
        run(
            f"import signal; signal.signal(signal.SIGXFSZ, signal.SIG_DFL); {CHECKED_CALL}",
            -signal.SIGXFSZ,
            limit_files,
        )
    else:
        assert "File too large" in run(CHECKED_CALL, 0, limit_files)
    assert "1 functions, 1 of them from the cache" in run(other)
    assert " 0 of them from the cache" in run(CHECKED_CALL)
    assert " 0 of them from the cache" not in run(CHECKED_CALL)
