"""Where two paths meet within an expression: conditional expressions and short-circuit logic."""

from collections.abc import Callable

from lanewise.core import ir
from lanewise.core.catalogue import Problem
from lanewise.core.check.builder import Pair, Scope
from lanewise.core.check.context import Site
from lanewise.core.check.conversions import adapts, common_dtype, convert, settled
from lanewise.core.check.values import (
    NOTHING,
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


def choose(
    at: Site,
    condition: ir.Operand | None,
    then: Callable[[], Value],
    otherwise: Callable[[], Value],
    *,
    nothing_is_unused: bool = False,
) -> Value:
    """Evaluates each arm only where it is chosen. A condition of None is poison.

    With `nothing_is_unused`, the second arm gives `NOTHING` for each item that will not be read if it is chosen.
    """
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
    merged = _Merge(at, first, second, pairs, nothing_is_unused).form(a, b)
    return with_operands(merged, iter(builder.branch(condition, first, second, pairs, at.span, speculate=True)))


class _Merge:
    """Brings two values to one form, converting each within its own arm, and collects their operands in `pairs`."""

    def __init__(self, at: Site, first: Scope, second: Scope, pairs: list[Pair], nothing_is_unused: bool) -> None:
        self._at, self._first, self._second = at, first, second
        self._pairs = pairs
        self._nothing_is_unused = nothing_is_unused

    def form(self, a: Value, b: Value) -> Value:
        at = self._at
        if isinstance(a, Items) and isinstance(b, Items) and len(a.items) == len(b.items):
            return Items(tuple(self.form(x, y) for x, y in zip(a.items, b.items, strict=True)))
        if isinstance(a, Number) and isinstance(b, Number):
            dtype = common_dtype(at, [a, b])
            x, y = self._converted(self._first, a, dtype), self._converted(self._second, b, dtype)
            self._pairs.append((x, y))
            return Scalar(x, adapts=dtype is DType.INT32 and adapts(a) and adapts(b))
        if b is NOTHING and self._nothing_is_unused:
            with at.builder.inside(self._first):
                a = settled(at, a)
            self._pairs += ((x, None) for x in operands_of(a))
            return a
        if form_of(a) != form_of(b):
            message = f"one side is {describe(a)}, and the other is {describe(b)}"
            if describe(a) == describe(b):
                message = f"each side is {describe(a)}, and only numbers can be chosen at run time"
            raise at.refusal(Problem.TYPE_MISMATCH, message, "Choose between numbers, or use an if statement.")
        self._pairs += zip(operands_of(a), operands_of(b), strict=True)
        return a

    def _converted(self, scope: Scope, number: Number, dtype: DType) -> ir.Operand:
        with self._at.builder.inside(scope):
            return convert(self._at, number, dtype)
