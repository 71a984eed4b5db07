"""Proofs for code that is lowered before any launch is known. They hold for the usual launches, which a few
inequalities between sizes tell from the rest.

Interval arithmetic over all moderate sizes at once shows that an index is not negative and does not wrap. Its upper
bound is then found as a sum of multiples of those sizes, to compare with the extent.
"""

from collections.abc import Iterator, Mapping
from fractions import Fraction
from itertools import islice, product
from math import lcm
from typing import Literal, NamedTuple

from msgspec.structs import replace

from lanewise.core import ir
from lanewise.core.ir import Const, Operand, Var
from lanewise.core.launch.plan import Plan
from lanewise.core.launch.specialisation import Assumptions
from lanewise.core.launch.views import Geometry, Layout
from lanewise.core.lift import form
from lanewise.core.lift.assume import assume_nothing, deciding_scalars, findings, proofs_of
from lanewise.core.lift.form import Effect, Mask, Program, Repeat, Sweep
from lanewise.core.lift.intervals import Interval, applied, whole
from lanewise.core.lift.ranges import Ranges

MODERATE = 1 << 28

# Stopping early only loses a proof.
_MOST_DEPTH, _MOST_BOUNDS = 12, 4

# A larger constant bound is more often that of a dtype than of the kernel's indices.
_MOST_CONSTANT = 8

_ARITHMETIC = ("add", "sub", "mul")


class Size(NamedTuple):
    """`position` counts tensors, grid axes or scalars. An extent is that of the first dimension with its name."""

    origin: Literal["extent", "grid", "scalar"]
    position: int
    dimension: int = 0

    @property
    def least(self) -> int:
        return int(self.origin != "scalar")


Sum = Mapping[Size | None, Fraction]
"""The multiple of each size, and under None a constant."""


class Usual(NamedTuple):
    """The assumptions hold where each of `sizes` is from its least to `MODERATE`, none of `slacks` is negative,
    each tensor's last stride is 1, and no tensor is wide. The factors of a slack are whole.
    """

    assumptions: Assumptions
    sizes: tuple[Size, ...]
    slacks: tuple[Sum, ...]


def usual_launches(program: Program, plan: Plan) -> Usual:
    prover, general = _Prover(program, plan), assume_nothing(program)
    found = findings(program, prover.ranges, prover.proofs)
    tensors = tuple(replace(each, unit_strides=frozenset(each.order[:1]), wide=False) for each in general.tensors)
    touched = {access.array for access in form.accesses(program.body)}
    aliased = any({pair.first, pair.second} <= touched for pair in plan.same_view)
    assumptions = replace(found, tensors=tensors, axes=general.axes, aliased=aliased)
    sizes = {*prover.sizes.values(), *prover.limits, *(Size("grid", axis) for axis in range(ir.GRID_AXES))}
    return Usual(assumptions, tuple(sorted(sizes)), tuple(prover.slacks))


class _ModerateRanges(Ranges):
    def _size(self, given: int, least: int) -> Interval:
        return Interval(least, given)


class _Prover:
    def __init__(self, program: Program, plan: Plan) -> None:
        kernel = program.kernel
        self.program, self.definitions = program, form.definitions(program.body)
        self._extents: dict[tuple[str, int], Size] = {}
        firsts: dict[object, Size] = {}
        for place, tensor in enumerate(kernel.tensors):
            for dimension, declared in enumerate(tensor.dimensions):
                if not isinstance(declared, int):
                    own = Size("extent", place, dimension)
                    self._extents[tensor.name, dimension] = firsts.setdefault(declared or own, own)
        self._default_grid: dict[Size, Sum] = {
            Size("grid", axis): {size: Fraction(kernel.team[axis] if first.counts_blocks else 1)}
            for axis, candidates in enumerate(plan.candidates)
            for first in (candidates or ())[:1]
            if (size := self._extents.get((first.tensor, first.index)))
        }
        self.sizes: dict[Operand, Size] = {kernel.scalars[n].var: Size("scalar", n) for n in deciding_scalars(program)}
        for step in self.definitions.values():
            if isinstance(step, ir.Extent):
                self.sizes[step.result] = self._extents[step.array, step.dimension]
            elif isinstance(step, ir.Position) and step.query == "grid_size":
                self.sizes[step.result] = Size("grid", step.axis)
        shapes = (tuple(x if isinstance(x, int) else MODERATE for x in tensor.dimensions) for tensor in kernel.tensors)
        geometry = Geometry(tuple(Layout(shape, shape, aligned=False) for shape in shapes), (MODERATE,) * 3)
        scalars = [min(scalar.var.dtype.greatest, MODERATE) for scalar in kernel.scalars]
        self.ranges = _ModerateRanges(program, geometry, scalars)
        self.limits: set[Size] = set()
        self.slacks: list[Sum] = []

    def proofs(self, effect: Effect, ranges: Ranges) -> list[bool]:
        """Against a fixed extent the ranges decide. Against any other, they decide only as to the greatest."""
        proven, access = proofs_of(effect, ranges), effect.statement
        for dimension, index in enumerate(access.index if isinstance(access, ir.Access) else ()):
            if isinstance(access, ir.Access) and (extent := self._extents.get((access.array, dimension))):
                (interval,) = ranges.where(effect.reach, [index])
                proven[dimension] = interval.low >= 0 and self._is_below(index, extent, effect.reach)
        return proven

    def _is_below(self, index: Operand, extent: Size, mask: Mask) -> bool:
        """Takes on the likeliest inequality that makes it so, if any is plausible."""
        limit = {extent: Fraction(1), None: Fraction(-1)}
        bounds = _Bounds(self, mask).of(index, _MOST_DEPTH)
        slacks = [
            _plus(limit, each, -1) for each in bounds if each.keys() - {None} or each.get(None, 0) <= _MOST_CONSTANT
        ]
        self.limits.add(extent)
        if any(_least(slack) >= 0 for slack in slacks):
            return True
        plausible = [slack for slack in slacks if _least(_plus({}, self._with_default_grid(slack), -1)) <= 0]
        if plausible:
            slack = min(plausible, key=lambda slack: _least(self._with_default_grid(slack)) < 0)
            slack = _plus({}, slack, lcm(*(factor.denominator for factor in slack.values())))
            self.slacks += [slack] * (slack not in self.slacks)
        return bool(plausible)

    def _with_default_grid(self, total: Sum) -> Sum:
        for size, default in self._default_grid.items():
            total = _plus(total, {**default, size: Fraction(-1)}, total.get(size, 0))
        return total


