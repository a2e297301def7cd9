"""Lets other libraries take Steppe's arrays through DLPack, which JAX allows only on the platforms that it knows."""

import functools
from typing import Any

import jax
import numpy as np
from jax._src.array import ArrayImpl


def register(platform: str) -> None:
    for name in ("__dlpack__", "__dlpack_device__"):
        setattr(ArrayImpl, name, _through_host(getattr(ArrayImpl, name), platform))


def _through_host(original: Any, platform: str) -> Any:
    @functools.wraps(original)
    def method(array: Any, *args: Any, **kwargs: Any) -> Any:
        if {device.platform for device in array.devices()} == {platform}:
            array = _on_cpu_backend(array)
        return original(array, *args, **kwargs)

    return method


def _on_cpu_backend(array: Any) -> Any:
    """Shares the memory, through a NumPy view that keeps it alive and from being donated."""
    try:
        cpu = jax.local_devices(backend="cpu")[0]
    except RuntimeError as error:
        raise BufferError("DLPack needs JAX's CPU backend beside Steppe: set JAX_PLATFORMS=steppe,cpu") from error
    with jax.enable_x64(), jax.ensure_compile_time_eval():
        return jax.device_put(np.asarray(array), cpu, may_alias=True)
