"""Where two paths meet within an expression: conditional expressions and short-circuit logic."""

from collections.abc import Callable

from lanewise.core import ir
from lanewise.core.catalogue import Problem
from lanewise.core.check.builder import Pair, Scope
from lanewise.core.check.context import Site
from lanewise.core.check.conversions import adapts, common_dtype, convert
from lanewise.core.check.values import (
    POISON,
    Choice,
    Items,
    Number,
    Scalar,
    Untyped,
    Value,
    describe,
    form_of,
    is_poisoned,
    operands_of,
    with_operands,
)
from lanewise.core.dtypes import DType


def choose(at: Site, condition: ir.Operand | None, then: Callable[[], Value], otherwise: Callable[[], Value]) -> Value:
    """Evaluates each arm only where it is chosen. A condition of None is poison."""
    if isinstance(condition, ir.Const):
        return then() if condition.value else otherwise()
    builder = at.builder
    with at.context.conditionally():
        with builder.inside() as first:
            a = then()
        with builder.inside() as second:
            b = otherwise()
    if condition is None or is_poisoned(a) or is_poisoned(b):
        return POISON
    if isinstance(a, Untyped) and isinstance(b, Untyped) and first.is_pure and second.is_pure:
        builder.branch(condition, first, second, [], at.span, speculate=True)
        return Choice((condition,), (a, b))
    pairs: list[Pair] = []
    form = _common_form(at, a, b, (first, second), pairs)
    return with_operands(form, iter(builder.branch(condition, first, second, pairs, at.span, speculate=True)))


def _common_form(at: Site, a: Value, b: Value, arms: tuple[Scope, Scope], pairs: list[Pair]) -> Value:
    """Converts each value within its own arm, and adds their operands to `pairs`."""
    if isinstance(a, Items) and isinstance(b, Items) and len(a.items) == len(b.items):
        return Items(tuple(_common_form(at, x, y, arms, pairs) for x, y in zip(a.items, b.items, strict=True)))
    if isinstance(a, Number) and isinstance(b, Number):
        dtype = common_dtype(at, [a, b])
        with at.builder.inside(arms[0]):
            x = convert(at, a, dtype)
        with at.builder.inside(arms[1]):
            pairs.append((x, convert(at, b, dtype)))
        return Scalar(x, adapts=dtype is DType.INT32 and adapts(a) and adapts(b))
    if form_of(a) != form_of(b):
        message = f"one side is {describe(a)}, and the other is {describe(b)}"
        if describe(a) == describe(b):
            message = f"each side is {describe(a)}, and only numbers can be chosen at run time"
        raise at.refusal(Problem.TYPE_MISMATCH, message, "Choose between numbers, or use an if statement.")
    pairs += zip(operands_of(a), operands_of(b), strict=True)
    return a
