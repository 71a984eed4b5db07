"""The rules do what the table says: each law applies on its own kinds, and on no others."""

from itertools import count

import pytest
from laws.values import dtypes_of

from lanewise.core import ir
from lanewise.core.dtypes import DType
from lanewise.core.laws import CONSTANTS, Exactness, Law, dtype_of
from lanewise.core.ops import FLOATS, OPS
from lanewise.core.passes.rules import SIMPLIFYING, Rules, value_key

X, Y = ir.Var(0, DType.FLOAT32), ir.Var(1, DType.FLOAT32)


class Terms:
    """Builds terms of a law as they stand. Equal terms give equal variables."""

    def __init__(self, dtype):
        self.dtype, self.sources, self.made, self.ids = dtype, {}, {}, count()

    def var(self, key, dtype):
        return self.made.setdefault(key, ir.Var(next(self.ids), dtype))

    def make(self, op, operands, dtype=None):
        result = self.var((op, *operands), dtype or OPS[op].result_of(operands[-1].dtype))
        self.sources[result] = ir.Apply(result, op, tuple(operands), None)
        return result

    def build(self, term, is_inner=False):
        if isinstance(term, tuple):
            to = (self.dtype.computed if is_inner else self.dtype) if term[0] == "cast" else None
            return self.make(term[0], [self.build(part, True) for part in term[1]], to)
        dtype = dtype_of(term, self.dtype)
        return ir.Const.of(dtype, CONSTANTS[term](dtype)) if term in CONSTANTS else self.var(term, dtype)

    def rewritten(self, rules, term):
        step = self.sources[self.build(term)]
        return rules.rewritten(step.op, step.operands, step.result.dtype, self.sources.get, self.make)


SIMPLIFIERS = [(op, law) for op in OPS.values() for law in op.laws if law.simplifies]


@pytest.mark.parametrize(("op", "law"), SIMPLIFIERS, ids=[law.equation for _, law in SIMPLIFIERS])
def test_a_law_applies_on_its_kinds_alone(op, law):
    left, right = law.sides
    mirrored = (left[0], left[1][::-1]) if law.name in ("identity", "absorbing") else left
    for dtype in dtypes_of(op):
        terms = Terms(dtype)
        expected = terms.build(right) if dtype.kind in law.kinds else None
        assert terms.rewritten(Rules([law]), left) == terms.rewritten(Rules([law]), mirrored) == expected
        assert terms.rewritten(SIMPLIFYING, left) or not expected


@pytest.mark.parametrize(
    "expression",
    ["add(x, 0)", "sub(x, -0)", "sub(0, x)", "div(1, x)", "mul(0, x)", "sub(x, x)", "ne(x, x)", "not(lt(x, y))"],
)
def test_floats_are_left_alone(expression):
    term = Law("", f"{expression} = x", FLOATS).sides[0]
    assert Terms(DType.FLOAT32).rewritten(SIMPLIFYING, term) is None


def test_a_law_that_rounds_is_never_applied():
    law = next(law for law in OPS["add"].laws if law.exactness is Exactness.UP_TO_ROUNDING)
    assert Terms(DType.FLOAT32).rewritten(Rules([law]), law.sides[0]) is None


@pytest.mark.parametrize(
    ("start", "middle", "end"),
    [("float32", "float16", "float32"), ("int32", "float32", "int32"), ("int8", "int32", "uint8")],
)
def test_casts_that_may_change_a_value_stay(start, middle, end):
    terms = Terms(DType(start))
    through = terms.make("cast", [terms.build("x")], DType(middle))
    assert SIMPLIFYING.rewritten("cast", [through], DType(end), terms.sources.get, terms.make) is None


@pytest.mark.parametrize(
    ("op", "other", "same"),
    [
        ("add", "add", True),
        ("eq", "eq", True),
        ("lt", "gt", True),
        ("ge", "le", True),
        ("sub", "sub", False),
        ("lt", "lt", False),
        ("lt", "ge", False),
    ],
)
def test_which_operations_are_one_with_their_operands_swapped(op, other, same):
    dtype = OPS[op].result_of(X.dtype)
    assert (value_key(op, (X, Y), dtype) == value_key(other, (Y, X), dtype)) == same
