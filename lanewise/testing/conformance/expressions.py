"""Trees of rows of the op table, and which of a backend's answers for one the language allows."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from lanewise.core import ir
from lanewise.core.dtypes import DType
from lanewise.core.ops import OPS, Composer
from lanewise.runtime import CompiledKernel
from lanewise.testing.conformance import precise
from lanewise.testing.conformance.comparing import needs_ieee, same, ulps_apart
from lanewise.testing.conformance.running import on_reference
from lanewise.testing.conformance.sketch import Sketch, Threads, blank
from lanewise.testing.conformance.trials import Array, Conditions

_ROUNDING = frozenset({"add", "sub", "mul", "div", "sqrt", "fma", "cast"})
_DIVISIONS = frozenset({"trunc_div", "trunc_mod", "floor_div", "floor_mod"})


@dataclass(frozen=True)
class Input:
    position: int
    dtype: DType


@dataclass(frozen=True)
class Term:
    op: str
    dtype: DType
    operands: tuple["Expression", ...]


Expression = Input | ir.Const | Term


def term(op: str, *operands: Expression) -> Term:
    return Term(op, OPS[op].result_of(operands[-1].dtype), operands)


def parts(expression: Expression) -> Iterator[Expression]:
    yield expression
    if isinstance(expression, Term):
        for operand in expression.operands:
            yield from parts(operand)


@cache
def input_dtypes(expression: Expression) -> tuple[DType, ...]:
    inputs = {part.position: part.dtype for part in parts(expression) if isinstance(part, Input)}
    return tuple(inputs[position] for position in range(len(inputs)))


def spelled(expression: Expression, inputs: Sequence[str]) -> str:
    if isinstance(expression, Term):
        name = f"{expression.op}<{expression.dtype}>" if OPS[expression.op].result == "converted" else expression.op
        return f"{name}({', '.join(spelled(operand, inputs) for operand in expression.operands)})"
    return inputs[expression.position] if isinstance(expression, Input) else expression.text


def written(sketch: Sketch, expression: Expression, inputs: Sequence[ir.Operand]) -> ir.Operand:
    if isinstance(expression, Term):
        operands = [written(sketch, operand, inputs) for operand in expression.operands]
        return sketch.apply(expression.op, expression.dtype, *operands)
    return inputs[expression.position] if isinstance(expression, Input) else expression


def evaluate(expression: Expression, inputs: Sequence[Array]) -> Array:
    """The reference's answer. Every operand is loaded, so no rule about constants or arguments has a say in it."""
    result = blank(expression.dtype, inputs[0].shape)
    _reference(expression)(*inputs, result, grid=len(result))
    return result


@cache
def _reference(expression: Expression) -> CompiledKernel:
    sketch = Sketch(Threads((1, 1, 1)))
    tensors = [sketch.tensor(blank(dtype, [1])) for dtype in input_dtypes(expression)]
    sketch.keep(written(sketch, expression, [sketch.load(tensor, *sketch.thread()) for tensor in tensors]))
    return on_reference(sketch.kernel())


def _primitive(expression: Expression) -> Expression:
    """With each composed row replaced by its composition."""
    if not isinstance(expression, Term):
        return expression
    operands, composition = tuple(map(_primitive, expression.operands)), OPS[expression.op].composition
    if composition is None:
        return Term(expression.op, expression.dtype, operands)
    composer = Composer[Expression](operands[-1].dtype, lambda op, _, values: term(op, *values), ir.Const.of)
    return _primitive(composition(composer, *operands))


def _fusings(expression: Expression) -> Iterator[Expression]:
    """Every way to fuse, or not to fuse, each multiplication with the addition that takes it."""
    if not isinstance(expression, Term):
        yield expression
        return
    for operands in itertools.product(*map(_fusings, expression.operands)):
        yield Term(expression.op, expression.dtype, operands)
        if expression.op in ("add", "sub") and expression.dtype.is_float:
            a, b = operands
            if isinstance(a, Term) and a.op == "mul":
                yield term("fma", *a.operands, b if expression.op == "add" else term("neg", b))
            if isinstance(b, Term) and b.op == "mul":
                x, y = b.operands
                yield term("fma", x if expression.op == "add" else term("neg", x), y, a)


def bound_of(expression: Expression) -> int:
    return OPS[expression.op].ulps if isinstance(expression, Term) else 0


def allowed(
    expression: Expression, inputs: Sequence[Array], found: Array, conditions: Conditions
) -> tuple[Array, Array]:
    """Which of the values found are allowed, and the best value for each."""
    expected = evaluate(expression, inputs)
    good = same(found, expected)
    if not good.all():
        doubtful = ~good
        rest = [values[doubtful] for values in inputs]
        if isinstance(expression, Term) and bound_of(expression):
            expected[doubtful] = _correctly_rounded(expression, rest, expected[doubtful])
        good[doubtful] = _is_excused(expression, rest, found[doubtful], expected[doubtful], conditions)
    return good, expected


def _correctly_rounded(row: Term, inputs: Sequence[Array], reference: Array) -> Array:
    """At zeros, infinities and NaN the answer is a convention, which the reference follows."""
    if row.op in precise.FUNCTIONS:
        regular = np.all([np.isfinite(reference), *(np.isfinite(x) & (x != 0) for x in inputs)], axis=0)
        operands = zip(*(values[regular].tolist() for values in inputs), strict=True)
        reference[regular] = [precise.correctly_rounded(row.op, row.dtype, *each) for each in operands]
    return reference


def _is_excused(
    expression: Expression, inputs: Sequence[Array], found: Array, expected: Array, conditions: Conditions
) -> Array:
    primitive = _primitive(expression)
    terms = [part for part in parts(primitive) if isinstance(part, Term)]
    signed_zeros = conditions.ieee and not any(part.op in ("min", "max") for part in terms)
    excused = _is_unspecified(expression, inputs) | same(found, expected, signed_zeros=signed_zeros)
    if not conditions.exact:
        for fused in itertools.islice(_fusings(primitive), 1, None):
            excused |= same(found, evaluate(fused, inputs), signed_zeros=signed_zeros)
    bound = bound_of(expression)
    if not conditions.ieee:
        excused |= needs_ieee(*inputs, expected)
        roundings = sum(part.op in _ROUNDING and part.dtype.is_float for part in terms)
        # An error of one ULP can be two by the next rounding, where the floats lie closer.
        bound += max(2 * roundings - 1, 0)
        if roundings and len(terms) > 1:
            # Cancellation can magnify a rounding without limit, unless the operands are so short that there is none.
            excused |= ~np.all([(x >= -64) & (x <= 64) & (x % 0.125 == 0) for x in inputs], axis=0)
    if bound and expression.dtype.is_float:
        # A zero that comes from a zero or an infinity is exact, and so is its sign.
        is_exact = (expected == 0) & np.any([(x == 0) | ~np.isfinite(x) for x in inputs], axis=0)
        excused |= (ulps_apart(found, expected) <= bound) & ~is_exact
    return excused


def _is_unspecified(expression: Expression, inputs: Sequence[Array]) -> Array:
    last = inputs[-1]
    if isinstance(expression, Term):
        if expression.op in _DIVISIONS and expression.dtype.is_integer:
            return np.equal(last, 0)
        if expression.op in ("bitcast", "copysign"):  # these reveal the bits of a NaN
            return np.isnan(last)
    return np.zeros(last.shape, bool)
