"""What Python's builtins, standard modules and operators mean in a kernel."""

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
    composed,
    each,
    intrinsic,
    namespace,
    rewritten,
    same_named,
    within,
)
from lanewise.frontends.operators import precedences

RANKS = precedences("or", "and", "|", "^", "&", "<< >>", "+ -", "* / // % @", "**")

BINARY = {
    "+": "add",
    "-": "sub",
    "*": "mul",
    "/": "true_div",
    "//": "floor_div",
    "%": "floor_mod",
    "**": "pow",
    "&": "and",
    "|": "or",
    "^": "xor",
    "<<": "shl",
    ">>": "shr",
}
UNARY = {"-": "neg", "+": "positive", "~": "not"}
COMPARISONS = {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}

_CONSTANTS: dict[str, Meaning] = {
    "inf": Value("inf"),
    "nan": Value("nan"),
    "pi": Value(library.PI),
    "e": Value(library.E),
}

_MATH: dict[str, Meaning] = {
    **library.COMMON_MATH,
    **_CONSTANTS,
    **same_named("exp2 erf fma fmod copysign isnan isinf"),
    **{name: intrinsic(f"{name}_to_int") for name in ("floor", "ceil", "trunc")},
    "log": intrinsic("log_to_base"),
    "tau": Value("6.283185307179586476925286766559005768394"),
    "pow": intrinsic("float_pow"),
    # Unlike `abs`, it gives a float even of an integer.
    "fabs": composed(1, lambda span, x: facts.Call(span, "copysign", (x, facts.Number(span, "1.0")))),
    "isfinite": library.IS_FINITE,
    "erfc": rewritten("1 - erf(x)"),
    "radians": rewritten("x * (math.pi / 180)"),
    "degrees": rewritten("x * (180 / math.pi)"),
}

_BUILTINS: dict[str, Meaning] = {
    **same_named("abs min max pow print"),
    "round": intrinsic("round_to_int"),
    "len": intrinsic("length"),
    "int": Scalar(DType.INT32, loose=True),
    "float": Scalar(DType.FLOAT32, loose=True),
    "bool": Scalar(DType.BOOL),
    "range": Role.RANGE,
    "tuple": Role.TUPLE,
    "divmod": rewritten("a // b, a % b"),
    **each("sum any all enumerate zip reversed map filter", rewritten("a loop over `range`")),
    **each("list dict set frozenset bytearray sorted", library.ALLOCATES),
    **each("str bytes repr format chr", library.STRING),
    **each("object complex", library.OBJECT),
    "memoryview": library.REFERENCE,
    **each(
        "open input eval exec isinstance type id getattr setattr hasattr",
        Refusal(Problem.UNMARKED_CALL, "`{name}` runs only on the host", "Call it before the launch."),
    ),
}

_TYPING: dict[str, Meaning] = {
    "Literal": Role.LITERAL,
    "Tuple": Role.TUPLE,
    "TypeAlias": Role.TYPE_ALIAS,
    "TypeVar": Role.TYPE_VARIABLE,
    **each("Final Annotated", Role.QUALIFIER),
    "Any": library.ANY,
    "Callable": library.CALLABLE,
    **each("List Dict Set Sequence", library.ALLOCATES),
    **each("Awaitable Coroutine Generator Iterator", library.SUSPENDS),
    **each("Optional Union", Refusal(Problem.BAD_TYPE, "a value in a kernel has one type, so `{name}` cannot be used")),
}

DIALECT = Dialect(
    builtins="builtins",
    meanings={
        **library.lanewise_names(lambda name: name),
        **namespace("math", _MATH),
        **within("builtins", _BUILTINS),
        **within("typing", _TYPING),
        **within("numpy", {**library.DTYPES, **_CONSTANTS}),
        **within("ctypes", each("POINTER pointer byref c_void_p c_char_p", library.REFERENCE)),
    },
    synonyms={"typing_extensions": "typing", "collections.abc": "typing"},
    any_extent="int",
    tensor_example="Tensor[float32, M, N]",
    brackets_dimensions=False,
)
