import os

import pytest
import torch

from steppe.torch import _part, _plain

os.environ["STEPPE_CACHE_DIR"] = "off"


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: needs minutes and 20 GB of memory, and runs only with --slow")
    # PyTorch's own.
    for category in ("DeprecationWarning", "FutureWarning", "UserWarning"):
        config.addinivalue_line("filterwarnings", f"ignore::{category}")
    config.addinivalue_line("filterwarnings", "error::steppe.torch.FallbackWarning")


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="run the tests on tensors of billions of elements alone")


def pytest_collection_modifyitems(config, items):
    items[:] = [item for item in items if bool(item.get_closest_marker("slow")) == config.getoption("slow")]


@pytest.fixture(autouse=True)
def _fresh_compiler():
    torch.compiler.reset()
    torch.manual_seed(0)


@pytest.fixture
def without_aot_autograd(monkeypatch, caplog):
    """Steppe's own tracer has to take each graph."""
    caplog.set_level("INFO", "steppe")
    monkeypatch.setattr("steppe.torch._private.trace_to_aten", lambda *_, **__: pytest.fail(caplog.text))


@pytest.fixture
def traces(monkeypatch):
    """Has Dynamo's graph for each time that Steppe's own tracer started."""
    graphs, trace = [], _plain._trace
    monkeypatch.setattr(_plain, "_trace", lambda graph, inputs: graphs.append(graph) or trace(graph, inputs))
    return graphs


@pytest.fixture
def plans(monkeypatch):
    """Has each plan that was made."""
    made, specialize = [], _part.Part._specialize

    def recording(*arguments, **keywords):
        made.append(specialize(*arguments, **keywords))
        return made[-1]

    monkeypatch.setattr(_part.Part, "_specialize", recording)
    return made
