"""Registers Steppe with JAX, which finds this module through the entry point group `jax_plugins`."""

from steppe import _native

__all__: list[str] = []

_PLATFORM = "steppe"


def initialize() -> None:
    """JAX calls this once, before it starts its backends."""
    import jax

    # Without a list of platforms JAX starts all that are registered, and fails if one does.
    if _PLATFORM not in (jax.config.jax_platforms or "").split(","):
        return
    try:
        from jax._src.xla_bridge import register_plugin

        register_plugin(_PLATFORM, priority=-1, library_path=_native.__file__)
    except (ImportError, TypeError) as error:
        raise RuntimeError(
            f"Steppe {_native.version()} cannot register with JAX {jax.__version__}, whose private function "
            f"jax._src.xla_bridge.register_plugin has changed ({error}). JAX 0.10.2 is known to work."
        ) from error
