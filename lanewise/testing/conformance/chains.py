"""Chains of operations that an optimiser is tempted to merge or rewrite, though the answer would change."""

import itertools
from collections.abc import Iterator

from lanewise.core import ir
from lanewise.core.dtypes import DType, Kind
from lanewise.core.ops import Composer
from lanewise.testing.conformance.expressions import Expression, Input, Term, term
from lanewise.testing.conformance.values import WORDS


def chains() -> Iterator[tuple[str, Expression]]:
    for dtype in WORDS:
        for name, chain in _arithmetic(dtype).items():
            yield f"chain.{name}.{dtype}", chain
    for source, middle, target in itertools.product(WORDS, DType, DType):
        if _is_tempting(source, middle, target):
            yield f"chain.cast.{source}.{middle}.{target}", _cast(Input(0, source), middle, target)


def _is_tempting(source: DType, middle: DType, target: DType) -> bool:
    """Each round trip, each pair of roundings, and each integer that is made and then widened."""
    if middle in (source, target):
        return False
    return target is source or (target.is_float if middle.is_float else target in (DType.INT64, DType.FLOAT32))


def _cast(value: Expression, *dtypes: DType) -> Expression:
    for dtype in dtypes:
        value = Term("cast", dtype, (value,))
    return value


def _arithmetic(dtype: DType) -> dict[str, Expression]:
    e = Composer[Expression](dtype, lambda op, _, operands: term(op, *operands), ir.Const.of)
    a, b, c = (Input(position, dtype) for position in range(3))
    found = {
        "multiply-add": e("add", e("mul", a, b), c),
        "subtract-product": e("sub", c, e("mul", a, b)),
        "sum": e("add", e("add", a, b), c),
        "product": e("mul", e("mul", a, b), c),
        "add-and-subtract": e("sub", e("add", a, 1), a),
        "subtract-itself": e("sub", a, a),
        "exceeds-itself": e("gt", e("add", a, 1), a),
        "difference-is-positive": e("gt", e("sub", a, b), 0),
        "not-less": e("not", e("lt", a, b)),
        "select-less": e("select", e("lt", a, b), a, b),
    }
    if dtype.is_float:
        found |= {
            "equals-itself": e("eq", a, a),
            "over-itself": e("div", a, a),
            "over-root": e("div", a, e("sqrt", b)),
            "root-of-square": e("sqrt", e("mul", a, a)),
            "two-quotients": e("div", e("div", a, b), c),
            "times-reciprocal": e("mul", a, e("div", 1, b)),
            "two-addends": e("sub", e("add", a, 1), 1),
            "two-factors": e("mul", e("mul", a, 3), 5),
            "common-factor": e("add", e("mul", a, b), e("mul", a, c)),
            "negated-difference": e("neg", e("sub", a, b)),
            "negated-multiply-add": e("neg", e("add", e("mul", a, b), c)),
            "select-magnitude": e("select", e("lt", a, 0), e("neg", a), a),
        }
    else:
        found |= {
            "double-and-halve": e("trunc_div", e("mul", a, 2), 2),
            "shift-and-back": e("shr", e("shl", a, 3), 3),
            "two-shifts": e("shl", e("shl", a, dtype.bits - 3), 5),
        }
    if dtype.kind is Kind.SIGNED:
        found |= {
            "magnitude-is-negative": e("lt", e("abs", a), 0),
            "negation-is-negative": e("lt", e("neg", a), 0),
        }
    if dtype.bits == 32:
        wide = DType.FLOAT64 if dtype.is_float else DType.INT64
        found |= {f"{op}-and-widen": _cast(e(op, a, b), wide) for op in ("add", "mul")}
    return found
