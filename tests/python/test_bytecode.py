"""Bytecode through the Python API and the command line."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import steppe

# A cumulative sum, which JAX puts two calls deep.
CALLING = Path(__file__).parents[1] / "stablehlo" / "fixtures" / "calling.mlirbc"


def test_bytes_and_files_compile() -> None:
    for source in (CALLING, CALLING.read_bytes()):
        (sums,) = steppe.compile(source)(np.arange(4, dtype=np.float32))
        assert sums.tolist() == [0, 1, 3, 6]


def test_explain_names_the_line_that_called_into_jax() -> None:
    command = [sys.executable, "-m", "steppe", "explain", "-"]
    output = subprocess.run(command, input=CALLING.read_bytes(), capture_output=True, check=True).stdout
    assert b"write_fixtures.py:44 (calling)" in output


def test_an_error_names_the_byte() -> None:
    with pytest.raises(steppe.InputError, match=r"byte \d+: the bytecode is cut short"):
        steppe.compile(CALLING.read_bytes()[:100])
