"""Constant folding: an operation on constants becomes its result, if every backend must give that very result."""

import math
import struct
from collections.abc import Sequence

from lanewise.core import ir
from lanewise.core.dtypes import DType
from lanewise.core.folding import converted, fold_typed
from lanewise.core.ir import Const, Operand
from lanewise.core.ops import OPS, Composer
from lanewise.core.passes.rewriter import Rewriter

# bfloat16 is the high half of float32.
_FORMATS = {DType.FLOAT16: ">e", DType.BFLOAT16: ">f", DType.FLOAT32: ">f", DType.FLOAT64: ">d"}


class Folder(Rewriter):
    def visit(self, statement: ir.Statement) -> Sequence[Operand]:
        match statement:
            case ir.Apply(result, op, operands) if constant := folded(op, operands, result.dtype):
                return (constant,)
        return super().visit(statement)


def folded(op: str, operands: Sequence[Operand | None], dtype: DType) -> Const | None:
    """`dtype` is the result's. A NaN is left alone, since a constant cannot hold its sign and payload."""
    constants = []
    for operand in operands:
        if not isinstance(operand, Const) or math.isnan(operand.value):
            return None
        constants.append(operand)
    result: Const | None
    if composition := OPS[op].composition:
        composer = Composer[Const | None](
            constants[-1].dtype, lambda part, on, parts: folded(part, parts, OPS[part].result_of(on)), Const.of
        )
        result = composition(composer, *constants)
    elif OPS[op].result == "converted":
        result = (converted if op == "cast" else _reinterpreted)(constants[0], dtype)
    else:
        result = fold_typed(op, constants) if _has_one_answer(op, constants) else None
    return result if result and not math.isnan(result.value) else None


def _has_one_answer(op: str, operands: Sequence[Const]) -> bool:
    first, last = operands[0], operands[-1]
    if op in ("trunc_div", "trunc_mod"):
        return last.value != 0
    if op in ("min", "max"):
        return first == last or first.value != last.value  # either of two different zeros may come out
    return OPS[op].ulps == 0


def _reinterpreted(constant: Const, dtype: DType) -> Const:
    source, size = constant.dtype, dtype.itemsize
    if source.is_float:
        content = struct.pack(_FORMATS[source], constant.value)[:size]
    else:
        content = (int(constant.value) % (1 << source.bits)).to_bytes(size, "big")
    if dtype.is_float:
        return Const.of(dtype, struct.unpack_from(_FORMATS[dtype], content + bytes(size))[0])
    return Const.of(dtype, dtype.wrap(int.from_bytes(content, "big")))
