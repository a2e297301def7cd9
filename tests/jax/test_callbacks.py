import gc
import signal
import weakref
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
from jax import lax
from jax.experimental import checkify, io_callback
from numpy.testing import assert_allclose, assert_array_equal

import steppe

X = np.arange(6, dtype=np.float32).reshape(2, 3)


def host_square(x: Any) -> Any:
    return jax.pure_callback(np.square, jax.ShapeDtypeStruct(x.shape, x.dtype), x, vmap_method="sequential")


def test_printing_in_loops_and_branches(capsys: pytest.CaptureFixture[str]) -> None:
    def step(i: Any, total: Any) -> Any:
        lax.cond(i % 2 == 0, lambda: jax.debug.print("even {}", i, ordered=True), lambda: None)
        jax.debug.print("total {total}", total=total, ordered=True)
        return total + i

    assert jax.jit(lambda: lax.fori_loop(0, 3, step, 10))() == 13
    jax.effects_barrier()
    assert capsys.readouterr().out.splitlines() == ["even 0", "total 10", "total 10", "even 2", "total 11"]


def test_printing_a_random_key(capsys: pytest.CaptureFixture[str]) -> None:
    jax.jit(lambda key: jax.debug.print("{}", key))(jax.random.key(3))
    assert capsys.readouterr().out == "[0 3]\n"


def test_debug_callbacks_under_vmap_and_grad() -> None:
    seen: list[float] = []

    def watched(x: Any) -> Any:
        jax.debug.callback(lambda value: seen.append(float(value)), 2 * x)
        return x * x

    assert_array_equal(jax.jit(jax.vmap(jax.grad(watched)))(X[1]), 2 * X[1])
    assert sorted(seen) == [6, 8, 10]


def test_pure_callbacks_under_vmap_scan_and_grad() -> None:
    square = jax.custom_jvp(host_square)
    square.defjvps(lambda tangent, _, x: 2 * x * tangent)
    assert_array_equal(host_square(X), X**2)
    assert_array_equal(jax.jit(jax.vmap(host_square))(X), X**2)
    assert_array_equal(lax.scan(lambda total, x: (total + host_square(x), None), X[0] * 0, X)[0], (X**2).sum(0))
    assert_array_equal(jax.jit(jax.grad(lambda x: square(square(x)).sum()))(X), 4 * X**3)


@pytest.mark.parametrize("dtype", ["bool", "int4", "float8_e5m2", "bfloat16", "int32", "complex64"])
@pytest.mark.parametrize("shape", [(), (0, 2), (2, 3)])
def test_types_and_strided_results(dtype: str, shape: tuple[int, ...]) -> None:
    x = np.resize(X + 1, shape).astype(jnp.dtype(dtype))
    result = jax.jit(lambda x: jax.pure_callback(lambda x: np.asarray(x).T, x.T, x))(x)
    assert_array_equal(result, x.T, strict=True)


@pytest.mark.parametrize("ordered", [False, True])
def test_effects_happen_once_each_and_in_order(ordered: bool) -> None:
    seen: list[Any] = []

    def record(value: Any) -> Any:
        seen.append(value)  # kept after the call
        return np.int32(len(seen))

    def count(value: Any) -> Any:
        return io_callback(record, jax.ShapeDtypeStruct((), np.int32), value, ordered=ordered)

    @jax.jit
    def run(x: Any) -> Any:
        count(x)
        count(x)
        lax.while_loop(lambda n: n < 4, lambda n: count(x + n), 0)
        return count(x - 1)

    assert (run(10), run(20)) == (5, 9)
    assert seen == [10, 10, 10, 13, 9, 20, 20, 20, 19]


def test_callbacks_may_call_steppe_while_other_threads_do() -> None:
    device = jax.devices()[0]
    inner = jax.jit(lambda x: host_square(x @ x))

    def call_steppe(x: Any) -> Any:
        return np.asarray(inner(jax.device_put(x, device)))

    outer = jax.jit(lambda x: jax.pure_callback(call_steppe, x, x).max())
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda n: float(outer(np.full((256, 256), n, np.float32))), range(8))
        assert list(results) == [(256 * n * n) ** 2 for n in range(8)]


