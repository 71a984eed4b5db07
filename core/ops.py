"""The table of scalar operations. Every row is pure and total, so a pass may move or speculate it.

Operands share one dtype, which is never a narrow one. The exceptions are the condition of `select`, and the
conversions `cast` and `bitcast`, whose result has the dtype of the variable that receives it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any, Generic, Literal, TypeVar

from lanewise.core.dtypes import DType, Kind

T = TypeVar("T")

FLOATS = frozenset({Kind.FLOAT})
INTEGERS = frozenset({Kind.SIGNED, Kind.UNSIGNED})
NUMBERS = FLOATS | INTEGERS
BITS = INTEGERS | {Kind.BOOL}
ALL = frozenset(Kind)


class Law(Enum):
    """How far a law holds on floats. On integers and booleans, a law that holds at all is exact."""

    BIT_EXACT = "bit-exact"
    UP_TO_ROUNDING = "up-to-rounding"


@dataclass(frozen=True)
class Composer(Generic[T]):
    """Lets a composition build values of any representation. A plain number stands for a constant of `dtype`."""

    dtype: DType
    apply: Callable[[str, DType, Sequence[T]], T]
    constant: Callable[[DType, float], T]

    def __call__(self, op: str, *operands: T | float) -> T:
        values = [self.constant(self.dtype, x) if type(x) in (int, float) else x for x in operands]  # type: ignore[arg-type]
        return self.apply(op, self.dtype, values)  # type: ignore[arg-type]

    def on_booleans(self, op: str, *operands: T) -> T:
        return self.apply(op, DType.BOOL, operands)


@dataclass(frozen=True)
class Op:
    """`ulps` bounds the error of a float result; 0 is correctly rounded. A row without a composition is primitive."""

    id: str
    arity: int
    kinds: frozenset[Kind]
    result: Literal["same", "bool", "converted"] = "same"
    ulps: int = 0
    commutative: Law | None = None
    associative: Law | None = None
    identity: Callable[[DType], float] | None = None
    composition: Callable[..., Any] | None = None

    def identity_of(self, dtype: DType) -> float:
        if self.identity is None:
            raise ValueError(f"{self.id} has no identity")
        return self.identity(dtype)

    def reorders(self, dtype: DType, *, exact: bool) -> bool:
        """Whether a chain of this operation may be regrouped and reordered."""
        if not (self.commutative and self.associative and self.identity):
            return False
        return not (exact and dtype.is_float and self.associative is Law.UP_TO_ROUNDING)


def _rounds_down(e: Composer[T], remainder: T, divisor: T) -> T:
    """Whether a truncating division stopped above the floor."""
    opposite = e.on_booleans("xor", e("lt", remainder, 0), e("lt", divisor, 0))
    return e.on_booleans("and", e("ne", remainder, 0), opposite)


def _floor_mod(e: Composer[T], a: T, b: T) -> T:
    remainder = e("trunc_mod", a, b)
    if e.dtype.kind is Kind.UNSIGNED:
        return remainder
    result = e("select", _rounds_down(e, remainder, b), e("add", remainder, b), remainder)
    return e("copysign", result, b) if e.dtype.is_float else result


def _floor_div(e: Composer[T], a: T, b: T) -> T:
    if e.dtype.kind is Kind.UNSIGNED:
        return e("trunc_div", a, b)
    remainder = e("trunc_mod", a, b)
    # Taking the remainder off first keeps a float quotient from rounding up past a whole number.
    quotient = e("round", e("div", e("sub", a, remainder), b)) if e.dtype.is_float else e("trunc_div", a, b)
    result = e("select", _rounds_down(e, remainder, b), e("sub", quotient, 1), quotient)
    if not e.dtype.is_float:
        return result
    plain = e("div", a, b)
    return e("select", e("eq", b, 0), plain, e("copysign", result, plain))


def _round_half_up(e: Composer[T], x: T) -> T:
    below = e("floor", x)
    return e("copysign", e("select", e("ge", e("sub", x, below), 0.5), e("add", below, 1), below), x)


def _sign(e: Composer[T], x: T) -> T:
    otherwise = x if e.dtype.kind is Kind.UNSIGNED else e("select", e("lt", x, 0), -1, x)
    return e("select", e("gt", x, 0), 1, otherwise)


def _smoothstep(e: Composer[T], low: T, high: T, x: T) -> T:
    t = e("clamp", e("div", e("sub", x, low), e("sub", high, low)), 0, 1)
    return e("mul", e("mul", t, t), e("sub", 3, e("mul", 2, t)))


def _monoid(id: str, kinds: frozenset[Kind], associative: Law, identity: Callable[[DType], float]) -> Op:
    return Op(id, 2, kinds, commutative=Law.BIT_EXACT, associative=associative, identity=identity)


_UNARY_MATH_BY_ULPS = {
    0: "sqrt floor ceil trunc round",  # `round` goes to even
    1: "expm1 log log2 log1p",
    2: "sin cos asin acos atan cosh tanh erf exp exp2 log10 rsqrt",
    3: "sinh",
    4: "tan",
}

_ROWS = [
    # Integers wrap. Only -0.0 leaves every float unchanged when added.
    _monoid("add", NUMBERS, Law.UP_TO_ROUNDING, lambda dtype: -0.0 if dtype.is_float else 0),
    _monoid("mul", NUMBERS, Law.UP_TO_ROUNDING, lambda dtype: 1),
    # These two propagate NaN.
    _monoid("min", NUMBERS, Law.BIT_EXACT, lambda dtype: dtype.greatest),
    _monoid("max", NUMBERS, Law.BIT_EXACT, lambda dtype: dtype.least),
    _monoid("and", BITS, Law.BIT_EXACT, lambda dtype: -1 if dtype.kind is Kind.SIGNED else dtype.greatest),
    _monoid("or", BITS, Law.BIT_EXACT, lambda dtype: 0),
    _monoid("xor", BITS, Law.BIT_EXACT, lambda dtype: 0),
    Op("not", 1, BITS),
    Op("sub", 2, NUMBERS),
    Op("neg", 1, NUMBERS),
    Op("abs", 1, NUMBERS),
    Op("div", 2, FLOATS),
    # An integer divisor of zero gives some value and no trap: the fault is a `Check` of its own.
    # The least integer divided by -1 wraps to itself.
    Op("trunc_div", 2, INTEGERS),
    Op("trunc_mod", 2, NUMBERS),
    # The count is taken modulo the width, and `shr` extends the sign of a signed operand.
    Op("shl", 2, INTEGERS),
    Op("shr", 2, INTEGERS),
    Op("popcount", 1, INTEGERS),
    Op("clz", 1, INTEGERS),
    *(Op(name, 2, ALL, "bool", commutative=Law.BIT_EXACT) for name in ("eq", "ne")),
    *(Op(name, 2, NUMBERS, "bool") for name in ("lt", "le", "gt", "ge")),
    Op("select", 3, ALL),
    # Float to integer truncates and saturates, and NaN gives 0. Integer to integer wraps. To bool is "not zero".
    # To a float rounds to nearest even, and to bfloat16 it goes through float32.
    Op("cast", 1, ALL, "converted"),
    Op("bitcast", 1, NUMBERS, "converted"),
    *(Op(name, 1, FLOATS, ulps=ulps) for ulps, names in _UNARY_MATH_BY_ULPS.items() for name in names.split()),
    Op("atan2", 2, FLOATS, ulps=3),
    Op("pow", 2, FLOATS, ulps=4),
    Op("copysign", 2, FLOATS),
    Op("fma", 3, FLOATS),
    Op("isnan", 1, FLOATS, "bool", composition=lambda e, x: e("ne", x, x)),
    Op("isinf", 1, FLOATS, "bool", composition=lambda e, x: e("eq", e("abs", x), e.dtype.greatest)),
    Op("floor_div", 2, NUMBERS, composition=_floor_div),
    Op("floor_mod", 2, NUMBERS, composition=_floor_mod),
    Op("round_half_up", 1, FLOATS, composition=_round_half_up),
    Op("fract", 1, FLOATS, composition=lambda e, x: e("sub", x, e("floor", x))),
    Op("sign", 1, NUMBERS, composition=_sign),
    Op("clamp", 3, NUMBERS, composition=lambda e, x, low, high: e("min", e("max", x, low), high)),
    Op("step", 2, FLOATS, composition=lambda e, edge, x: e("select", e("lt", x, edge), 0, 1)),
    Op("mix", 3, FLOATS, composition=lambda e, a, b, t: e("add", e("mul", a, e("sub", 1, t)), e("mul", b, t))),
    Op("smoothstep", 3, FLOATS, composition=_smoothstep),
]

OPS = {op.id: op for op in _ROWS}

# The comparison that holds where another fails. An ordering of floats has none, because of NaN.
OPPOSITES = {"eq": "ne", "ne": "eq", "lt": "ge", "ge": "lt", "gt": "le", "le": "gt"}

_WORD_INTEGERS = (DType.INT32, DType.INT64, DType.UINT32, DType.UINT64)
_WORDS = (*_WORD_INTEGERS, DType.FLOAT32, DType.FLOAT64)

# Each atomic, with the element types that it takes. All but the last two combine by the row of the same name.
# `cas` compares bits, and its operands are the expected value and the new one.
ATOMICS: dict[str, tuple[DType, ...]] = {
    "add": (*_WORDS, DType.FLOAT16),
    "min": _WORDS,
    "max": _WORDS,
    "and": _WORD_INTEGERS,
    "or": _WORD_INTEGERS,
    "xor": _WORD_INTEGERS,
    "exchange": _WORDS,
    "cas": _WORDS,
}

# The rows by which the threads of a block or a warp may combine their values.
COMBINING = ("add", "mul", "min", "max", "or")
