"""Input past the limits of docs/usage.md is refused under a cap on memory and processor time."""

import io
import resource
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

from programs import identity, sample


@pytest.fixture(autouse=True)
def folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")  # NumPy's would each map a buffer


def refusal(*words: str) -> str:
    def cap() -> None:
        resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

    result = subprocess.run([sys.executable, "-m", "steppe", *words], capture_output=True, text=True, preexec_fn=cap)
    assert result.returncode == 2, result.stderr
    return result.stderr


def taking(kind: str) -> str:
    return f"func.func @main(%x: {kind}) {{ return }}"


def calls(depth: int, each: int) -> str:
    def function(name: str, callee: str) -> str:
        steps = [f"%x{i + 1} = call @{callee}(%x{i}) : (tensor<f32>) -> tensor<f32>" for i in range(each)]
        return (
            f"func.func @{name}(%x0: tensor<f32>) -> tensor<f32> {{ {' '.join(steps)} return %x{each} : tensor<f32> }}"
        )

    names = ["main", *(f"f{i}" for i in range(depth))]
    last = f"func.func @{names[-1]}(%x: tensor<f32>) -> tensor<f32> {{ return %x : tensor<f32> }}"
    return "\n".join([*map(function, names, names[1:]), last])


PROGRAMS = {
    "rank": (taking(f"tensor<{'1x' * 33}f32>"), "at most 32"),
    "elements": (taking("tensor<1000000000x1000000000xf32>"), "too large"),
    "an overflowing product": (taking("tensor<4294967296x4294967296xf32>"), "too large"),
    "an overflowing size": (taking("tensor<18446744073709551617xf32>"), "fits 64 bits"),
    "modules": ("module { " * 100_000, "at most 64"),
    "tuples": (taking("tuple<" * 100_000), "at most 64"),
    "calls": (calls(5_000, 1), "at most 200"),
    "inlined ops": (calls(60, 2), "8388608"),
}


@pytest.mark.parametrize("limit", PROGRAMS)
def test_programs(limit: str) -> None:
    source, message = PROGRAMS[limit]
    Path("program.mlir").write_text(source)
    assert message in refusal("compile", "program.mlir")


def test_a_huge_file_is_not_read() -> None:
    Path("program.mlir").write_text(identity(sample("float32", 2)))
    with Path("huge").open("wb") as file:
        file.truncate((8 << 30) + 1)
    assert "huge is too large" in refusal("compile", "huge")
    assert "huge is too large" in refusal("run", "program.mlir", "huge")


def test_an_endless_input_is_cut_off() -> None:
    Path("program.mlir").write_text(identity(sample("float32", 2)))
    assert "/dev/zero is too large" in refusal("run", "program.mlir", "/dev/zero")


def test_an_archive_that_unpacks_to_far_too_much() -> None:
    Path("program.mlir").write_text(identity(sample("float32", 2)))
    contents = io.BytesIO()
    np.save(contents, np.zeros(300 << 20, np.uint8))
    with zipfile.ZipFile("x.npz", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("x.npy", contents.getbuffer())
    assert "far more than the program's arguments take" in refusal("run", "program.mlir", "x.npz")


def test_an_op_without_results_in_a_region_is_named() -> None:
    Path("program.mlir").write_text("""func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
      %y = "stablehlo.map"(%x) <{dimensions = array<i64: 0>}> ({
      ^bb0(%a: tensor<f32>):
        stablehlo.custom_call @effect() {has_side_effect = true} : () -> ()
        stablehlo.return %a : tensor<f32>
      }) : (tensor<4xf32>) -> tensor<4xf32>
      return %y : tensor<4xf32>
    }""")
    assert "4:9: custom_call is not supported inside" in refusal("compile", "program.mlir")
