"""Sizes and scalars that are known only when a graph is called."""

import functools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from steppe import Error
from steppe.torch import _private

SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)

# From a SymPy expression, mostly a symbol, to its value in this call.
Bindings = dict[Any, Any]


_OPERATIONS: dict[str, Callable[..., Any]] = {
    "Add": lambda *terms: sum(terms),
    "Mul": lambda *factors: math.prod(factors),
    "Max": max,
    "Min": min,
}
# With a positive number on the right.
_OPERATIONS_BY_NUMBER: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("FloorDiv", "CleanDiv"), operator.floordiv),
    **dict.fromkeys(("Mod", "PythonMod"), operator.mod),
    **dict.fromkeys(("Pow", "PowByNatural"), lambda base, power: math.prod([base] * power)),
}


def operation_of(expression: Any) -> Callable[..., Any] | None:
    """What makes a whole number of its arguments, if that is plain arithmetic."""
    name, arguments = type(expression).__name__, expression.args
    if not (expression.is_integer and all(argument.is_integer for argument in arguments)):
        return None
    if name in _OPERATIONS_BY_NUMBER:
        return _OPERATIONS_BY_NUMBER[name] if arguments[1].is_Integer and arguments[1] > 0 else None
    return _OPERATIONS.get(name)


class Formula:
    """A number in terms of symbols."""

    def __init__(self, expression: Any) -> None:
        self.expression = expression
        self.symbols = frozenset(expression.free_symbols)

    @functools.cached_property
    def _steps(self) -> tuple[Callable[..., Any] | None, list[Any]]:
        """SymPy takes a hundred times as long over a new size."""
        operation = operation_of(self.expression)
        return operation, [int(x) if x.is_Integer else _formula(x) for x in self.expression.args if operation]

    def __call__(self, bindings: Bindings) -> Any:
        if self.expression in bindings:
            return bindings[self.expression]
        if self.symbols <= bindings.keys():
            operation, operands = self._steps
            if operation:
                return operation(*(resolve(operand, bindings) for operand in operands))
            return _evaluate(self.expression, tuple((symbol, bindings[symbol]) for symbol in self.symbols))
        return _evaluate(self.expression, tuple(bindings.items()))


@functools.lru_cache(maxsize=4096)
def _evaluate(expression: Any, bindings: tuple[tuple[Any, Any], ...]) -> Any:
    import sympy

    value = expression.xreplace({key: sympy.sympify(value) for key, value in bindings})
    if value.free_symbols:
        raise Error(f"the size {expression} does not follow from the inputs of its graph: compile with dynamic=False")
    return bool(value) if value.is_Boolean else int(value) if value.is_integer else float(value)


_formula = functools.lru_cache(maxsize=4096)(Formula)


def formula_of(number: Any) -> Any:
    """A Formula, or the plain number if it is known already."""
    if not isinstance(number, SYMBOLIC):
        return number
    formula = _formula(_private.expression_of(number))
    return formula if formula.symbols else formula({})


def resolve(value: Any, bindings: Bindings) -> Any:
    return value(bindings) if isinstance(value, Formula) else value


@dataclass(frozen=True)
class Layout:
    """Of a tensor, as tracing found it. Sizes and strides may be formulas."""

    dtype: Any
    shape: tuple[Any, ...]
    strides: tuple[Any, ...]
    offset: Any = 0

    @staticmethod
    def of(example: Any) -> "Layout":
        shape, strides = (tuple(map(formula_of, sizes)) for sizes in (example.shape, example.stride()))
        return Layout(example.dtype, shape, strides, formula_of(example.storage_offset()))

    @functools.cached_property
    def symbols(self) -> frozenset[Any]:
        numbers = (*self.shape, *self.strides, self.offset)
        return frozenset().union(*(number.symbols for number in numbers if isinstance(number, Formula)))

    def resolved(self, bindings: Bindings) -> "Layout":
        if not self.symbols:
            return self
        shape, strides = (tuple(resolve(size, bindings) for size in sizes) for sizes in (self.shape, self.strides))
        # Nothing guards an input's offset, so its symbol may have no source.
        offset = 0 if isinstance(self.offset, Formula) and not self.offset.symbols <= bindings.keys() else self.offset
        return Layout(self.dtype, shape, strides, resolve(offset, bindings))


def dense_order(shape: Sequence[int], strides: Sequence[int]) -> list[int] | None:
    """The dimensions from the outermost in memory to the innermost. None if the elements have gaps or overlap."""
    long = sorted((d for d, size in enumerate(shape) if size != 1), key=lambda d: -strides[d])
    expected = 1
    for dimension in reversed(long):
        if strides[dimension] != expected and 0 not in shape:
            return None
        expected *= shape[dimension]
    places = iter(long)
    return [d if size == 1 else next(places) for d, size in enumerate(shape)]


@dataclass(frozen=True)
class Source:
    """Where a value shows an expression: as itself, or as a size or stride, perhaps of an item of it."""

    expression: Any
    item: int | None = None
    method: str | None = None
    dimension: int = 0

    def read(self, value: Any) -> Any:
        value = value if self.item is None else value[self.item]
        return value if self.method is None else getattr(value, self.method)(self.dimension)


def sources_in(example: Any, item: int | None = None) -> Iterator[Source]:
    if isinstance(example, SYMBOLIC):
        if isinstance(formula := formula_of(example), Formula):
            yield Source(formula.expression, item)
    elif isinstance(example, torch.Tensor):
        for method in ("size", "stride") if example.layout == torch.strided and not example.is_nested else ():
            for dimension, number in enumerate(getattr(example, method)()):
                if isinstance(formula := formula_of(number), Formula):
                    yield Source(formula.expression, item, method, dimension)
    elif isinstance(example, list | tuple) and item is None:
        for position, element in enumerate(example):
            yield from sources_in(element, position)
