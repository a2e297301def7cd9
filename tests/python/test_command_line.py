import io
import os
import re
import resource
import subprocess
import sys
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from numpy.typing import NDArray

import steppe
from programs import ELEMENTS, MALFORMED, PRODUCT, TINY, assert_identical, identity, sample

COMMAND = Path(sys.executable).with_name("steppe")
X, W = sample("float32", 2, 3), sample("float32", 3, 5)


@pytest.fixture(autouse=True)
def folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)
    Path("product.mlir").write_text(PRODUCT)
    np.save("x.npy", X)
    np.save("w.npy", W)


def run(words: str, *, stdin: bytes = b"", code: int = 0, **options: Any) -> str:
    """Gives standard output, or for a failure standard error."""
    result = subprocess.run([COMMAND, *words.split()], input=stdin, capture_output=True, timeout=120, **options)
    assert result.returncode == code, result.stderr
    return bytes(result.stderr if code else result.stdout).decode()


def load_results(path: str) -> list[NDArray[Any]]:
    with np.load(path) as archive:
        assert archive.files == [f"result_{i}" for i in range(len(archive.files))]
        return list(archive.values())


def saved(array: NDArray[Any]) -> bytes:
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def zipped(contents: bytes, method: int = zipfile.ZIP_STORED) -> bytes:
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive:
        archive.writestr("x.npy", contents)
    return file.getvalue()


def test_run_reports_writes_and_checks() -> None:
    output = run("run product.mlir x.npy w.npy -o out.npz --check")
    for line in (r"compile +[\d.]+ .?s", r"run +[\d.]+ .?s", "check +passed"):
        assert re.search(f"^{line}$", output, re.MULTILINE)
    product = X @ W
    assert f"float32[2, 5]: min {product.min():g}, max {product.max():g}, mean {product.mean():g}\n" in output
    assert f"float32[2, 3]: {', '.join(f'{value:g}' for value in -X.ravel())}\n" in output
    for got, wanted in zip(load_results("out.npz"), (product, -X), strict=True):
        assert_identical(got, wanted)


def test_check_says_when_it_can_judge_little() -> None:
    Path("sign.mlir").write_text("""
func.func @main(%x: tensor<9x50xf32>) -> tensor<9xf32> {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %minus = stablehlo.negate %x : tensor<9x50xf32>
  %both = stablehlo.concatenate %x, %minus, dim = 1 : (tensor<9x50xf32>, tensor<9x50xf32>) -> tensor<9x100xf32>
  %sum = stablehlo.reduce(%both init: %zero) applies stablehlo.add across dimensions = [1]
    : (tensor<9x100xf32>, tensor<f32>) -> tensor<9xf32>
  %sign = stablehlo.sign %sum : tensor<9xf32>
  return %sign : tensor<9xf32>
}""")
    assert re.search("^check +inconclusive$", run("run sign.mlir --check"), re.MULTILINE)


def test_summaries() -> None:
    arrays: list[NDArray[Any]] = [
        np.array([-0.5, 2**-24, 65504, np.inf, np.nan], np.float16),
        np.array([np.nan, *range(9)]),
        np.full(9, np.nan),
        np.array([2**64 - 1], np.uint64),
        np.array([-128], np.int8),
        np.arange(10) < 3,
        np.full(1, -2.5, sample("bfloat16").dtype),
        np.zeros(0),
        np.array([1 - 2j, 0.5j], np.complex64),
        np.arange(9) * (3 + 4j),
        np.array([-8, 7], "int4"),
        np.array([-448, 2**-9, np.nan], "float8_e4m3fn"),
    ]
    np.savez("in.npz", *arrays)
    output = run("run - in.npz", stdin=identity(*arrays).encode())
    assert re.findall(r"\]: (.*)", output) == [
        "-0.5, 5.96046e-08, 65504, inf, nan",
        "min 0, max 8, mean 4, and 1 NaN",
        "all NaN",
        "18446744073709551615",
        "-128",
        "min false, max true, mean 0.3",
        "-2.5",
        "empty",
        "1-2j, 0+0.5j",
        "in magnitude min 0, max 40, mean 20",
        "-8, 7",
        "-448, 0.00195312, nan",
    ]


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_every_type_order_and_rank_round_trips(save: Callable[..., None]) -> None:
    shapes = [(), (5,), (2, 0), (2, 3, 4)]
    arrays = [sample(dtype, *shape) for dtype in ELEMENTS for shape in shapes] + [sample("int32", 300, 300)]
    arrays += [np.asfortranarray(sample(dtype, 2, 3, 4)) for dtype in ELEMENTS]
    swapped = [array for array in arrays if array.dtype.name != "bfloat16"]
    save("in.npz", *arrays, *(array.astype(array.dtype.newbyteorder(">")) for array in swapped))
    Path("identity.mlir").write_text(identity(*arrays, *swapped))
    run("run identity.mlir in.npz -o out.npz")
    for got, wanted in zip(load_results("out.npz"), arrays + swapped, strict=True):
        assert_identical(got, wanted.view("V2") if wanted.dtype.name == "bfloat16" else wanted)


def test_tiny_types_are_raw_bytes() -> None:
    arrays = [np.ones((2, 3)).astype(dtype) for dtype in TINY]
    np.savez("in.npz", *arrays)
    run("run - in.npz -o out.npz", stdin=identity(*arrays).encode())
    for got, wanted in zip(load_results("out.npz"), arrays, strict=True):
        assert_identical(got, wanted.view("V1"))
    np.save("in.npy", arrays[0])
    error = run("run - in.npy", stdin=identity(sample("uint8", 2, 3)).encode(), code=2)
    assert "is raw bytes[2, 3], but the program expects uint8[2, 3]" in error


