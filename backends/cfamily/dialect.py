"""A language of the C family, as data. Every string is a `str.format` template, and the defaults are C's."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from lanewise.backends.simt.numbers import BOOL, FLOATS, I32, I64, INTEGERS, NUMBERS
from lanewise.backends.simt.tables import Operations, conversions, rows
from lanewise.core.dtypes import DType
from lanewise.core.ops import OPS

COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
ARITHMETIC = {"add": "+", "sub": "-", "mul": "*"}
BITWISE = {"and": "&", "or": "|", "xor": "^"}
UNCHECKED = {"quotient": "/", "remainder": "%", **{f"{op}_within": sign for op, sign in ARITHMETIC.items()}}


@dataclass(frozen=True)
class Dialect:
    """Operands are `{0}`, `{1}` and `{2}`. Each is a name or a literal, so a template may repeat it.

    | Template | Its other fields |
    |---|---|
    | `literals` | `value`, or the `bits` and their `low` and `high` words |
    | `patterns` | The same, for what no literal holds: the least integer, and floats that are not normal |
    | `operations` | `type` of the result, `unsigned` of its width, and the operand's `source` |
    | `atomics`, which are statements | `type`, `result`, `element`, `space` |
    | `kernel` | `name`, `threads`, the `shared` arrays if they are `hoisted`, and the `parameters` |
    | | or else those apart, as `pointers` and `values` |
    | `pointer` | `type`, `name`, `number` among the pointers, and the `qualifiers` `access` and `exclusive` |
    | `value`, `unpacked` | `type`, `name` |
    | `shared`, `private` | `type`, `name`, `size`, and the `offset` in bytes |

    A kernel's body starts with its `shared` arrays, unless they are hoisted, and with each parameter `unpacked`.
    One that has barriers may end with a `closing_barrier`.
    `helpers` is source text: each paragraph defines a function, and is printed if it is used.
    """

    suffix: str
    types: Mapping[DType, str]
    operations: Operations
    atomics: Mapping[tuple[str, DType], str]
    places: Mapping[str, str]
    kernel: str
    pointer: str
    shared: str
    barrier: str
    full_barrier: str
    literals: Mapping[DType, str]
    patterns: Mapping[DType, str]
    preamble: str = ""
    unfused: str = ""
    helpers: str = ""
    value: str = "{type} {name}"
    separator: str = ",\n"
    unpacked: str = ""
    unpacked_pointer: str = ""
    access: tuple[str, str] = ("const ", "")
    exclusive: str = ""
    hoisted: bool = False
    closing_barrier: bool = False
    spaces: Mapping[str, str] = field(default_factory=dict)
    private: str = "{type} {name}[{size}];"
    function: str = "static inline {type} {name}({parameters})"
    parameter: str = "{type} {name}"
    constant: str = "const {type} {name} = {0};"
    variable: str = "{type} {name} = {0};"
    forever: str = "for (;;)"
    counted: str = "for ({type} {name} = 0; {name} < {0}; {name}++)"
    unroll: str = "#pragma unroll {0}"
    atomic_type: str = "{type}"
    atomic_read: str = "{element}"
    atomic_write: str = "{element} = {0};"
    uniform_read: str = "{element}"
    shuffles: tuple[str, str] | None = None
    votes: Mapping[str, str] = field(default_factory=dict)


def infix(signs: Mapping[str, str]) -> dict[str, str]:
    return {op: f"{{0}} {sign} {{1}}" for op, sign in signs.items()}


def calls(ops: Iterable[str], name: str = "{}") -> dict[str, str]:
    """Each as a function of much the same name."""
    return {op: f"{name.format(op)}({', '.join(f'{{{n}}}' for n in range(OPS[op].arity))})" for op in ops}


# A signed overflow is undefined in C, so wrapping goes through the unsigned type.
C_OPERATIONS: Operations = {
    **rows(NUMBERS, {**infix(COMPARISONS), **infix(ARITHMETIC)}),
    **rows((*NUMBERS, BOOL), {"select": "{0} ? {1} : {2}"}),
    **rows([BOOL], {**infix({"and": "&&", "or": "||", "xor": "!=", "eq": "==", "ne": "!="}), "not": "!{0}"}),
    **rows(INTEGERS, {**infix(BITWISE | UNCHECKED), "not": "~{0}", "shr_within": "{0} >> {1}"}),
    **rows(INTEGERS, {"min": "{0} < {1} ? {0} : {1}", "max": "{0} > {1} ? {0} : {1}", "shl_within": "{0} << {1}"}),
    **rows(
        (I32, I64),
        {op: f"({{type}})(({{unsigned}}){{0}} {sign} ({{unsigned}}){{1}})" for op, sign in ARITHMETIC.items()},
    ),
    **rows((I32, I64), {"shl_within": "({type})(({unsigned}){0} << {1})"}),
    **rows(FLOATS, {"div": "{0} / {1}", "neg": "-{0}", "abs": "fabs({0})", "round": "rint({0})"}),
    **rows(FLOATS, {"min": "{0} < {1} || {0} != {0} ? {0} : {1}", "max": "{0} > {1} || {0} != {0} ? {0} : {1}"}),
    **rows(FLOATS, {**calls(["floor", "ceil", "trunc", "sqrt", "copysign", "fma"]), "trunc_mod": "fmod({0}, {1})"}),
    **rows(FLOATS, {"isnan": "{0} != {0}", "mul_add": "{0} * {1} + {2}"}),
    **conversions("cast", INTEGERS, NUMBERS, "({type}){0}"),
    **conversions("cast", FLOATS, FLOATS, "({type}){0}"),
    **conversions("truncate", FLOATS, INTEGERS, "({type}){0}"),
}
