"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from manual import ROOT, blocks, python_examples
from programs import PRODUCT, sample


@pytest.fixture(autouse=True)
def folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)
    Path("examples").symlink_to(ROOT / "examples")
    Path("model.mlir").write_text(PRODUCT)
    np.save("x.npy", sample("float32", 2, 3))
    np.save("w.npy", sample("float32", 3, 5))


@pytest.mark.parametrize("example", python_examples(""), ids=len)
def test_python(example: str) -> None:
    names: dict[str, object] = {}
    exec(example, names)
    assert "steppe.Program" in repr(names["program"])


def test_commands() -> None:
    commands = [line for block in blocks("sh") for line in block.splitlines() if line.startswith("steppe ")]
    assert commands
    for command in commands:
        result = subprocess.run([sys.executable, "-m", *shlex.split(command, comments=True)], capture_output=True)
        assert result.returncode == 0, (command, result.stderr)


def test_links() -> None:
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for file, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
            target = page.parent / file if file else page
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
            assert not anchor or anchor in anchors, (page.name, file, anchor)
