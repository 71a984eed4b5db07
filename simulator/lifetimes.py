"""When the values of a block die, so that an engine can drop them and size its tiles by the rest."""

from collections.abc import Iterable, Sequence, Set
from typing import NamedTuple

from lanewise.core.ir import Operand, Var


class Usage(NamedTuple):
    """What a step reads from the steps before it, what it defines, and the most values alive inside it at once."""

    reads: frozenset[Var]
    defines: tuple[Var, ...] = ()
    peak: int = 0


class Lifetimes(NamedTuple):
    """`dying` lists, for each step, the block's own values that nothing needs after it. `free` come from outside."""

    dying: list[list[Var]]
    free: frozenset[Var]
    peak: int


def variables(operands: Iterable[Operand | None]) -> frozenset[Var]:
    return frozenset(operand for operand in operands if isinstance(operand, Var))


def lifetimes(steps: Sequence[Usage], kept: Iterable[Operand | None], small: Set[Var] = frozenset()) -> Lifetimes:
    """`kept` is read once the block has ended. `small` values do not count towards the peak."""
    own = {var for step in steps for var in step.defines}
    needed = set(variables(kept))
    large = {var for var in needed if var not in small}
    peak = len(large)
    dying = []
    for step in reversed(steps):
        last_used = [var for var in (*step.reads, *step.defines) if var not in needed]
        dying.append([var for var in last_used if var in own])
        needed.update(last_used)
        large.update(var for var in last_used if var not in small)
        peak = max(peak, len(large) + step.peak)
        large.difference_update(step.defines)
        needed.difference_update(step.defines)
    return Lifetimes(dying[::-1], frozenset(needed), peak)
