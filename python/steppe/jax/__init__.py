"""Steppe as a platform of JAX, which finds this module through the entry point group `jax_plugins`."""

from collections.abc import Callable
from typing import Any

from steppe import Error

__all__ = ["explain"]

_PLATFORM = "steppe"


def explain(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> str:
    """Compiles a function for these arguments, without running it, and describes each of its kernels.

    Args:
        function: The result of `jax.jit` or `equinox.filter_jit`, or a function that `jax.jit` takes.
        *args: Its arguments. A `jax.ShapeDtypeStruct` can stand for an array.
        **kwargs: Its keyword arguments.

    Raises:
        Error: JAX_PLATFORMS lacks "steppe", or the arguments belong to another platform.
    """
    import jax

    if not _is_wanted():
        raise Error("JAX does not use Steppe: set JAX_PLATFORMS=steppe,cpu before it starts")
    jitted: Any = function if hasattr(function, "lower") else jax.jit(function)
    with jax.default_device(jax.devices(_PLATFORM)[0]):
        compiled = jitted.lower(*args, **kwargs).compile()
    costs = getattr(compiled, "compiled", compiled).cost_analysis() or {}  # Equinox wraps JAX's object
    if "explain" not in costs:
        raise Error("the function runs on another platform than Steppe, to which it or an argument is committed")
    return str(costs["explain"])


def initialize() -> None:
    """JAX calls this once, before it starts its backends."""
    # Without a list of platforms JAX starts all that are registered, and fails if one does.
    if _is_wanted():
        from steppe.jax import _registration

        _registration.register(_PLATFORM)


def _is_wanted() -> bool:
    import jax

    return _PLATFORM in (jax.config.jax_platforms or "").split(",")
