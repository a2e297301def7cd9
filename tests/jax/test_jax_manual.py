import jax.numpy as jnp
import pytest

from manual import python_examples


@pytest.mark.parametrize("example", python_examples("jax"), ids=len)
def test_the_examples_explain(example: str, capsys: pytest.CaptureFixture[str]) -> None:
    exec(example, {"step": lambda weights, batch: batch @ weights, "weights": jnp.eye(4), "batch": jnp.ones((2, 4))})
    assert "dot_general" in capsys.readouterr().out
