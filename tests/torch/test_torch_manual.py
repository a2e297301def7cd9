import torch

import steppe.torch
from manual import python_examples


def test_the_examples_explain(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for example in python_examples("torch"):
        model = torch.nn.Linear(4, 3)
        if "torch.compile" not in example:
            model = torch.compile(model, backend="steppe")
        exec(example, {"torch": torch, "steppe": steppe, "model": model, "x": torch.ones(2, 4)})
    assert "kernel 1" in capsys.readouterr().out
    assert "kernel 1" in (tmp_path / "model.html").read_text()
