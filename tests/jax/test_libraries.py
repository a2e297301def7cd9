"""Programs written with the libraries that JAX's users have."""

from typing import Any

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import pytest
from jax import lax
from jax.example_libraries import stax

import steppe.jax
from backends import assert_same_as_cpu, normal
from train import TASKS, train


def test_equinox_per_sample_gradients_of_a_bfloat16_transposed_convolution() -> None:
    def gradients(x: Any) -> Any:
        layer = eqx.nn.ConvTranspose(3, 64, 1, 2, stride=2, dtype=jnp.bfloat16, key=jax.random.key(0))
        per_sample = eqx.filter_vmap(eqx.filter_grad(lambda layer, x: jnp.mean(layer(x))), in_axes=(None, 0))
        return eqx.filter_jit(per_sample)(layer, x).weight

    assert_same_as_cpu(gradients, normal(2, 64, 8, 8, 4).astype(jnp.bfloat16), roundings=2)


def test_equinox_errors_and_explain() -> None:
    checked = eqx.filter_jit(lambda x, limit: eqx.error_if(x, x.max() > limit, "too large") * 2)
    assert checked(jnp.ones(2), 5).tolist() == [2, 2]
    with pytest.raises(eqx.EquinoxRuntimeError, match="too large"):
        checked(jnp.ones(2), 0)
    assert "dot_general" in steppe.jax.explain(eqx.filter_jit(lambda x, _: x @ x), normal(8, 8), "static")


def test_a_transposed_convolution_with_a_large_kernel_and_stride() -> None:
    def upsample() -> Any:
        image_key, kernel_key = jax.random.split(jax.random.key(1))
        image, kernel = jax.random.normal(image_key, (1, 5, 4, 3)), jax.random.normal(kernel_key, (32, 32, 3, 2))
        return lax.conv_transpose(image, kernel, (16, 16), "SAME")

    assert_same_as_cpu(upsample)


def test_stax_per_sample_gradients_in_float64() -> None:
    initialize, apply = stax.serial(stax.Conv(4, (2, 2)), stax.Relu, stax.Flatten, stax.Dense(3), stax.LogSoftmax)

    def gradients(images: Any) -> Any:
        _, weights = initialize(jax.random.key(0), (-1, *images.shape[1:]))
        weights = jax.tree.map(lambda weight: weight.astype(jnp.bfloat16).astype(jnp.float64), weights)
        gradient = jax.jit(jax.grad(lambda weights, image: -apply(weights, image[None])[0, 1]))
        return jax.vmap(gradient, (None, 0))(weights, images)

    with jax.enable_x64():
        assert_same_as_cpu(gradients, normal(30, 6, 6, 2).astype(np.float64))


@pytest.mark.parametrize("task", TASKS)
def test_flax_and_optax_training(task: str) -> None:
    losses = [loss for loss, _ in train(task, 30)]
    with jax.default_device(jax.devices("cpu")[0]):
        wanted = [loss for loss, _ in train(task, 5)]
    np.testing.assert_allclose(losses[:5], wanted, rtol=1e-3)
    assert losses[-1] < losses[0] / 2


def test_a_diffrax_solve_and_its_gradient() -> None:
    def final_position(damping: Any) -> Any:
        pendulum = diffrax.ODETerm(lambda _, y, damping: jnp.stack([y[1], -jnp.sin(y[0]) - damping * y[1]]))
        controller = diffrax.PIDController(rtol=1e-8, atol=1e-8)
        solution = diffrax.diffeqsolve(
            pendulum, diffrax.Tsit5(), 0, 5, 0.1, jnp.array([1.0, 0.0]), damping, stepsize_controller=controller
        )
        return solution.ys[-1, 0]

    with jax.enable_x64():
        # The step sizes follow an error estimate that has lost half of its digits.
        assert_same_as_cpu(jax.jit(jax.value_and_grad(final_position)), np.float64(0.3), roundings=1e5)


def test_numpyro_samples_a_regression_by_nuts() -> None:
    def model(x: Any, y: Any) -> None:
        weights = numpyro.sample("weights", numpyro.distributions.Normal().expand([3]))
        numpyro.sample("y", numpyro.distributions.Normal(x @ weights), obs=y)

    def sample(x: Any, y: Any) -> Any:
        sampler = numpyro.infer.NUTS(model, step_size=0.05)
        chain = numpyro.infer.MCMC(sampler, num_warmup=0, num_samples=20, progress_bar=False)
        chain.run(jax.random.key(0), x, y)
        return chain.get_samples()

    with jax.enable_x64():
        assert_same_as_cpu(sample, normal(50, 3).astype(np.float64), normal(50).astype(np.float64), roundings=1e5)
