import ctypes
import gc
import importlib.metadata
import pickle
import re
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from numpy.typing import NDArray

import steppe
from programs import ELEMENTS, MALFORMED, PRODUCT, assert_identical, identity, sample

X, W = sample("float32", 2, 3), sample("float32", 3, 5)

# Large enough to use the thread pool.
SQUARE = """
func.func @main(%x: tensor<256x256xf32>) -> tensor<256x256xf32> {
  %0 = stablehlo.dot_general %x, %x, contracting_dims = [1] x [0]
      : (tensor<256x256xf32>, tensor<256x256xf32>) -> tensor<256x256xf32>
  return %0 : tensor<256x256xf32>
}
"""


@pytest.fixture(scope="module")
def product() -> steppe.Program:
    return steppe.compile(PRODUCT)


class Exported:
    """An array that offers nothing but DLPack, in its first version."""

    # Where a DLTensor keeps these.
    DEVICE_TYPE = 8
    TYPE_CODE = 20

    def __init__(self, array: NDArray[Any], patch: dict[int, int] | None = None) -> None:
        self.array, self.patch = array, patch or {}

    def __dlpack__(self) -> object:
        capsule = self.array.__dlpack__()
        get_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        tensor = get_pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
        for offset, byte in self.patch.items():
            ctypes.c_uint8.from_address(tensor + offset).value = byte
        return capsule


def test_results_are_plain_dense_writable_arrays(product: steppe.Program) -> None:
    results = product(X, W)
    assert type(results) is tuple
    for result, wanted in zip(results, (X @ W, -X), strict=True):
        assert_identical(result, wanted)
        assert type(result) is np.ndarray
        assert result.flags.c_contiguous
        assert result.flags.writeable
        assert not result.flags.owndata  # not a copy


def test_results_share_nothing_and_outlive_the_program() -> None:
    x = sample("int32", 300, 300)
    program = steppe.compile(identity(x))
    (first,) = program(x)
    view = first[1:]
    assert not np.shares_memory(first, x)
    del first
    program(x + 1)
    del program
    gc.collect()
    assert_identical(view, x[1:])


@pytest.mark.parametrize("dtype", ELEMENTS)
def test_every_type_as_array_scalar_and_empty(dtype: str) -> None:
    arrays = sample(dtype, 3, 7), sample(dtype), sample(dtype, 4, 0)
    results = steppe.compile(identity(*arrays))(arrays[0], arrays[1][()], arrays[2])
    for got, wanted in zip(results, arrays, strict=True):
        assert_identical(got, wanted)


def test_no_arguments_and_no_results() -> None:
    assert steppe.compile(identity())() == ()


def test_long_long_is_int64() -> None:
    x = np.arange(3, dtype=np.longlong)
    assert_identical(steppe.compile(identity(x))(x)[0], x)


def in_packed_records(x: NDArray[Any]) -> NDArray[Any]:
    records = np.zeros(x.shape, [("padding", np.uint8), ("x", x.dtype)])
    records["x"] = x
    return records["x"]


LAYOUTS: dict[str, Callable[[NDArray[Any]], NDArray[Any]]] = {
    "fortran": np.asfortranarray,
    "reversed": lambda x: x[::-1, :, ::-1],
    "gaps": lambda x: x.repeat(2, axis=1)[:, ::2],
    "broadcast": lambda x: np.broadcast_to(x[0, :, :1], x.shape),
    "read-only": lambda x: np.frombuffer(x.tobytes(), x.dtype).reshape(x.shape),
    "misaligned": lambda x: np.frombuffer(b"." + x.tobytes(), x.dtype, offset=1).reshape(x.shape),
    "odd strides": in_packed_records,
}


