"""What Steppe says and asks about this processor, against what Linux says."""

import subprocess
import sys
from pathlib import Path

import pytest

FLAGS = {
    "SSE2": "sse2",
    "AVX2": "avx2",
    "AVX-512": "avx512vl",
    "the bfloat16 dot instruction": "avx512_bf16",
    "VNNI": "avx512_vnni",
    "AMX": "amx_bf16",
}

# Prints whether the plan has matrix registers, and whether the process has been granted them.
PRODUCT = """
import ctypes, sys, steppe
kind = f"tensor<512x512x{sys.argv[1]}>"
program = steppe.compile(f'''func.func @main(%x: {kind}) -> {kind} {{
  %y = stablehlo.dot_general %x, %x, contracting_dims = [1] x [0] : ({kind}, {kind}) -> {kind}
  return %y : {kind}
}}''')
ARCH_PRCTL, GET_PERMISSIONS, TILE_DATA = 158, 0x1022, 1 << 18
granted = ctypes.c_uint64()
ctypes.CDLL(None).syscall(ARCH_PRCTL, GET_PERMISSIONS, ctypes.byref(granted))
print("in matrix registers" in program.explain(), granted.value & TILE_DATA != 0)
"""


def has(name: str) -> bool:
    return FLAGS[name] in Path("/proc/cpuinfo").read_text().split()


def test_a_test_run_names_what_it_cannot_cover() -> None:
    program = Path(__file__).resolve().parents[2] / "build" / "release" / "instruction_sets"
    assert subprocess.check_output([program], text=True).splitlines()[1:] == [
        "  covered: " + ", ".join(name for name in FLAGS if has(name)),
        "  NOT covered: " + (", ".join(name for name in FLAGS if not has(name)) or "none"),
    ]


@pytest.mark.parametrize("element", ["f32", "bf16"])
def test_only_a_process_that_uses_amx_is_granted_it(element: str, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.delenv("STEPPE_ISA", raising=False)
    uses = element == "bf16" and has("AMX")
    assert subprocess.check_output([sys.executable, "-c", PRODUCT, element], text=True) == f"{uses} {uses}\n"