def divide_by_zero(_: Any) -> Any:
    return 1 // 0


@pytest.mark.parametrize(
    ("callback", "message"),
    [
        (divide_by_zero, "(?s)in divide_by_zero.*ZeroDivisionError"),
        (lambda x: x.T, r"result 0 of the callback is float32\[3, 2\], expected float32\[2, 3\]"),
        (lambda x: X.astype(np.int32), r"is int32\[2, 3\], expected float32"),
        (lambda x: (x, x), "gave 2 results, expected 1"),
    ],
)
def test_a_failure_in_a_loop_becomes_an_exception(callback: Any, message: str) -> None:
    failing = jax.jit(lambda x: lax.fori_loop(0, 3, lambda _, x: jax.pure_callback(callback, x, x), x))
    for _ in range(2):
        with pytest.raises(jax.errors.JaxRuntimeError, match=message):
            failing(X)
    assert_array_equal(host_square(X), X**2)


def test_an_interrupt_in_a_callback_reaches_the_signal_handler() -> None:
    def interrupted(_: Any) -> Any:
        raise KeyboardInterrupt

    signals: list[int] = []
    earlier = signal.signal(signal.SIGINT, lambda number, _: signals.append(number))
    try:
        with pytest.raises(jax.errors.JaxRuntimeError, match="KeyboardInterrupt"):
            jax.pure_callback(interrupted, X, X)
    finally:
        signal.signal(signal.SIGINT, earlier)
    assert signals == [signal.SIGINT]


def test_a_callback_lives_as_long_as_its_program() -> None:
    class Negate:
        def __call__(self, x: Any) -> Any:
            return -np.asarray(x)

    def lower(callback: Negate) -> Any:
        return jax.jit(lambda x: jax.pure_callback(callback, x, x)).lower(X)

    negate = Negate()
    watcher, lowered = weakref.ref(negate), lower(negate)
    text = lowered.as_text()
    program = steppe.compile(text)
    del negate, lowered
    jax.clear_caches()
    gc.collect()
    assert_array_equal(program(X)[0], -X)
    del program
    gc.collect()
    assert watcher() is None
    with pytest.raises(steppe.InputError, match=r"Python callback \d+, which does not exist"):
        steppe.compile(text)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('backend_config = "', 'backend_config = "x', "expected the number of a callback"),
        ("tensor<2x3xf32>", "tensor<2xf32>", "too small"),
        ("tensor<2x3xf32>", "tensor<200x3xf32>", "not the 2400 bytes that the program expects"),
    ],
)
def test_an_edited_program_is_refused(old: str, new: str, message: str) -> None:
    def run(text: str) -> None:
        program = steppe.compile(text)
        program(np.zeros(program.argument_types[0].shape, np.float32))

    lowered = jax.jit(host_square).lower(X)
    with pytest.raises((steppe.InputError, RuntimeError), match=message):
        run(lowered.as_text().replace(old, new))


def test_checkify() -> None:
    def checked(x: Any) -> Any:
        checkify.debug_check(x < 100, "only while checking")
        checkify.check(x > 0, "{x} is not positive", x=x)
        return x + 1

    run = jax.jit(checkify.checkify(checked))
    assert run(1)[0].get() is None
    assert "-2 is not positive" in run(-2)[0].get()
    assert jax.jit(lambda x: (checkify.debug_check(x < 0, "ignored"), x)[1])(3) == 3
    with pytest.raises(ValueError, match="not functionalized"):
        jax.jit(checked)(1)


def test_a_sparse_solve() -> None:
    from jax.experimental.sparse.linalg import spsolve

    matrix = scipy.sparse.csr_matrix(np.array([[2, 0, 1], [0, 4, 0], [1, 0, 3]], np.float32))
    assert_allclose(spsolve(matrix.data, matrix.indices, matrix.indptr, matrix @ X[1]), X[1], rtol=1e-6)
