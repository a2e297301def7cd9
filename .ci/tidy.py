"""Runs clang-tidy on each C++ source, unless it has passed with the very same inputs, in any checkout."""

import argparse
import functools
import hashlib
import json
import os
import shlex
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PASSES = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "steppe-clang-tidy"
TIDY = ["clang-tidy-22", "--quiet"]


@functools.cache
def digest_of(path: str) -> str:
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


@functools.cache
def tool_version() -> str:
    return subprocess.check_output([TIDY[0], "--version"], text=True).split("Host CPU")[0]


def flags_of(command: str) -> list[str]:
    words = shlex.split(command)
    return words[1 : words.index("-o")]


def inputs_key(source: Path, flags: list[str]) -> str:
    """A hash of the tool, its settings, the flags, and every file that the source includes."""
    rule = subprocess.check_output(["clang++-22", *flags, "-w", "-M", source], text=True)
    files = shlex.split(rule.replace("\\\n", " "))[1:]
    files += [str(folder / ".clang-tidy") for folder in source.parents if (folder / ".clang-tidy").exists()]
    parts = [tool_version(), *TIDY, *flags, *(f"{file} {digest_of(file)}" for file in files)]
    return hashlib.sha256("\n".join(parts).replace(f"{ROOT}/", "").encode()).hexdigest()


def check(source: Path, flags: list[str]) -> str:
    record = PASSES / inputs_key(source, flags)
    if record.exists():
        return "unchanged"
    result = subprocess.run([*TIDY, source, "--", *flags], capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(result.stdout + result.stderr, flush=True)
        return "failed"
    record.touch()
    return "passed"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a folder with compile_commands.json")
    parser.add_argument("sources", type=Path, nargs="*", help="default: all in src/ and tests/")
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()

    entries = json.loads((options.build / "compile_commands.json").read_text())
    flags = {Path(entry["file"]).resolve(): flags_of(entry["command"]) for entry in entries}
    # A test compiles this one itself, against PyTorch's headers.
    torch = Path(sysconfig.get_path("platlib")) / "torch"
    flags[ROOT / "tests/gpu/fake_gpus.cc"] = ["-std=c++20", "-isystem", str(torch / "include")]
    sources = [path.resolve() for path in options.sources] or [*ROOT.glob("src/**/*.cc"), *ROOT.glob("tests/**/*.cc")]
    if unbuilt := [str(source) for source in sources if source not in flags]:
        sys.exit(f"no target compiles {', '.join(unbuilt)}")

    PASSES.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(options.jobs) as pool:
        outcomes = list(pool.map(lambda source: check(source, flags[source]), sources))
    print("clang-tidy:", ", ".join(f"{outcomes.count(kind)} {kind}" for kind in ("passed", "unchanged", "failed")))
    return int("failed" in outcomes)


if __name__ == "__main__":
    sys.exit(main())
