"""The op table in Faust.

Faust treats arithmetic as algebra: it regroups sums and products, cancels terms, turns a quotient into a product, and
folds constants in float64. It does not look inside `attach`, which costs nothing at run time. So each operand of an
operation is attached to a number of its own, and then no two are alike and none is a constant.
"""

import math
from collections.abc import Iterator, Sequence

from lanewise.backends.faust.signals import LAST_SAMPLE
from lanewise.backends.mentions import definitions_for
from lanewise.core import ir
from lanewise.core.dtypes import DType
from lanewise.core.folding import nearest
from lanewise.core.ops import OPS, Composer

DTYPES = (DType.BOOL, DType.INT32, DType.FLOAT32, DType.FLOAT64)

INFIX = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">=", "and": "&", "or": "|", "xor": "xor"}

POSITION = f"(min({LAST_SAMPLE}) : +(1)) ~ _ : -(1)"  # it stops, where a stream that ran on would wrap

_A, _B = "attach(a, 0)", "attach(b, 1)"
_PRIMITIVES = ["sin", "cos", "tan", "asin", "acos", "atan", "exp", "log", "log10", "sqrt", "floor", "ceil", "abs"]
_FOREIGN = ["sinh", "cosh", "tanh", "exp2", "expm1", "log2", "log1p", "erf", "trunc", "copysign", "fma"]


def _foreign(name: str) -> str:
    return f'ffunction(float {name}f|{name}|{name}l({", ".join(["float"] * OPS[name].arity)}), <math.h>, "")'


# The head and the body of each function that a program may define. Those for integers start with i, and the others
# with f if they would otherwise hide a primitive.
_FUNCTIONS = {
    "add(a, b)": f"{_A} + {_B}",
    "sub(a, b)": f"{_A} - {_B}",
    "mul(a, b)": f"{_A} * {_B}",
    # A divisor that changes less often than its dividend would become a reciprocal, so it must seem to depend on it.
    "div(a, b)": f"{_A} / select2({_A} < attach(a, 1), {_B}, {_A})",
    "neg(a)": "mul(a, -1)",
    **{f"f{name}(a)": f"{name}({_A})" for name in _PRIMITIVES},
    **{name: _foreign(name) for name in _FOREIGN},
    "fatan2(a, b)": f"atan2({_A}, {_B})",
    "fpow(a, b)": f"pow({_A}, {_B})",
    "trunc_mod(a, b)": f"fmod({_A}, {_B})",
    "round_even(a)": f"rint({_A})",
    "rsqrt(a)": "div(1.0, fsqrt(a))",
    "isnan(a)": f"{_A} != attach(a, 1)",
    "fmin(a, b)": "select2((a < b) | isnan(a), b, a)",
    "fmax(a, b)": "select2((a > b) | isnan(a), b, a)",
    "to_float(a)": f"float({_A})",
    # GCC 12 takes float(int(a)) for trunc(a), which gives -0.0 from -0.5. The test that is there for NaN prevents that.
    "to_int(a)": "select2(fabs(a) >= 1.0, 0, saturated(a))",
    "saturated(a)": f"select2(a >= 2147483648.0, int(select2(a > -2147483648.0, -2147483648.0, {_A})), 2147483647)",
    "least": "attach(-2147483648, 0)",
    # In vector mode, Faust may read a varying delay that has two uses before it has computed it.
    # The second use of `b` gets it a loop of its own, which can be vectorised.
    "delayed(a, b)": "attach(a @ b, b)",
    # This bounds a delay. Faust sizes its lines as if inputs lay within ±1, and has no range for an xor.
    "masked(a, b)": "(a xor attach(0, 0)) & b",
    "iabs(a)": "select2(a < 0, a, neg(a))",
    "imin(a, b)": "select2(a < b, b, a)",
    "imax(a, b)": "select2(a > b, b, a)",
    "ishl(a, b)": f"{_A} << ({_B} & 31)",
    "ishr(a, b)": f"{_A} >> ({_B} & 31)",
    "itrunc_mod(a, b)": f"{_A} % select2((b == 0) | (b == -1), {_B}, 1)",
    # Faust divides only floats. The first guess at a multiple's quotient is off by so little that the second is exact.
    "guess(a, b)": "to_int(rint(div(to_float(a), to_float(b))))",
    "refine(a, b)": "add(guess(a, b), guess(sub(a, mul(guess(a, b), b)), b))",
    "itrunc_div(a, b)": "refine(sub(a, itrunc_mod(a, b)), b)",
}
_UNTYPED = ("add", "sub", "mul", "neg")
_RENAMED = {"round": "round_even", **{op: f"f{op}" for op in (*_PRIMITIVES, "atan2", "pow", "min", "max")}}

