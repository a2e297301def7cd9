"""Slow cases of the kinds that people have reported. Sizes that a report left out are our choice."""

from __future__ import annotations

from typing import Any

from cases import Case, Conv, in_jax, in_torch


def conv_in_loop(jax: Any, x: Any, w: Any) -> Any:
    return jax.lax.fori_loop(0, 2, lambda _, h: jax.lax.conv(h, w, (1,), "VALID"), x)


def scalar_carry_gradient(jax: Any, rates: Any, drive: Any) -> Any:
    def loss(rates: Any) -> Any:
        def step(state: list[Any], u: Any) -> tuple[list[Any], Any]:
            state = [0.9 * s + 0.1 * jax.numpy.tanh(rates[i] * state[i - 1] + u) for i, s in enumerate(state)]
            return state, state[0]

        return jax.lax.scan(step, [0 * rates[0]] * len(rates), drive)[1].sum()

    return jax.grad(loss)(rates)


def large_constant(jax: Any, x: Any) -> Any:
    return (jax.numpy.ones((300, 300, 300)).at[100, 100, 100].set(2) * x).sum(0)


def many_columns(jax: Any, x: Any) -> Any:
    return jax.numpy.concatenate([x * (i + 1) for i in range(1000)], axis=1)


def antialiased_resize(torch: Any, x: Any) -> Any:
    return torch.nn.functional.interpolate(x, (256, 256), mode="bilinear", antialias=True)


def unrolled_recurrence(torch: Any, x: Any, w: Any) -> Any:
    h = x[0]
    for t in range(1, len(x)):
        h = torch.tanh(h @ w * 0.05 + x[t])
    return h


CASES = [
    # pytorch/pytorch#120982
    Conv(1, 1026, 1, [224], [1024], 256, transposed=True).case("conv/overlap_add_1d"),
    # patrick-kidger/equinox#970
    Conv(1, 512, 512, [124, 124], [3, 3], pad=1, groups=512).case("conv/depthwise_2d"),
    # jax-ml/jax#13800
    Conv(8, 512, 512, [1024], [5], pad=2, groups=512, part="dweight").case("conv/depthwise_1d_dweight"),
    # jax-ml/jax#5227, at a third of the side
    Conv(1, 1, 1, [100, 100], [99, 99], pad=49, dtype="float64").case("conv/huge_kernel_float64"),
    # pytorch/pytorch#21462, with a quarter of the channels and of the length
    Conv(1, 16, 16, [16000], [1024]).case("conv/long_kernel_1d"),
    # pytorch/pytorch#183815
    Conv(8, 16, 32, [112, 112], [7, 7], dilation=2, dtype="bfloat16").case("conv/dilated_bfloat16"),
    # jax-ml/jax#12868
    Case("other/conv_in_loop", [(1, 1000, 1024), (1000, 1000, 1)], jax=in_jax(conv_in_loop)),
    # jax-ml/jax#40150
    Case("other/scalar_carry_gradient", [(60,), (614,)], "float64", jax=in_jax(scalar_carry_gradient)),
    # jax-ml/jax#12789
    Case("other/large_constant", [(300,)], jax=in_jax(large_constant)),
    # jax-ml/jax#40672
    Case("other/many_columns", [(400, 1)], jax=in_jax(many_columns)),
    # jax-ml/jax#10434
    Case(
        "other/argsort",
        [(100, 10000)],
        jax=in_jax(lambda jax, x: x.argsort(0)),
        torch=in_torch(lambda torch, x: x.argsort(dim=0, stable=True)),
    ),
    # pytorch/pytorch#110170
    Case("other/antialiased_resize", [(1, 3, 500, 400)], torch=in_torch(antialiased_resize)),
    # pytorch/pytorch#154652
    Case("other/unrolled_recurrence", [(200, 8, 64), (64, 64)], torch=in_torch(unrolled_recurrence)),
]
