"""Private arrays whose indices are all constants once some loops are unrolled, so that each element is a variable."""

import math
from collections.abc import Mapping, Set
from typing import NamedTuple

from lanewise.core import ir
from lanewise.core.ir import Const, Var
from lanewise.core.lift import form
from lanewise.core.lift.affine import AffineForms
from lanewise.core.lift.form import Body, Program, Repeat, Sweep

_MOST_ELEMENTS = 128
_MOST_ADDED_STEPS = 2048


class Unrolling(NamedTuple):
    """The `arrays`, and the index of each of the `loops` to unroll."""

    arrays: frozenset[str] = frozenset()
    loops: frozenset[Var] = frozenset()


def unrolling_of(program: Program) -> Unrolling:
    steps, chosen = list(form.walk(program.body)), Unrolling()
    arrays = [step.array for step in steps if isinstance(step, ir.Allocate)]
    if not arrays:
        return chosen
    affine, counters = AffineForms(form.definitions(program.body)), {array.name: set[Var]() for array in arrays}
    for access in form.accesses(program.body):
        if access.array in counters:
            counters[access.array].update(term for position in access.index for term in affine.of(position).terms)
    counted = {step.index for step in steps if isinstance(step, Sweep | Repeat) and _has_fixed_count(step)}
    elements = 0
    for array in arrays:
        size, loops = math.prod(array.fixed_shape), chosen.loops | counters[array.name]
        is_fixed = loops <= counted and elements + size <= _MOST_ELEMENTS
        if is_fixed and _length(program.body, loops) <= len(steps) + _MOST_ADDED_STEPS:
            chosen, elements = Unrolling(chosen.arrays | {array.name}, loops), elements + size
    return chosen


def element_of(affine: AffineForms, iterations: Mapping[Var, int], access: ir.Access) -> tuple[int, ...]:
    """The index in one iteration of each unrolled loop. It is right modulo 2^32, and so wherever it is in bounds."""
    forms = map(affine.of, access.index)
    return tuple((x.constant + sum(iterations[term] * times for term, times in x.terms.items())) % 2**32 for x in forms)


def _has_fixed_count(loop: Sweep | Repeat) -> bool:
    return isinstance(loop.count, Const) and not (isinstance(loop, Repeat) and loop.until)


def _length(body: Body, unrolled: Set[Var]) -> int:
    loops = (step for step in body if isinstance(step, Sweep | Repeat))
    copies = ((x, int(x.count.value) if x.index in unrolled and isinstance(x.count, Const) else 1) for x in loops)
    return len(body) + sum(count * _length(loop.body, unrolled) for loop, count in copies)
