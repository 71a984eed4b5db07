"""Thread code's operations in LLVM IR.

A template has a line for each instruction, and the last gives the result. Operands are `{0}`, `{1}` and `{2}`, and the
earlier lines' results `{a}`, `{b}` and so on. `{t}` is the last operand's type and `{r}` the result's. `{fuse}` is the
flag that allows a fused multiply-add.
"""

from dataclasses import replace

from lanewise.backends.nvidia.threads import nvidia_target
from lanewise.backends.simt.numbers import (
    BOOL,
    F32,
    F64,
    FLOATS,
    I32,
    INTEGERS,
    NUMBERS,
    SIGNED,
    U32,
    UNSIGNED,
)
from lanewise.backends.simt.tables import MATHS, bitcasts, conversions, rows
from lanewise.core.dtypes import DType, Kind
from lanewise.core.ops import OPS

_ORDERS = ("lt", "le", "gt", "ge")
_WRAPPING = ("add", "sub", "mul")
_BITWISE = {op: op for op in ("and", "or", "xor")}


def type_of(dtype: DType) -> str:
    return {BOOL: "i1", DType.FLOAT16: "half", F32: "float", F64: "double"}.get(dtype, f"i{dtype.bits}")


def _binary(instructions: dict[str, str]) -> dict[str, str]:
    return {op: f"{instruction} {{t}} {{0}}, {{1}}" for op, instruction in instructions.items()}


def _call(function: str, arity: int = 1, more: str = "") -> str:
    return f"call {{r}} @{function}({', '.join(f'{{t}} {{{n}}}' for n in range(arity))}{more})"


def _intrinsics(dtype: DType, names: dict[str, str]) -> dict[str, str]:
    suffix = f"{'f' if dtype.is_float else 'i'}{dtype.bits}"
    return {op: _call(f"llvm.{name}.{suffix}", OPS[op].arity) for op, name in names.items()}


def _integer(dtype: DType) -> dict[str, str]:
    sign, shift = ("s", "ashr") if dtype.kind is Kind.SIGNED else ("u", "lshr")
    return {
        **_binary({op: op for op in _WRAPPING} | {f"{op}_within": f"{op} n{sign}w" for op in _WRAPPING} | _BITWISE),
        **_binary({"eq": "icmp eq", "ne": "icmp ne"} | {op: f"icmp {sign}{op}" for op in _ORDERS}),
        **_binary({"quotient": f"{sign}div", "remainder": f"{sign}rem", "shl_within": "shl", "shr_within": shift}),
        **_intrinsics(dtype, {"min": f"{sign}min", "max": f"{sign}max", "popcount": "ctpop"}),
        "clz": _call(f"llvm.ctlz.i{dtype.bits}", more=", i1 false"),
        "not": "xor {t} {0}, -1",
    }


def _float(dtype: DType) -> dict[str, str]:
    same = {op: op for op in ("floor", "ceil", "trunc", "sqrt", "copysign", "fma")}
    return {
        **_binary({op: f"f{op}{{fuse}}" for op in _WRAPPING} | {"div": "fdiv"}),
        **_binary({"eq": "fcmp oeq", "ne": "fcmp une"} | {op: f"fcmp o{op}" for op in _ORDERS}),
        **_intrinsics(dtype, same | {"abs": "fabs", "round": "rint", "min": "minimum", "max": "maximum"}),
        **{op: _call(f"__nv_{name}{'f' * (dtype is F32)}", OPS[op].arity) for op, name in LIBDEVICE.items()},
        "neg": "fneg {t} {0}",
        "isnan": "fcmp uno {t} {0}, {0}",
        "mul_add": "fmul{fuse} {t} {0}, {1}\nfadd{fuse} {t} {a}, {2}",
    }


def _conversion(source: DType, result: DType) -> str:
    is_signed = source.kind is Kind.SIGNED
    if source.is_float:
        instruction = "fpext" if result.bits > source.bits else "fptrunc"
    elif result.is_float:
        instruction = "sitofp" if is_signed else "uitofp"
    elif result.bits > source.bits:
        instruction = "sext" if is_signed else "zext"
    else:
        instruction = "bitcast" if result.bits == source.bits else "trunc"
    return f"{instruction} {{t}} {{0}} to {{r}}"


