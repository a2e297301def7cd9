import os

import pytest
import torch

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
