"""Evaluates the sides of a law with the reference engine's spellings, and looks for operands that break it."""

import operator
import re
from fractions import Fraction

import numpy as np
from laws.values import columns, same_bits

from lanewise.core.laws import CONSTANTS, Exactness, dtype_of
from lanewise.core.ops import OPS
from lanewise.simulator.spellings import numpy_dtype, scalar, spelling

_ON_REALS = {"add": operator.add, "sub": operator.sub, "mul": operator.mul, "div": operator.truediv}


def variables(law):
    return sorted(set(re.findall(r"\b[cxyz]\b", law.equation)))


def sides(law, dtype, operands):
    def evaluate(term, is_inner=False):
        if isinstance(term, str):
            on = dtype_of(term, dtype)
            return on, scalar(on, CONSTANTS[term](on)) if term in CONSTANTS else operands[term]
        op, dtypes, values = OPS[term[0]], *zip(*(evaluate(part, True) for part in term[1]), strict=True)
        converted = dtype.computed if is_inner else dtype
        result = converted if op.result == "converted" else op.result_of(dtypes[-1])
        return result, spelling(op.id, dtypes[-1], result)(*values)

    return [evaluate(side)[1] for side in law.sides]


def counterexample(law, dtype):
    """Operands on which the law does not keep its promise, or None."""
    names = variables(law)
    operands = dict(zip(names, columns([dtype_of(name, dtype) for name in names]), strict=True))
    with np.errstate(all="ignore"):
        left, right = sides(law, dtype, operands)
        agree = same_bits(left, right)
        if dtype.is_float and re.search("min|max", law.equation):
            agree |= (left == right) & _has_both_zeros(np.array(list(operands.values())))
    for place in np.flatnonzero(~agree):
        row = {name: column[place] for name, column in operands.items()}
        if law.exactness is Exactness.BIT_EXACT or not _differs_by_rounding(law, dtype, row):
            return row
    return None


def _has_both_zeros(rows):
    zeros, negative = rows == 0, np.signbit(rows)
    return (zeros & negative).any(0) & (zeros & ~negative).any(0)


def _differs_by_rounding(law, dtype, row):
    try:
        with np.errstate(all="ignore", over="raise", under="raise"):
            left, right = sides(law, dtype, row)
    except FloatingPointError:
        return True
    if not np.isfinite([left, right, *row.values()]).all():
        return False
    exact = {name: Fraction(float(value)) for name, value in row.items()}
    size = _on_reals(law.sides[0], {name: abs(value) for name, value in exact.items()})
    slack = law.equation.count("(") * Fraction(float(np.finfo(numpy_dtype(dtype)).eps)) * size
    is_equation = _on_reals(law.sides[0], exact) == _on_reals(law.sides[1], exact)
    return is_equation and abs(Fraction(float(left)) - Fraction(float(right))) <= slack


def _on_reals(term, operands):
    if isinstance(term, str):
        return operands[term] if term in operands else Fraction(term)
    return _ON_REALS[term[0]](*(_on_reals(part, operands) for part in term[1]))
