"""Keeps the tests, and the processes that they start, away from the user's kernel cache."""

import tempfile

import pytest


def pytest_configure(config: pytest.Config) -> None:
    folder = tempfile.TemporaryDirectory(prefix="steppe-cache-")
    config.add_cleanup(folder.cleanup)
    environment = pytest.MonkeyPatch()
    config.add_cleanup(environment.undo)
    environment.setenv("STEPPE_CACHE_DIR", folder.name)
    # For a test that removes every STEPPE_ variable.
    environment.setenv("XDG_CACHE_HOME", folder.name)
