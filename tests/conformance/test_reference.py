"""The reference engine, and the kit's correctly rounded functions, against exact arithmetic."""

import math
from fractions import Fraction
from functools import partial

import pytest
from conformance import exact_arithmetic as exact

from lanewise.core.dtypes import DType
from lanewise.core.ops import OPS
from lanewise.testing.conformance import precise, values
from lanewise.testing.conformance.expressions import evaluate, input_dtypes
from lanewise.testing.conformance.operations import rows

ROWS = dict(rows())
BOUNDED = [name for name, row in ROWS.items() if OPS[row.op].ulps]
FLOAT_QUOTIENTS = ["op.floor_div.float32", "op.floor_div.float64"]
CONVERSIONS = {op: [row for row in ROWS.values() if row.op == op] for op in ("cast", "bitcast")}
EXACT = [name for name, row in ROWS.items() if row.op not in CONVERSIONS and name not in BOUNDED + FLOAT_QUOTIENTS]


def answers(row, count):
    """Each tuple of operands, with the reference's answer."""
    columns = values.columns(input_dtypes(row), count, 0)
    operands = zip(*(column.tolist() for column in columns), strict=True)
    return zip(operands, evaluate(row, columns).tolist(), strict=True)


def assert_exact(row, definition, count, *, signed_zeros=True):
    for operands, found in answers(row, count):
        if (expected := definition(*operands)) is not exact.UNSPECIFIED:
            assert repr(found) == repr(expected) or (not signed_zeros and found == expected), (row, operands)


@pytest.mark.parametrize("name", EXACT)
def test_a_row_with_one_answer(name):
    row = ROWS[name]
    dtype = row.operands[-1].dtype
    table = exact.on_floats(dtype) if dtype.is_float else exact.on_integers(dtype)
    definition = (exact.ON_BOOLEANS if dtype is DType.BOOL else table)[row.op]
    count = {1: 800, 2: 2400 if dtype.is_float else 1300, 3: 1400}[len(row.operands)]
    assert_exact(row, definition, count, signed_zeros=row.op not in ("min", "max", "clamp"))


@pytest.mark.parametrize("source", DType)
def test_conversions(source):
    for row in CONVERSIONS["cast"] + CONVERSIONS["bitcast"]:
        if row.operands[0].dtype is source:
            convert = exact.cast if row.op == "cast" else partial(exact.bitcast, source)
            assert_exact(row, partial(convert, row.dtype), 600)


@pytest.mark.parametrize("name", FLOAT_QUOTIENTS)
def test_a_floored_quotient_of_floats(name):
    """As in Python, it is exact until the quotient nearly fills the dtype, and is then within a rounding."""
    row = ROWS[name]
    for (a, b), found in answers(row, 2400):
        if not (a and b and math.isfinite(a) and math.isfinite(b)):
            assert repr(found) == repr(a // b if b else a * math.copysign(math.inf, b)), (a, b)
            continue
        floor = Fraction(a) // Fraction(b)
        expected = exact.nearest(floor, row.dtype)
        if abs(floor) < 2 ** (exact.FORMATS[row.dtype][0] - 2) or math.isinf(expected):
            assert found == expected, (a, b)
        else:
            assert abs(found - expected) <= max(2 * exact.ulp(Fraction(floor), row.dtype), 1), (a, b)


@pytest.mark.parametrize("name", BOUNDED)
def test_a_function_is_within_its_bound_of_the_true_value(name):
    row = ROWS[name]
    for number, (operands, found) in enumerate(answers(row, 2400 if len(row.operands) == 2 else 1000)):
        true = exact.true_value(row.op, *operands)
        rounded = exact.nearest(true, row.dtype)
        if not (true and math.isfinite(rounded)):
            assert repr(found) == repr(rounded), operands
            continue
        error = abs(Fraction(found) - Fraction(true)) / exact.ulp(Fraction(true), row.dtype)
        assert error <= OPS[row.op].ulps, (operands, float(error))
        if number % 4 == 0 and isinstance(true, Fraction):
            assert precise.correctly_rounded(row.op, row.dtype, *operands) == rounded, operands


def test_the_kit_knows_the_true_value_of_every_bounded_row():
    assert set(precise.FUNCTIONS) == {op.id for op in OPS.values() if op.ulps}