@pytest.mark.parametrize("dtype", ["uint8", "bfloat16", "float32", "int64", "complex64", "complex128"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout(dtype: str, layout: str) -> None:
    x = LAYOUTS[layout](sample(dtype, 3, 4, 5))
    assert_identical(steppe.compile(identity(x))(x)[0], x)


@pytest.mark.parametrize("dtype", [name for name in ELEMENTS if name != "bfloat16"])
def test_dlpack(dtype: str) -> None:
    arrays = sample(dtype, 4, 6)[::-1, 1::2], sample(dtype), sample(dtype, 0, 2)
    for got, wanted in zip(steppe.compile(identity(*arrays))(*map(Exported, arrays)), arrays, strict=True):
        assert_identical(got, wanted)


def test_dlpack_keeps_the_sign_of_a_lazily_negated_tensor() -> None:
    class Negated(Exported):  # as PyTorch's z.conj().imag behaves
        def resolve_neg(self) -> Exported:
            return Exported(-self.array)

    assert_identical(steppe.compile(identity(X))(Negated(X))[0], -X)


def test_dlpack_float8() -> None:
    x = np.arange(256, dtype=np.uint8)
    program = steppe.compile(identity(x.view("float8_e4m3fn")))
    assert_identical(program(Exported(x, {Exported.TYPE_CODE: 10}))[0], x.view("float8_e4m3fn"))
    with pytest.raises(steppe.InputError, match=r"is float8_e5m2\[256\]"):
        program(Exported(x, {Exported.TYPE_CODE: 12}))


def test_dlpack_bfloat16() -> None:
    x = sample("bfloat16", 2, 5)
    program = steppe.compile(identity(x))
    assert_identical(program(Exported(x.view(np.uint16), {Exported.TYPE_CODE: 4}))[0], x)
    for other in (np.uint16, np.float16, "V2"):
        with pytest.raises(steppe.InputError, match=r"expects bfloat16\[2, 5\]"):
            program(x.view(other))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((X,), "the program takes 2 arguments (float32[2, 3], float32[3, 5]), but got 1"),
        ((None, W, W), "but got 3"),
        ((X, W.T), "argument 1 is float32[5, 3], but the program expects float32[3, 5]"),
        ((X.astype("float64"), W), "argument 0 is float64[2, 3], but the program expects float32[2, 3]"),
        ((X.view("int32"), W), "argument 0 is int32[2, 3]"),
        ((X.astype(">f4"), W), "argument 0 is byte-swapped float32[2, 3]"),
        ((X.astype(object), W), "argument 0 is object[2, 3]"),
        ((np.float32(1), W), "argument 0 is float32[]"),
        ((X.tolist(), W), "argument 0 is of type list"),
        ((X, 1.0), "argument 1 is of type float"),
        ((X, None), "argument 1 is of type NoneType"),
        ((Exported(X.view("uint32")), W), "argument 0 is uint32[2, 3]"),
        ((Exported(X.astype("complex64")), W), "argument 0 is complex64[2, 3]"),
        ((Exported(X.astype(">f4")), W), "argument 0 cannot be read through DLPack"),
        ((Exported(X, {Exported.DEVICE_TYPE: 2}), W), "argument 0 is on a device of DLPack type 2"),
    ],
)
def test_wrong_arguments(product: steppe.Program, arguments: tuple[Any, ...], message: str) -> None:
    with pytest.raises(steppe.InputError, match=re.escape(message)):
        product(*arguments)


def test_calls_leak_no_references(product: steppe.Program) -> None:
    watched = X, W, X.dtype
    before = [sys.getrefcount(item) for item in watched]
    for _ in range(100):
        product(X, Exported(W))
    assert [sys.getrefcount(item) for item in watched] == before


def test_a_result_too_large_to_allocate() -> None:
    huge = "tensor<100000000x1000000xf64>"
    source = f"func.func @main() -> {huge} {{ %0 = stablehlo.iota dim = 0 : {huge}\n return %0 : {huge} }}"
    with pytest.raises(steppe.Error, match="800000000000000 bytes"):
        steppe.compile(source)()


