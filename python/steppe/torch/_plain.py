"""Traces a plain graph: one whose calls depend on their arguments alone, and on tensors that are no more than that."""

import logging
import operator
from collections import Counter
from collections.abc import Sequence, Set
from dataclasses import dataclass
from typing import Any

import torch

from steppe import Error
from steppe.torch import _private, _trace_cache
from steppe.torch._aten_graph import remove_dead_nodes
from steppe.torch._fused_optimizers import run_step
from steppe.torch._gradients import differentiate
from steppe.torch._nodes import Node, float_in, input_nodes, name_of
from steppe.torch._recorder import NotPlainError, Recorder
from steppe.torch._recurrent_layers import run_layers
from steppe.torch._symbols import Formula
from steppe.torch._tracer import Tensor, Tracer, Value

_log = logging.getLogger("steppe")

_VIEW_ATTRIBUTES = ("T", "mT", "real", "imag")
# These change what a tensor is, and not what it holds.
_REBINDING = {"backward", "detach_", "requires_grad_", "resize_", "resize_as_", "retain_grad", "set_", "share_memory_"}


@dataclass(frozen=True)
class Traced:
    graphs: Any  # a module, or Passes
    # Positions among the inputs.
    updated: Sequence[int]
    # An update of memory that these share would have to reach them.
    exposed: Sequence[int]
    parameters: Sequence[int]
    floats: Sequence[int]  # the graphs take the number in each of these tensors


def attributes_of(module: Any) -> list[Any]:
    """The inputs that follow the arguments."""
    return [operator.attrgetter(node.target)(module) for node in input_nodes(module) if node.op == "get_attr"]


def trace_if_plain(module: Any, arguments: Sequence[Any]) -> Traced | None:
    """None for a graph that is left to AOTAutograd. The log says why."""
    inputs = [*arguments, *attributes_of(module)]
    try:
        _check_calls_and_inputs(module, inputs)
        traced = _trace_cache.found_or_traced(module, inputs, lambda: _trace(module, inputs))
        _check_own_memory(traced.updated, inputs)
        return traced
    except NotPlainError as reason:
        _log.info("AOTAutograd traces a graph, which takes longer, because of %s.", reason)
    except Error:
        raise
    except Exception as error:
        # If the program is at fault, AOTAutograd raises the error that its users know.
        _log.info("AOTAutograd traces a graph, which takes longer, because of %r.", error, exc_info=True)
    return None


def _trace(module: Any, inputs: Sequence[Any]) -> Traced:
    placeholders = input_nodes(module)
    parameters = [position for position, node in enumerate(placeholders) if _private.is_parameter(node)]
    recorder = Recorder()
    tracer = Tracer(recorder)
    written = tracer.written
    with recorder.active():
        results = tracer.trace(module, inputs)
        values = [tracer.current(result) if isinstance(result, Tensor) else result for result in results]
        if tracer.tape and any(isinstance(value, Value) and value.requires_grad for value in values):
            _check_unshared(results)
            with _private.without_autocast():
                graphs = differentiate(tracer, values, parameters)
        else:
            written.graph.output([x.node if isinstance(x, Value) else written.argument(x) for x in values])
            remove_dead_nodes(written.graph)
            graphs = written.module()
    _check_formulas(written.formulas(), tracer.symbols().keys())
    floats = [position for position, node in enumerate(placeholders) if float_in(node) is not None]
    return Traced(graphs, tracer.updated, sorted({*tracer.updated, *tracer.read_late}), parameters, floats)


def _check_formulas(formulas: Sequence[Formula], known: Set[Any]) -> None:
    for formula in formulas:
        if formula.expression in known:
            continue
        if not formula.symbols <= known:
            raise NotPlainError("a number that the sizes of the inputs do not give")
        # SymPy would round it in another order, and slowly in each call.
        if not all(symbol.is_integer for symbol in formula.symbols):
            raise NotPlainError("arithmetic on a float that may change")


def _check_unshared(results: Sequence[Any]) -> None:
    storages = [result.storage for result in results if isinstance(result, Tensor)]
    if len(set(storages)) < len(storages) or any(storage.input is not None for storage in storages):
        raise NotPlainError("a result that shares memory with an input or another result, beside gradients")


def _check_own_memory(updated: Sequence[int], inputs: Sequence[Any]) -> None:
    storages = [value.untyped_storage() if isinstance(value, torch.Tensor) else None for value in inputs]
    users = Counter(map(id, storages))
    if any(users[id(storages[position])] > 1 for position in updated):
        raise NotPlainError("an update of an input that shares its memory with another")


def _check_calls_and_inputs(module: Any, inputs: Sequence[Any]) -> None:
    if _private.is_under_transform():
        raise NotPlainError("a transform around it")
    if _private.has_memory_budget(module.graph.nodes):
        raise NotPlainError("a budget of memory")
    for value in inputs:
        if isinstance(value, torch.fx.GraphModule):
            raise NotPlainError("a higher-order op")
        if type(value) not in (torch.Tensor, torch.nn.Parameter, torch.SymInt):
            raise NotPlainError(f"an input of the type {type(value).__name__}")
        if isinstance(value, torch.Tensor) and (value.is_conj() or value.is_neg()):
            raise NotPlainError("an input whose values are put off")
    for node in module.graph.nodes:
        if node.meta.get("unbacked_bindings"):
            raise NotPlainError(f"{name_of(node)}, where data decides a size")
        if node.op not in ("placeholder", "get_attr", "output") and not _is_plain_call(node):
            raise NotPlainError(name_of(node))


def _is_plain_call(node: Node) -> bool:
    target = node.target
    if node.op not in ("call_function", "call_method") or name_of(node) in _REBINDING:
        return False
    if (
        node.op == "call_method"
        or target in (run_layers, run_step)
        or _private.is_operator(target)
        or target in _private.mode_switches()
    ):
        return True
    if target is getattr:
        return node.args[1] in _VIEW_ATTRIBUTES
    # Without an input or a result, it can only be there to change a setting.
    is_setting = "example_value" not in node.meta and not node.all_input_nodes
    is_method = getattr(torch.Tensor, name_of(node), None) is target
    return not is_setting and (is_method or getattr(target, "__module__", None) in _private.FUNCTION_MODULES)
