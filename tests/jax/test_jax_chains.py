"""Random chains of everyday operations, exactly as in NumPy.

To repeat one seed: STEPPE_TEST_FIRST_SEED=17 STEPPE_TEST_SEEDS=1 pytest tests/jax/test_jax_chains.py
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from backends import run_on
from everyday_chains import Dialect, random_chain, seeds


class JaxDialect(Dialect):
    def largest(self, x: Any, count: int) -> Any:
        return jax.lax.top_k(x, count)[0]

    def running_maximum(self, x: Any, axis: int) -> Any:
        return jax.lax.cummax(x, axis)

    def assign(self, x: Any, where: Any, values: Any) -> Any:
        return x.at[where].set(values)

    def add_rows(self, count: int, rows: Any, values: Any) -> Any:
        return jax.ops.segment_sum(values, rows, count)


@pytest.mark.parametrize("seed", seeds(40))
def test_a_random_chain(seed: int) -> None:
    chain = random_chain(seed)
    results = run_on("steppe", jax.jit(chain.function(JaxDialect(jnp))), *chain.arguments)
    for got, wanted in zip(results, chain.results, strict=True):
        np.testing.assert_array_equal(got, wanted, str(chain), strict=True)
