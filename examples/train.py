"""Trains two small Flax models on made-up data. Nothing here knows of Steppe:

JAX_PLATFORMS=steppe,cpu python examples/train.py
"""

import functools
import statistics
import time
from collections.abc import Iterator
from typing import Any

import flax.linen as nn
import jax
import numpy as np
import optax

CLASSES = 10


class ConvNet(nn.Module):
    @nn.compact
    def __call__(self, images: Any) -> Any:
        x = nn.max_pool(nn.relu(nn.Conv(16, (3, 3))(images)), (2, 2), (2, 2))
        x = nn.avg_pool(nn.relu(nn.Conv(32, (3, 3))(x)), (2, 2), (2, 2))
        x = nn.relu(nn.Dense(64)(x.reshape(len(x), -1)))
        return nn.Dense(CLASSES)(nn.Dropout(0.1, deterministic=False)(x))


class Transformer(nn.Module):
    width: int = 64

    @nn.compact
    def __call__(self, tokens: Any) -> Any:
        places = self.param("places", nn.initializers.normal(), (tokens.shape[1], self.width))
        x = nn.Embed(CLASSES, self.width)(tokens) + places
        for _ in range(2):
            x += nn.MultiHeadAttention(num_heads=4)(nn.LayerNorm()(x), mask=nn.make_causal_mask(tokens))
            x += nn.Dense(self.width)(nn.gelu(nn.Dense(4 * self.width)(nn.LayerNorm()(x))))
        return nn.Dense(CLASSES)(nn.LayerNorm()(x))


def noisy_patterns(random: np.random.Generator) -> Iterator[tuple[Any, Any]]:
    patterns = random.normal(size=(CLASSES, 28, 28, 1))
    while True:
        labels = random.integers(CLASSES, size=32, dtype=np.int32)
        yield (patterns[labels] + random.normal(size=(32, 28, 28, 1))).astype(np.float32) / 2, labels


def counting_sequences(random: np.random.Generator) -> Iterator[tuple[Any, Any]]:
    while True:
        start, stride = random.integers(CLASSES, size=(16, 1)), random.integers(1, 3, size=(16, 1))
        tokens = ((start + stride * np.arange(33)) % CLASSES).astype(np.int32)
        yield tokens[:, :-1], tokens[:, 1:]


TASKS: dict[str, Any] = {"cnn": (ConvNet(), noisy_patterns), "transformer": (Transformer(), counting_sequences)}


def train(task: str, steps: int) -> Iterator[tuple[float, float]]:
    """Gives the loss and the seconds of each step."""
    model, make_batches = TASKS[task]
    batches = make_batches(np.random.default_rng(0))
    optimizer = optax.adamw(2e-3)

    def loss_of(weights: Any, key: Any, inputs: Any, labels: Any) -> Any:
        logits = model.apply(weights, inputs, rngs={"dropout": key})
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()

    @functools.partial(jax.jit, donate_argnums=(0, 1))
    def step(weights: Any, state: Any, key: Any, batch: Any) -> Any:
        key, dropout_key = jax.random.split(key)
        loss, gradients = jax.value_and_grad(loss_of)(weights, dropout_key, *batch)
        updates, state = optimizer.update(gradients, state, weights)
        return optax.apply_updates(weights, updates), state, key, loss

    key = jax.random.key(0)
    weights = model.init(key, next(batches)[0])
    state = optimizer.init(weights)
    for _ in range(steps):
        batch = next(batches)
        start = time.perf_counter()
        weights, state, key, loss = jax.block_until_ready(step(weights, state, key, batch))
        yield float(loss), time.perf_counter() - start


def main() -> None:
    for task in TASKS:
        losses, seconds = zip(*train(task, 60), strict=True)
        print(
            f"{task} on {jax.default_backend()}: the loss falls from {losses[0]:.3f} to {losses[-1]:.3f}; the first "
            f"step takes {1e3 * seconds[0]:.0f} ms, and later ones {1e3 * statistics.median(seconds):.2f} ms"
        )


if __name__ == "__main__":
    main()