LIBDEVICE = {op: op for op in MATHS} | {"trunc_mod": "fmod"}  # NVPTX's own `frem` is not exact

OPERATIONS = {
    **{key: each for dtype in INTEGERS for key, each in rows([dtype], _integer(dtype)).items()},
    **{key: each for dtype in FLOATS for key, each in rows([dtype], _float(dtype)).items()},
    **rows((*NUMBERS, BOOL), {"select": "select i1 {0}, {t} {1}, {t} {2}"}),
    # Unlike LLVM's `and` and `or`, these ignore a poisoned operand that the first makes irrelevant.
    **rows([BOOL], {"and": "select i1 {0}, i1 {1}, i1 false", "or": "select i1 {0}, i1 true, i1 {1}"}),
    **rows([BOOL], {**_binary({"xor": "xor", "eq": "icmp eq", "ne": "icmp ne"}), "not": "xor i1 {0}, true"}),
    **{
        ("cast", source, result): _conversion(source, result)
        for source in NUMBERS
        for result in (FLOATS if source.is_float else NUMBERS)
        if source is not result
    },
    **conversions("truncate", FLOATS, SIGNED, "fptosi {t} {0} to {r}"),
    **conversions("truncate", FLOATS, UNSIGNED, "fptoui {t} {0} to {r}"),
    **bitcasts("bitcast {t} {0} to {r}"),
    **rows((I32, U32, F32), {"pin": 'call {t} asm sideeffect "", "=r,0"({t} {0})'}),
    ("cast", F32, I32): _call("llvm.nvvm.f2i.rz"),
    ("cast", F32, U32): _call("llvm.nvvm.f2ui.rz"),
    **conversions("to_half", FLOATS, [U32], "fptrunc {t} {0} to half\nbitcast half {a} to i16\nzext i16 {b} to i32"),
    ("from_half", U32, F32): "trunc i32 {0} to i16\nbitcast i16 {a} to half\nfpext half {b} to float",
}

_ORDERING = 'syncscope("device") monotonic'
_UPDATE = f"atomicrmw {{}} {{{{element}}}}, {{{{t}}}} {{{{0}}}} {_ORDERING}"
_UPDATES = {"add": "add", "exchange": "xchg", **_BITWISE}

ATOMICS = {
    **{(op, dtype): _UPDATE.format(name) for op, name in _UPDATES.items() for dtype in INTEGERS},
    **{(op, dtype): _UPDATE.format(f"{'u' * (dtype in UNSIGNED)}{op}") for op in ("min", "max") for dtype in INTEGERS},
    **{
        ("cas", dtype): f"cmpxchg {{element}}, {{t}} {{0}}, {{t}} {{1}} {_ORDERING} monotonic\n"
        "extractvalue {{ {t}, i1 }} {a}, 0"
        for dtype in INTEGERS
    },
    **{("add", dtype): _UPDATE.format("fadd") for dtype in FLOATS},
    ("add", DType.FLOAT16): "trunc i32 {0} to i16\nbitcast i16 {a} to half\n"
    f"atomicrmw fadd {{element}}, half {{b}} {_ORDERING}\nbitcast half {{c}} to i16\nzext i16 {{d}} to i32",
}

PLACES = {"thread": "tid", "block": "ctaid", "blocks": "nctaid"}
BARRIER = "call void @llvm.nvvm.barrier0()"
SHUFFLE = "call i32 @llvm.nvvm.shfl.sync.{mode}.i32(i32 -1, i32 {0}, i32 {1}, i32 31)"
VOTES = {
    "warp": "call i1 @llvm.nvvm.vote.any.sync(i32 -1, i1 {0})",
    "block": "zext i1 {0} to i32\ncall i32 @llvm.nvvm.barrier0.or(i32 {a})\nicmp ne i32 {b}, 0",
}

TARGET = replace(nvidia_target(OPERATIONS, ATOMICS), unrolls_private=False)
