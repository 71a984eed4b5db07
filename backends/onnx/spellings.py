"""The operations that are one ONNX node, on the dtypes for which onnxruntime gives them the language's meaning."""

from collections.abc import Iterator

from lanewise.backends.simt.numbers import BOOL, F32, F64, FLOATS, INTEGERS, NUMBERS, SIGNED, UNSIGNED
from lanewise.backends.simt.tables import rows
from lanewise.backends.simt.target import Signature
from lanewise.core.dtypes import DType

# Names that are no row of the op table are those of thread code, or of maths.py.
_NODES: list[tuple[tuple[DType, ...], dict[str, str]]] = [
    ((BOOL,), {"and": "And", "or": "Or", "xor": "Xor", "not": "Not", "eq": "Equal"}),
    (NUMBERS, {"add": "Add", "sub": "Sub", "mul": "Mul", "min": "Min", "max": "Max", "select": "Where"}),
    (NUMBERS, {"eq": "Equal", "lt": "Less", "le": "LessOrEqual", "gt": "Greater", "ge": "GreaterOrEqual"}),
    ((*SIGNED, *FLOATS), {"neg": "Neg", "abs": "Abs"}),
    (INTEGERS, {"and": "BitwiseAnd", "or": "BitwiseOr", "xor": "BitwiseXor", "not": "BitwiseNot"}),
    (INTEGERS, {"quotient": "Div", "modulo": "Mod"}),
    (UNSIGNED, {"shl_within": "BitShift", "shr_within": "BitShift"}),
    (FLOATS, {"div": "Div", "trunc_mod": "Mod", "sqrt": "Sqrt", "exp": "Exp", "pow": "Pow"}),
    (FLOATS, {"floor": "Floor", "ceil": "Ceil", "round": "Round", "isnan": "IsNaN", "isinf": "IsInf"}),
    ((F32,), {"sin": "Sin", "cos": "Cos", "tan": "Tan", "sinh": "Sinh", "cosh": "Cosh", "erf": "Erf"}),
    ((F64,), {"log": "Log", "loose_tanh": "Tanh"}),
]

ATTRIBUTES: dict[str, dict[str, int | str]] = {
    "shl_within": {"direction": "LEFT"},
    "shr_within": {"direction": "RIGHT"},
    "trunc_mod": {"fmod": 1},
}


def _spellings() -> Iterator[tuple[Signature, str]]:
    for dtypes, nodes in _NODES:
        yield from rows(dtypes, nodes).items()
    for source in (BOOL, *NUMBERS):
        for target in (BOOL, *NUMBERS):
            yield ("truncate" if source.is_float and target.is_integer else "cast", source, target), "Cast"


SPELLINGS = dict(_spellings())
