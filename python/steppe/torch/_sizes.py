"""Sizes that stay symbols while a part is written, so that its plan serves a range of them.

A `Size` computes and compares like the int that it is in this call, and notes what each answer takes for granted. Work
that needs the int itself raises `FixedSizesNeeded`, and the part is written again with that size as a number.
"""

import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from steppe import _native
from steppe.torch._symbols import Bindings, Formula, Layout, operation_of

Size = _native.Size


def example_of(size: Any) -> Any:
    """Its value in this call, for a choice that is right either way."""
    return size.example if isinstance(size, Size) else size


def are_equal(first: Any, second: Any) -> bool:
    """Unlike `==`, this holds the plan to its answer where that is no."""
    return bool(second <= first <= second)


def is_same(first: Sequence[Any], second: Sequence[Any]) -> bool:
    """Whether two shapes are equal at all sizes."""
    first, second = tuple(first), tuple(second)
    return hash(first) == hash(second) and first == second


class Variables:
    """What some formulas are made of: symbols, and such expressions as no Size can work out."""

    def __init__(self, formulas: Iterable[Formula], bindings: Bindings) -> None:
        def leaves(expression: Any) -> Iterator[Any]:
            if expression.is_Integer:
                return
            if operation_of(expression) and expression.free_symbols <= bindings.keys():
                for argument in expression.args:
                    yield from leaves(argument)
            else:
                yield expression

        found = dict.fromkeys(leaf for formula in dict.fromkeys(formulas) for leaf in leaves(formula.expression))
        every = [Formula(leaf) for leaf in found]
        self.integers = [formula for formula in every if type(formula(bindings)) is int]
        self.others = [formula for formula in every if formula not in self.integers]


class Sizes:
    """The values of formulas, as Sizes where they vary."""

    def __init__(self, variables: Variables, bindings: Bindings, plans: _native.PlanSet) -> None:
        self.assumptions = _native.Assumptions(
            plans.symbols_for([x(bindings) for x in variables.integers]), plans.fixed()
        )
        self._leaves = {formula.expression: formula(bindings) for formula in variables.others}
        self._leaves |= {
            formula.expression: self.assumptions.size(i)
            for i, formula in zip(plans.symbols(), variables.integers, strict=True)
        }
        self._of_formula = functools.cache(lambda formula: self._convert(formula.expression))

    def of(self, number: Any) -> Any:
        return self._of_formula(number) if isinstance(number, Formula) else number

    def of_layout(self, layout: Layout) -> Layout:
        if not layout.symbols:
            return layout
        return Layout(layout.dtype, tuple(map(self.of, layout.shape)), tuple(map(self.of, layout.strides)))

    def _convert(self, expression: Any) -> Any:
        if expression.is_Integer:
            return int(expression)
        if expression in self._leaves:
            return self._leaves[expression]
        operation = operation_of(expression)
        assert operation
        return operation(*map(self._convert, expression.args))


def formulas_in(layout: Layout) -> list[Formula]:
    return [number for number in (*layout.shape, *layout.strides) if isinstance(number, Formula)]
