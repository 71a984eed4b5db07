"""Proves, for one launch, that no thread touches an element that another writes, so that a tensor cannot have a race.

Each index is written as a sum of multiples of terms with known ranges. If two threads touch one element, their sums
agree. Where a coordinate's factor is such that no change in the other terms can make up for a change in it, as with the
digits of a number, the threads agree on that coordinate. If they agree on a quotient and its remainder, they agree on
the dividend, which is one more sum. If they must agree on every coordinate, they are one thread.

Accesses to parts of a tensor that do not overlap are judged apart, so one row may be read while the others are updated.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import reduce
from typing import NamedTuple

from lanewise.core import ir
from lanewise.core.ir import Const, Operand, Var
from lanewise.core.launch.views import Geometry
from lanewise.core.lift import form
from lanewise.core.lift.affine import Affine, AffineForms
from lanewise.core.lift.form import Axes, Effect, Mask, Program
from lanewise.core.lift.intervals import Interval
from lanewise.core.lift.ranges import Ranges
from lanewise.core.lift.slicing import slice_of
from lanewise.core.ops import DIVISIONS, OPPOSITES

_MODULUS = 1 << 32
_MOST_DIVISIONS = 8
_MOST_ACCESSES_TOLD_APART = 64

Term = Axes | Var
"""A coordinate, by the grid axes that it is made of, or any other value. A global id is made of two."""


class _Sum(NamedTuple):
    """It equals an index modulo 2^32."""

    factors: Mapping[Term, int]
    constant: int


class _Division(NamedTuple):
    """The quotient or the remainder of a dividend that is not negative."""

    dividend: Var
    divisor: int
    is_remainder: bool


class _Access(NamedTuple):
    """`sums` has one for each dimension and dividend. `box` and `ranges` hold in the lanes that make the access."""

    writes: bool
    box: tuple[Interval, ...]
    sums: Mapping[int | Var, _Sum]
    divisions: Mapping[Var, _Division]
    ranges: Mapping[Term, Interval]


def exclusive_tensors(
    program: Program, geometry: Geometry, scalars: Sequence[float], among: Collection[str]
) -> frozenset[str]:
    """`scalars` is as for `assume`."""
    ranges = Ranges(program, geometry, scalars)
    reader = _Reader(program, geometry, ranges)
    accesses: dict[str, list[_Access]] = defaultdict(list)
    for step in ranges.visit(program.body):
        if isinstance(step, Effect) and isinstance(step.statement, ir.Access) and step.statement.array in among:
            access = reader.access(step.statement, step.mask)
            if not any(each.is_empty for each in access.ranges.values()):
                accesses[step.statement.array].append(access)
    return frozenset(
        name for name in among if all(_settled_axes(group) == program.grid for group in _groups(accesses[name]))
    )


def _groups(accesses: Sequence[_Access]) -> list[Sequence[_Access]]:
    """Any two accesses that could race are together in one of these."""
    if len(accesses) > _MOST_ACCESSES_TOLD_APART:
        return [accesses]
    written = {access.box for access in accesses if access.writes}
    return [group for box in written if (group := [access for access in accesses if _overlap(access.box, box)])]


def _overlap(first: Sequence[Interval], second: Sequence[Interval]) -> bool:
    return not any(common.is_empty for common in map(Interval.meet, first, second))


class _LaunchForms(AffineForms):
    """Takes whatever the launch fixes for a constant, such as the `w` in `i * w + j`."""

    def __init__(self, definitions: Mapping[Var, ir.Apply], ranges: Ranges) -> None:
        super().__init__(definitions)
        self._ranges = ranges

    def of(self, operand: Operand, depth: int = 0) -> Affine:
        low, high = self._ranges.of(operand)
        return Affine({}, low) if low == high else super().of(operand, depth)


def _with_product_for_shift(step: ir.Apply) -> ir.Apply:
    match step:
        case ir.Apply(result, "shl", (value, Const() as count), span):
            factor = result.dtype.wrap(1 << int(count.value) % result.dtype.bits)
            return ir.Apply(result, "mul", (value, Const.of(result.dtype, factor)), span)
    return step


class _Reader:
    def __init__(self, program: Program, geometry: Geometry, ranges: Ranges) -> None:
        self._ranges, self._applies, kernel = ranges, slice_of(program).applies, program.kernel
        positions = ((step.result, form.axis_of(step)) for step in program.body if isinstance(step, ir.Position))
        self._axes = {var: frozenset({axis}) for var, axis in positions if axis is not None}
        lengths = enumerate(program.grid_lengths(geometry.grid))
        self._coordinates: dict[Term, Interval] = {frozenset({axis}): Interval(0, n - 1) for axis, n in lengths}
        self._global_ids: list[tuple[Axes, Axes, int]] = []
        if kernel.cooperative and form.thread_lengths(kernel) == kernel.team:
            for axis, size in enumerate(kernel.team):
                local, block = frozenset({axis}), frozenset({axis + ir.GRID_AXES})
                self._global_ids.append((local, block, size))
                self._coordinates[local | block] = Interval(0, geometry.grid[axis] - 1)
        self._definitions = {var: _with_product_for_shift(step) for var, step in self._applies.items()}

    def access(self, access: ir.Access, mask: Mask) -> _Access:
        sums: dict[int | Var, _Sum] = dict(enumerate(map(self._sum, access.index)))
        values = [term for each in sums.values() for term in each.factors if isinstance(term, Var)]
        divisions: dict[Var, _Division] = {}
        for value in values:  # which grows
            if len(divisions) < _MOST_DIVISIONS and value not in divisions and (division := self._division(value)):
                divisions[value], sums[division.dividend] = division, self._sum(division.dividend)
                values += [x for x in (division.dividend, *sums[division.dividend].factors) if isinstance(x, Var)]
        ranges = self._coordinates | dict(zip(values, self._ranges.where(mask, values), strict=True))
        for coordinate, allowed in self._guards(mask):
            ranges[coordinate] = ranges[coordinate].meet(allowed)
        box = tuple(self._ranges.where(mask, access.index))
        return _Access(not isinstance(access, ir.Load), box, sums, divisions, ranges)

    def _division(self, value: Var) -> _Division | None:
        match self._applies.get(value):
            case ir.Apply(op=op, operands=(Var() as dividend, second)) if self._ranges.of(dividend).low >= 0:
                number, most = self._ranges.of(second)
                if op in DIVISIONS and 0 < number == most:
                    return _Division(dividend, number, op.endswith("mod"))
                if op == "shr" and 0 <= number == most < value.dtype.bits:
                    return _Division(dividend, 1 << number, is_remainder=False)
                if op == "and" and 0 <= number == most and (number + 1).bit_count() == 1:
                    return _Division(dividend, number + 1, is_remainder=True)
        return None

    def _guards(self, mask: Mask) -> Iterator[tuple[Term, Interval]]:
        """What the comparisons in a mask say of the coordinates."""
        comparisons = (step for step in map(self._applies.get, mask) if step and step.op in OPPOSITES)
        sides = [x for step in comparisons for x in step.operands if x.dtype.is_integer and x.dtype.bits == 32]
        for side, values in zip(sides, self._ranges.where(mask, sides), strict=True):
            factors, constant = self._sum(side)
            if not constant and list(factors.values()) == [1] and (term := next(iter(factors))) in self._coordinates:
                yield term, values

    def _sum(self, operand: Operand) -> _Sum:
        affine = _LaunchForms(self._definitions, self._ranges).of(operand)
        factors: dict[Term, int] = {self._axes.get(var, var): factor for var, factor in affine.terms.items()}
        for local, block, size in self._global_ids:
            if local in factors and factors.get(block) == factors[local] * size:
                factors[local | block] = factors.pop(local)
                del factors[block]
        return _Sum(factors, affine.constant)


def _settled_axes(accesses: Sequence[_Access]) -> Axes:
    """The axes on which any two threads that touch one element must agree."""
    first = accesses[0]
    shared = (term for term in first.ranges if all(term in access.ranges for access in accesses))
    spans = {term: reduce(Interval.join, (access.ranges[term] for access in accesses)) for term in shared}
    divisions = {x: each for x, each in first.divisions.items() if all(a.divisions.get(x) == each for a in accesses)}
    equal: set[int | Var] = {key for key in first.sums if isinstance(key, int)}
    settled = {term for term, span in spans.items() if span.low == span.high}
    while True:
        known = len(settled), len(equal)
        axes = frozenset[int]().union(*(term for term in settled if not isinstance(term, Var)))
        settled.update(term for term in spans if not isinstance(term, Var) and term <= axes)
        parts = {divisions[value] for value in divisions.keys() & settled}
        for dividend, divisor, is_remainder in parts:
            if is_remainder and ((dividend, divisor, False) in parts or spans[dividend].high < divisor):
                equal.add(dividend)
        for key in equal:
            sums = [(access.sums[key], access.ranges) for access in accesses]
            factors = first.sums[key].factors
            common = {term for term in factors if all(each.factors.get(term) == factors[term] for each, _ in sums)}
            for term in common - settled:
                if _is_a_digit(abs(factors[term]), spans[term], sums, common & settled | {term}):
                    settled.add(term)
        if known == (len(settled), len(equal)):
            return axes


def _is_a_digit(
    factor: int, span: Interval, sums: Sequence[tuple[_Sum, Mapping[Term, Interval]]], skipped: Collection[Term]
) -> bool:
    """Whether the rest of the sums splits into a part smaller than `factor`, and multiples of more than it can add."""
    stride, smalls, wholes = 0, [], []
    for each, ranges in sums:
        small = whole = Interval(each.constant, each.constant)
        for term, times in each.factors.items():
            if term not in skipped:
                low, high = sorted(times * end for end in ranges[term])
                whole = Interval(whole.low + low, whole.high + high)
                if abs(times) < factor or low == high:
                    small = Interval(small.low + low, small.high + high)
                else:
                    stride = math.gcd(stride, times)
        smalls.append(small)
        wholes.append(whole)

    least, slack = min(small.low for small in smalls), 0
    for small in smalls:
        steps, rest = divmod(small.low - least, factor)
        stride, slack = math.gcd(stride, steps * factor), max(slack, rest + small.high - small.low)
    reach, rest_of_sum = factor * (span.high - span.low), reduce(Interval.join, wholes)
    if reach + rest_of_sum.high - rest_of_sum.low >= _MODULUS:
        stride = math.gcd(stride, _MODULUS)
    return slack < factor and (stride == 0 or reach + slack < stride)
