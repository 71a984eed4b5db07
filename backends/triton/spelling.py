"""How Triton spells each row of the op table. The backend's capabilities are derived from these tables."""

from typing import NamedTuple

from lanewise.core.dtypes import DType, Kind, integer_dtype


class Spelling(NamedTuple):
    """`template` takes the operands by position, and `bits` and `unsigned` for their dtype.

    `infix` operands need brackets. `typed` ones cannot be bare literals, which are not tensors to Triton.
    """

    template: str
    infix: bool = False
    typed: bool = False


def _infix(symbol: str) -> Spelling:
    return Spelling(f"{{0}} {symbol} {{1}}", infix=True)


def _helper(template: str) -> Spelling:
    return Spelling(template, typed=True)


def _extreme(function: str) -> dict[Kind | DType | None, Spelling]:
    return {
        Kind.FLOAT: Spelling(f"tl.{function}({{0}}, {{1}}, tl.PropagateNan.ALL)"),
        None: Spelling(f"tl.{function}({{0}}, {{1}})"),
    }


_SYMBOLS = {"add": "+", "sub": "-", "mul": "*", "and": "&", "or": "|", "xor": "^"}
_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
# Triton's own `tl.exp`, `tl.sqrt`, `/` and the like are approximate on float32.
_LIBDEVICE = "sin cos tan asin acos atan sinh cosh tanh exp exp2 expm1 log log2 log10 log1p rsqrt erf trunc"

# An entry is one spelling, or a choice by dtype, then by kind, then None.
SPELLINGS: dict[str, Spelling | dict[Kind | DType | None, Spelling]] = {
    **{op: _infix(symbol) for op, symbol in (_SYMBOLS | _COMPARISONS).items()},
    **{op: Spelling(f"libdevice.{op}({{0}})") for op in _LIBDEVICE.split()},
    **{op: Spelling(f"libdevice.{op}({{0}}, {{1}})") for op in ("atan2", "pow", "copysign")},
    **{op: Spelling(f"tl.{op}({{0}})") for op in ("abs", "floor", "ceil")},
    "round": Spelling("libdevice.nearbyint({0})"),
    "fma": Spelling("tl.fma({0}, {1}, {2})"),
    "select": Spelling("tl.where({0}, {1}, {2})"),
    "min": _extreme("minimum"),
    "max": _extreme("maximum"),
    "not": {Kind.UNSIGNED: Spelling("{0} ^ (1 << {bits}) - 1", infix=True), None: Spelling("~{0}", infix=True)},
    # Some releases negate by subtracting from zero, which loses the sign of a zero.
    "neg": {Kind.FLOAT: Spelling("{0} * -1.0", infix=True), None: Spelling("0 - {0}", infix=True)},
    "div": {DType.FLOAT32: Spelling("tl.div_rn({0}, {1})"), None: _infix("/")},
    "sqrt": {DType.FLOAT32: Spelling("tl.sqrt_rn({0})"), None: Spelling("tl.sqrt({0})")},
    "trunc_div": {None: _helper("divide({0}, {1}, {unsigned})")},
    "trunc_mod": {Kind.FLOAT: Spelling("libdevice.fmod({0}, {1})"), None: _helper("remainder({0}, {1}, {unsigned})")},
    "shl": Spelling("{0} << ({1} & {bits} - 1)", infix=True, typed=True),
    "shr": Spelling("{0} >> ({1} & {bits} - 1)", infix=True, typed=True),
    "popcount": _helper("count_ones({0})"),
    "clz": _helper("leading_zeros({0}, {bits})"),
}
CONVERSIONS = ("cast", "bitcast")

# For a dividend that is not negative and a divisor that is positive.
NATURAL_DIVISIONS = {
    "trunc_div": _infix("//"),
    "floor_div": _infix("//"),
    "trunc_mod": _infix("%"),
    "floor_mod": _infix("%"),
}

ATOMICS = {
    "add": "tl.atomic_add",
    "min": "tl.atomic_min",
    "max": "tl.atomic_max",
    "and": "tl.atomic_and",
    "or": "tl.atomic_or",
    "xor": "tl.atomic_xor",
    "exchange": "tl.atomic_xchg",
    "cas": "tl.atomic_cas",
}


def spelling_of(op: str, dtype: DType) -> Spelling | None:
    entry = SPELLINGS.get(op)
    return entry.get(dtype) or entry.get(dtype.kind) or entry[None] if isinstance(entry, dict) else entry


def type_name(dtype: DType) -> str:
    return "tl.int1" if dtype is DType.BOOL else f"tl.{dtype}"


def signature_name(dtype: DType) -> str:
    """A dtype in a kernel's signature. Booleans are bytes in memory."""
    stems = {Kind.SIGNED: "i", Kind.FLOAT: "bf" if dtype is DType.BFLOAT16 else "fp"}
    return f"{stems.get(dtype.kind, 'u')}{dtype.bits}"


def bits_dtype(dtype: DType) -> DType:
    """The integer type that holds a value's bits."""
    return integer_dtype(dtype.bits, signed=True)
