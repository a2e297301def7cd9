"""Writes the fuzzers' first inputs, into one subfolder of the given folder for each reader."""

import shutil
import sys
from pathlib import Path

import numpy as np

import steppe

ROOT = Path(__file__).resolve().parents[2]
FIXTURES = ROOT / "tests" / "stablehlo" / "fixtures"


def main(top: Path) -> None:
    text, bytecode, arrays, saved = folders = [top / name for name in ("text", "bytecode", "arrays", "saved")]
    for folder in folders:
        folder.mkdir(parents=True, exist_ok=True)

    for path in [*FIXTURES.glob("*.mlir"), *ROOT.glob("examples/*.mlir")]:
        shutil.copy(path, text)
        (text / f"{path.stem}.md").write_text(f"```\n{path.read_text()}```", "utf-16")
    # The parser's tests spell every op.
    for path in ROOT.glob("tests/stablehlo/*.*"):
        for i, part in enumerate(path.read_text().split('R"(')[1:]):
            (text / f"{path.stem}_{i}").write_text(part.partition(')"')[0])
    for path in FIXTURES.glob("*.mlirbc"):
        shutil.copy(path, bytecode)

    samples = [np.ones((2, 3), dtype, order) for dtype in ("?", ">i2", "<f4", ">c16", "V2") for order in ("C", "F")]
    for i, sample in enumerate(samples):
        np.save(arrays / f"{i}.npy", sample)
    np.savez(arrays / "stored.npz", *samples[:3])
    np.savez_compressed(arrays / "deflated.npz", *samples[3:6])

    steppe.load(ROOT / "tests" / "python" / "fixtures" / "product_format_1.steppe").save(saved / "product")
    steppe.compile(FIXTURES / "calling.mlirbc").save(saved / "calling")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
