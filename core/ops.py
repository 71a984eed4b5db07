"""The table of scalar operations. Every row is pure and total, so a pass may move or speculate it.

Operands share one dtype, which is never a narrow one. The exceptions are the condition of `select`, and the
conversions `cast` and `bitcast`, whose result has the dtype of the variable that receives it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar

from lanewise.core.dtypes import DType, Kind
from lanewise.core.laws import CONSTANTS, Exactness, Law

T = TypeVar("T")

FLOATS = frozenset({Kind.FLOAT})
INTEGERS = frozenset({Kind.SIGNED, Kind.UNSIGNED})
NUMBERS = FLOATS | INTEGERS
BOOLEANS = frozenset({Kind.BOOL})
BITS = INTEGERS | BOOLEANS
ALL = frozenset(Kind)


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
    laws: tuple[Law, ...] = ()
    composition: Callable[..., Any] | None = None

    @property
    def signature(self) -> str:
        """`T` is any dtype of the row's kinds, and `U` another."""
        operands = ["bool", "T", "T"] if self.id == "select" else ["T"] * self.arity
        result = {"same": "T", "bool": "bool", "converted": "U"}[self.result]
        return f"({', '.join(operands)}) -> {result}"

    def law(self, name: str, dtype: DType) -> Law | None:
        return next((law for law in self.laws if law.name == name and dtype.kind in law.kinds), None)

    @property
    def identity(self) -> Callable[[DType], float] | None:
        """The value that changes nothing, on either side."""
        for law in self.laws:
            match law.name, law.sides[0]:
                case "identity", (_, (_, str(neutral))):
                    return CONSTANTS[neutral]
        return None

    def identity_of(self, dtype: DType) -> float:
        if self.identity is None:
            raise ValueError(f"{self.id} has no identity")
        return self.identity(dtype)

    def reorders(self, dtype: DType, *, exact: bool) -> bool:
        """Whether a chain of this operation may be regrouped and reordered."""
        laws = (self.law(name, dtype) for name in ("commutative", "associative", "identity"))
        return all(law and (law.exactness is Exactness.BIT_EXACT or not exact) for law in laws)

    def result_of(self, dtype: DType) -> DType:
        """What the row gives when its last operand has this dtype. It is not for conversions."""
        return DType.BOOL if self.result == "bool" else dtype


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


def _commutative(op: str, kinds: frozenset[Kind]) -> Law:
    return Law("commutative", f"{op}(x, y) = {op}(y, x)", kinds, simplifies=False)


def _monoid(op: str, kinds: frozenset[Kind], identity: str, *others: Law, rounded: frozenset[Kind] = frozenset()) -> Op:
    """It commutes, so a law about its right operand holds for its left one too."""
    regrouped = f"{op}({op}(x, y), z) = {op}(x, {op}(y, z))"
    exactness = {kinds - rounded: Exactness.BIT_EXACT, rounded: Exactness.UP_TO_ROUNDING}
    associative = (
        Law("associative", regrouped, some, how, simplifies=False) for some, how in exactness.items() if some
    )
    neutral = Law("identity", f"{op}(x, {identity}) = x", kinds)
    return Op(op, 2, kinds, laws=(_commutative(op, kinds), *associative, neutral, *others))


def _lattice(op: str, kinds: frozenset[Kind], identity: str, absorbing: str, *others: Law) -> Op:
    """No infinity absorbs, since NaN propagates."""
    absorbs = Law("absorbing", f"{op}(x, {absorbing}) = {absorbing}", kinds - FLOATS)
    return _monoid(op, kinds, identity, absorbs, Law("idempotent", f"{op}(x, x) = x", kinds), *others)


def _de_morgan(op: str, dual: str) -> Law:
    return Law("De Morgan", f"not({op}(x, y)) = {dual}(not(x), not(y))", BITS, simplifies=False)


def _right_identity(op: str, identity: str, kinds: frozenset[Kind]) -> Law:
    return Law("right identity", f"{op}(x, {identity}) = x", kinds)


def _no_remainder(op: str) -> Law:
    return Law("no remainder", f"{op}(x, 1) = 0", INTEGERS)


def _involution(op: str, kinds: frozenset[Kind]) -> Op:
    return Op(op, 1, kinds, laws=(Law("involution", f"{op}({op}(x)) = x", kinds),))


def _projection(op: str, kinds: frozenset[Kind]) -> Op:
    return Op(op, 1, kinds, laws=(Law("idempotent", f"{op}({op}(x)) = {op}(x)", kinds),))