@pytest.mark.parametrize("members", [{"x": X, "w": W}, {"arg10": W, "arg9": X}])
def test_archives_are_read_by_number_or_as_stored(members: dict[str, Any]) -> None:
    np.savez("in.npz", **members)
    run("run product.mlir - -o new/folder", stdin=Path("in.npz").read_bytes())
    assert sorted(os.listdir("new/folder")) == ["result_0.npy", "result_1.npy"]
    assert_identical(np.load("new/folder/result_0.npy"), X @ W)


@pytest.mark.parametrize("version", [(2, 0), (3, 0)])
def test_later_npy_versions(version: tuple[int, int]) -> None:
    with open("x.npy", "wb") as file:
        np.lib.format.write_array(file, X, version)
    run("run product.mlir x.npy w.npy -o out.npz")
    assert_identical(load_results("out.npz")[0], X @ W)


def test_an_empty_archive_suits_a_program_without_arguments() -> None:
    np.savez("in.npz")
    run("run - in.npz -o out.npz", stdin=identity().encode())
    assert load_results("out.npz") == []


def test_random_arguments_follow_the_seed() -> None:
    for name, seed in (("a", ""), ("b", "--seed 0"), ("c", "--seed 1")):
        run(f"run product.mlir {seed} -o {name}.npz --check")
    assert Path("a.npz").read_bytes() == Path("b.npz").read_bytes() != Path("c.npz").read_bytes()


def test_other_commands() -> None:
    assert re.search(r"median +[\d.]+ .?s", run("bench product.mlir x.npy w.npy --seconds 0.01"))
    assert "dot_general" in run("explain -", stdin=PRODUCT.encode())
    assert run("devices").startswith("cpu")
    assert run("--version") == f"steppe {steppe.__version__}\n"
    assert "STEPPE_THREADS" in run("--help")
    assert "--check" in run("run --help")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "Usage"),
        ("launch", "launch"),
        ("run", "program is required"),
        ("run absent.mlir", "cannot read absent.mlir: No such file"),
        ("run .", "cannot read .: Is a directory"),
        ("run -", "<stdin>:2:"),
        ("run product.mlir --fast", "--fast"),
        ("run product.mlir --seed -1", "got '-1'"),
        ("run product.mlir x.npy w.npy --seed 1", "excludes"),
        ("bench product.mlir --seconds nan", "got 'nan'"),
        ("run product.mlir x.npy", "takes 2 arguments, but the inputs hold 1"),
        ("run product.mlir w.npy x.npy", "argument 0 (w.npy) is float32[3, 5], but the program expects float32[2, 3]"),
        ("run product.mlir -o x.npy", "expected a .npz file or a folder"),
        ("run product.mlir -o absent/out.npz", "there is no folder absent"),
    ],
)
def test_bad_input(words: str, message: str) -> None:
    assert message in run(words, stdin=MALFORMED.encode(), code=2)


@pytest.mark.parametrize("name", ["STEPPE_THREADS", "STEPPE_ISA", "STEPPE_DEVICE"])
def test_bad_settings(name: str) -> None:
    assert "abacus" in run("run product.mlir", code=2, env={**os.environ, name: "abacus"})


DAMAGED = {
    "the file is empty": b"",
    "not a .npy file": b"1,2,3\n",
    "ends inside its header": saved(X)[:40],
    "takes 24 bytes, but the file has 23": saved(X)[:-1],
    "takes 24 bytes, but the file has 25": saved(X) + b".",
    "takes 4e+24 bytes": saved(X).replace(b"(2, 3), }" + b" " * 24, b"(1000000000000, 1000000000000), }"),
    "expected a size": saved(X).replace(b"(2, 3)", b"(2,-3)"),
    "version is 9": saved(X).replace(b"NUMPY\1", b"NUMPY\x09"),
    "its dtype is '<U4'": saved(X.astype("U4")),
    "its dtype is '|O'": saved(X.astype(object)),
    "holds records": saved(np.zeros(2, "f4,i4")),
    "damaged or cut short": zipped(saved(X))[:-30],
    "checksum": zipped(saved(X)).replace(X.tobytes(), (X + 1).tobytes()),
    "only stored and deflated": zipped(saved(X), zipfile.ZIP_BZIP2),
    "x.npy: not a .npy file": zipped(b"text"),
}


@pytest.mark.parametrize("message", DAMAGED)
def test_damaged_files(message: str) -> None:
    Path("damaged").write_bytes(DAMAGED[message])
    error = run("run - damaged", stdin=identity(X).encode(), code=2)
    assert error.startswith("steppe: error: damaged: ")
    assert message in error


@pytest.mark.parametrize("output", ["out.npz", "."])
def test_a_failed_write_keeps_the_old_files(output: str) -> None:
    run(f"run product.mlir -o {output}")
    before = {path: path.read_bytes() for path in Path().iterdir()}

    def limit_files() -> None:
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    assert "File too large" in run(f"run product.mlir --seed 1 -o {output}", code=3, preexec_fn=limit_files)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize("command", ["run", "explain", "compile"])
def test_a_dash_is_no_place_to_write(command: str) -> None:
    assert "write './-'" in run(f"{command} product.mlir -o -", code=2)
    assert not Path("-").exists()
