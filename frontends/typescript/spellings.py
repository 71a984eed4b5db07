"""What TypeScript's globals and operators mean in a kernel."""

import re

from lanewise.core import facts
from lanewise.core.catalogue import Problem
from lanewise.core.dtypes import DType
from lanewise.frontends import library
from lanewise.frontends.library import (
    Dialect,
    Meaning,
    Refusal,
    Role,
    Scalar,
    Value,
    cast,
    composed,
    each,
    intrinsic,
    namespace,
    same_named,
    within,
)
from lanewise.frontends.operators import precedences

RANKS = precedences(
    "??",
    "||",
    "&&",
    "|",
    "^",
    "&",
    "== != === !==",
    "< <= > >= in instanceof as satisfies",
    "<< >> >>>",
    "+ -",
    "* / %",
    "**",
)

BINARY = {
    "+": "add",
    "-": "sub",
    "*": "mul",
    "/": "true_div",
    "%": "trunc_mod",
    "**": "pow",
    "&": "and",
    "|": "or",
    "^": "xor",
    "<<": "shl",
    ">>": "shr",
    ">>>": "shr_unsigned",
}
UNARY = {"-": "neg", "+": "positive", "~": "not", "!": "logical_not"}
COMPARISONS = {"==": "eq", "===": "eq", "!=": "ne", "!==": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}

_RESERVED = """await break case catch class const continue debugger default delete do else enum export extends finally
    for function if implements import in instanceof interface let new package private protected public return static
    switch throw try typeof var void while with yield true false null this super"""
RESERVED_WORDS = frozenset(_RESERVED.split())

_MATH: dict[str, Meaning] = {
    **library.COMMON_MATH,
    **same_named("floor ceil trunc abs sign min max pow"),
    "round": intrinsic("round_half_up"),
    "imul": composed(2, lambda span, *both: facts.Call(span, "mul", tuple(cast(span, DType.INT32, x) for x in both))),
    "clz32": composed(1, lambda span, x: facts.Call(span, "clz", (cast(span, DType.INT32, x),))),
    "fround": composed(1, lambda span, x: cast(span, DType.FLOAT32, x)),
    "f16round": composed(1, lambda span, x: cast(span, DType.FLOAT16, x)),
    "random": Refusal(Problem.UNMARKED_CALL, "`{name}` runs only on the host", "Pass the random numbers in a tensor."),
    "PI": Value(library.PI),
    "E": Value(library.E),
    "LN2": Value("0.6931471805599453094172321214581765680755"),
    "LN10": Value("2.302585092994045684017991454684364207601"),
    "LOG2E": Value("1.442695040888963407359924681001892137427"),
    "LOG10E": Value("0.4342944819032518276511289189166050822944"),
    "SQRT2": Value("1.414213562373095048801688724209698078570"),
    "SQRT1_2": Value("0.7071067811865475244008443621048490392848"),
}

_NUMBER: dict[str, Meaning] = {
    "POSITIVE_INFINITY": Value("inf"),
    "NEGATIVE_INFINITY": Value("-inf"),
    "NaN": Value("nan"),
    "EPSILON": Value("2.220446049250313080847263336181640625e-16"),
    "MAX_VALUE": Value("1.7976931348623157e308"),
    "MIN_VALUE": Value("5e-324"),
    "MAX_SAFE_INTEGER": Value("9007199254740991"),
    "MIN_SAFE_INTEGER": Value("-9007199254740991"),
    "isNaN": intrinsic("isnan"),
    "isFinite": library.IS_FINITE,
    "isInteger": library.rewritten("x === Math.floor(x)"),
}

_ELEMENTS = "Int8 Int16 Int32 Uint8 Uint8Clamped Uint16 Uint32 Float16 Float32 Float64 BigInt64 BigUint64"
_TYPED_ARRAYS = " ".join(f"{element}Array" for element in _ELEMENTS.split())

_GLOBALS: dict[str, Meaning] = {
    **namespace("Math", _MATH),
    **within("Number", _NUMBER),
    **namespace("console", {"log": intrinsic("print"), "assert": intrinsic("assert")}),
    **each("number Number", Scalar(DType.FLOAT32, loose=True)),
    **each("boolean Boolean", Scalar(DType.BOOL)),
    **each("bigint BigInt", Scalar(DType.INT64, loose=True)),
    "Infinity": Value("inf"),
    "NaN": Value("nan"),
    "isNaN": intrinsic("isnan"),
    "isFinite": library.IS_FINITE,
    "Readonly": Role.QUALIFIER,
    **each("any unknown", library.ANY),
    **each("string String", library.STRING),
    **each("object Object Record symbol Symbol Date", library.OBJECT),
    **each(f"Array Array.from Array.of ReadonlyArray ArrayBuffer Map Set {_TYPED_ARRAYS}", library.ALLOCATES),
    "Function": library.CALLABLE,
    "Promise": library.SUSPENDS,
}

# This module names the same language, and has more names for the dtypes.
_TSONIC_TYPES = "@tsonic/core/types.js"
_TSONIC_DTYPES = {
    "sbyte": DType.INT8,
    "short": DType.INT16,
    "int": DType.INT32,
    "long": DType.INT64,
    "byte": DType.UINT8,
    "ushort": DType.UINT16,
    "uint": DType.UINT32,
    "ulong": DType.UINT64,
    "half": DType.FLOAT16,
    "float": DType.FLOAT32,
    "double": DType.FLOAT64,
}

_LANEWISE = {
    **library.lanewise_names(lambda name: re.sub(r"_(.)", lambda match: match[1].upper(), name)),
    "lanewise.boolean": Scalar(DType.BOOL),
}

DIALECT = Dialect(
    builtins="globalThis",
    meanings={
        **_LANEWISE,
        **{name.replace("lanewise", _TSONIC_TYPES): meaning for name, meaning in _LANEWISE.items()},
        **within(_TSONIC_TYPES, {name: Scalar(dtype) for name, dtype in _TSONIC_DTYPES.items()}),
        **within("@tsonic/core/lang.js", each("ref out inref borrow borrowMut move", library.REFERENCE)),
        **within("globalThis", _GLOBALS),
    },
    synonyms={"@tsonic/gpu/lang.js": "lanewise"},
    any_extent="number",
    tensor_example="Tensor<float32, [M, N]>",
    brackets_dimensions=True,
)