# The comparison that holds where another fails. An ordering of floats has none, because of NaN.
OPPOSITES = {"eq": "ne", "ne": "eq", "lt": "ge", "ge": "lt", "gt": "le", "le": "gt"}
# The comparison that says the same of swapped operands.
MIRRORED = {"eq": "eq", "ne": "ne", "lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}


def _equality(op: str, on_itself: str) -> Op:
    opposite = Law("opposite", f"not({op}(x, y)) = {OPPOSITES[op]}(x, y)", ALL)
    reflexive = Law("reflexive", f"{op}(x, x) = {on_itself}", BITS)
    return Op(op, 2, ALL, "bool", laws=(_commutative(op, ALL), opposite, reflexive))


def _ordering(op: str, on_itself: str, reflexive_on: frozenset[Kind]) -> Op:
    laws = (
        Law("swapped", f"{op}(x, y) = {MIRRORED[op]}(y, x)", NUMBERS, simplifies=False),
        Law("opposite", f"not({op}(x, y)) = {OPPOSITES[op]}(x, y)", INTEGERS),
        Law("reflexive", f"{op}(x, x) = {on_itself}", reflexive_on),
    )
    return Op(op, 2, NUMBERS, "bool", laws=laws)


_SELECTION_LAWS = (
    Law("decided", "select(true, x, y) = x", ALL),
    Law("decided", "select(false, x, y) = y", ALL),
    Law("idempotent", "select(c, x, x) = x", ALL),
    # Logic, unlike a selection, splits into conjuncts that can prove bounds.
    Law("logic", "select(c, x, false) = and(c, x)", BOOLEANS),
    Law("logic", "select(c, x, c) = and(c, x)", BOOLEANS),
    Law("logic", "select(c, true, x) = or(c, x)", BOOLEANS),
    Law("logic", "select(c, c, x) = or(c, x)", BOOLEANS),
    Law("logic", "select(c, false, x) = and(not(c), x)", BOOLEANS),
    Law("logic", "select(c, x, true) = or(not(c), x)", BOOLEANS),
)

_CAST_LAWS = (Law("same type", "cast(x) = x", ALL), Law("round trip", "cast(cast(x)) = x", ALL))

_UNARY_MATH_BY_ULPS = {
    0: "sqrt",
    1: "expm1 log log2 log1p",
    2: "sin cos asin acos atan cosh tanh erf exp exp2 log10 rsqrt",
    3: "sinh",
    4: "tan",
}

_ROWS = [
    # Integers wrap. Only -0.0 leaves every float unchanged when added.
    _monoid("add", NUMBERS, "-0", rounded=FLOATS),
    _monoid("mul", NUMBERS, "1", Law("absorbing", "mul(x, 0) = 0", INTEGERS), rounded=FLOATS),
    # These two propagate NaN.
    _lattice("min", NUMBERS, "greatest", "least"),
    _lattice("max", NUMBERS, "least", "greatest"),
    _lattice("and", BITS, "ones", "0", _de_morgan("and", "or")),
    _lattice("or", BITS, "0", "ones", _de_morgan("or", "and")),
    _monoid("xor", BITS, "0", Law("self-inverse", "xor(x, x) = 0", BITS)),
    _involution("not", BITS),
    Op("sub", 2, NUMBERS, laws=(_right_identity("sub", "0", NUMBERS), Law("self-inverse", "sub(x, x) = 0", INTEGERS))),
    _involution("neg", NUMBERS),
    _projection("abs", NUMBERS),
    Op("div", 2, FLOATS, laws=(_right_identity("div", "1", FLOATS),)),
    # An integer divisor of zero gives some value and no trap: the fault is a `Check` of its own.
    # The least integer divided by -1 wraps to itself.
    Op("trunc_div", 2, INTEGERS, laws=(_right_identity("trunc_div", "1", INTEGERS),)),
    Op("trunc_mod", 2, NUMBERS, laws=(_no_remainder("trunc_mod"),)),
    # The count is taken modulo the width, and `shr` extends the sign of a signed operand.
    *(Op(name, 2, INTEGERS, laws=(_right_identity(name, "0", INTEGERS),)) for name in ("shl", "shr")),
    Op("popcount", 1, INTEGERS),
    Op("clz", 1, INTEGERS),
    _equality("eq", "true"),
    _equality("ne", "false"),
    _ordering("lt", "false", NUMBERS),
    _ordering("le", "true", INTEGERS),
    _ordering("gt", "false", NUMBERS),
    _ordering("ge", "true", INTEGERS),
    Op("select", 3, ALL, laws=_SELECTION_LAWS),
    # Float to integer truncates and saturates, and NaN gives 0. Integer to integer wraps. To bool is "not zero".
    # To a float rounds to nearest even, and to bfloat16 it goes through float32.
    Op("cast", 1, ALL, "converted", laws=_CAST_LAWS),
    Op("bitcast", 1, NUMBERS, "converted"),
    *(_projection(name, FLOATS) for name in ("floor", "ceil", "trunc", "round")),  # `round` goes to even
    *(Op(name, 1, FLOATS, ulps=ulps) for ulps, names in _UNARY_MATH_BY_ULPS.items() for name in names.split()),
    Op("atan2", 2, FLOATS, ulps=3),
    Op("pow", 2, FLOATS, ulps=4),
    Op("copysign", 2, FLOATS),
    Op("fma", 3, FLOATS),
    Op("isnan", 1, FLOATS, "bool", composition=lambda e, x: e("ne", x, x)),
    Op("isinf", 1, FLOATS, "bool", composition=lambda e, x: e("eq", e("abs", x), e.dtype.greatest)),
    Op("floor_div", 2, NUMBERS, laws=(_right_identity("floor_div", "1", INTEGERS),), composition=_floor_div),
    Op("floor_mod", 2, NUMBERS, laws=(_no_remainder("floor_mod"),), composition=_floor_mod),
    Op("round_half_up", 1, FLOATS, composition=_round_half_up),
    Op("fract", 1, FLOATS, composition=lambda e, x: e("sub", x, e("floor", x))),
    Op("sign", 1, NUMBERS, composition=_sign),
    Op("clamp", 3, NUMBERS, composition=lambda e, x, low, high: e("min", e("max", x, low), high)),
    Op("step", 2, FLOATS, composition=lambda e, edge, x: e("select", e("lt", x, edge), 0, 1)),
    Op("mix", 3, FLOATS, composition=lambda e, a, b, t: e("add", e("mul", a, e("sub", 1, t)), e("mul", b, t))),
    Op("smoothstep", 3, FLOATS, composition=_smoothstep),
]

OPS = {op.id: op for op in _ROWS}

DIVISIONS = frozenset({"floor_div", "floor_mod", "trunc_div", "trunc_mod"})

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
