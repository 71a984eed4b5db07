"""What Vulkan's SPIR-V has an instruction for, and how a kernel takes its arguments.

An integer type has no sign, since each instruction says how it reads its operands. In set 0, the tensors and then the
log have the bindings from 0. The other arguments are push constants, each in a slot. If there are too many for every
device, they are a uniform buffer with the next binding.
"""

from lanewise.backends.simt.numbers import (
    BOOL,
    F32,
    F64,
    FLOATS,
    I32,
    INTEGERS,
    LONGS,
    NUMBERS,
    SIGNED,
    U32,
    UNSIGNED,
    WORDS,
)
from lanewise.backends.simt.tables import Operations, bitcasts, conversions, rows
from lanewise.backends.simt.target import Target
from lanewise.core.launch.manifest import SLOT_BYTES

ENTRY = "main"
MOST_PUSHED = 128 // SLOT_BYTES

LOOSE = "is_loose"
"""Whether the device's divisions and roots may be wrongly rounded. It is the specialisation constant 0, and true."""

SAME = "same"
"""In place of an instruction, where the result is the operand."""


_WRAPPING = {"add": "OpIAdd", "sub": "OpISub", "mul": "OpIMul"}
_ORDERS = {"lt": "LessThan", "le": "LessThanEqual", "gt": "GreaterThan", "ge": "GreaterThanEqual"}


def _orders(prefix: str) -> dict[str, str]:
    return {op: prefix + order for op, order in _ORDERS.items()}


# A name that does not start with `Op` is from the extended set GLSL.std.450.
INSTRUCTIONS: Operations = {
    **rows((*NUMBERS, BOOL), {"select": "OpSelect"}),
    **rows([BOOL], {"and": "OpLogicalAnd", "or": "OpLogicalOr", "not": "OpLogicalNot", "eq": "OpLogicalEqual"}),
    **rows([BOOL], {"ne": "OpLogicalNotEqual", "xor": "OpLogicalNotEqual"}),
    **rows(INTEGERS, {f"{op}{how}": name for op, name in _WRAPPING.items() for how in ("", "_within")}),
    **rows(INTEGERS, {"and": "OpBitwiseAnd", "or": "OpBitwiseOr", "xor": "OpBitwiseXor", "not": "OpNot"}),
    **rows(INTEGERS, {"eq": "OpIEqual", "ne": "OpINotEqual", "shl_within": "OpShiftLeftLogical"}),
    **rows(SIGNED, {**_orders("OpS"), "min": "SMin", "max": "SMax", "shr_within": "OpShiftRightArithmetic"}),
    **rows(UNSIGNED, {**_orders("OpU"), "min": "UMin", "max": "UMax", "shr_within": "OpShiftRightLogical"}),
    **rows(SIGNED, {"quotient": "OpSDiv"}),
    **rows(UNSIGNED, {"quotient": "OpUDiv", "remainder": "OpUMod"}),
    **rows(WORDS, {"popcount": "OpBitCount", "highest_bit": "FindUMsb"}),
    **rows(FLOATS, {"add": "OpFAdd", "sub": "OpFSub", "mul": "OpFMul", "div": "OpFDiv", "neg": "OpFNegate"}),
    **rows(FLOATS, {**_orders("OpFOrd"), "eq": "OpFOrdEqual", "ne": "OpFUnordNotEqual"}),
    **rows(FLOATS, {"floor": "Floor", "ceil": "Ceil", "trunc": "Trunc", "round": "RoundEven", "abs": "FAbs"}),
    # `Fma` need not be fused, and all the set's other functions may stray far past Lanewise's bounds.
    **rows(FLOATS, {"sqrt": "Sqrt", "mul_add": "Fma", "settle": SAME}),
    **rows([F32], {"rsqrt": "InverseSqrt"}),
    **conversions("cast", WORDS, WORDS, SAME),
    **conversions("cast", LONGS, LONGS, SAME),
    **conversions("cast", [I32], LONGS, "OpSConvert"),
    **conversions("cast", [U32], LONGS, "OpUConvert"),
    **conversions("cast", LONGS, WORDS, "OpUConvert"),
    **conversions("cast", SIGNED, FLOATS, "OpConvertSToF"),
    **conversions("cast", UNSIGNED, FLOATS, "OpConvertUToF"),
    **conversions("cast", FLOATS, FLOATS, "OpFConvert"),
    **conversions("truncate", FLOATS, SIGNED, "OpConvertFToS"),
    **conversions("truncate", FLOATS, UNSIGNED, "OpConvertFToU"),
    **bitcasts("OpBitcast"),
    **conversions(LOOSE, FLOATS, [BOOL], LOOSE),
}

_SIGNLESS = {"add": "IAdd", "and": "And", "or": "Or", "xor": "Xor", "exchange": "Exchange", "cas": "CompareExchange"}

ATOMICS = {
    (op, dtype): f"OpAtomic{name}"
    for dtypes, letter in ((SIGNED, "S"), (UNSIGNED, "U"))
    for dtype in dtypes
    for op, name in {**_SIGNLESS, "min": f"{letter}Min", "max": f"{letter}Max"}.items()
}

EXPANDED = frozenset(
    (op, dtype, dtype)
    for ops, dtypes in (
        (("min", "max", "div", "sqrt"), FLOATS),
        (("fma",), [F64]),
        (("remainder",), SIGNED),
        (("clz",), INTEGERS),
        (("popcount",), LONGS),
    )
    for op in ops
    for dtype in dtypes
)
"""What thread code may use, though no one instruction has its meaning on every device."""

TARGET = Target(INSTRUCTIONS.keys() | EXPANDED, ATOMICS, wide_offsets=False)
