"""The op table in NumPy, for both engines.

A spelling takes arrays or NumPy scalars that broadcast together, and never widens them. Floating-point warnings must
be off while it runs.
"""

import operator
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from lanewise.core.dtypes import DType
from lanewise.core.ops import OPS, Composer
from lanewise.simulator.special import erf, fma

Values = Any
"""An array or a NumPy scalar. Its dtype is known only to the IR."""

Spelling = Callable[..., Values]

_UNSIGNED = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}


@cache
def numpy_dtype(dtype: DType) -> np.dtype[Any]:
    if dtype is DType.BFLOAT16:
        import ml_dtypes  # noqa: F401  It gives NumPy that name, and is slow to import.
    return np.dtype(dtype.value)


def scalar(dtype: DType, value: float) -> Values:
    return numpy_dtype(dtype).type(value)


def identity(op: str, dtype: DType) -> Values:
    return scalar(dtype, OPS[op].identity_of(dtype))


def bits_of(x: Values) -> Values:
    return x.view(_UNSIGNED[x.itemsize])


def _in_float64(function: np.ufunc) -> Spelling:
    """For functions whose float32 loops miss the row's bound on some processors."""
    return lambda *operands: function(*operands, dtype=np.float64).astype(operands[0].dtype, copy=False)


def _pow(x: Values, y: Values) -> Values:
    if y.ndim == 0 and y in (2, 3, 4):
        square = x * x
        return square if y == 2 else square * (x if y == 3 else square)
    if (y == 0.5).any():
        # NumPy may take a square root instead, which differs at -0 and at minus infinity.
        x = np.where((y == 0.5) & ((x == 0) | np.isinf(x)), np.abs(x), x)
    return _in_float64(np.power)(x, y)


def _trunc_div(a: Values, b: Values) -> Values:
    floor = a // b
    return floor + ((floor < 0) & (floor * b != a))


def _shift(function: Spelling) -> Spelling:
    return lambda x, count: function(x, count & (8 * x.itemsize - 1))


def _popcount(x: Values) -> Values:
    return np.bitwise_count(bits_of(x)).astype(x.dtype)


def _clz(x: Values) -> Values:
    smeared = bits_of(x)
    for doubling in range((8 * x.itemsize).bit_length() - 1):
        smeared = smeared | (smeared >> (1 << doubling))
    return _popcount(~smeared).astype(x.dtype)


def _saturate(target: DType, x: Values) -> Values:
    dtype, limit = numpy_dtype(target), float(target.greatest + 1)
    if x.min() >= target.least and x.max() < limit:
        return x.astype(dtype)
    inside = np.where(np.isnan(x) | (x >= limit), 0, np.maximum(x, target.least))
    return np.where(x >= limit, scalar(target, target.greatest), inside.astype(dtype))


def _cast(source: DType, target: DType) -> Spelling:
    dtype = numpy_dtype(target)
    if source.is_float and target.is_integer:
        return lambda x: _saturate(target, x.astype(numpy_dtype(source.computed), copy=False))
    if DType.BFLOAT16 in (source, target):
        return lambda x: x.astype(np.float32, copy=False).astype(dtype, copy=False)
    return lambda x: x.astype(dtype)


def _bitcast(source: DType, target: DType) -> Spelling:
    return lambda x: np.asarray(x).view(numpy_dtype(target))[()]


UFUNCS: dict[str, np.ufunc] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "neg": np.negative,
    "abs": np.absolute,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "not": np.invert,
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "round": np.rint,
    **{name: getattr(np, name) for name in ("sqrt", "floor", "ceil", "trunc", "copysign", "isnan", "isinf")},
    **{name: getattr(np, name) for name in ("sin", "cos", "tanh")},
}
"""The rows that are exactly one ufunc, which can therefore also reduce, scatter and work in place."""

# On scalars these take a tenth of a ufunc's time.
_OPERATORS: dict[str, Spelling] = {
    **{
        name: getattr(operator, name)
        for name in ("add", "sub", "mul", "neg", "xor", "eq", "ne", "lt", "le", "gt", "ge")
    },
    "div": operator.truediv,
    "and": operator.and_,
    "or": operator.or_,
    "not": operator.invert,
}

_WIDENED = "tan asin acos atan atan2 sinh cosh exp exp2 expm1 log log2 log10 log1p"

_SPELLINGS: dict[str, Spelling] = {
    **UFUNCS,
    **_OPERATORS,
    **{name: _in_float64(getattr(np, name)) for name in _WIDENED.split()},
    "trunc_div": _trunc_div,
    "trunc_mod": np.fmod,
    "shl": _shift(operator.lshift),
    "shr": _shift(operator.rshift),
    "popcount": _popcount,
    "clz": _clz,
    "select": np.where,
    "rsqrt": lambda x: np.reciprocal(np.sqrt(x)),
    "pow": _pow,
    "erf": erf,
    "fma": fma,
}

# NumPy divides integers by a scalar with SIMD, but takes remainders one at a time.
_ON_INTEGERS: dict[str, Spelling] = {
    "floor_div": operator.floordiv,
    "floor_mod": lambda a, b: a - a // b * b,
    "trunc_mod": lambda a, b: a - _trunc_div(a, b) * b,
}

_CONVERSIONS = {"cast": _cast, "bitcast": _bitcast}

SPELLED = frozenset(_SPELLINGS) | frozenset(_CONVERSIONS)


@cache
def spelling(op: str, source: DType, target: DType) -> Spelling:
    """`source` is the dtype of the last operand, and `target` that of the result."""
    if op in _CONVERSIONS:
        return _CONVERSIONS[op](source, target)
    if source.is_integer and op in _ON_INTEGERS:
        return _ON_INTEGERS[op]
    if op in _SPELLINGS:
        return _SPELLINGS[op]
    composition = OPS[op].composition
    assert composition is not None, f"{op} is primitive and has no spelling"
    composer = Composer[Values](source, lambda part, on, operands: spelling(part, on, on)(*operands), scalar)
    return partial(composition, composer)
