"""Thread code's operations in the arith and math dialects.

The math dialect promises no accuracy, so only its exact operations are here. Thread code builds the rest.
"""

from collections.abc import Iterable, Iterator, Mapping

from lanewise.backends.nvidia.threads import nvidia_target
from lanewise.backends.simt.numbers import F32, FLOATS, INTEGERS, NUMBERS, U32
from lanewise.backends.simt.tables import rows
from lanewise.backends.simt.target import Signature, Target
from lanewise.core.dtypes import DType, Kind
from lanewise.core.ops import ATOMICS

Steps = tuple[str, ...]
"""Templates, each of one operation. The first takes the operands as `{0}` to `{2}`, and any other the result before it.

`{type}` is that of the last operand, `{ones}` has all its bits set, and `{flags}` are the liberties that a float may
take. With no steps, the result is the operand.
"""

_LONGEST_AXIS = (1 << 31) - 1


def type_of(dtype: DType) -> str:
    return "i1" if dtype is DType.BOOL else f"{'f' if dtype.is_float else 'i'}{dtype.bits}"


def _unary(name: str) -> str:
    return f"{name} {{0}} : {{type}}"


def _binary(name: str, flags: str = "") -> str:
    return f"{name} {{0}}, {{1}}{flags} : {{type}}"


def _conversion(name: str, source: str, result: str) -> str:
    return f"arith.{name} {{0}} : {source} to {result}"


_BITS = {
    **{op: _binary(f"arith.{op}i") for op in ("and", "or", "xor")},
    **{op: _binary(f"arith.cmpi {op},") for op in ("eq", "ne")},
    "not": "arith.xori {0}, {ones} : {type}",
    "select": "arith.select {0}, {1}, {2} : {type}",
}

_FLOATS = {
    **{op: _binary(f"arith.{op}f", "{flags}") for op in ("add", "sub", "mul")},
    **{op: _binary(f"arith.cmpf o{op},") for op in ("eq", "lt", "le", "gt", "ge")},
    **{op: _unary(f"math.{op}") for op in ("floor", "ceil", "trunc", "sqrt")},
    "ne": _binary("arith.cmpf une,"),
    "div": _binary("arith.divf"),
    "min": _binary("arith.minimumf"),
    "max": _binary("arith.maximumf"),
    "copysign": _binary("math.copysign"),
    "neg": _unary("arith.negf"),
    "abs": _unary("math.absf"),
    "round": _unary("math.roundeven"),
    "fma": "math.fma {0}, {1}, {2} : {type}",
    "isnan": "arith.cmpf uno, {0}, {0} : {type}",
    "select": _BITS["select"],
}


def _sign(dtype: DType) -> str:
    return "s" if dtype.kind is Kind.SIGNED else "u"


def _integers(sign: str) -> dict[str, str]:
    signed = {"min": "min", "max": "max", "quotient": "div", "remainder": "rem", "shr_within": "shr"}
    return {
        **_BITS,
        **{op: _binary(f"arith.{op}i") for op in ("add", "sub", "mul")},
        **{f"{op}_within": _binary(f"arith.{op}i", f" overflow<n{sign}w>") for op in ("add", "sub", "mul")},
        **{op: _binary(f"arith.cmpi {sign}{op},") for op in ("lt", "le", "gt", "ge")},
        **{op: _binary(f"arith.{name}{sign}i") for op, name in signed.items()},
        "shl_within": _binary("arith.shli"),
        "popcount": _unary("math.ctpop"),
        "clz": _unary("math.ctlz"),
    }


def _rows(dtypes: Iterable[DType], templates: Mapping[str, str]) -> dict[Signature, Steps]:
    return rows(dtypes, {op: (template,) for op, template in templates.items()})


def _conversions(source: DType, result: DType) -> Iterator[tuple[str, str | None]]:
    """Each row that leads from one dtype to another, with its operation if it needs one."""
    if source.is_float == result.is_float:
        wider = "extf" if source.is_float else f"ext{_sign(source)}i"
        narrower = "truncf" if source.is_float else "trunci"
        yield "cast", None if source.bits == result.bits else wider if source.bits < result.bits else narrower
        return
    yield ("truncate", f"fpto{_sign(result)}i") if source.is_float else ("cast", f"{_sign(source)}itofp")
    if source.bits == result.bits:
        yield "bitcast", "bitcast"


HALF_OF_BITS = (_conversion("trunci", "i32", "i16"), _conversion("bitcast", "i16", "f16"))
BITS_OF_HALF = (_conversion("bitcast", "f16", "i16"), _conversion("extui", "i16", "i32"))

OPERATIONS: dict[Signature, Steps] = {
    **_rows([DType.BOOL], _BITS),
    **_rows(FLOATS, _FLOATS),
    **{key: steps for dtype in INTEGERS for key, steps in _rows([dtype], _integers(_sign(dtype))).items()},
    **{
        (op, source, result): (_conversion(name, type_of(source), type_of(result)),) if name else ()
        for source in NUMBERS
        for result in NUMBERS
        for op, name in _conversions(source, result)
    },
    **{("settle", dtype, dtype): () for dtype in FLOATS},
    ("to_half", F32, U32): (_conversion("truncf", "f32", "f16"), *BITS_OF_HALF),
    ("from_half", U32, F32): (*HALF_OF_BITS, _conversion("extf", "f16", "f32")),
}


def atomic_kind(op: str, dtype: DType) -> str | None:
    """As `memref.atomic_rmw` names it, if that has it."""
    if op == "cas" or dtype.bits < 32:
        return None
    if op in ("min", "max"):
        return op + _sign(dtype)
    return "assign" if op == "exchange" else op + ("f" if dtype.is_float else "i")


_ATOMICS = {(op, dtype) for op, dtypes in ATOMICS.items() for dtype in dtypes if dtype.is_integer or op == "add"}

CPU = Target(OPERATIONS, _ATOMICS, predicts_branches=True, most_blocks=(_LONGEST_AXIS,) * 3)
GPU = nvidia_target(OPERATIONS, _ATOMICS)
