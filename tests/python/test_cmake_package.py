"""`cmake --install`, as a project outside the tree sees it, and builds that lack something."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def run(*words: str | Path, code: int = 0) -> str:
    result = subprocess.run(words, capture_output=True, text=True, timeout=300)
    assert result.returncode == code, result.stdout + result.stderr
    return result.stderr if code else result.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("prefix")
    run("cmake", "--install", ROOT / "build" / "release", "--component", "library", "--prefix", folder)
    return folder


def test_the_example_builds_and_runs(prefix: Path, tmp_path: Path) -> None:
    source = shutil.copytree(ROOT / "examples" / "cpp", tmp_path / "source")
    run("cmake", "-S", source, "-B", tmp_path / "build", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", tmp_path / "build")
    program = tmp_path / "build" / "matrix_vector"
    assert run(program, tmp_path / "product.steppe") == "321 654\n"
    assert "cannot write" in run(program, tmp_path / "absent" / "product.steppe", code=1)


def test_the_library_exports_only_the_public_names(prefix: Path) -> None:
    (library,) = prefix.glob("lib*/**/libsteppe.so")
    symbols = run("nm", "--dynamic", "--defined-only", "--demangle", "--format=just-symbols", library).splitlines()
    headers = "".join(path.read_text() for path in (prefix / "include" / "steppe").iterdir())
    names = {re.split(r"\W", symbol.partition("steppe::")[2])[0] for symbol in symbols}
    assert {"compile", "load", "Program", "Array", "InputError"} <= names
    assert [name for name in names if not re.search(rf"(class|struct) {name}\b| {name}(==)?\(", headers)] == []


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-DCMAKE_DISABLE_FIND_PACKAGE_fmt=ON -DCMAKE_DISABLE_FIND_PACKAGE_CLI11=ON", "libcli11-dev), fmt (Debian"),
        ("-DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64", "x86-64 Linux alone"),
        ("-DSTEPPE_LLVM_CONFIG=/bin/false", "llvm-22-dev"),
    ],
)
def test_a_build_says_what_it_lacks(flags: str, message: str, tmp_path: Path) -> None:
    error = run("cmake", "-S", ROOT, "-B", tmp_path, "-G", "Ninja", *flags.split(), code=1)
    assert message in " ".join(error.split())
