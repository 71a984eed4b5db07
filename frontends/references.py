"""Names, calls, numbers and assignment targets, once a language's reader has taken their syntax apart."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import groupby

from tree_sitter import Node

from lanewise.core import facts
from lanewise.core.catalogue import Problem
from lanewise.core.intrinsics import Arity
from lanewise.core.source import Span
from lanewise.frontends.context import Context
from lanewise.frontends.library import CALLABLE, OBJECT, Builtin, Refusal, Role, Scalar, Value
from lanewise.frontends.namespace import Marker

Keywords = tuple[tuple[str, facts.Expression], ...]

# Room for any float64 written out in full, while exact arithmetic on constants stays quick.
_MAX_DIGITS = 1100
_MAX_EXPONENT = 1100

_ONE = Arity(1, 1)
_MESSAGE_POSITIONS = {"assert": 1, "require": 1, "meta": 0}


def reference(context: Context, span: Span, path: tuple[str, ...]) -> facts.Expression:
    """A variable, or a dotted name from outside the function."""
    name = ".".join(path)
    if variable := context.variables.get(name):
        if not variable.declared:
            return context.refuse(Problem.UNSET_VARIABLE, span, f"`{name}` is used before its declaration")
        return facts.Invalid(span) if variable.refused else facts.Local(span, name, variable.slot)
    if name in context.renamed:
        return facts.Global(span, (context.renamed[name],))
    if type_variable := context.type_variable(span, name):
        return type_variable
    match context.meaning(path) or missing_import(context, path):
        case None:
            return context.names.user_name(span, path)
        case Value(text):
            return context.names.presumed(path[0], facts.Number(span, text))
        case Scalar(dtype):
            return facts.ScalarType(span, dtype)
        case Refusal() if context.names.wildcards and path[0] not in context.names.entries:
            return context.names.user_name(span, path)
        case Refusal() as refusal:
            return context.apply(refusal, span, name)
        case Builtin():
            return context.refuse(CALLABLE.problem, span, CALLABLE.message, f"Call it: `{name}(...)`.")
    return context.apply(OBJECT, span, name)


def missing_import(context: Context, path: tuple[str, ...]) -> Refusal | None:
    """The mistake of using one of the library's names without importing it."""
    names, meanings = context.names, context.names.dialect.meanings
    if path[0] in names.entries or names.wildcards:
        return None
    if f"lanewise.{path[0]}" in meanings:
        return Refusal(Problem.UNKNOWN_NAME, f"`{path[0]}` is not defined", f"Import `{path[0]}` from lanewise.")
    if meanings.get(path[0]) is Role.NAMESPACE:
        return Refusal(Problem.UNKNOWN_NAME, f"`{path[0]}` is not defined", f"Import `{path[0]}`.")
    return None


def intrinsic_of(context: Context, path: tuple[str, ...]) -> str | None:
    meaning = context.meaning(path)
    return meaning.intrinsic if isinstance(meaning, Builtin) else None


def takes_text(intrinsic: str | None, position: int) -> bool:
    return intrinsic == "print" or _MESSAGE_POSITIONS.get(intrinsic or "") == position


def takes_list(intrinsic: str | None, position: int) -> bool:
    """Whether the argument is a shape or an atomic's index."""
    return position == 1 and (intrinsic or "").startswith(("local", "shared", "atomic_"))


def call(
    context: Context,
    span: Span,
    callee: Span,
    path: tuple[str, ...],
    arguments: Sequence[facts.Expression],
    keywords: Keywords = (),
) -> facts.Expression:
    """A call of a name."""
    name, meaning = ".".join(path), context.meaning(path)
    if isinstance(meaning, Builtin) and name not in context.type_parameters:
        value = _misfit(context, span, name, meaning.arity, arguments, keywords) or meaning.build(span, *arguments)
        return context.names.presumed(path[0], value)
    if isinstance(meaning, Role):
        return context.refuse(Problem.UNMARKED_CALL, callee, f"`{name}` cannot be called here", _ROLE_HELP.get(meaning))
    match reference(context, callee, path):
        case facts.ScalarType() | facts.TypeVariable() as target:
            value = _misfit(context, span, name, _ONE, arguments, keywords) or facts.Cast(span, target, arguments[0])
            return context.names.presumed(path[0], value) if meaning else value
        case facts.Global() as function:
            context.invokes = True
            return facts.Invoke(span, function, tuple(arguments), keywords)
        case facts.Invalid():
            return facts.Invalid(span)
    return context.refuse(CALLABLE.problem, callee, f"`{name}` is a value, and cannot be called", CALLABLE.help)


_ROLE_HELP = {
    Role.RANGE: "Use it only as in `for i in range(n):`.",
    Role.TENSOR: "Use gpu.local for a private array, or pass a tensor.",
    Role.TUPLE: "Write the items out, as in `(x, y)`.",
    Role.NAMESPACE: "Call one of its members.",
    Role.LOAD: "Load the file at the top level of this one.",
}


