"""Products and convolutions of bytes, beside XLA and PyTorch. Fails if a bar is missed."""

import argparse
import functools
import os
import random
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

os.environ["JAX_PLATFORMS"] = "steppe,cpu"
ROUNDS = 3
CASES = 30
LEAST_WORK, MOST_WORK = 4e6, 1e9  # multiply-adds


@dataclass
class Case:
    name: str
    operands: list[Any]
    in_jax: Callable[..., Any]
    in_torch: Callable[[], Any]


def seconds_of(call: Callable[[], Any]) -> float:
    # Lets the last engine's threads stop spinning.
    time.sleep(0.02)
    times, deadline = list[float](), time.perf_counter() + 0.05
    while len(times) < 2 or time.perf_counter() < deadline:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def draw_bytes(*shape: int) -> Any:
    return np.random.default_rng(sum(shape)).integers(-128, 128, shape, dtype=np.int8)


def product(rows: int, terms: int, columns: int, is_transposed: bool) -> Case:
    import jax

    a, b = draw_bytes(rows, terms), draw_bytes(columns, terms) if is_transposed else draw_bytes(terms, columns)
    dimensions = (((1,), (int(is_transposed),)), ((), ()))
    return Case(
        f"{rows}x{terms} @ {terms}x{columns}{' transposed' * is_transposed}",
        [a, b],
        lambda x, y: jax.lax.dot_general(x, y, dimensions, preferred_element_type=np.int32),
        functools.partial(torch._int_mm, torch.from_numpy(a), torch.from_numpy(b.T if is_transposed else b)),
    )


def convolution(batch: int, side: int, channels: int, features: int, taps: int, stride: int) -> Case:
    """PyTorch's is oneDNN's, with unsigned inputs, float32 results and weights that are packed beforehand."""
    import jax

    x, w = draw_bytes(batch, side, side, channels), draw_bytes(taps, taps, channels, features)
    strides, padding, scales = [stride] * 2, [taps // 2] * 2, torch.ones(features)
    image, zeros = torch.from_numpy(x.view(np.uint8)).permute(0, 3, 1, 2), torch.zeros(features, dtype=torch.int64)
    window = (strides, padding, [1, 1], 1)
    weights = torch.from_numpy(w).permute(3, 2, 0, 1).contiguous()
    packed = torch.ops.onednn.qconv_prepack(weights, scales, 1.0, 0, *window, list(image.shape))
    return Case(
        f"{batch}x{side}x{side}x{channels} to {features}, {taps}x{taps}, stride {stride}",
        [x.view(np.uint8), w],
        lambda x, w: jax.lax.conv_general_dilated(
            x.astype(np.int32),
            w.astype(np.int32),
            strides,
            [(taps // 2,) * 2] * 2,
            None,
            None,
            ("NHWC", "HWIO", "NHWC"),
        ),
        lambda: torch.ops.onednn.qconv_pointwise(
            image, 1.0, 0, packed, scales, zeros, None, *window, 1.0, 0, torch.float32, "none", [], ""
        ).permute(0, 2, 3, 1),
    )


def draw_product(rng: random.Random) -> Case:
    while True:
        rows = rng.choice([1, 8, 50, 128, 500, 2048])
        terms, columns = rng.choices([64, 200, 576, 1000, 1536, 4096], k=2)
        is_transposed = rng.random() < 0.5
        if LEAST_WORK <= rows * terms * columns <= MOST_WORK:
            return product(rows, terms, columns, is_transposed)


def draw_convolution(rng: random.Random) -> Case:
    choices = [1, 4, 16], [7, 14, 28, 56], [3, 16, 40, 64, 256], [16, 64, 100, 256], [1, 3, 3, 5], [1, 1, 2]
    while True:
        batch, side, channels, features, taps, stride = map(rng.choice, choices)
        if LEAST_WORK <= batch * channels * features * (side * taps / stride) ** 2 <= MOST_WORK:
            return convolution(batch, side, channels, features, taps, stride)


def lead_on(case: Case) -> float:
    import jax

    function = jax.jit(case.in_jax)
    ours, xla = (jax.device_put(case.operands, jax.devices(name)[0]) for name in ("steppe", "cpu"))
    calls = [lambda: function(*ours).block_until_ready(), lambda: function(*xla).block_until_ready(), case.in_torch]
    np.testing.assert_array_equal(calls[0](), calls[1]())
    # Without VNNI, oneDNN's pairs of products saturate.
    remark = "" if np.allclose(calls[0](), calls[2](), rtol=1e-6) else " (not the exact sums)"
    rounds = [[seconds_of(call) for call in calls] for _ in range(ROUNDS)]
    steppe, *peers = (1e3 * min(each) for each in zip(*rounds, strict=True))
    times = f"{steppe:7.3f} ms, XLA {peers[0]:8.3f}, PyTorch {peers[1]:7.3f}{remark}"
    print(f"{case.name:44} {times}, lead {min(peers) / steppe:.2f}")
    return float(min(peers) / steppe)


def race(seed: int) -> bool:
    reported = lead_on(product(768, 1024, 768, False))
    rng = random.Random(seed)
    leads = [lead_on(draw(rng)) for draw in (draw_product, draw_convolution) * (CASES // 2)]
    print(f"mean lead {statistics.geometric_mean(leads):.2f}, worst {min(leads):.2f}")
    return reported >= 0.95 and statistics.geometric_mean(leads) >= 1.5 and min(leads) >= 0.9


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    sys.exit(not race(parser.parse_args().seed))
