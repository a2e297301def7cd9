"""Compiles the race's cases for GPUs that are absent, and counts their kernels, spills and blocks. Nothing runs.

    gpu_kernels.py 'core/*' 'bicubic/*' 'model/densenet*' --targets sm_75,sm_90,intel-dg2,intel-pvc

The status is 1 if a kernel spills, if its spills are not known, or if a case is refused for any reason but its own
float64 inputs.
"""

import argparse
import fnmatch
import os
import re
import subprocess
import sys
import time
from typing import Any

import cases

os.environ["JAX_PLATFORMS"] = "cpu"

# Below this, launching a kernel costs more than running it.
LARGE_BYTES = 1 << 20
UNITS = {"B": 1, "KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30}


def explain_jax(case: cases.Case, target: str) -> str:
    import jax

    assert case.jax
    jax.config.update("jax_enable_x64", case.dtype == "float64")
    arguments = [jax.ShapeDtypeStruct(shape, case.dtype) for shape in case.shapes]
    text: str = jax.jit(case.jax()).lower(*arguments).as_text()
    command = [sys.executable, "-m", "steppe", "compile", "-", "--target", target]
    done = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
    return done.stdout + done.stderr


def explain_torch(case: cases.Case, target: str) -> str:
    import torch

    from steppe.torch import _places

    texts = []

    class Absent(_places.Host):
        absent_target = target

        def run(self, native: Any, *_: Any) -> None:
            texts.append(native.describe())

    assert case.torch
    _places.place_for = lambda device, asked: Absent("cpu")
    torch.compiler.reset()
    arguments = [torch.zeros(shape, dtype=getattr(torch, case.dtype)) for shape in case.shapes]
    function = torch.compile(case.torch(), backend="steppe", fullgraph=True, options={"fallback": "error"})
    with torch.set_grad_enabled(case.name.endswith("_train")):
        result = function(*arguments)
        if result.requires_grad:
            result.sum().backward()
    return "\n".join(texts)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("patterns", nargs="+")
    parser.add_argument("--targets", default="sm_75,sm_90,intel-dg2,intel-pvc")
    parser.add_argument("--cases", default="builtin")
    parser.add_argument("--explain", action="store_true", help="print each explanation too")
    options = parser.parse_args()
    failed = False
    for case in cases.load(options.cases):
        for target in (
            options.targets.split(",") if any(fnmatch.fnmatch(case.name, p) for p in options.patterns) else ()
        ):
            start = time.perf_counter()
            text = (explain_jax if case.jax else explain_torch)(case, target)
            seconds = re.findall(r"^compile +(.*)", text, re.MULTILINE) or [
                f"{time.perf_counter() - start:.1f} s with tracing"
            ]
            spills = re.findall(r"^  spills +(.*)", text, re.MULTILINE)
            sizes = re.findall(r"^  blocks +(\d+).*?^  bytes +([\d.]+) (\w+)", text, re.MULTILINE | re.DOTALL)
            large = [int(blocks) for blocks, count, unit in sizes if float(count) * UNITS[unit] >= LARGE_BYTES]
            spilling = sum(verdict != "none" for verdict in spills)
            is_excused = case.dtype == "float64" and "needs float64" in text
            failed |= spilling > 0 or not (spills or is_excused)
            summary = (
                f"{len(spills)} kernels, {text.count('  replanned ')} replanned, {spilling} spilling, "
                f"the large ones with {min(large, default='any')} blocks or more, compiled in {seconds[0]}"
            )
            print(f"{case.name:42} {target:10}", summary if spills else text.strip(), flush=True)
            if options.explain:
                print(text)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
