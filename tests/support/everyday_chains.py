"""Seeded random chains of everyday tensor operations, at the sizes that people use, for any front end.

All values are small whole numbers in float32, so that every result is exact, and results serve as indices. A chain is
written once, in the words of `Dialect`.
"""

import math
import os
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

# Single elements, vector widths and their neighbours, and the sizes of batches, heads, images and vocabularies.
_SIZES = (1, 2, 3, 4, 5, 7, 8, 10, 16, 17, 31, 32, 50, 64, 100, 128, 197, 256, 512, 1000, 2048)
_MOST_ELEMENTS = 1 << 18
_MOST_RANK = 5
# So many values of this size sum to less than 2^24, in any order.
_LARGEST = 50
_MODULUS = 13


def seeds(count: int) -> range:
    """This many from 0, unless STEPPE_TEST_SEEDS and STEPPE_TEST_FIRST_SEED say otherwise."""
    first = int(os.environ.get("STEPPE_TEST_FIRST_SEED", "0"))
    return range(first, first + int(os.environ.get("STEPPE_TEST_SEEDS", count)))


class Dialect:
    """NumPy's words for what the frameworks spell differently. The chains take all else from `xp`."""

    def __init__(self, xp: Any = np) -> None:
        self.xp = xp

    def real(self, x: Any) -> Any:
        return x.astype(self.xp.float32)

    def whole(self, x: Any) -> Any:
        return x.astype(self.xp.int32)

    def index(self, x: Any, size: int) -> Any:
        return self.whole(x) % size

    def small(self, x: Any) -> Any:
        return x % _MODULUS - _MODULUS // 2

    def sort(self, x: Any, axis: int) -> Any:
        return self.xp.sort(x, axis)

    def argsort(self, x: Any, axis: int) -> Any:
        return self.xp.argsort(x, axis, stable=True)

    def largest(self, x: Any, count: int) -> Any:
        return -self.sort(-x, -1)[..., :count]

    def median(self, x: Any, axis: int) -> Any:
        """The lower of the two in the middle."""
        return self.xp.take(self.sort(x, axis), (x.shape[axis] - 1) // 2, axis)

    def running_maximum(self, x: Any, axis: int) -> Any:
        return self.xp.maximum.accumulate(x, axis)

    def take(self, x: Any, index: Any, axis: int) -> Any:
        return self.xp.take(x, index, axis)

    def take_along(self, x: Any, index: Any, axis: int) -> Any:
        return self.xp.take_along_axis(x, index, axis)

    def repeat(self, x: Any, count: int, axis: int) -> Any:
        return self.xp.repeat(x, count, axis)

    def pad(self, x: Any, before: int, after: int) -> Any:
        """Along the last axis."""
        return self.xp.pad(x, [(0, 0)] * (x.ndim - 1) + [(before, after)])

    def assign(self, x: Any, where: Any, values: Any) -> Any:
        x = x.copy()
        x[where] = values
        return x

    def add_rows(self, count: int, rows: Any, values: Any) -> Any:
        sums = np.zeros((count, *values.shape[1:]), np.float32)
        np.add.at(sums, rows, values)
        return sums


class _MisfitError(Exception):
    """A step does not suit the shapes that it was drawn for."""


class _Choice:
    """Draws the operands and numbers of one step, which is an expression in the values `v` and the dialect `d`."""

    def __init__(self, rng: random.Random, shapes: Sequence[tuple[int, ...]]) -> None:
        self.rng = rng
        self.read: set[int] = set()
        self._shapes = shapes
        ranked = [i for i, shape in enumerate(shapes) if shape]
        position = ranked[-1] if rng.random() < 0.6 else rng.choice(ranked)
        self.x, self.shape = self._use(position)
        self.axis = rng.randrange(len(self.shape))
        self.size = self.shape[self.axis]
        self.count = math.prod(self.shape)

    def _use(self, position: int) -> tuple[str, tuple[int, ...]]:
        self.read.add(position)
        return f"v[{position}]", self._shapes[position]

    def other(self, suits: Callable[[tuple[int, ...]], bool] = lambda _: True) -> str:
        positions = [i for i, shape in enumerate(self._shapes) if suits(shape)]
        self.need(bool(positions))
        return self._use(self.rng.choice(positions))[0]

    def twin(self) -> str:
        return self.other(lambda shape: shape == self.shape)

    def partner(self) -> str:
        """A value that broadcasts with the first."""

        def suits(shape: tuple[int, ...]) -> bool:
            pairs = zip(reversed(shape), reversed(self.shape), strict=False)
            return all(a == b or 1 in (a, b) for a, b in pairs) and (
                math.prod(np.broadcast_shapes(shape, self.shape)) <= _MOST_ELEMENTS
            )

        return self.other(suits)

    def indices(self, count: int, size: int) -> str:
        return f"d.index({self.other(lambda shape: math.prod(shape) >= count)}.reshape(-1)[:{count}], {size})"

    def pick(self, *options: Any) -> Any:
        return self.rng.choice(options)

    def at(self, subscript: str) -> str:
        """The subscript, along the axis."""
        return ":, " * self.axis + subscript

    def span(self) -> str:
        start = self.rng.randrange(min(self.size, 4))
        return self.at(f"{start}:{self.rng.randint(start + 1, self.size)}:{self.pick(1, 1, 1, 2, 3)}")

    def summary(self) -> str:
        """Without the axis."""
        x, axis = self.x, self.axis
        counts = (f"({x} > {self.pick(-2, 0, 3)}).sum({axis})", f"{x}.argmax({axis})", f"{x}.argmin({axis})")
        values = (f"{x}.sum({axis})", f"xp.amax({x}, {axis})", f"xp.amin({x}, {axis})", f"d.median({x}, {axis})")
        tests = (f"({x} == 1).any({axis})", f"({x} > -6).all({axis})")
        return f"d.real({self.pick(*counts, *counts, *values, *tests)})"

    def need(self, holds: bool) -> None:
        if not holds:
            raise _MisfitError


def _arithmetic(c: _Choice) -> str:
    x, y = c.x, c.partner()
    forms = (f"{x} + {y}", f"{x} - 2 * {y}", f"{x} * {y}", f"xp.minimum({x}, {y})", f"xp.where({x} < {y}, {y}, -{x})")
    return str(c.pick(*forms, f"d.real({x} >= {y})", f"d.real(d.whole({x}) // 3) + {y}", f"abs({x}) * ({y} > 0)"))


def _pointwise(c: _Choice) -> str:
    return str(c.pick(f"xp.clip({c.x}, -4, 2)", f"xp.sign({c.x})", f"xp.floor({c.x} / 4)", f"d.real({c.x} != 0)"))


def _centering(c: _Choice) -> str:
    return f"{c.x} - {c.summary()}[{c.at('None')}]"


def _total(c: _Choice) -> str:
    return str(c.pick(f"{c.x}.sum()", f"{c.x}.max()", f"d.real({c.x}.argmax())"))


def _scan(c: _Choice) -> str:
    x, axis = c.x, c.axis
    return str(c.pick(f"{x}.cumsum({axis})", f"d.real(({x} > 0).cumsum({axis}))", f"d.running_maximum({x}, {axis})"))


def _order(c: _Choice) -> str:
    x, axis = c.x, c.axis
    few = min(c.shape[-1], c.pick(1, 3, 10))
    by_key = f"d.take_along({x}, d.argsort({x} % 3, {axis}), {axis})"
    return str(c.pick(f"d.sort({x}, {axis})", f"d.real(d.argsort({x}, {axis}))", f"d.largest({x}, {few})", by_key))


def _selection(c: _Choice) -> str:
    return f"d.take({c.x}, {c.indices(c.pick(1, 4, 9, 32), c.size)}, {c.axis})"


def _permutation(c: _Choice) -> str:
    return f"d.take_along({c.x}, d.index({c.twin()}, {c.size}), {c.axis})"


def _one_of_each_row(c: _Choice) -> str:
    return f"d.take_along({c.x}, d.index({c.summary()}, {c.size})[{c.at('None')}], {c.axis})"


def _last_token(c: _Choice) -> str:
    c.need(len(c.shape) > 1)
    rows, length = c.shape[:2]
    mask = f"({c.other(lambda shape: shape[:2] == (rows, length))}.reshape({rows}, {length}, -1)[..., 0] > 0)"
    return f"{c.x}[xp.arange({rows}), {mask}.sum(1) - 1]"


def _one_row(c: _Choice) -> str:
    return f"d.take({c.x}, d.index({c.other()}.sum(), {c.size}).reshape(1), {c.axis}).sum({c.axis})"


def _embedding(c: _Choice) -> str:
    tokens = c.other(lambda shape: bool(shape) and math.prod(shape) * c.count <= _MOST_ELEMENTS * c.shape[0])
    return f"{c.x}[d.index({tokens}, {c.shape[0]})]"


def _one_hot(c: _Choice) -> str:
    classes = c.pick(2, 5, 10)
    return f"d.real(d.index({c.x}, {classes})[..., None] == xp.arange({classes}))"


def _length_mask(c: _Choice) -> str:
    return f"{c.x} * (xp.arange({c.shape[-1]}) < d.index({c.x}.sum(-1), {c.shape[-1]})[..., None])"


def _segment_sum(c: _Choice) -> str:
    segments = c.pick(1, 3, 12, 40)
    return f"d.add_rows({segments}, {c.indices(c.shape[0], segments)}, {c.x})"


def _assignment(c: _Choice) -> str:
    # Rows that are picked twice get the same value.
    where = c.span() if c.pick(True, False) else c.at(c.indices(c.pick(1, 5), c.size))
    return f"d.assign({c.x}, at[{where}], {c.pick('7.0', f'{c.x}.min()')})"


def _view(c: _Choice) -> str:
    x, other_axis = c.x, c.rng.randrange(len(c.shape))
    reshapes = (f"{x}.reshape(-1)", f"{x}.reshape({c.size}, -1)", f"{x}.reshape(-1, {c.size})", f"{x}[{c.at('None')}]")
    cuts = (f"{x}[{c.span()}]", f"{x}[{c.span()}]", f"{x}[{c.at('-1')}]")
    return str(c.pick(*reshapes, *cuts, *[f"{x}.swapaxes({c.axis}, {other_axis})"] * 3))


def _movement(c: _Choice) -> str:
    x, axis, shift = c.x, c.axis, c.rng.randint(-3, 3)
    copies = (f"d.repeat({x}, {c.pick(2, 3)}, {axis})", f"xp.tile({x}, (2,))", f"d.pad({x}, {abs(shift)}, 1)")
    return str(
        c.pick(f"xp.flip({x}, ({axis},))", f"xp.roll({x}, {shift}, {axis})", f"xp.diff({x}, 1, {axis})", *copies)
    )


def _triangle(c: _Choice) -> str:
    c.need(len(c.shape) > 1)
    return f"xp.{c.pick('tril', 'triu')}({c.x}, {c.rng.randint(-2, 2)})"


def _join(c: _Choice) -> str:
    return f"xp.{c.pick('concatenate', 'stack')}([{c.x}, {c.twin()}], {c.axis})"


def _product(c: _Choice) -> str:
    terms, rows = c.shape[-1], c.count // c.shape[-1]
    if len(c.shape) > 1 and rows * c.shape[-2] <= _MOST_ELEMENTS and c.pick(True, False):
        return f"d.small({c.x}) @ d.small({c.twin()}).swapaxes(-1, -2)"
    weights = c.other(lambda shape: terms in shape and rows * math.prod(shape) <= _MOST_ELEMENTS * terms)
    return f"d.small({c.x}) @ d.small({weights}).reshape({terms}, -1)"


_STEPS: tuple[Callable[[_Choice], str], ...] = (
    *[_arithmetic, _Choice.summary, _view] * 3,
    *[_movement, _order, _one_of_each_row] * 2,
    *(_pointwise, _centering, _total, _scan, _selection, _permutation, _last_token, _one_row, _embedding, _one_hot),
    *(_length_mask, _segment_sum, _assignment, _triangle, _join, _product),
)


class _Subscripts:
    def __getitem__(self, subscript: Any) -> Any:
        return subscript


def _scope(dialect: Dialect) -> dict[str, Any]:
    return {"d": dialect, "xp": dialect.xp, "at": _Subscripts()}


@dataclass(frozen=True)
class Chain:
    arguments: list[Any]
    source: str
    results: list[Any]  # by NumPy

    def function(self, dialect: Dialect) -> Any:
        scope = _scope(dialect)
        exec(self.source, scope)
        return scope["chain"]

    def __str__(self) -> str:
        return f"for the shapes {[x.shape for x in self.arguments]}:\n{self.source}"


def _random_shape(rng: random.Random, related: tuple[int, ...]) -> tuple[int, ...]:
    while True:
        shape = tuple(rng.choice(_SIZES) for _ in range(rng.choice((1, 2, 2, 2, 3, 3, 4))))
        if related:
            shape = rng.choice((shape, related, related[-2:], related[:2], (related[-1], shape[0])))
        if math.prod(shape) <= _MOST_ELEMENTS:
            return shape


def random_chain(seed: int) -> Chain:
    rng, data = random.Random(seed), np.random.default_rng(seed)
    first = _random_shape(rng, ())
    shapes = [first, *(_random_shape(rng, first) for _ in range(rng.randint(1, 2)))]
    values = [data.integers(-9, 10, shape).astype(np.float32) for shape in shapes]
    scope = _scope(Dialect()) | {"v": values}
    lines: list[str] = []
    unread: set[int] = set()
    length = rng.choice((3, 6, 12, 24))
    while len(lines) < length:
        choice = _Choice(rng, [x.shape for x in values])
        try:
            text = rng.choice(_STEPS)(choice)
        except _MisfitError:
            continue
        value = np.asarray(eval(text, scope), np.float32)
        if not 0 < value.size <= _MOST_ELEMENTS or value.ndim > _MOST_RANK:
            continue
        if np.abs(value).max() > _LARGEST:
            text, value = f"d.small({text})", np.asarray(Dialect().small(value))
        unread = unread - choice.read | {len(values)}
        lines.append(f"    v.append({text})  # v[{len(values)}]: {value.shape}\n")
        values.append(value)
    results = sorted(unread)
    source = f"def chain(*v):\n    v = list(v)\n{''.join(lines)}    return [v[i] for i in {results}]\n"
    return Chain(values[: len(shapes)], source, [values[i] for i in results])
