import os

os.environ["STEPPE_CACHE_DIR"] = "off"
os.environ.setdefault("STEPPE_DEVICE", "opencl")


def pytest_configure(config):
    # PyTorch's own.
    for category in ("DeprecationWarning", "FutureWarning", "UserWarning"):
        config.addinivalue_line("filterwarnings", f"ignore::{category}")
