"""All that the backend takes from PyTorch's private API.

What it cannot work without raises an error that names the missing piece. What only helps is skipped, with a line in
the log.
"""

import contextlib
import ctypes
import functools
import logging
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from importlib import import_module
from typing import Any

import torch

from steppe import Error

_log = logging.getLogger("steppe")
_CHANGED = (ImportError, AttributeError, TypeError)

# With Python's dispatcher on, as it is while tracing, these are written out as dozens of gathers before any backend
# sees them, which loses eager's rounding and the structure of the gradient.
_RESIZES = (
    *(f"{kind}{rank}d" for kind in ("upsample_nearest", "_upsample_nearest_exact") for rank in (1, 2, 3)),
    *("upsample_linear1d", "upsample_bilinear2d", "upsample_trilinear3d", "upsample_bicubic2d"),
)


@functools.cache
def _find(module: str, name: str) -> Any:
    try:
        return operator.attrgetter(name)(import_module(module))
    except _CHANGED as error:
        raise Error(
            f"Steppe does not work with PyTorch {torch.__version__}, which lacks {module}.{name}: "
            "it needs PyTorch 2.13 or later, and a release of Steppe as recent as that PyTorch"
        ) from error


def _do_without(what: str, error: Exception) -> None:
    _log.warning("Steppe %s with PyTorch %s, whose private API has changed (%r).", what, torch.__version__, error)


def trace_to_aten(
    graph: Any, inputs: Sequence[Any], compiler: Callable[[str], Any], decompositions: dict[Any, Any]
) -> Callable[..., Any]:
    """Runs AOTAutograd. `compiler(kind)` takes each graph of ATen ops, and gives a function of one list."""
    trace = _find("torch._dynamo.backends.common", "aot_autograd")(
        fw_compiler=compiler("forward"),
        bw_compiler=compiler("backward"),
        inference_compiler=compiler("inference"),
        partition_fn=_find("torch._functorch.partitioners", "min_cut_rematerialization_partition"),
        decompositions=decompositions,
        keep_inference_input_mutations=True,
    )
    with _whole_resizes():
        compiled: Callable[..., Any] = trace(graph, inputs)
    return compiled


@contextlib.contextmanager
def _whole_resizes() -> Iterator[None]:
    with contextlib.ExitStack() as undo:
        try:
            keys = _find("torch._C", "DispatchKey")
            output_size = _find("torch._decomp.decompositions", "upsample_compute_output_size")
            for name in _RESIZES:
                op = getattr(torch.ops.aten, name)
                by_size = functools.partial(_resize_by_size, op.default, output_size)
                for key in (keys.Autograd, keys.CompositeImplicitAutograd):
                    for overload, kernel in ((op.default, None), (op.vec, by_size)):
                        undo.callback(_set_kernel, overload, key, _set_kernel(overload, key, kernel))
        except (Error, *_CHANGED) as error:
            _do_without("compiles resizing as gathers", error)
        yield


def _set_kernel(op: Any, key: Any, kernel: Any) -> Any:
    """Gives the one that was there."""
    op._dispatch_cache.clear()
    previous = op.py_kernels.pop(key, None)
    if kernel is not None:
        op.py_kernels[key] = kernel
    return previous


def _resize_by_size(op: Any, output_size: Callable[..., Any], x: Any, size: Any, *rest: Any) -> Any:
    *corners, factors = rest
    size = output_size(x.size(), size, factors)
    return op(x, size, *corners, *(factors or [None] * len(size)))


def torch_decompositions(names: Iterable[str]) -> dict[Any, Any]:
    """PyTorch's own, for those of the ATen ops that this release has."""
    ops = [getattr(torch.ops.aten, name) for name in names if hasattr(torch.ops.aten, name)]
    return dict(_find("torch._decomp", "get_decompositions")(ops))


def parameter_positions() -> Sequence[int]:
    """Of the parameters and buffers among the inputs of the graph that is being compiled."""
    try:
        return list(_find("torch._guards", "TracingContext").get().fw_metadata.static_input_indices)
    except (Error, *_CHANGED) as error:
        _do_without("ignores the option 'freeze'", error)
        return ()


@functools.cache
def schema_of(op: Any) -> Any:
    """None for anything but one overload of an operator."""
    return op._schema if isinstance(op, _find("torch._ops", "OpOverload")) else None


def expression_of(symbolic: Any) -> Any:
    """The SymPy expression of a SymInt, SymFloat or SymBool."""
    return _find("torch.fx.experimental.sym_node", "SymNode.expr").__get__(symbolic.node)


def is_zero_placeholder(tensor: Any) -> bool:
    """Autograd's stand-in for zeros, which has no memory."""
    return bool(_find("torch", "Tensor._is_zerotensor")(tensor))


@functools.cache
def _use_counter() -> Callable[[Any], int]:
    try:
        count, handle = _find("torch._C", "_storage_Use_Count"), _find("torch._C", "StorageBase._cdata")
    except Error as error:
        _do_without("allocates each result afresh", error)
        return lambda _: 0
    return lambda storage: int(count(handle.__get__(storage)))


def is_sole_owner(storage: Any) -> bool:
    """Whether no tensor uses the storage."""
    return _use_counter()(storage) == 1


def version_of(tensor: Any) -> int:
    """Counts most updates in place."""
    return 0 if tensor.is_inference() else int(_find("torch", "Tensor._version").__get__(tensor))


@functools.cache
def openmp_functions() -> tuple[int, int]:
    """The addresses of GOMP_parallel and omp_get_thread_num in PyTorch's OpenMP library, or zeros if it has none."""
    try:
        library = ctypes.CDLL(_find("torch._C", "__file__"))
        parallel, number = (
            ctypes.cast(library[name], ctypes.c_void_p) for name in ("GOMP_parallel", "omp_get_thread_num")
        )
    except (Error, OSError, *_CHANGED) as error:
        _do_without("starts threads of its own", error)
        return 0, 0
    return parallel.value or 0, number.value or 0
