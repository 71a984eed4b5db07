"""Every law in the op table holds, and the tempting ones that it leaves out do not."""

import math

import numpy as np
import pytest
from laws.equations import counterexample, sides
from laws.values import dtypes_of, same_bits

from lanewise.core.dtypes import DType
from lanewise.core.laws import Exactness, Law
from lanewise.core.ops import FLOATS, NUMBERS, OPS
from lanewise.simulator.spellings import scalar

DECLARED = [(op, law, dtype) for op in OPS.values() for law in op.laws for dtype in dtypes_of(op, law.kinds)]
INF, NAN = math.inf, math.nan


@pytest.mark.parametrize(
    ("law", "dtype"), [pytest.param(law, dtype, id=f"{law.equation} on {dtype}") for _, law, dtype in DECLARED]
)
def test_a_declared_law_holds(law, dtype):
    assert counterexample(law, dtype) is None


def test_every_law_is_about_its_own_row_and_kinds():
    for op in OPS.values():
        for law in op.laws:
            assert f"{op.id}(" in law.equation.partition("=")[0]
            assert law.kinds and law.kinds <= op.kinds


def test_identities_and_absorbing_elements_work_on_both_sides():
    two_sided = [(op, dtype) for op, law, dtype in DECLARED if law.name in ("identity", "absorbing")]
    assert two_sided
    assert all(op.law("commutative", dtype).exactness is Exactness.BIT_EXACT for op, dtype in two_sided)


def test_only_sums_and_products_of_floats_are_kept_in_order_by_exact():
    chains = {(op.id, dtype) for op, _, dtype in DECLARED if op.reorders(dtype, exact=False)}
    assert {op for op, _ in chains} == {"add", "mul", "min", "max", "and", "or", "xor"}
    kept = {(op, dtype) for op, dtype in chains if not OPS[op].reorders(dtype, exact=True)}
    assert kept == {(op, dtype) for op in ("add", "mul") for dtype in (DType.FLOAT32, DType.FLOAT64)}


# Each with operands on float32, and what its two sides then give.
FALSE_ON_FLOATS = [
    ("add(add(x, y), z) = add(x, add(y, z))", {"x": 1, "y": 2**24, "z": -(2**24)}, 0, 1),
    ("mul(mul(x, y), z) = mul(x, mul(y, z))", {"x": 2.0**100, "y": 2.0**100, "z": 2.0**-100}, INF, 2.0**100),
    ("mul(x, 0) = 0", {"x": INF}, NAN, 0),
    ("mul(x, 0) = 0", {"x": -1}, -0.0, 0),
    ("add(x, 0) = x", {"x": -0.0}, 0, -0.0),
    ("sub(0, x) = neg(x)", {"x": 0}, 0, -0.0),
    ("sub(x, x) = 0", {"x": INF}, NAN, 0),
    ("sub(add(x, y), y) = x", {"x": 1, "y": 2**24}, 0, 1),
    ("neg(sub(x, y)) = sub(y, x)", {"x": 1, "y": 1}, -0.0, 0),
    ("div(x, x) = 1", {"x": 0}, NAN, 1),
    ("div(x, y) = mul(x, div(1, y))", {"x": 41, "y": 41}, 1, 1 - 2**-24),
    ("mul(x, add(y, z)) = add(mul(x, y), mul(x, z))", {"x": 3, "y": 2**24, "z": 1}, 3 * 2**24, 3 * 2**24 + 4),
    ("fma(x, y, z) = add(mul(x, y), z)", {"x": 4097, "y": 4097, "z": -(2**24)}, 8193, 8192),
    ("mul(sqrt(x), sqrt(x)) = x", {"x": 2}, 2 - 2**-23, 2),
    ("eq(x, x) = true", {"x": NAN}, False, True),
    ("le(x, x) = true", {"x": NAN}, False, True),
    ("not(lt(x, y)) = ge(x, y)", {"x": NAN, "y": 0}, True, False),
    ("max(x, greatest) = greatest", {"x": NAN}, NAN, INF),
    ("max(x, y) = select(gt(x, y), x, y)", {"x": NAN, "y": 0}, NAN, 0),
    ("abs(x) = select(lt(x, 0), neg(x), x)", {"x": -0.0}, 0, -0.0),
    ("floor_mod(x, 1) = 0", {"x": 0.5}, 0.5, 0),
]

# The same on int32.
FALSE_ON_INTEGERS = [
    ("lt(x, add(x, 1)) = true", {"x": 2**31 - 1}, False, True),
    ("ge(abs(x), 0) = true", {"x": -(2**31)}, False, True),
    ("shr(shl(x, 1), 1) = x", {"x": 2**30}, -(2**30), 2**30),
    ("trunc_mod(x, y) = floor_mod(x, y)", {"x": -7, "y": 2}, -1, 1),
    ("sub(0, x) = x", {"x": 1}, -1, 1),
]

TEMPTING = [
    pytest.param(dtype, *case, id=f"{case[0]} on {dtype}")
    for dtype, cases in ((DType.FLOAT32, FALSE_ON_FLOATS), (DType.INT32, FALSE_ON_INTEGERS))
    for case in cases
]


@pytest.mark.parametrize(("dtype", "equation", "operands", "left", "right"), TEMPTING)
def test_a_tempting_law_is_false(dtype, equation, operands, left, right):
    law = Law("tempting", equation, NUMBERS)
    with np.errstate(all="ignore"):
        found = sides(law, dtype, {name: scalar(dtype, value) for name, value in operands.items()})
    assert [repr(float(side)) for side in found] == [repr(float(left)), repr(float(right))]
    assert not same_bits(*found)


@pytest.mark.parametrize(("dtype", "equation"), dict.fromkeys(case.values[:2] for case in TEMPTING))
def test_declaring_a_false_law_would_fail(dtype, equation):
    wide = DType.FLOAT64 if dtype.is_float else DType.INT64
    assert counterexample(Law("false", equation, NUMBERS), dtype)
    assert counterexample(Law("false", equation, NUMBERS), wide)


@pytest.mark.parametrize(
    "equation",
    [
        "sub(sub(x, y), z) = sub(x, sub(y, z))",  # false of real numbers too
        "mul(x, 0) = 0",  # true of them, but not of an infinity
        "sub(x, x) = 0",
        "mul(x, add(y, z)) = add(mul(x, y), mul(x, z))",  # an infinity times 2 - 1
    ],
)
def test_up_to_rounding_does_not_excuse_everything(equation):
    assert counterexample(Law("false", equation, FLOATS, Exactness.UP_TO_ROUNDING), DType.FLOAT32)
