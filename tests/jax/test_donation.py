from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_array_equal

X = np.arange(4096, dtype=np.float32)
increment = jax.jit(lambda x: x + 1, donate_argnums=0)


def fresh() -> Any:
    return jnp.asarray(X) * 1


@pytest.mark.parametrize("function", [lambda x: x + 1, lambda x: x.at[7].set(-1)], ids=["elementwise", "update"])
def test_the_result_takes_the_arguments_memory(function: Any) -> None:
    wanted = np.asarray(function(fresh()))
    argument = fresh()
    address = argument.unsafe_buffer_pointer()
    result = jax.jit(function, donate_argnums=0)(argument)
    assert result.unsafe_buffer_pointer() == address
    assert_array_equal(result, wanted)
    assert argument.is_deleted()
    with pytest.raises((RuntimeError, ValueError), match="deleted"):
        argument + 1


def test_results_that_read_across_their_argument() -> None:
    swap = jax.jit(lambda x, y: (y[::-1] + x, x[::-1]), donate_argnums=(0, 1))
    assert_array_equal(swap(fresh(), fresh() * 2), (2 * X[::-1] + X, X[::-1]))


def test_results_do_not_share_memory() -> None:
    first, second = jax.jit(lambda x: (x + 1,) * 2, donate_argnums=0)(fresh())
    assert_array_equal(increment(first), X + 2)
    assert_array_equal(second, X + 1)


def test_borrowed_memory_is_never_written() -> None:
    host = np.asarray(fresh())  # aligned, so it is shared
    argument = jax.device_put(host)
    assert argument.unsafe_buffer_pointer() == host.ctypes.data
    assert_array_equal(increment(argument), X + 1)
    assert_array_equal(increment(host), X + 1)
    assert_array_equal(host, X)


@pytest.mark.parametrize("export", [np.asarray, np.from_dlpack])
def test_exported_memory_is_never_written(export: Any) -> None:
    argument = fresh()
    view = export(argument)
    assert_array_equal(increment(argument), X + 1)
    assert_array_equal(view, X)
    assert_array_equal(argument + 0, X)  # it is not deleted on JAX's CPU backend either


def test_an_argument_that_is_passed_twice_is_not_written() -> None:
    argument = fresh()
    results = jax.jit(lambda x, y: (x + 1, y[::-1]), donate_argnums=0)(argument, argument)
    assert_array_equal(results, (X + 1, X[::-1]))
