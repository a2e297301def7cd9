"""The CUDA driver's calls, against the stand-in of tests/cuda_double."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

DOUBLE = Path(__file__).resolve().parents[2] / "build" / "release" / "cuda_double"

START = """
import ctypes, numpy as np, steppe
double = ctypes.CDLL("libcuda.so.1")

def powers(size, count):
    matrix = f"tensor<{size}x{size}xf32>"
    dots = [f"%p{i + 1} = stablehlo.dot %p{i}, %w : ({matrix}, {matrix}) -> {matrix}" for i in range(count)]
    lines = [f"func.func @main(%p0: {matrix}, %w: {matrix}) -> {matrix} {{", *dots, f"return %p{count} : {matrix}", "}"]
    return "\\n".join(lines)

ctypes.pythonapi.PyCapsule_GetPointer.restype = ctypes.c_void_p
ctypes.pythonapi.PyCapsule_GetPointer.argtypes = [ctypes.py_object, ctypes.c_char_p]

def moved(capsule, device_type, number):
    # The double's memory is the host's, so only the label has to change.
    tensor = ctypes.pythonapi.PyCapsule_GetPointer(capsule, b"dltensor_versioned")
    ctypes.c_int32.from_address(tensor + 40).value = device_type
    ctypes.c_int32.from_address(tensor + 44).value = number
    return capsule

class On:
    def __init__(self, device_type, array, number=0):
        self.device_type, self.array, self.number = device_type, array, number

    def __dlpack_device__(self):
        return self.device_type, self.number

    def __dlpack__(self, stream=None, **_):
        assert stream == (1 if self.device_type == 2 else None)
        assert self.number == double.double_current_device(), "as PyTorch requires"
        return moved(self.array.__dlpack__(max_version=(1, 0)), self.device_type, self.number)

