"""`steppe.compile` on what `jax.export` writes for symbolic shapes."""

import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import export, lax

import steppe
from backends import normal, run_on

SIZES = [(3, 17), (5, 9), (1, 2), (2, 2), (16, 64), (4, 33)]


def exported(function, *shapes, constraints=()):
    scope = export.SymbolicScope(constraints)
    types = [jax.ShapeDtypeStruct(export.symbolic_shape(shape, scope=scope), jnp.float32) for shape in shapes]
    return export.export(jax.jit(function), platforms=["cpu"])(*types)


def indices(x):
    return x[:, 0, :3].argmax(1) % x.shape[0]


def attention(x):
    heads = x.reshape(*x.shape[:2], 2, 4)
    return jax.nn.dot_product_attention(heads, heads, heads, is_causal=True)


def convolve(x, stride=1):
    return lax.conv(x[:, None], normal(2, 1, 3, 3), (stride, stride), "SAME")


FUNCTIONS = {
    "flattened": lambda x: jnp.tanh(x @ normal(8, 4)).reshape(-1, 2).mean(0),
    "rolled": lambda x: jnp.concatenate([x[:, 1:], x[:, :1]], 1)[::2, ::-1],
    "turned": lambda x: (jnp.roll(x, 2, 1), jnp.roll(x, -3, 0), x[:, x.shape[1] // 2 :]),
    "padded": lambda x: jnp.pad(x, ((0, 0), (1, 2), (0, 0))) / x.shape[1],
    "convolved": lambda x: (convolve(x, 2), jax.grad(lambda x: jnp.sin(convolve(x)).sum())(x)),
    "pooled": lambda x: lax.reduce_window(x, -jnp.inf, lax.max, (1, 2, 1), (1, 2, 1), "SAME"),
    "cumulative": lambda x: jnp.cumsum(x, 1),
    "scanned": lambda x: lax.scan(lambda carry, row: (jnp.tanh(carry + row), carry), x[0], x),
    "chosen": lambda x: lax.cond(x.sum() > 0, jnp.sin, lambda x: x - x.max(1, keepdims=True), x),
    "gathered": lambda x: (x[indices(x)], x.at[indices(x)].add(x), lax.dynamic_slice_in_dim(x, indices(x)[0], 1, 1)),
    "ordered": lambda x: (jnp.sort(x, 1), x.argmax(1), lax.top_k(x.swapaxes(1, 2), 2)),
    "attention": lambda x: (attention(x), jax.grad(lambda x: jnp.sin(attention(x)).sum())(x)),
    "random": lambda x: x + jax.random.uniform(jax.random.key(0), x.shape),
    "spectrum": lambda x: jnp.abs(jnp.fft.rfft(x)),
    "solved": lambda x: jnp.linalg.solve(x.swapaxes(1, 2) @ x + 50 * jnp.eye(8), x.swapaxes(1, 2)),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_one_program_takes_every_size(name):
    function = FUNCTIONS[name]
    module = exported(function, "b, l, 8", constraints=["l >= 2"])
    programs = [steppe.compile(module.mlir_module()), steppe.compile(bytes(module.mlir_module_serialized))]
    for sizes in SIZES:
        x = normal(*sizes, 8)
        wanted = run_on("cpu", jax.jit(function), x)
        for program in programs:
            for got, want in zip(program(x), wanted, strict=True):
                np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-4, strict=True)


def test_a_range_of_sizes_is_planned_once():
    program = steppe.compile(exported(lambda x: jax.nn.softmax(x @ x.T), "n, 16").mlir_module())
    assert program.argument_types[0].shape == (None, 16)
    assert program.result_types[0].shape == (None, None)
    plans = set()
    for rows in range(40, 60):
        assert program(normal(rows, 16))[0].shape == (rows, rows)
        plans.update(line for line in str(program.explain()).splitlines() if "planned for" in line)
    (plan,) = plans
    assert "n0 from 2 to" in plan


@pytest.mark.parametrize("as_bytecode", [False, True])
@pytest.mark.parametrize(
    ("shapes", "words"),
    [
        ([(4, 6), (5,)], r"args\[1\].shape\[0\] \(= 5\)"),
        ([(4, 7), (4,)], "remainder 1"),
        ([(2, 6), (2,)], "n >= 3"),
        ([(0, 6), (0,)], "'n' = 0"),
        ([(4, 6, 1), (4,)], "argument 0"),
    ],
)
def test_sizes_that_break_an_assertion_are_named(shapes, words, as_bytecode):
    module = exported(lambda x, y: x * y[:, None], "n, 2*m", "n", constraints=["n >= 3"])
    program = steppe.compile(bytes(module.mlir_module_serialized) if as_bytecode else module.mlir_module())
    x, y = normal(3, 4), normal(3)
    for _ in range(2):
        with pytest.raises(steppe.InputError, match=words):
            program(*(normal(*shape) for shape in shapes))
        np.testing.assert_array_equal(program(x, y)[0], x * y[:, None])


def test_it_is_saved_for_every_size_and_checked_by_the_command(tmp_path):
    module = exported(lambda x: x.sum(0) / x.shape[0], "n, 4")
    steppe.compile(module.mlir_module()).save(tmp_path / "mean.steppe")
    program = steppe.load(tmp_path / "mean.steppe")
    for rows in (1, 7, 300):
        np.testing.assert_allclose(program(normal(rows, 4))[0], normal(rows, 4).mean(0), atol=1e-6)

    np.save(tmp_path / "x.npy", normal(9, 4))
    command = [Path(sys.executable).with_name("steppe"), "run", "--check", tmp_path / "mean.steppe"]
    assert subprocess.run([*command, tmp_path / "x.npy"], check=False).returncode == 0
    without_inputs = subprocess.run(command, capture_output=True, text=True, check=False)
    assert without_inputs.returncode == 2
    assert "dynamic" in without_inputs.stderr


def test_an_algorithm_rounds_all_terms_however_many_there_are() -> None:
    (terms,) = jax.export.symbolic_shape("terms")
    dot = jax.jit(lambda a, b: jnp.dot(a, b, precision="BF16_BF16_F32"))
    shapes = [jax.ShapeDtypeStruct(shape, np.float32) for shape in [(4, terms), (terms, 4)]]
    program = steppe.compile(jax.export.export(dot, platforms=["cuda"])(*shapes).mlir_module())
    for count in (4, 7, 3, 5):
        (got,) = program(np.full((4, count), 257, np.float32), np.ones((count, 4), np.float32))
        np.testing.assert_array_equal(got, np.full((4, 4), 256 * count))
