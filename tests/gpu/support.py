"""What the GPU tests share."""

import contextlib
import os
import subprocess
import sys
import textwrap
from pathlib import Path

from steppe import _native

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build" / "release"
DEVICE = os.environ["STEPPE_DEVICE"]
ON_DOUBLE = {"LD_LIBRARY_PATH": str(BUILD / "cuda_double"), "STEPPE_DEVICE": "cuda"}

CHAIN = """func.func @main(%x: tensor<8x16xf32>, %w: tensor<16x16xf32>) -> tensor<8x16xf32> {
  %a = stablehlo.dot %x, %w : (tensor<8x16xf32>, tensor<16x16xf32>) -> tensor<8x16xf32>
  %b = stablehlo.dot %a, %w : (tensor<8x16xf32>, tensor<16x16xf32>) -> tensor<8x16xf32>
  %c = stablehlo.dot %b, %w : (tensor<8x16xf32>, tensor<16x16xf32>) -> tensor<8x16xf32>
  return %c : tensor<8x16xf32>
}"""

WITH_CONSTANT = """func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %c = stablehlo.constant dense<[1.0, 2.0, 3.0, 5.0]> : tensor<4xf32>
  %y = stablehlo.add %x, %c : tensor<4xf32>
  return %y : tensor<4xf32>
}"""


def product(size, element="f32"):
    matrix = f"tensor<{size}x{size}x{element}>"
    return f"""func.func @main(%a: {matrix}, %b: {matrix}) -> {matrix} {{
  %c = stablehlo.dot %a, %b : ({matrix}, {matrix}) -> {matrix}
  return %c : {matrix}
}}"""


@contextlib.contextmanager
def launching(on_host=0):
    """Fails unless kernels are launched on the device, and just this many routines run on the host."""
    before = _native.device_counts(DEVICE)
    yield
    after = _native.device_counts(DEVICE)
    assert after["launches"] > before["launches"]
    assert after["host_routines"] - before["host_routines"] == on_host


def run(command, status=0, **settings):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(Path(__file__).parent), *sys.path])} | settings
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=900, check=False)
    assert done.returncode == status, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout + done.stderr


def run_python(script, **settings):
    return run([sys.executable, "-c", textwrap.dedent(script)], **settings)


def run_steppe(*arguments, status=0, **settings):
    return run([sys.executable, "-m", "steppe", *map(str, arguments)], status, **settings)
