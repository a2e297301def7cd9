"""`explain` and `profile`, as text, JSON and a page."""

import json
import pickle
import re
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest

import steppe

# The product has about ten thousand times the work of the negation.
PROGRAM = """
func.func @main(%x: tensor<512x512xf32>, %y: tensor<99xf32>) -> (tensor<99xf32>, tensor<512x512xf32>) {
  %0 = stablehlo.negate %y : tensor<99xf32> loc("FILE":3:1)
  %1 = stablehlo.dot_general %x, %x, contracting_dims = [1] x [1]
      : (tensor<512x512xf32>, tensor<512x512xf32>) -> tensor<512x512xf32> loc("FILE":7:1)
  return %0, %1 : tensor<99xf32>, tensor<512x512xf32>
}
"""
MODEL = PROGRAM.replace("FILE", "model.py")

# Never ends for a step of zero, which is what made-up integers are.
LOOP = """
func.func @main(%step: tensor<i32>, %x: tensor<100000xf32>) -> tensor<100000xf32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %end = stablehlo.constant dense<10> : tensor<i32>
  %0:2 = stablehlo.while(%i = %zero, %v = %x) : tensor<i32>, tensor<100000xf32> cond {
    %more = stablehlo.compare LT, %i, %end : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %j = stablehlo.add %i, %step : tensor<i32>
    %w = stablehlo.tanh %v : tensor<100000xf32>
    stablehlo.return %j, %w : tensor<i32>, tensor<100000xf32>
  }
  return %0#1 : tensor<100000xf32>
}
"""


class Page(HTMLParser):
    def __init__(self, html: str) -> None:
        super().__init__()
        self.tags: list[tuple[str, dict[str, str | None]]] = []
        self.text = ""
        self.feed(html)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data: str) -> None:
        self.text += data

    def values(self, name: str) -> list[str]:
        return [value for _, attributes in self.tags if (value := attributes.get(name))]


def test_text_starts_with_the_slowest_line_and_why() -> None:
    text = steppe.compile(MODEL).explain()
    heading, slowest, why = text.splitlines()[:3]
    assert heading.startswith("Where the time goes")
    assert slowest.endswith("model.py:7")
    assert "dot_general" in why
    assert "of the arithmetic limit: " in why
    for label in ("source ops", "time", "why", "schedule", "indices", "not taken", "spills", "operations", "bytes"):
        assert f"\n  {label:12}" in text


def test_json_counts_the_work_and_its_times_add_up() -> None:
    report = json.loads(steppe.compile(MODEL).explain().json)
    (product,) = (kernel for kernel in report["kernels"] if kernel["place"] == "model.py:7")
    assert product["operations"] == 2 * 512**3
    assert product["spills"]["vector"] == 0
    assert (product["runs"], product["bound"]) == (1, "arithmetic")
    assert product["floor_seconds"] == pytest.approx(2 * 512**3 / report["limits"]["operations_per_second"])
    assert report["hotspots"][0]["kernel"] == product["number"]
    assert sum(kernel["seconds"] for kernel in report["kernels"]) == pytest.approx(report["seconds"])


def test_the_page_stands_alone_and_keeps_names_as_text() -> None:
    name = "<script src='a&amp;b'>\x1b[2J.py"
    explanation = steppe.compile(PROGRAM.replace("FILE", name)).explain()
    page = Page(explanation.html)
    tags = [tag for tag, _ in page.tags]
    name = name.replace("\x1b", "\\x1B")
    assert name in page.text
    assert "script" not in tags
    assert "\x1b" not in explanation
    assert json.loads(explanation.json)["hotspots"][0]["place"] == f"{name}:7"
    assert (tags.count("svg"), tags.count("circle"), tags.count("details")) == (1, 2, 2)
    assert page.values("src") == []
    assert set(page.values("href")) == {f"#{target}" for target in page.values("id")}


def test_loops_run_only_on_real_arguments() -> None:
    program = steppe.compile(LOOP)
    assert "not timed, as its loops may depend on its arguments" in program.explain()
    assert json.loads(program.explain().json)["seconds"] is None
    kernels = json.loads(program.profile(np.int32(2), np.ones(100000, np.float32)).json)["kernels"]
    assert [kernel["runs"] for kernel in kernels if kernel["place"] == "line 10"] == [5]
    with pytest.raises(steppe.InputError, match="argument"):
        program.profile(np.int32(2))


def test_a_huge_program_is_explained_without_its_memory() -> None:
    assert "not timed, as it needs more than 1 GiB" in steppe.compile(MODEL.replace("512", "1000000")).explain()


def test_an_explanation_is_a_string_that_can_be_saved(tmp_path: Path) -> None:
    explanation = steppe.compile(MODEL).explain()
    assert isinstance(explanation, str)
    assert pickle.loads(pickle.dumps(explanation)).json == explanation.json
    for name, wanted in {"a.html": explanation.html, "a.json": explanation.json, "a.txt": explanation}.items():
        explanation.save(tmp_path / name)
        assert (tmp_path / name).read_text() == wanted


def test_the_command_takes_the_format_from_a_flag_or_the_suffix(tmp_path: Path) -> None:
    def explain(source: str, *words: str) -> str:
        command = [sys.executable, "-m", "steppe", "explain", "-", *words]
        return subprocess.run(command, input=source, capture_output=True, text=True, check=True, cwd=tmp_path).stdout

    assert len(json.loads(explain(MODEL, "--format", "json"))["kernels"]) == 2
    explain(MODEL, "-o", "page.html")
    assert (tmp_path / "page.html").read_text().startswith("<!doctype html>")
    np.savez(tmp_path / "inputs.npz", np.int32(5), np.ones(100000, np.float32))
    assert "for 2 runs" in explain(LOOP, "inputs.npz")


@pytest.mark.parametrize("threads", [5, 16, 64])
def test_many_threads_share_a_product_and_can_be_simulated(monkeypatch, threads):
    monkeypatch.setenv("STEPPE_THREADS", str(threads))
    program = steppe.compile(MODEL)
    x, y = np.random.default_rng(0).integers(-4, 5, (512, 512)).astype(np.float32), np.ones(99, np.float32)
    np.testing.assert_array_equal(program(x, y)[1], x @ x.T)
    assert "simulated" not in program.profile(x, y)
    monkeypatch.setenv("STEPPE_PROFILE", "simulated")
    text = program.profile(x, y)
    assert f"simulated for {threads} cores" in text
    assert "the simulated cores reach" in text.splitlines()[0]
    assert int(re.findall(r"tasks on (\d+) threads", text)[0]) >= threads // 2


def test_an_unknown_kind_of_profile_is_refused(monkeypatch):
    monkeypatch.setenv("STEPPE_PROFILE", "guessed")
    with pytest.raises(steppe.InputError, match="STEPPE_PROFILE"):
        steppe.compile(MODEL).explain()
