"""Arrays, threads and errors. test_jax.py runs this with JAX_PLATFORMS=steppe,cpu."""

import gc
import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.extend.backend
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_array_equal

X = np.arange(24, dtype=np.float32).reshape(4, 6)
double = jax.jit(lambda x: x + x)


def placed(values: Any, past_cache_line: int = 0) -> Any:
    raw = np.empty(values.nbytes + 128, np.uint8)
    array = np.ndarray(values.shape, values.dtype, raw, -raw.ctypes.data % 64 + past_cache_line)
    array[...] = values
    return array


def collect() -> None:
    gc.collect()
    jax.device_put(0)  # JAX releases NumPy arrays in its next call


def test_the_device() -> None:
    (device,) = jax.devices()
    assert (device.platform, device.id, repr(device)) == ("steppe", 0, "SteppeDevice(id=0)")
    assert [memory.kind for memory in device.addressable_memories()] == ["device"]
    assert jnp.ones(3).device == device


def test_aligned_arrays_are_shared_until_their_last_view_goes() -> None:
    host = placed(X)
    address, watcher = host.ctypes.data, weakref.ref(host)
    array = jax.device_put(host)
    view = np.asarray(array)
    assert array.unsafe_buffer_pointer() == view.ctypes.data == address
    array.delete()
    del host, array
    collect()
    assert watcher() is not None
    del view
    collect()
    assert watcher() is None


@pytest.mark.parametrize(
    "select",
    [
        lambda x: placed(x, 4),
        lambda x: placed(x, 1),
        lambda x: x.T,
        lambda x: x[::-1, ::-2],
        lambda x: x[:, :3],
        lambda x: np.broadcast_to(x[0], (5, 6)),
    ],
    ids=["misaligned", "odd address", "transposed", "reversed", "gaps", "broadcast"],
)
def test_other_arrays_are_copied(select: Callable[[Any], Any]) -> None:
    host = select(placed(X))
    array = jax.device_put(host)
    assert not np.shares_memory(np.asarray(array), host)
    assert_array_equal(double(array), host * 2)
    assert_array_equal(double(host), host * 2)


def test_a_view_of_a_result_outlives_it() -> None:
    host = np.arange(1 << 18, dtype=np.float32)
    result = double(host)
    view = np.asarray(result)
    assert view.ctypes.data == result.unsafe_buffer_pointer()
    assert not view.flags.writeable
    result.delete()
    with pytest.raises(RuntimeError, match="deleted"):
        double(result)
    del result
    collect()
    assert_array_equal(double(-host), -2 * host)  # it would reuse freed memory
    assert_array_equal(view, 2 * host)


def test_copies() -> None:
    array = double(X)
    copy = jax.device_put(array, may_alias=False)
    assert copy.unsafe_buffer_pointer() != array.unsafe_buffer_pointer()
    on_cpu = jax.device_put(copy, jax.devices("cpu")[0])
    back = jax.device_put(double(on_cpu), array.device)
    assert (on_cpu.device.platform, back.device.platform) == ("cpu", "steppe")
    assert_array_equal(double(back), 8 * X)


def test_threads_compile_and_run_at_once() -> None:
    shared = jax.device_put(np.ones((300, 300), np.float32))

    def work(factor: int) -> list[float]:
        own = jax.jit(lambda x: (x @ x).max() * factor)
        return [float(own(double(shared))) for _ in range(20)]

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(work, range(6))) == [[1200 * factor] * 20 for factor in range(6)]


def test_compiling_ahead_and_explaining() -> None:
    compiled = jax.jit(lambda x: x @ x.T).lower(X).compile()
    assert_array_equal(compiled(X), X @ X.T)
    assert "dot_general" in compiled.cost_analysis()["explain"]


def test_donation_is_ignored_with_a_warning() -> None:
    array = jax.device_put(X)
    with pytest.warns(UserWarning, match="Donation is not implemented"):
        assert_array_equal(jax.jit(lambda x: x + 1, donate_argnums=0)(array), X + 1)
    assert_array_equal(array, X)


def compile_for_two_devices() -> None:
    options = jax.extend.backend.get_compile_options(num_replicas=2, num_partitions=1)
    jax.extend.backend.get_backend().compile_and_load(double.lower(X).as_text(), jax.devices(), options)


MISTAKES: dict[str, tuple[Callable[[], Any], str]] = {
    "complex array": (lambda: jax.device_put(X.astype(np.complex64)), "no arrays of complex64"),
    "float8 argument": (lambda: double(X.astype(jnp.float8_e4m3fn)), "no arrays of float8_e4m3fn"),
    "int4 array": (lambda: jax.device_put(X.astype(jnp.int4)), "no arrays of int4"),
    "complex result": (lambda: jax.lax.complex(X, X), "complex"),
    "float8 result": (lambda: jnp.asarray(X).astype(jnp.float8_e5m2), "(?i)f(loat)?8_?e5m2"),
    "fft": (lambda: jnp.fft.rfft(X), "fft|complex"),
    "cholesky": (lambda: jnp.linalg.cholesky(X @ X.T), "cholesky"),
    "eigh": (lambda: jnp.linalg.eigh(X @ X.T), "'eigh' not found for platform steppe"),
    "custom call": (lambda: jax.ffi.ffi_call("unheard_of", jax.ShapeDtypeStruct((), np.int32))(X), "custom_call"),
    "print": (lambda: jax.jit(lambda x: jax.debug.print("{}", x))(X), "not found for platform steppe"),
    "callback": (lambda: jax.jit(lambda x: jax.pure_callback(np.sin, x, x))(X), "not supported on steppe"),
    "two devices": (compile_for_two_devices, r"several devices \(replicas: 2"),
    "huge argument": (lambda: jax.device_put(np.broadcast_to(X[0, 0], (10**7, 10**7))), "400000000000000 bytes"),
    "huge result": (lambda: jnp.zeros((10**7, 10**7)), "RESOURCE_EXHAUSTED.*400000000000000 bytes"),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_errors_name_their_cause_and_the_process_lives_on(name: str) -> None:
    action, message = MISTAKES[name]
    with pytest.raises((RuntimeError, ValueError), match=message):
        action()
    assert_array_equal(double(X), 2 * X)
