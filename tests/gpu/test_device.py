"""The Python API and the command line on the device that STEPPE_DEVICE names."""

import json
import os
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import steppe
from steppe import _native
from support import CHAIN, DEVICE, launching, product, run_python, run_steppe

RNG = np.random.default_rng(0)
X = RNG.integers(-3, 4, (8, 16)).astype(np.float32)
W = RNG.integers(-3, 4, (16, 16)).astype(np.float32)


@pytest.fixture(scope="module")
def chain():
    return steppe.compile(CHAIN)


def test_it_is_listed():
    assert DEVICE in [device.name for device in steppe.devices()]
    assert DEVICE in run_steppe("devices")


def test_threads_call_at_once_with_strided_arguments(chain):
    with launching(), ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda i: chain(X[::-1] + i, W.T)[0], range(24)))
    for i, result in enumerate(results):
        np.testing.assert_array_equal(result, (X[::-1] + i) @ W.T @ W.T @ W.T)


def test_repeated_calls_take_their_memory_from_the_pool(chain):
    chain(X, W)
    before = _native.device_counts(DEVICE)["allocations"]
    for _ in range(5):
        chain(X, W)
    assert _native.device_counts(DEVICE)["allocations"] == before


def test_explain_times_each_kernel_on_the_device():
    # Each square needs all of the one before, and is too large for one block.
    matrix = "tensor<256x256xf32>"
    squares = [f"%p{i + 1} = stablehlo.dot %p{i}, %p{i} : ({matrix}, {matrix}) -> {matrix}" for i in range(3)]
    lines = [f"func.func @main(%p0: {matrix}) -> {matrix} {{", *squares, f"return %p3 : {matrix}", "}"]
    with launching():
        explanation = json.loads(steppe.compile("\n".join(lines)).profile(np.eye(256, dtype=np.float32)).json)
    assert "core" in explanation["programs"][0]["machine"]
    assert [kernel["seconds"] > 0 for kernel in explanation["kernels"]] == [True] * 3
    assert "threads" in explanation["kernels"][0]["schedule"]["blocks"]


def test_a_factorization_runs_on_the_host_and_says_so(tmp_path):
    source = tmp_path / "cholesky.mlir"
    source.write_text("""func.func @main(%a: tensor<9x9xf32>) -> tensor<9x9xf32> {
      %b = stablehlo.add %a, %a : tensor<9x9xf32>
      %l = stablehlo.cholesky %b, lower = true : tensor<9x9xf32>
      return %l : tensor<9x9xf32>
    }""")
    with launching(on_host=1):
        np.testing.assert_array_equal(
            np.tril(steppe.compile(source)(2 * np.eye(9, dtype=np.float32))[0]), 2 * np.eye(9)
        )
    output = run_steppe("compile", source, STEPPE_LOG="1")
    assert "the routine cholesky runs on the host" in output
    assert "on the host, with its operands and results copied" in output


def test_a_second_process_finds_the_kernels_and_the_tuning_in_the_cache(tmp_path):
    (tmp_path / "product.mlir").write_text(product(128))
    settings = {"STEPPE_CACHE_DIR": str(tmp_path / "cache"), "STEPPE_LOG": "1"}
    command = ("run", tmp_path / "product.mlir", "--device", DEVICE, "--tune", 2, "--check")
    assert "tuned 1 kernels, 0 of them from the cache" in run_steppe(*command, **settings)
    again = run_steppe(*command, **settings)
    assert "tuned 1 kernels, 1 of them from the cache" in again
    assert "passed" in again
    assert re.search(r" (\d) functions, \1 of them from the cache", run_steppe(*command[:4], **settings))


def test_exhausted_memory_is_an_error_that_leaves_the_device_usable(chain):
    huge = "tensor<1048576x1048576xf32>"
    program = steppe.compile(f"""func.func @main(%x: tensor<1048576xf32>) -> tensor<1048576xf32> {{
      %all = stablehlo.broadcast_in_dim %x, dims = [0] : (tensor<1048576xf32>) -> {huge}
      %f = stablehlo.fft %all, type = RFFT, length = [1048576] : ({huge}) -> tensor<1048576x524289xcomplex<f32>>
      %r = stablehlo.real %f : (tensor<1048576x524289xcomplex<f32>>) -> tensor<1048576x524289xf32>
      %c = stablehlo.slice %r [0:1048576, 0:1] : (tensor<1048576x524289xf32>) -> tensor<1048576x1xf32>
      %y = stablehlo.reshape %c : (tensor<1048576x1xf32>) -> tensor<1048576xf32>
      return %y : tensor<1048576xf32>
    }}""")
    with pytest.raises(steppe.Error, match=f"out of device memory: cannot allocate .* on '{DEVICE}'"):
        program(np.zeros(1 << 20, np.float32))
    np.testing.assert_array_equal(chain(X, W)[0], X @ W @ W @ W)


def test_a_device_that_does_not_exist():
    kind = DEVICE.partition(":")[0]
    with pytest.raises(steppe.InputError, match=f"the device '{kind}:99' cannot be used: the last one is '{kind}"):
        steppe.compile(CHAIN, device=f"{kind}:99")


def test_a_forked_child_gets_an_error_and_no_hang():
    output = run_python("""
        import os, numpy as np, steppe, support
        program = steppe.compile(support.product(4))
        x = np.ones((4, 4), np.float32)
        program(x, x)
        if os.fork() == 0:
            try:
                program(x, x)
            except steppe.Error as error:
                print(error, flush=True)
            os._exit(0)
        os.wait()
    """)
    assert "opened before this process was forked" in output


def test_listing_the_devices_before_a_fork_counts_as_opening_them():
    output = run_python("""
        import os, steppe, support
        steppe.devices()
        if os.fork() == 0:
            try:
                steppe.compile(support.product(4))
            except steppe.Error as error:
                print(error, flush=True)
            os._exit(0)
        os.wait()
    """)
    assert "opened before this process was forked" in output


def test_no_opencl_driver(tmp_path):
    (tmp_path / "chain.mlir").write_text(CHAIN)
    nothing = {"OCL_ICD_VENDORS": os.fspath(tmp_path), "OCL_ICD_FILENAMES": ""}
    output = run_steppe("run", tmp_path / "chain.mlir", "--device", "opencl", status=2, **nothing)
    assert "the device 'opencl' cannot be used" in output
