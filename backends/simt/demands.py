"""Where each value is wanted. Lifting computes everything everywhere, which a thread that can branch need not do."""

from typing import NamedTuple

from lanewise.backends.simt.tables import MATHS
from lanewise.core import ir
from lanewise.core.ir import Operand, Var
from lanewise.core.lift import form
from lanewise.core.lift.form import Effect, Mask, Program

_MOST_CONDITIONS = 8

COSTLY = frozenset({*MATHS, "trunc_mod", "floor_mod", "floor_div"})
DIVISIONS = frozenset({"div", "sqrt", "trunc_div"})


class Condition(NamedTuple):
    term: Var
    holds: bool


Demand = tuple[Condition, ...]
"""What is so wherever something is wanted."""


def demands_of(program: Program) -> dict[Operand, Demand]:
    demands: dict[Operand, Demand] = {}

    def want(operand: Operand, where: Demand) -> None:
        where = where[:_MOST_CONDITIONS]
        demands[operand] = tuple(each for each in demands.get(operand, where) if each in where)

    def under(mask: Mask) -> Demand:
        return tuple(Condition(term, holds=True) for term in mask[:_MOST_CONDITIONS])

    steps = list(form.walk(program.body))
    for step in steps:
        if isinstance(step, Effect):
            # Lanes may share a load, and then only its reach holds them back.
            for operand in ir.operands(step.statement):
                want(operand, under(step.reach))
            for mask in (step.mask, step.reach):
                for place, term in enumerate(mask):
                    want(term, under(mask[:place]))
            # One thread may make an update for the whole block.
            for operand in step.statement.index if isinstance(step.statement, ir.Atomic) else ():
                want(operand, ())
        elif not isinstance(step, ir.Apply):
            for operand in form.reads(step):
                want(operand, ())
    for step in reversed(steps):
        if isinstance(step, ir.Apply):
            where, first = demands.get(step.result, ()), step.operands[0]
            for place, operand in enumerate(step.operands):
                is_arm = step.op == "select" and place > 0
                want(operand, (*where, Condition(first, place == 1)) if is_arm and isinstance(first, Var) else where)
    return demands
