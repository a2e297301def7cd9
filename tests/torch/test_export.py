"""Exported models as programs. tests/python/test_saved_models.py has the file's format."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.export import Dim

import steppe
from steppe.torch import compile_exported


class Tagger(nn.Module):
    def __init__(self, words=11, width=8):
        super().__init__()
        self.words, self.places = nn.Embedding(words, width), nn.Embedding(20, width)
        self.mix, self.norm = nn.Linear(width, 3 * width), nn.LayerNorm(width)
        self.head, self.unused = nn.Linear(width, words, bias=False), nn.Linear(width, width)
        self.head.weight = self.words.weight

    def forward(self, tokens, mask):
        x = self.words(tokens) + self.places(torch.arange(tokens.shape[1]))
        heads = self.mix(x).unflatten(2, (3, 2, -1)).permute(2, 0, 3, 1, 4)
        mixed = F.scaled_dot_product_attention(*heads, attn_mask=mask[:, None, None])
        scores = self.head(F.gelu(self.norm(x + mixed.transpose(1, 2).flatten(2))))
        return {"scores": scores, "best": scores.argmax(2)}


class Function(nn.Module):
    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, x):
        return self.function(x, *self.layers)


def text(rows, length):
    return torch.randint(11, (rows, length)), torch.arange(length) < torch.randint(1, length + 1, (rows, 1))


def export_tagger(model):
    sizes = {0: Dim("batch"), 1: Dim("length", max=20)}
    return torch.export.export(model, text(4, 6), dynamic_shapes=(sizes, sizes))


def compiled(model, shape, dynamic=None):
    return compile_exported(torch.export.export(model, (torch.randn(shape),), dynamic_shapes=(dynamic,)))


def command(words):
    return steppe._native.run_command_line(words.encode().split())


def assert_like_eager(program, model, *arguments):
    with torch.no_grad():
        wanted = [x for x in torch.utils._pytree.tree_leaves(model(*arguments)) if x is not None]
    for got, each in zip(program(*arguments), wanted, strict=True):
        torch.testing.assert_close(torch.from_numpy(got), torch.as_tensor(each))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def tagger(tmp_path_factory):
    model, path = Tagger(4000, 64).eval(), tmp_path_factory.mktemp("saved") / "tagger.steppe"
    compile_exported(export_tagger(model)).save(path)
    return model, path


def test_a_saved_model_serves_all_its_sizes_without_compiling(tagger, monkeypatch, capfd):
    model, path = tagger
    monkeypatch.setenv("STEPPE_LOG", "1")
    program = steppe.load(path)
    assert (program.argument_names, program.result_names) == (("tokens", "mask"), ("scores", "best"))
    assert [each.shape for each in program.result_types] == [(None, None, 4000), (None, None)]
    for shape in [(1, 1), (1, 2), (1, 20), (2, 1), (2, 2), (3, 3), (4, 6), (33, 17)]:
        tokens, mask = text(*shape)
        scores, best = program(mask=mask, tokens=tokens)
        torch.testing.assert_close(torch.from_numpy(scores), model(tokens, mask)["scores"], rtol=1e-4, atol=1e-4)
        assert (best == scores.argmax(2)).all()
    log = capfd.readouterr().err
    assert "compiled" not in log
    assert log.count("packed the weights") == 1
    with pytest.raises(steppe.InputError, match=r"dimension 1 of argument 0 \(tokens\) is 21, .* for 1 to 20"):
        program(*text(2, 21))
    with pytest.raises(steppe.InputError, match=r"index 4000 out of range.*test_export\.py:\d+"):
        program(torch.full((2, 3), 4000), text(2, 3)[1])


def test_the_file_holds_each_weight_that_is_read_once_and_no_folder(tagger):
    model, path = tagger
    contents = path.read_bytes()
    counts = [contents.count(x.weight.detach().numpy().tobytes()) for x in (model.words, model.mix, model.unused)]
    assert counts == [1, 1, 0]
    assert os.fsencode(Path(__file__).parent) not in contents


WITHOUT_PYTORCH = """
import sys
sys.modules["torch"] = None
import numpy as np, steppe
np.save("scores.npy", steppe.load(sys.argv[1])(**np.load("in.npz"))[0])
"""


@pytest.mark.parametrize("setting", [{"STEPPE_THREADS": "1"}, {"STEPPE_THREADS": "5"}, {"STEPPE_ISA": "sse2"}])
def test_it_runs_without_pytorch_on_any_threads_and_processor(tagger, setting):
    model, path = tagger
    tokens, mask = text(30, 19)
    np.savez("in.npz", mask=mask.numpy(), tokens=tokens.numpy())
    environment = os.environ | {"STEPPE_LOG": "1"} | setting
    log = subprocess.run(
        [sys.executable, "-c", WITHOUT_PYTORCH, path], env=environment, capture_output=True, check=True
    )
    assert (b"compiled" in log.stderr) == ("STEPPE_ISA" in setting)
    scores = torch.from_numpy(np.load("scores.npy"))
    torch.testing.assert_close(scores, model(tokens, mask)["scores"], rtol=1e-4, atol=1e-4)


def test_the_command_compiles_an_archive():
    import transformers

    config = transformers.BertConfig(
        vocab_size=11, hidden_size=8, intermediate_size=8, num_hidden_layers=1, num_attention_heads=2
    )
    model = transformers.BertModel(config).eval()
    names, sizes = ("input_ids", "attention_mask"), {0: Dim("batch"), 1: Dim("length", max=512)}
    example = dict(zip(names, text(4, 6), strict=True))
    torch.export.save(torch.export.export(model, (), example, dynamic_shapes=dict.fromkeys(names, sizes)), "bert.pt2")
    assert command("compile bert.pt2 -o bert.steppe") == 0
    program = steppe.load("bert.steppe")
    assert (program.argument_names, program.result_names) == (names, ("last_hidden_state", "pooler_output"))
    for shape in [(1, 1), (1, 9), (3, 30)]:
        assert_like_eager(program, model, *text(*shape))


RESULTS = """
import dataclasses, torch
@dataclasses.dataclass
class Doubled:
    twice: torch.Tensor
