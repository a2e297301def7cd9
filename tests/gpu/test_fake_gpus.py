"""Runs `on_fake_gpus.py` in a process of its own, as its shim changes PyTorch for good."""

import sys
from pathlib import Path

import torch

from support import run

HERE = Path(__file__).parent
TORCH = Path(torch.__file__).parent


def test_networks_on_fake_gpus(tmp_path):
    shim = tmp_path / "fake_gpus.so"
    linking = [f"-L{TORCH / 'lib'}", f"-Wl,-rpath,{TORCH / 'lib'}", "-lc10", "-ltorch_cpu", "-o", shim]
    run(["c++", "-std=c++20", "-shared", "-fPIC", "-isystem", TORCH / "include", HERE / "fake_gpus.cc", *linking])
    # Without a path there is no ocloc, so kernels are only planned.
    output = run([sys.executable, "-m", "pytest", "-q", HERE / "on_fake_gpus.py"], LD_PRELOAD=str(shim), PATH="")
    assert " passed" in output
