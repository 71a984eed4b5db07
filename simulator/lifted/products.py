"""Dot and matrix-vector products. The lifted form leaves them as plain reductions, which take two passes here."""

from dataclasses import replace

from lanewise.core import ir
from lanewise.core.ir import Const, Var
from lanewise.core.lift import form
from lanewise.core.lift.builder import Variables
from lanewise.core.lift.form import Program, Reduction, Step, Sweep
from lanewise.core.lift.rewriting import with_sweeps_rewritten, without_dead_steps


def with_vector_products(program: Program) -> Program:
    """Makes a contraction of each sum or difference of float products whose factors both vary with the sweep's axis."""
    program = replace(program, varies=dict(program.varies))
    definitions, variables = form.definitions(program.body), Variables.beyond(program)

    def contracted(reduction: Reduction, axis: int, body: list[Step]) -> Reduction:
        if reduction.op != "add" or reduction.factors or not isinstance(term := reduction.term, Var):
            return reduction
        step, is_negated = definitions.get(term), False
        match step:
            case ir.Apply(op="sub", operands=(Const(text="-0.0"), Var() as product)):
                step, is_negated = definitions.get(product), True
        match step:
            case ir.Apply(_, "mul", (Var() as left, Var() as right), span) if term.dtype.is_float:
                vector, other = sorted((left, right), key=lambda factor: len(program.axes(factor)))
                if axis in program.axes(vector) and program.axes(vector) <= program.axes(other):
                    if is_negated:
                        body.append(ir.Apply(negative := variables.fresh(term.dtype), "neg", (vector,), span))
                        program.varies[negative], vector = program.axes(vector), negative
                    return replace(reduction, factors=(vector, other))
        return reduction

    def rewritten(sweep: Sweep) -> list[Step]:
        body = list(sweep.body)
        reductions = tuple(contracted(each, sweep.axis, body) for each in sweep.reductions)
        return [replace(sweep, body=tuple(body), reductions=reductions)]

    return replace(program, body=without_dead_steps(with_sweeps_rewritten(program.body, rewritten), set()))
