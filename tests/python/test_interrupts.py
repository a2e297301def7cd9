"""Ctrl-C ends long work, and the process goes on."""

import subprocess
import sys

import pytest

# The timer counts processor time, so it fires inside the work however slow the machine is.
SCRIPT = """
import signal, sys, numpy as np, steppe
signal.signal(signal.SIGVTALRM, signal.default_int_handler)
source = sys.stdin.read()
program = None if sys.argv[1] == "compile" else steppe.compile(source)
for _ in range(2):
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.2)
    try:
        steppe.compile(source) if program is None else program(np.int64(2**62))
    except KeyboardInterrupt:
        print("interrupted")
if program is not None:
    print(*program(np.int64(5)))
"""


def run(activity: str, source: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [sys.executable, "-c", SCRIPT, activity], input=source, capture_output=True, text=True, timeout=120
    )


def counting(name: str, size: int, inside: str = "") -> str:
    """A loop that counts to %n, and carries `size` floats along."""
    floats = f"tensor<{size}xf32>"
    return f"""
  %{name}:2 = stablehlo.while(%i{name} = %zero, %x{name} = %ones) : tensor<i64>, {floats} cond {{
    %more = stablehlo.compare LT, %i{name}, %n : (tensor<i64>, tensor<i64>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  }} do {{
    {inside}
    %next = stablehlo.add %i{name}, %one : tensor<i64>
    %y = stablehlo.cosine {"%inner#1" if inside else f"%x{name}"} : {floats}
    stablehlo.return %next, %y : tensor<i64>, {floats}
  }}"""


@pytest.mark.parametrize(("size", "is_nested"), [(1, False), (1, True), (100_000, False)])
def test_a_loop(size: int, is_nested: bool) -> None:
    inside = counting("inner", size).replace("= %ones", "= %xouter") if is_nested else ""
    source = f"""
func.func @main(%n: tensor<i64>) -> (tensor<i64>, tensor<{size}xf32>) {{
  %zero = stablehlo.constant dense<0> : tensor<i64>
  %one = stablehlo.constant dense<1> : tensor<i64>
  %ones = stablehlo.constant dense<1.0> : tensor<{size}xf32>
  {counting("outer", size, inside)}
  return %outer#0, %outer#1 : tensor<i64>, tensor<{size}xf32>
}}"""
    result = run("call", source)
    assert result.stdout.startswith("interrupted\ninterrupted\n5 [0.7"), result.stderr


def test_a_compilation(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("STEPPE_CACHE_DIR", "off")
    monkeypatch.setenv("STEPPE_LOG", "1")
    shapes = [f"tensor<{i + 40}x{i + 41}xf32>" for i in range(501)]
    parameters = ", ".join(f"%w{i}: {shape}" for i, shape in enumerate(shapes))
    lines = [
        f"%x{i + 1} = stablehlo.dot %x{i}, %w{i} : (tensor<50x{i + 40}xf32>, {shape}) -> tensor<50x{i + 41}xf32>"
        for i, shape in enumerate(shapes)
    ]
    last = "tensor<50x541xf32>"
    head = f"func.func @main(%x0: tensor<50x40xf32>, {parameters}) -> {last} {{"
    result = run("compile", "\n".join([head, *lines, f"return %x501 : {last} }}"]))
    assert result.stdout == "interrupted\ninterrupted\n", result.stderr
    assert "compiled" not in result.stderr
