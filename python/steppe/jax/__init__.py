"""Steppe as a platform of JAX, which finds this module through the entry point group `jax_plugins`."""

from collections.abc import Callable
from typing import Any

from steppe import Error, Explanation, _native

__all__ = ["explain", "profile"]

_PLATFORM = "steppe"


def explain(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Explanation:
    """Compiles a function for these arguments, without running it on them, and describes each of its kernels.

    The kernels are timed on made-up arguments, unless the function has loops or effects, or is very large.

    Args:
        function: The result of `jax.jit` or `equinox.filter_jit`, or a function that `jax.jit` takes.
        *args: Its arguments. A `jax.ShapeDtypeStruct` can stand for an array.
        **kwargs: Its keyword arguments.

    Raises:
        Error: JAX_PLATFORMS lacks "steppe", or the arguments belong to another platform.
    """
    import jax

    jitted: Any = function if hasattr(function, "lower") else jax.jit(function)
    with jax.default_device(_device()):
        compiled = jitted.lower(*args, **kwargs).compile()
    # The plugin adds a program to the recording when it is asked for its costs. Equinox wraps JAX's object.
    return _record(getattr(compiled, "compiled", compiled).cost_analysis)


def profile(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Explanation:
    """Calls a function, and describes each kernel that Steppe ran meanwhile, with its time.

    Args:
        function: The result of `jax.jit`, or any function that calls one. It is called as it is.
        *args: Its arguments.
        **kwargs: Its keyword arguments.

    Raises:
        Error: JAX_PLATFORMS lacks "steppe", or the call ran nothing there.
    """
    import jax

    with jax.default_device(_device()):
        return _record(lambda: function(*args, **kwargs))


def initialize() -> None:
    """JAX calls this once, before it starts its backends."""
    # Without a list of platforms JAX starts all that are registered, and fails if one does.
    if _is_wanted():
        from steppe.jax import _registration

        _registration.register(_PLATFORM)


def _device() -> Any:
    import jax

    if not _is_wanted():
        raise Error("JAX does not use Steppe: set JAX_PLATFORMS=steppe,cpu before it starts")
    return jax.devices(_PLATFORM)[0]


def _record(work: Callable[[], object]) -> Explanation:
    recording = _native.Recording()
    recording.listen_during(work)
    if recording.is_empty():
        raise Error("the function runs on another platform than Steppe, to which it or an argument is committed")
    return recording.explain()


def _is_wanted() -> bool:
    import jax

    return _PLATFORM in (jax.config.jax_platforms or "").split(",")