torch.export.register_dataclass(Doubled, serialized_type_name="own_results.Doubled")
"""


def test_the_command_imports_the_class_of_the_results(monkeypatch, capfd):
    Path("own_results.py").write_text(RESULTS)
    with monkeypatch.context() as patch:
        patch.syspath_prepend(Path.cwd())
        from own_results import Doubled
    torch.export.save(torch.export.export(Function(lambda x: Doubled(2 * x)), (torch.ones(3),)), "model.pt2")
    torch.utils._pytree._deregister_pytree_node(Doubled)
    del sys.modules["own_results"]
    assert command("run model.pt2") == 2
    assert "model.pt2: it needs the Python module own_results" in capfd.readouterr().err
    monkeypatch.syspath_prepend(Path.cwd())
    assert command("run model.pt2 --check -o out.npz") == 0
    with np.load("out.npz") as results:
        assert list(results) == ["twice"]


def test_a_bad_archive_is_bad_input(capfd):
    np.savez("model.npz", np.ones(2))
    assert command("compile model.npz") == 2
    assert "model.npz: PyTorch cannot load it as an exported program" in capfd.readouterr().err


def test_the_weights_are_a_copy():
    model = nn.Sequential(nn.Conv2d(3, 8, 3, 2), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2)).eval()
    model.to(memory_format=torch.channels_last)[1].running_var.uniform_(1, 2)
    program = compiled(model, (2, 3, 16, 20), {0: Dim.DYNAMIC, 2: Dim.DYNAMIC, 3: Dim.DYNAMIC})
    x = torch.randn(1, 3, 31, 12)
    assert_like_eager(program, model, x)
    (before,) = program(x)
    model[0].weight.data.zero_()
    assert (program(x)[0] == before).all()


def test_names_follow_the_structure():
    class Nested(nn.Module):
        def forward(self, x, pair, *, options, twice):
            return x * (1 + twice), {"sum": pair[0] + pair[1], "none": None}, options["scale"], x.shape[0] * 2, 3

    x = torch.randn(4)
    named = {"options": {"scale": x[:1].clone()}, "twice": True}
    dynamic = {"x": {0: Dim("n")}, "pair": (None, None), "options": {"scale": None}, "twice": None}
    program = compile_exported(torch.export.export(Nested(), (x, (x + 1, x + 2)), named, dynamic_shapes=dynamic))
    assert program.argument_names == ("x", "pair.0", "pair.1", "options.scale")
    assert program.result_names == ("result_0", "result_1.sum", "result_2", "result_3", "result_4")
    results = program(x[:3], x, x, **{"options.scale": x[:1]})
    assert [result.tolist() for result in results] == [(2 * x[:3]).tolist(), (2 * x).tolist(), x[:1].tolist(), 6, 3]


def causal(x):
    return F.scaled_dot_product_attention(x, x, x, is_causal=True)


@pytest.mark.parametrize(
    ("function", "dimension", "lengths"),
    [
        # Its lowering changes past 512 keys.
        (causal, Dim.DYNAMIC, (1, 2, 512, 513, 1300)),
        (lambda x: x.sum(2) / x.shape[2] ** 0.5, Dim.DYNAMIC, (1, 7, 70000)),
        (lambda x: F.interpolate(x, scale_factor=1.5, mode="bilinear"), Dim.DYNAMIC, (4, 7, 30)),
        (lambda x: x.unflatten(2, (-1, 2)).amax(3), 2 * Dim("half"), (2, 4, 50)),
        (lambda x: torch.det(x.transpose(2, 3) @ x), Dim.DYNAMIC, (9, 30)),
        # It needs ops of its own for each length.
        (lambda x: F.adaptive_avg_pool2d(x, 3), Dim("few", min=4, max=9), (4, 5, 9)),
    ],
)
def test_sizes_that_the_lowerings_ask_about(function, dimension, lengths):
    program = compiled(Function(function), (1, 2, 8, 4), {2: dimension})
    for length in lengths:
        assert_like_eager(program, function, torch.randn(1, 2, length, 4) / length**0.5)


@pytest.mark.parametrize("is_loaded", [False, True])
def test_what_export_assumed_is_checked(is_loaded):
    model = Function(lambda x: x + 1 if x.shape[0] % 3 == 1 else x - 1)
    exported = torch.export.export(model, (torch.randn(7, 2),), dynamic_shapes=({0: Dim.AUTO},))
    if is_loaded:
        torch.export.save(exported, "model.pt2")
        exported = torch.export.load("model.pt2")
    program = compile_exported(exported)
    for rows in (1, 4):
        assert_like_eager(program, model, torch.randn(rows, 2))
    with pytest.raises(steppe.InputError, match=r"exported for Mod\(x.shape\[0\], 3\) == 1"):
        program(torch.randn(5, 2))


def test_what_the_graph_asserts_is_checked():
    model = Function(lambda x: x + 1 if x.shape[0] % 3 == 1 else x - 1)
    settings = {"dynamic_shapes": ({0: Dim.AUTO},), "prefer_deferred_runtime_asserts_over_guards": True}
    torch.export.save(torch.export.export(model, (torch.randn(7, 2),), **settings), "model.pt2")
    program = compile_exported(torch.export.load("model.pt2"))
    assert_like_eager(program, model, torch.randn(4, 2))
    with pytest.raises(steppe.InputError, match="exported for Mod"):
        program(torch.randn(5, 2))


def test_bad_data_and_sizes_raise_as_in_eager(caplog):
    program = compiled(Function(lambda x: torch.linalg.inv(x[1])), (3, 2, 2), {0: Dim.DYNAMIC})
    assert "will refuse sizes such as [1]" in caplog.text
    assert (program(torch.eye(2).expand(2, 2, 2) * 2)[0] == np.eye(2) / 2).all()
    for message, x in {"linalg.inv: a matrix": torch.zeros(2, 2, 2), "aten.select fails": torch.ones(1, 2, 2)}.items():
        with pytest.raises(steppe.InputError, match=message):
            program(x)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (Function(lambda x: torch.igamma(x, x)), r"aten.igamma at \S*test_export.py:\d+ .*which Steppe lacks"),
        (Function(lambda x: x[x > 0]), "aten.index .*from data"),
        (Function(lambda x: F.adaptive_avg_pool1d(x, 3)), r"adaptive_avg_pool2d .* x.shape\[1\] cannot be dynamic"),
        (Function(lambda x: x.add_(1)), "updates its argument x"),
        (Function(lambda x, drop: drop(x), nn.Dropout()), r"draws random numbers \(was eval\(\) called"),
        (Function(lambda x, norm: norm(x[None]), nn.BatchNorm1d(4)), "updates layers.0.running_mean"),
    ],
)
def test_what_cannot_be_compiled_is_named(model, message):
    with pytest.raises(steppe.InputError, match=message):
        compiled(model, (4, 8), {1: Dim.DYNAMIC})


def test_it_takes_only_an_exported_program():
    with pytest.raises(TypeError, match="not Linear"):
        compile_exported(nn.Linear(2, 2))


def test_a_refusal_names_a_stock_layer_by_its_path():
    model = nn.Sequential(nn.Linear(4, 4), nn.Sequential(nn.Dropout()))
    with pytest.raises(steppe.InputError, match=r"layer 1\.0 \(Dropout\)"):
        compiled(model, (2, 4))