w = np.arange(16, dtype=np.float32).reshape(4, 4) % 3
"""


def run(script: str, **settings: str) -> str:
    environment = os.environ | {"LD_LIBRARY_PATH": str(DOUBLE), "STEPPE_CACHE_DIR": "off"} | settings
    command = [sys.executable, "-c", START + textwrap.dedent(script)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_devices_are_listed_without_being_opened() -> None:
    output = run("print(steppe.devices()[1:3], double.double_calls(b'cuDevicePrimaryCtxRetain'))")
    assert "cuda: Double 0, sm_90, CUDA 13.0>, <steppe.Device cuda:1: Double 1" in output
    assert output.endswith(" 0\n")


def test_a_repeated_call_replays_a_graph() -> None:
    run("""
        # Too large to share a block, and with nothing in common.
        many = "tensor<40000xf32>"
        each = [f"%y{i} = stablehlo.negate %x{i} : {many}" for i in range(3)]
        head = f"func.func @main(%x0: {many}, %x1: {many}, %x2: {many}) -> ({many}, {many}, {many}) {{"
        source = "\\n".join([head, *each, f"return %y0, %y1, %y2 : {many}, {many}, {many} }}"])
        program = steppe.compile(source, device="cuda:1")
        for i in range(4):
            given = np.arange(120000, dtype=np.float32).reshape(3, -1) + i
            np.testing.assert_array_equal(program(*given), -given)
        names = (b"cuLaunchKernel", b"cuGraphInstantiateWithFlags", b"cuGraphLaunch", b"cuMemAlloc_v2")
        assert [double.double_calls(name) for name in names] == [3, 1, 3, 7]
        del program
        assert double.double_calls(b"cuGraphExecDestroy") == 1
        assert double.double_calls(b"cuModuleUnload") == double.double_calls(b"cuCtxSynchronize") == 0
        steppe.compile(powers(4, 1), device="cuda:1")(w, w)
        assert double.double_calls(b"cuModuleUnload") == 1
    """)


def test_arrays_on_the_gpu_give_results_there() -> None:
    run("""
        program = steppe.compile(powers(4, 3), device="cuda")
        unaligned = np.ones(17, np.float32)[1:].reshape(4, 4)
        (first,) = program(On(2, unaligned), w)
        (second,) = program(first, On(2, w))
        assert second.__dlpack_device__() == (2, 0)
        assert double.double_calls(b"cuMemcpyDtoHAsync_v2") == 0
        np.testing.assert_array_equal(np.from_dlpack(On(1, second)), unaligned @ np.linalg.matrix_power(w, 6))
        raises = np.testing.assert_raises_regex
        raises(steppe.InputError, "argument 0 is on the GPU with strides", program, On(2, w.T), w)
        elsewhere = steppe.compile(powers(4, 1), device="cuda:1")
        raises(steppe.InputError, "'cuda:0'., but the program runs on 'cuda:1'", elsewhere, first, w)
    """)


def test_a_tensor_is_asked_for_with_its_device_current() -> None:
    run("""
        (result,) = steppe.compile(powers(4, 1), device="cuda:1")(On(2, w, 1), w)
        assert result.__dlpack_device__() == (2, 1)
    """)


def test_a_result_is_not_overwritten_while_another_stream_reads_it() -> None:
    run("""
        program, seen = steppe.compile(powers(4, 1), device="cuda"), np.zeros_like(w)
        view = np.from_dlpack(On(1, program(On(2, w), On(2, w))[0]))
        double.double_copy(ctypes.c_void_p(7), *(ctypes.c_void_p(x.ctypes.data) for x in (seen, view)), w.nbytes)
        del view
        for _ in range(3):
            program(On(2, w + 1), On(2, w))
        double.double_finish(ctypes.c_void_p(7))
        np.testing.assert_array_equal(seen, w @ w)
    """)


@pytest.mark.parametrize("version", ["12040", "13000"])
def test_nvrtc_is_no_newer_than_the_driver(version: str) -> None:
    script = "print(steppe.compile(powers(4, 1), device='cuda')(w, np.eye(4, dtype='f'))[0].sum())"
    assert run(script, CUDA_DOUBLE_VERSION=version) == "15.0\n"


def test_a_counted_loop_does_not_wait_for_the_device() -> None:
    run("""
        def loop(direction):
            return f'''func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {{
              %first = stablehlo.constant dense<2> : tensor<i32>
              %r:2 = stablehlo.while(%i = %first, %y = %x) : tensor<i32>, tensor<4xf32> cond {{
                %end = stablehlo.constant dense<7> : tensor<i32>
                %goes_on = stablehlo.compare {direction}, %i, %end : (tensor<i32>, tensor<i32>) -> tensor<i1>
                stablehlo.return %goes_on : tensor<i1>
              }} do {{
                %one = stablehlo.constant dense<1> : tensor<i32>
                %next = stablehlo.add %i, %one : tensor<i32>
                %twice = stablehlo.add %y, %y : tensor<4xf32>
                stablehlo.return %next, %twice : tensor<i32>, tensor<4xf32>
              }}
              return %r#1 : tensor<4xf32>
            }}'''

        for direction, reads in [("LT", 1), ("NE", 1 + 7)]:
            np.testing.assert_array_equal(steppe.compile(loop(direction), device="cuda")(w[0])[0], w[0] * 32)
            assert double.double_calls(b"cuMemcpyDtoHAsync_v2") == reads
    """)


def test_a_kernel_that_spills_is_planned_again(tmp_path: Path) -> None:
    script = f"""
        open({str(tmp_path / "product.mlir")!r}, "w").write(powers(256, 1))
        steppe._native.run_command_line([b"compile", {bytes(tmp_path / "product.mlir")!r}, b"--device", b"cuda"])
    """
    assert "replanned" not in run(script)
    explanation = run(script, CUDA_DOUBLE_REGISTERS="20")
    assert "replanned   as the first plan spilled registers" in explanation
    assert "its compiler spilled" in explanation
    assert "spills      none" in explanation


def test_the_pool_gives_way_before_memory_runs_out() -> None:
    output = run(
        """
        for size in (16, 18, 20, 32):
            x = np.eye(size, dtype=np.float32)
            try:
                print(steppe.compile(powers(size, 1), device="cuda")(x, x)[0].sum())
            except steppe.Error as error:
                print(error)
        """,
        CUDA_DOUBLE_MEMORY="5000",
    )
    assert output.startswith("16.0\n18.0\n20.0\nout of device memory: cannot allocate 4096 bytes")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"CUDA_DOUBLE_DEVICES": "0"}, "the device 'cuda' cannot be used: NVIDIA's driver finds no GPU"),
        ({"CUDA_DOUBLE_VERSION": "11080"}, "is for CUDA 11, but Steppe needs 12, which came with driver 525"),
        ({"CUDA_DOUBLE_CAPABILITY": "61"}, "Double 0 is sm_61, but Steppe needs sm_75 or later"),
        ({"CUDA_DOUBLE_CAPABILITY": "990"}, "NVRTC 13.99 cannot compile for sm_990"),
    ],
)
def test_a_gpu_that_cannot_be_used(settings: dict[str, str], message: str) -> None:
    script = """
        try:
            steppe.compile(powers(4, 1), device="cuda")
        except steppe.InputError as error:
            print(error)
    """
    assert message in run(script, **settings)
