import os

import pytest

os.environ["JAX_PLATFORMS"] = "steppe,cpu"  # JAX reads it when it is imported
os.environ["STEPPE_CACHE_DIR"] = "off"

pytest.register_assert_rewrite("backends")
