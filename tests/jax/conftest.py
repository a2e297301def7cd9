import os

import pytest

os.environ["JAX_PLATFORMS"] = "steppe,cpu"  # JAX reads it when it is imported

pytest.register_assert_rewrite("backends")
