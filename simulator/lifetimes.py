"""When the values of a block die, so that an engine can drop them and size its tiles by the rest."""

from collections.abc import Iterable, Sequence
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


def lifetimes(steps: Sequence[Usage], kept: Iterable[Operand | None]) -> Lifetimes:
    """`kept` is read once the block has ended."""
    own = {var for step in steps for var in step.defines}
    needed = set(variables(kept))
    peak = len(needed)
    dying = []
    for step in reversed(steps):
        last_used = [var for var in (*step.reads, *step.defines) if var not in needed]
        dying.append([var for var in last_used if var in own])
        needed.update(last_used)
        peak = max(peak, len(needed) + step.peak)
        needed.difference_update(step.defines)
    return Lifetimes(dying[::-1], frozenset(needed), peak)
