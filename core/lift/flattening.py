"""Makes one sweep of a nest that is one sum of products, so that a convolution is a single deep contraction."""

import math
from bisect import bisect_left
from collections.abc import Sequence, Set
from dataclasses import replace

from msgspec import structs

from lanewise.core import ir
from lanewise.core.dtypes import DType
from lanewise.core.ir import Const, Operand, Var
from lanewise.core.launch.specialisation import Assumptions, AxisHints, roughly
from lanewise.core.lift import form
from lanewise.core.lift.assume import may_fault
from lanewise.core.lift.builder import Variables
from lanewise.core.lift.contractions import contracted, with_masks_in_factors
from lanewise.core.lift.form import Effect, Program, Reduction, Step, Sweep
from lanewise.core.lift.nests import Nest, with_nests_rewritten
from lanewise.core.lift.sums import Sums
from lanewise.core.sizes import power_of_two_above, rounded_up
from lanewise.core.source import Span

_LONGEST = 1 << 30  # so that an int32 index has room for the ragged end of a tile


def flattened(program: Program, assumptions: Assumptions) -> tuple[Program, Assumptions] | None:
    """Flattens each nest that is then a contraction, or will be after `with_masks_in_factors`. None if there is none.

    Each flat sweep has a new axis. The old axes keep their hints, so the new assumptions hold for the old program too.
    """
    useless: set[Var] = set()
    while True:
        flattener = _Flattener(program, assumptions, useless)
        flat = with_nests_rewritten(flattener.sums, flattener.flatten)
        if not flattener.origins:
            return None
        sweeps = (step for step in form.walk(with_masks_in_factors(flat)[0].body) if isinstance(step, Sweep))
        contractions = {sweep.index for sweep in sweeps if any(each.factors for each in sweep.reductions)}
        if contractions >= flattener.origins.keys():
            return flat, flattener.assumptions()
        # The next round tries the nests within these.
        useless.update(old for new, old in flattener.origins.items() if new not in contractions)