class _Bounds:
    """Upper bounds that hold in the lanes where a mask does."""

    def __init__(self, prover: _Prover, mask: Mask) -> None:
        self._prover, self._mask = prover, mask
        self._known: dict[Operand, list[Sum]] = {}

    def of(self, value: Operand, depth: int) -> list[Sum]:
        if value not in self._known:
            self._known[value] = []  # comparisons may lead back here
            found = self._found(value, depth - 1) if depth and isinstance(value, Var) else ()
            self._known[value] = [*islice(found, _MOST_BOUNDS), _constant(self._range(value).high)]
        return self._known[value]

    def _range(self, value: Operand) -> Interval:
        return self._prover.ranges.where(self._mask, [value])[0]

    def _found(self, value: Var, depth: int) -> Iterator[Sum]:
        prover, program = self._prover, self._prover.program
        if size := prover.sizes.get(value):
            yield {size: Fraction(1)}
        for term in self._mask:
            if isinstance(test := prover.definitions.get(term), ir.Apply) and test.op in ("lt", "le", "gt", "ge"):
                low, high = test.operands[:: 1 if test.op in ("lt", "le") else -1]
                if low == value:
                    yield from self._less(self.of(high, depth), test.op in ("lt", "gt"))
        progression = program.progressions.get(value)
        if progression and set(progression.mask) <= set(self._mask) and prover.ranges.of(progression.step).low > 0:
            yield from self._less(self._everywhere(progression.stop, depth))
        match step := prover.definitions.get(value):
            case ir.Position(query="global_id" | "block_id", axis=axis):
                yield from self._less([{Size("grid", axis): Fraction(1, program.kernel.team[axis])}])
            case Sweep(count=Var() as count) | Repeat(count=Var() as count) if value == step.index:
                yield from self._less(self._everywhere(count, depth))
            case ir.Apply() if not step.operands[-1].dtype.is_float:
                yield from self._applied(step, depth)

    def _everywhere(self, value: Operand, depth: int) -> list[Sum]:
        """A loop goes on for as long as any lane needs it to."""
        return (_Bounds(self._prover, ()) if self._mask else self).of(value, depth)

    def _less(self, bounds: list[Sum], by: int = 1) -> Iterator[Sum]:
        return (_plus(bound, _constant(-by)) for bound in bounds)

    def _applied(self, step: ir.Apply, depth: int) -> Iterator[Sum]:
        first, last, dtype = step.operands[0], step.operands[-1], step.result.dtype
        left, right = self._range(first), self._range(last)
        # The result's own range cannot tell, since a comparison may have narrowed one that wrapped.
        is_unwrapped = step.op in _ARITHMETIC and applied(step.op, dtype, [left, right]) != whole(dtype)
        match step.op:
            case "cast" if left.within(*whole(dtype)):
                yield from self.of(first, depth)
            case "min":
                yield from (*self.of(first, depth)[:-1], *self.of(last, depth)[:-1])
            case "clamp":
                yield from self.of(last, depth)
            case "max" if right.high <= left.low or left.high <= right.low:
                yield from self.of(first if right.high <= left.low else last, depth)
            case "floor_mod" | "trunc_mod" if right.low > 0:
                yield from self._less(self.of(last, depth))
            case "floor_div" | "trunc_div" if left.low >= 0 and right.low > 0:
                yield from (_plus({}, bound, Fraction(1, right.low)) for bound in self.of(first, depth))
            case "add" if is_unwrapped:
                yield from (_plus(*pair) for pair in product(self.of(first, depth), self.of(last, depth)))
            case "sub" if is_unwrapped:
                taken: Sum = {size: Fraction(1)} if (size := self._prover.sizes.get(last)) else _constant(right.low)
                yield from (_plus(bound, taken, -1) for bound in self.of(first, depth))
            case "mul" if is_unwrapped:
                for value, factor in ((first, last), (last, first)):
                    if isinstance(factor, Const) and factor.value >= 0:
                        yield from (_plus({}, bound, int(factor.value)) for bound in self.of(value, depth))


def _constant(value: int) -> Sum:
    return {None: Fraction(value)}


def _plus(first: Sum, second: Sum, times: Fraction | int = 1) -> Sum:
    factors = {key: first.get(key, Fraction()) + times * second.get(key, Fraction()) for key in (*first, *second)}
    return {key: factor for key, factor in factors.items() if factor}


def _least(total: Sum) -> Fraction:
    """Over all moderate sizes."""
    ends = (factor * (1 if size is None else size.least if factor > 0 else MODERATE) for size, factor in total.items())
    return sum(ends, Fraction())