SPELLED = frozenset(OPS) - {"bitcast", "popcount", "clz"}


def _definition(head: str, body: str) -> tuple[str, str]:
    """As a block with wires. Faust names each call of a plain function by all that leads to it, in exponential time."""
    name, _, parameters = head.partition("(")
    wires = ", ".join("_" for _ in parameters.split())
    return name, f"{name} = {wires} : \\({parameters}.({body});" if parameters else f"{name} = {body};"


def _function(op: str, dtype: DType) -> str:
    return op if op in _UNTYPED else _RENAMED.get(op, op) if dtype.is_float else f"i{op}"


def spelled(op: str, source: DType, result: DType, operands: Sequence[str]) -> str:
    """`source` is the dtype of the last operand. Whatever is not a name, a number or a call is in parentheses."""
    a = operands[0]
    match op:
        case _ if op in INFIX:
            return f"({a} {INFIX[op]} {operands[1]})"
        case "select":
            return f"select2({bare(a)}, {bare(operands[2])}, {bare(operands[1])})"
        case "not":
            return f"({a} == 0)" if source is DType.BOOL else f"({a} xor -1)"
        case "cast" if result is DType.BOOL:
            return f"({a} != 0)"
        case "cast":
            return f"to_float({bare(a)})" if result.is_float else f"to_int({bare(a)})" if source.is_float else a
    return f"{_function(op, source)}({', '.join(map(bare, operands))})"


def bare(text: str) -> str:
    return text[1:-1] if text.startswith("(") else text


def literal(constant: ir.Const) -> str:
    """Faust has no literal for NaN, an infinity or -0.0, and prints the least int32 as what C takes for a long."""
    value, dtype = constant.value, constant.dtype
    if not dtype.is_float:
        return "least" if value == DType.INT32.least else constant.text
    if math.isnan(value):
        return "div(0.0, 0.0)"
    if math.isinf(value) or value == 0:
        size = "div(1.0, 0.0)" if value else "0.0"
        return size if math.copysign(1, value) > 0 else f"neg({size})"
    shorter = (float(f"{value:.{digits}g}") for digits in range(1, 18))
    return repr(next(each for each in shorter if nearest(each, dtype) == value))


def _composed() -> Iterator[tuple[str, str]]:
    def apply(op: str, dtype: DType, operands: Sequence[str]) -> str:
        return spelled(op, dtype, dtype, operands)

    for op in OPS.values():
        for dtype in (DType.FLOAT32, DType.INT32):
            name, parameters = _function(op.id, dtype), "abc"[: op.arity]
            if op.composition and dtype.kind in op.kinds and op.id != "isnan":
                composer = Composer[str](dtype, apply, lambda dtype, value: literal(ir.Const.of(dtype, value)))
                yield f"{name}({', '.join(parameters)})", bare(op.composition(composer, *parameters))


_DEFINITIONS = dict(_definition(*each) for each in (*_FUNCTIONS.items(), *_composed()))

_KEYWORDS = """
    abs acos ar asin assertbounds atan atan2 attach button case ceil checkbox component control cos declare
    doubleprecision effect enable environment exp fconstant ffunction fixedpointprecision float floor fmod fvariable
    hbargraph hgroup highest hslider import inputs int letrec library log log10 lowest max mem min minput nentry
    ondemand outputs par pow prefix process prod quadprecision rdtable remainder rint round route rwtable select2
    select3 seq sin singleprecision soundfile sqrt sum tan tgroup vbargraph vgroup vslider waveform where with xor any
"""
RESERVED = frozenset({*_KEYWORDS.split(), *_DEFINITIONS})


def for_a_launch(program: str) -> str:
    """A launch ends before the position would wrap. Stopping it would make each sample wait longer for the last."""
    return program.replace(POSITION, "+(1) ~ _ : -(1)")


def without_ranges(program: str) -> str:
    """The same program, a little slower, in which Faust knows the range of no result. It has none for an xor."""
    return program.replace(_A, "attach(select2(attach(0, 0), a, attach(0, 0) xor attach(0, 1)), 0)")


def definitions(code: str) -> list[str]:
    """Those that some code needs."""
    return definitions_for(code, _DEFINITIONS)
