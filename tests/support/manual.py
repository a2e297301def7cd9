"""The examples in the README and docs/, for the tests that run them."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def blocks(language: str) -> list[str]:
    pages = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    pattern = re.compile(rf"^```{language}\n(.*?)^```", re.MULTILINE | re.DOTALL)
    return [block for page in pages for block in pattern.findall(page.read_text())]


def python_examples(needs: str) -> list[str]:
    """Those whose greatest need is this: "cuda", "torch", "jax" or "" for nothing."""
    found = [b for b in blocks("python") if next(word for word in ("cuda", "torch", "jax", "") if word in b) == needs]
    assert found
    return found