def test_sources(tmp_path: Path) -> None:
    path = tmp_path / "product.mlir"
    path.write_text(PRODUCT)
    assert_identical(steppe.compile(path)(X, W)[0], X @ W)
    assert_identical(steppe.compile(PRODUCT.encode(), device="cpu")(X, W)[0], X @ W)


def test_wrong_sources(tmp_path: Path) -> None:
    path = tmp_path / "malformed"
    path.write_text(MALFORMED)
    cases: list[tuple[str | bytes | Path, str]] = [
        (MALFORMED, r"2:\d+: .*%missing"),
        (path, r"malformed:2:\d+: "),
        (tmp_path / "absent.mlir", r"absent\.mlir"),
        (tmp_path, re.escape(str(tmp_path))),
        (Path("a\0b"), "null character"),
        ("model.mlir", r"pathlib\.Path\('model\.mlir'\)"),
        (str(path), "looks like a file name"),
        (b"module { \xc3\x28 }", r"1:\d+: "),
        ("module { \ud800 }", r"1:\d+: "),
        ("", r"1:1: "),
    ]
    for source, message in cases:
        with pytest.raises(steppe.InputError, match=message):
            steppe.compile(source)
    with pytest.raises(TypeError, match="not int"):
        steppe.compile(3)  # type: ignore[arg-type]
    with pytest.raises(steppe.InputError, match="abacus"):
        steppe.compile(PRODUCT, device="abacus")


def test_errors_are_ordinary_exceptions() -> None:
    error = pickle.loads(pickle.dumps(steppe.InputError("why")))
    assert isinstance(error, steppe.Error)
    assert isinstance(error, ValueError)


def test_descriptions(product: steppe.Program) -> None:
    assert [(t.dtype, t.shape) for t in product.argument_types] == [(X.dtype, X.shape), (W.dtype, W.shape)]
    assert len({*product.argument_types, *product.result_types}) == 3
    assert repr(product) == "<steppe.Program (float32[2, 3], float32[3, 5]) -> (float32[2, 5], float32[2, 3])>"
    assert "dot_general" in product.explain()
    assert steppe.devices()[0].name == "cpu"
    assert steppe.__version__ == importlib.metadata.version("steppe")


def test_threads_call_one_program() -> None:
    program = steppe.compile(SQUARE)
    inputs = [sample("float32", 256, 256) + i for i in range(16)]
    with ThreadPoolExecutor(4) as pool:
        for (got,), x in zip(pool.map(program, inputs), inputs, strict=True):
            assert_identical(got, x @ x)


@pytest.mark.parametrize("activity", ["compile", "call"])
def test_the_gil_is_released(activity: str) -> None:
    program, x = steppe.compile(SQUARE), sample("float32", 256, 256)
    gate, ran = threading.Event(), threading.Event()

    def pass_gate() -> None:
        gate.wait()
        ran.set()

    other = threading.Thread(target=pass_gate)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # so the other thread runs only if this one lets go
    try:
        other.start()
        gate.set()
        for _ in range(1000):
            _ = steppe.compile(SQUARE) if activity == "compile" else program(x)
            if ran.is_set():
                break
        assert ran.is_set()
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_fork_and_exit_after_use() -> None:
    script = f"""
import os, numpy as np, steppe
program, x = steppe.compile({SQUARE!r}), np.ones((256, 256), np.float32)
kept = program(x)
child = os.fork()
assert (program(x)[0] == 256).all()
assert child == 0 or os.waitpid(child, 0)[1] == 0
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)


def test_the_extension_exports_only_its_entries() -> None:
    library = sys.modules["steppe._native"].__file__
    assert library
    symbols = subprocess.check_output(["nm", "--dynamic", "--defined-only", "--format=just-symbols", library])
    assert sorted(symbols.split()) == [b"GetPjrtApi", b"PyInit__native"]