class _Flattener:
    """Leaves alone the nests whose outermost index is `useless`. `origins` has that index for each flat one."""

    def __init__(self, program: Program, assumptions: Assumptions, useless: Set[Var]) -> None:
        self._given, self._useless, self._variables = assumptions, useless, Variables.beyond(program)
        self._extents = {step.result for step in form.walk(program.body) if isinstance(step, ir.Extent)}
        self._axes, self._trips = list(assumptions.axes), list(assumptions.trips)
        self._natural, self._unproven = set[int](), set[int]()
        self.sums = Sums(program, self._variables)
        self.origins: dict[Var, Var] = {}

    def assumptions(self) -> Assumptions:
        given = self._given
        return structs.replace(
            given,
            axes=tuple(self._axes),
            trips=tuple(self._trips),
            natural_divisions=given.natural_divisions | self._natural,
            proven=given.proven - self._unproven,
            proven_indices=frozenset(each for each in given.proven_indices if each[0] not in self._unproven),
        )

    def flatten(self, nest: Nest) -> list[Step] | None:
        levels, outermost, sums = nest.levels, nest.levels[0], self.sums
        if outermost.index in self._useless or not self._is_regular(levels):
            return None
        least, most = map(math.prod, zip(*map(self._bounds, levels), strict=True))
        if most > _LONGEST:
            return None

        axis, index, span = len(self._axes), self._variables.fresh(DType.INT32, "flat"), outermost.span
        unit = math.prod(self._axes[each.axis].multiple_of for each in levels)
        at_most = power_of_two_above(most)
        self._axes.append(AxisHints(at_most, unit, most) if most < 2 * least else AxisHints(at_most))
        self._trips.append((index.id, most))
        self._unproven.update(self._sites_proven_by_not_entering(levels))
        self.origins[index] = outermost.index

        before: list[Step] = []
        counts = [self._narrowed(before, each.count, span) for each in levels]
        count = self._product(before, counts, span)
        body = [*self._old_indices(index, axis, levels, counts), *self._moved(levels, axis)]
        total = Reduction(nest.result, "add", nest.term(body, sums))
        return [*before, *contracted(Sweep(axis, index, count, outermost.mask, tuple(body), (total,), span), sums)]

    def _is_regular(self, levels: Sequence[Sweep]) -> bool:
        """Whether nothing can fault, and each count is known, is one for all lanes, and is at hand before the nest."""
        inside = form.definitions(tuple(levels))
        return not may_fault(tuple(levels), self._given) and all(
            self._axes[each.axis].multiple_of and not self.sums.program.axes(each.count) and each.count not in inside
            for each in levels
        )

    def _bounds(self, sweep: Sweep) -> tuple[int, int]:
        """The least and the greatest count that a sweep may have under these assumptions."""
        if isinstance(sweep.count, Const):
            return int(sweep.count.value), int(sweep.count.value)
        hints = self._axes[sweep.axis]
        assert hints.about
        return rounded_up(bisect_left(range(hints.about), hints.about, key=roughly), hints.multiple_of), hints.about

    def _sites_proven_by_not_entering(self, levels: Sequence[Sweep]) -> set[int]:
        """A proof may rest on no lane entering a loop, unless its count is a constant or an extent.

        Only the outermost mask can stop a flat sweep, so a load that reaches past an inner one needs its guard back.
        """
        return {
            effect.site
            for sweep in levels
            if sweep.mask != levels[0].mask and not (isinstance(sweep.count, Const) or sweep.count in self._extents)
            for effect in form.effects(tuple(levels))
            if sweep.axis in self.sums.program.axes(*form.defines(effect)) and not {*sweep.mask} <= {*effect.reach}
        }

    def _narrowed(self, steps: list[Step], count: Operand, span: Span) -> Operand:
        if isinstance(count, Const):
            return Const.of(DType.INT32, count.value)
        return count if count.dtype is DType.INT32 else self.sums.apply(steps, span, "cast", count, to=DType.INT32)

    def _product(self, steps: list[Step], counts: Sequence[Operand], span: Span) -> Operand:
        one = Const.of(DType.INT32, 1)
        product: Operand = Const.of(DType.INT32, math.prod(int(x.value) for x in counts if isinstance(x, Const)))
        for count in (x for x in counts if isinstance(x, Var)):
            product = count if product == one else self.sums.apply(steps, span, "mul", count, product)
        return product

    def _old_indices(self, index: Var, axis: int, levels: Sequence[Sweep], counts: Sequence[Operand]) -> list[ir.Apply]:
        """They are the digits of the flat index, with the innermost last."""
        fresh, span = self._variables.fresh, levels[0].span
        digits = [each.index if each.index.dtype is DType.INT32 else fresh(DType.INT32) for each in levels]
        steps, rest = list[ir.Apply](), index
        for depth in reversed(range(1, len(levels))):
            operands, rest = (rest, counts[depth]), fresh(DType.INT32) if depth > 1 else digits[0]
            steps += [ir.Apply(digits[depth], "trunc_mod", operands, span), ir.Apply(rest, "trunc_div", operands, span)]
        self._natural.update(step.result.id for step in steps)
        steps += [ir.Apply(x.index, "cast", (y,), span) for x, y in zip(levels, digits, strict=True) if x.index != y]
        self.sums.program.varies.update(dict.fromkeys((index, *(step.result for step in steps)), frozenset({axis})))
        return steps

    def _moved(self, levels: Sequence[Sweep], axis: int) -> list[Step]:
        """The steps of every level, on the flat axis. A load's reach keeps all its terms, and may gain some."""
        program, old = self.sums.program, {each.axis for each in levels}
        steps: list[Step] = []
        for step in (step for each in levels for step in each.body):
            program.varies.update(
                {x: program.axes(x) - old | {axis} for x in form.defines(step) if program.axes(x) & old}
            )
            if isinstance(step, Effect) and isinstance(step.statement, ir.Load):
                own = program.axes(step.statement.result)
                step = replace(step, reach=tuple(term for term in step.mask if program.axes(term) <= own))
            steps.append(step)
        return steps
