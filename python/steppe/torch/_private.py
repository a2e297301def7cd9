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
    graph: Any, inputs: Sequence[Any], compiler: Callable[[str], Any], **settings: Any
) -> Callable[..., Any]:
    """Runs AOTAutograd. `compiler(kind)` takes each graph of ATen ops, and gives a function of one list."""
    trace = _find("torch._dynamo.backends.common", "aot_autograd")(**_compilers(compiler), **settings)
    with _whole_resizes(), _unused_draws():
        compiled: Callable[..., Any] = trace(graph, inputs)
    return compiled


def _compilers(compiler: Callable[[str], Any]) -> dict[str, Any]:
    def forward(*arguments: Any) -> Any:
        _keep_saved_tensors()
        return compiler("forward")(*arguments)

    return {
        "fw_compiler": forward,
        "bw_compiler": compiler("backward"),
        "inference_compiler": compiler("inference"),
        "keep_inference_input_mutations": True,
    }


def cached_code_class() -> Any:
    """The base class of what AOTAutograd's cache stores."""
    return _find("torch._inductor.output_code", "OutputCode")


def refuse_caching(reason: str) -> Exception:
    error: Exception = _find("torch._functorch._aot_autograd.autograd_cache", "BypassAOTAutogradCache")(reason)
    return error


def cached_tracer() -> Callable[..., Any] | None:
    """Like `trace_to_aten`, for compilers that give a `cached_code_class`, and with a `tag` for the cache's key."""
    try:
        cached_code_class()
        refuse_caching("")
        fake_mode()
        trace = _find("torch._functorch.aot_autograd", "aot_module_simplified")
        config = _find("torch._functorch", "config")
        # A backward graph that is compiled later would be stored when these no longer hold.
        flags = ("force_autograd_cache", "bundled_autograd_cache", "force_non_lazy_backward_lowering")
        for flag in flags:
            _find("torch._functorch.config", flag)
    except Error as error:
        _do_without("traces each graph in each process", error)
        return None

    def trace_cached(graph: Any, inputs: Sequence[Any], compiler: Any, tag: str, **settings: Any) -> Any:
        tagged = torch.compiler.config.patch(cache_key_tag=torch.compiler.config.cache_key_tag + tag)
        flagged = config.patch(dict.fromkeys(flags, True))
        with tagged, flagged, _key_without_inductor(), _whole_resizes(), _unused_draws():
            return torch.compiler.disable(trace(graph, inputs, **_compilers(compiler), **settings))

    return trace_cached


@contextlib.contextmanager
def _key_without_inductor() -> Iterator[None]:
    """The cache's key would hash all of Inductor's and Triton's source, which takes seconds for nothing."""

    def describe(key: Any, graph: Any, inputs: Sequence[Any], *_: Any) -> None:
        key.gm, key.example_inputs = graph, inputs
        key.cache_key_tag = torch.compiler.config.cache_key_tag
        key.torch_version = torch.__version__, torch.version.git_version
        # These pick the ops that a call is traced to.
        key.settings = (
            torch.get_default_dtype(),
            torch.backends.mkldnn.enabled,
            torch.backends.cuda.flash_sdp_enabled(),
            torch.backends.cuda.math_sdp_enabled(),
        )

    # No graph with a Triton kernel is stored.
    methods = {"_init_fx_graph_hash_details": describe, "get_triton_source_codes_from_gm": lambda *_: []}
    with contextlib.ExitStack() as undo:
        try:
            details = _find("torch._functorch._aot_autograd.autograd_cache", "AOTAutogradCacheDetails")
            for name, method in methods.items():
                undo.callback(setattr, details, name, getattr(details, name))
                setattr(details, name, method)
        except (Error, *_CHANGED) as error:
            _do_without("takes seconds longer for a process's first large graph", error)
        yield


def _keep_saved_tensors() -> None:
    """Says that the backward pass overwrites nothing that was saved, so that it may run twice."""
    try:
        # In place, as the metadata for tensor subclasses shares the list.
        (_find("torch._guards", "TracingContext").get().fw_metadata.bw_donated_idxs or []).clear()
    except (Error, *_CHANGED) as error:
        _do_without("may refuse retain_graph=True", error)


def _unused_draws() -> Any:
    """Under it, the removal of dead code spares random ops, which advance the generator."""
    _find("torch._inductor.config", "fallback_random")
    return _find("torch._inductor.config", "patch")(fallback_random=True)


def fake_mode() -> Any:
    """Tensors that are made under it have no memory."""
    return _find("torch._subclasses.fake_tensor", "FakeTensorMode")()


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


def versions_of(tensors: Sequence[Any]) -> list[int]:
    """Each counts most updates in place."""
    version = _find("torch", "Tensor._version").__get__
    try:
        return list(map(version, tensors))
    except RuntimeError:
        return [0 if tensor.is_inference() else version(tensor) for tensor in tensors]


def traced_size(size: Any) -> int | None:
    """What a size was while it was traced, without adding a guard. None if data decides it."""
    hint = size if isinstance(size, int) else _find("torch.fx.experimental.sym_node", "SymNode.hint").__get__(size.node)
    return hint if isinstance(hint, int) else None


def is_in_forward(node: Any) -> bool:
    return bool(node.meta.get("partitioner_tag") == "is_forward")


def is_in_backward(node: Any) -> bool:
    return bool(node.meta.get("partitioner_tag") == "is_backward")


def move_to_backward(node: Any) -> None:
    node.meta["partitioner_tag"] = "is_backward"


def pin_to_pass(node: Any, is_forward: bool) -> None:
    """Unless checkpointing repeats it. The partitioners would put a node that is never dead into both passes."""
    if not _find("torch._functorch.partitioners", "must_recompute")(node):
        node.meta["partitioner_tag"] = "must_be_in_forward" if is_forward else "must_be_in_backward"


def user_chooses_what_is_saved(nodes: Sequence[Any]) -> bool:
    """By checkpointing, or by a budget of memory."""
    is_recomputed = _find("torch._functorch.partitioners", "must_recompute")
    has_budget = _find("torch._functorch", "config.activation_memory_budget") != 1
    return has_budget or any(is_recomputed(node) or _has_own_budget(node) for node in nodes)


def _has_own_budget(node: Any) -> bool:
    return "memory_budget" in node.meta or any("memory_budget" in str(key) for key in node.meta.get("custom") or ())


def partition_by_min_cut(*arguments: Any, merges_equal_nodes: bool, **keywords: Any) -> tuple[Any, Any]:
    partition = _find("torch._functorch.partitioners", "min_cut_rematerialization_partition")
    with _find("torch._functorch.config", "patch")({} if merges_equal_nodes else {"cse": False}):
        forward, backward = partition(*arguments, **keywords)
    return forward, backward


def partition_in_place(*arguments: Any, **keywords: Any) -> tuple[Any, Any]:
    """Each node stays in its pass, and what the backward pass reads of the other is saved."""
    forward, backward = _find("torch._functorch.partitioners", "default_partition")(*arguments, **keywords)
    return forward, backward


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