def _misfit(
    context: Context, span: Span, name: str, arity: Arity, arguments: Sequence[facts.Expression], keywords: Keywords
) -> facts.Invalid | None:
    least, most = arity
    if keywords:
        keyword = keywords[0][0]
        message = f"`{name}` takes no keyword arguments"
        return context.refuse(Problem.BAD_ARGUMENTS, span, message, f"Remove `{keyword}=`, and pass it by position.")
    if least <= len(arguments) and (most is None or len(arguments) <= most):
        return None
    if any(isinstance(argument, facts.Invalid) for argument in arguments):
        return facts.Invalid(span)
    count = f"{least}" if least == most else f"at least {least}" if most is None else f"{least} to {most}"
    message = f"in a kernel, `{name}` takes {count} argument{'s' * (count != '1')}, not {len(arguments)}"
    return context.refuse(Problem.BAD_ARGUMENTS, span, message)


def number(context: Context, span: Span, literal: str) -> facts.Number | facts.Invalid:
    """A well-formed literal of any base, as decimal text."""
    text = literal.replace("_", "").lower()
    is_prefixed = text.startswith(("0x", "0o", "0b"))
    exponent = "" if is_prefixed else text.partition("e")[2]
    if len(text) > _MAX_DIGITS or abs(int(exponent or 0)) > _MAX_EXPONENT:
        return context.refuse(Problem.BAD_CONSTANT, span, "this number is far outside the range of every type")
    if is_prefixed or text.isdigit():
        text = str(int(text, 0 if is_prefixed else 10))
    return facts.Number(span, text)


def text_of(span: Span, pieces: Iterable[str | facts.Expression]) -> facts.Text:
    """A string of the pieces, with any strings among them spliced in."""
    flat = (part for piece in pieces for part in (piece.parts if isinstance(piece, facts.Text) else [piece]))
    joined: list[str | facts.Expression] = []
    for is_literal, run in groupby(flat, lambda part: isinstance(part, str)):
        same = list(run)
        joined += ["".join(map(str, same))] if is_literal else same
    return facts.Text(span, tuple(part for part in joined if part != ""))


def assignable(context: Context, target: facts.Expression) -> facts.Expression:
    match target:
        case facts.Local(span, name) if context.variables[name].constant:
            message = f"`{name}` is a constant"
            return context.refuse(Problem.BAD_ASSIGNMENT, span, message, "Declare it with `let` instead of `const`.")
        case facts.Local() | facts.Subscript() | facts.Invalid():
            return target
        case facts.Global(span, path):
            message = f"`{'.'.join(path)}` is not a variable of this function"
            help = "Declare a variable here, or write the value to a tensor."
            return context.refuse(Problem.BAD_ASSIGNMENT, span, message, help)
    return context.refuse(Problem.BAD_ASSIGNMENT, target.span, "this cannot be assigned to")


def loop_over(
    context: Context, span: Span, sequence: facts.Expression, item: facts.Expression, body: facts.Body
) -> facts.Body:
    """A loop that assigns each item of a tuple, or each element or row of an array, in turn."""
    where = sequence.span
    items, position = context.temporary(where, "items"), context.temporary(where, "position")
    bounds = facts.Number(where, "0"), facts.Call(where, "length", (items,)), facts.Number(where, "1")
    take = facts.Assign(item.span, (item,), facts.Subscript(where, items, (position,)))
    return facts.Assign(where, (items,), sequence), facts.ForRange(span, position, *bounds, (take, *body))


def constant_binding(context: Context, span: Span, value: facts.Expression) -> facts.Binding:
    """What a top-level name is bound to, given a context that has read nothing but its value."""
    if context.invokes:
        return facts.Opaque(span, "a value that host code computes")
    if context.diagnostics:
        return facts.Opaque(span, f"made by host code ({context.diagnostics[0].message})")
    return facts.Constant(span, value)


def item_binding(span: Span, whole: facts.Expression, position: int) -> facts.Constant:
    """What a top-level name is bound to when a constant is unpacked."""
    if isinstance(whole, facts.Tuple) and position < len(whole.items):
        return facts.Constant(span, whole.items[position])
    return facts.Constant(span, facts.Subscript(span, whole, (facts.Number(span, str(position)),)))


def read_options(
    context: Context, marker: Marker, options: Mapping[str, Node], read: Callable[[Context, Node], facts.Expression]
) -> facts.Expression | None:
    """The block size among a marker's options, of which it is the only one."""
    for name, value in options.items():
        if name != "block" or marker != "kernel":
            help = "Remove it. The only option is a kernel's `block`."
            context.refuse(Problem.BAD_MARKER, value, f"`{marker}` has no option `{name}`", help)
    block = options.get("block") if marker == "kernel" else None
    return read(context, block) if block and block.type not in ("none", "undefined") else None
