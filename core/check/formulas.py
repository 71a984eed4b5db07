"""`require` and `launch`: values that the launch computes, and no thread does."""

from collections.abc import Callable, Sequence

from lanewise.core import ir
from lanewise.core.catalogue import Problem
from lanewise.core.check.context import Site
from lanewise.core.check.conversions import arithmetic_dtype, as_integer, convert, truth
from lanewise.core.check.values import Value, is_poisoned


def state(at: Site, intrinsic: str, evaluate: Callable[[], Sequence[Value]], text: str) -> None:
    context = at.context
    if context.is_conditional:
        message = f"gpu.{intrinsic} holds for the whole launch, so it cannot be in a branch or a loop"
        raise at.refusal(Problem.BAD_LAUNCH_FORMULA, message, "Move it to the top level of the kernel.")
    before, context.in_formula = context.in_formula, True
    try:
        with at.builder.inside(at.builder.new_scope(holds_arrays=True)) as scope, context.untraced():
            values = evaluate()
            if any(map(is_poisoned, values)):
                return
            yields = [truth(at, value) if intrinsic == "require" else _axis(at, value) for value in values]
    finally:
        context.in_formula = before
    if context.rehearsing:
        return
    block = _sliced(at, yields) if scope.is_pure else None
    if block is None:
        raise at.refusal(Problem.BAD_LAUNCH_FORMULA, f"gpu.{intrinsic} depends on something that only a thread knows")
    if intrinsic == "require":
        context.requirements.append(ir.Formula(block, text, at.span))
    elif context.grid:
        raise at.refusal(Problem.BAD_LAUNCH_FORMULA, "the grid is stated twice", "Keep one call of gpu.launch.")
    else:
        context.grid = ir.Formula(block, text, at.span)


def _axis(at: Site, value: Value) -> ir.Operand:
    number = as_integer(at, value, "an axis of the grid")
    return convert(at, number, arithmetic_dtype(at, [number]))


def _sliced(at: Site, yields: Sequence[ir.Operand]) -> ir.Block | None:
    """Copies all that the yields are computed from, if that is only extents, scalar parameters and constants."""
    builder = at.builder
    copies: dict[ir.Operand, ir.Operand] = {}
    statements: list[ir.Statement] = []
    pending = list(reversed(yields))
    while pending:
        at.context.budget.spend(1, at.span)
        operand = pending[-1]
        definition = builder.definitions.get(operand)
        if operand in copies or isinstance(operand, ir.Const) or operand in at.context.scalars:
            copies.setdefault(pending.pop(), operand)
        elif definition is None or isinstance(definition, ir.Position):
            return None
        elif missing := [x for x in ir.operands(definition) if x not in copies]:
            pending += reversed(missing)
        else:
            copies[pending.pop()] = result = builder.var(operand.dtype)
            if isinstance(definition, ir.Extent):
                statements.append(ir.Extent(result, definition.array, definition.dimension, definition.span))
            else:
                operands = tuple(copies[x] for x in definition.operands)
                statements.append(ir.Apply(result, definition.op, operands, definition.span))
    return ir.Block(tuple(statements), tuple(copies[x] for x in yields))
