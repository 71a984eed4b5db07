"""Python's expressions."""

import keyword
import re

from tree_sitter import Node

from lanewise.core import facts
from lanewise.core.catalogue import Problem
from lanewise.core.diagnostics import did_you_mean
from lanewise.frontends import library
from lanewise.frontends.context import Context, depth_limited
from lanewise.frontends.library import Refusal, Role, Scalar, unsupported
from lanewise.frontends.operators import Operand, Operation, regroup, run_of
from lanewise.frontends.python.parsing import SEQUENCES, bare, dotted, identifier
from lanewise.frontends.python.spellings import BINARY, COMPARISONS, RANKS, UNARY
from lanewise.frontends.python.strings import STRINGS, pieces, plain_string
from lanewise.frontends.references import (
    Keywords,
    assignable,
    call,
    intrinsic_of,
    number,
    reference,
    takes_list,
    takes_text,
    text_of,
)
from lanewise.frontends.syntax import field, parts, token

_LINKS = frozenset({"binary_operator", "boolean_operator"})
_NUMERAL = re.compile(
    r"0[xob]_?[\da-f]+(_[\da-f]+)*|0+(_0+)*|[1-9]\d*(_\d+)*|(?=.*[.e])(\d+(_\d+)*)?(\.(\d+(_\d+)*)?)?(e[-+]?\d+(_\d+)*)?",
    re.IGNORECASE,
)
_SPECIAL_FLOAT = re.compile(r"\s*([-+]?)(inf|nan)(?:(?<=inf)inity)?\s*", re.IGNORECASE | re.ASCII)


_UNPACKING = unsupported("a kernel cannot unpack with `*`", "Write each item out.")
_INVALID = Refusal(Problem.SYNTAX, "`{name}` is not valid here")
MATRIX_PRODUCT = unsupported("a kernel works on elements, so it has no `@`", "Sum the products in a loop.")
_REFUSALS = {
    "list": Refusal(Problem.ALLOCATION, "a list needs allocated memory", "Use a tuple, or gpu.local for an array."),
    **dict.fromkeys(
        ("list_comprehension", "set_comprehension", "dictionary_comprehension", "generator_expression"),
        Refusal(Problem.ALLOCATION, "a comprehension needs allocated memory", "Write a loop over `range`."),
    ),
    **dict.fromkeys(("set", "dictionary"), library.ALLOCATES),
    **dict.fromkeys(STRINGS, library.STRING),
    **dict.fromkeys(("await", "yield"), library.SUSPENDS),
    **dict.fromkeys(("list_splat", "dictionary_splat", "list_splat_pattern", "parenthesized_list_splat"), _UNPACKING),
    "lambda": Refusal(Problem.CLOSURE, "a kernel cannot make a `lambda`"),
    "none": Refusal(Problem.OBJECT, "a kernel has no `None`", "Use a number such as -1, or a flag."),
    "slice": unsupported("a kernel cannot slice", "Index single elements, or take a row with `t[i]`."),
    "ellipsis": unsupported("`...` is not a value in a kernel", "Give one index for each dimension."),
    "named_expression": unsupported("a kernel cannot assign with `:=`", "Assign in a statement of its own."),
}
_COMPARISON_REFUSALS = {
    **dict.fromkeys(("is", "is not"), unsupported("a kernel's values have no identity", "Use `==` or `!=`.")),
    **dict.fromkeys(("in", "not in"), unsupported("`in` cannot be part of a chain", "Join the tests with `and`.")),
    "<>": Refusal(Problem.SYNTAX, "`<>` is not an operator", "Write `!=`."),
}
_MEMBER_HELP = {
    "dtype": "Name the dtype, or its type parameter.",
    "T": "Swap the indices.",
    "length": "Write `len(t)`.",
    **dict.fromkeys(("sum", "mean", "min", "max", "dot"), "Write a loop over the elements."),
}


@depth_limited
def expression(context: Context, operand: Operand) -> facts.Expression:
    if isinstance(operand, Node) and (operand := bare(operand)).type in _LINKS:
        operand = regroup(context.document, operand, _LINKS, RANKS)
    if isinstance(operand, Operation):
        return _operation(context, operand)
    node, span = operand, context.span(operand)
    match node.type:
        case "identifier" if not keyword.iskeyword(name := identifier(context.document, node)):
            return reference(context, span, (name,))
        case "integer" | "float":
            return numeral(context, node)
        case "true" | "false":
            return facts.Boolean(span, node.type == "true")
        case "attribute":
            return _attribute(context, node)
        case "subscript":
            base, *index = parts(node)
            if len(index) == 1 and token(node, ",") is None and bare(index[0]).type == "tuple":
                index = parts(bare(index[0]))
            return facts.Subscript(span, expression(context, base), tuple([expression(context, i) for i in index]))
        case "call":
            return _call(context, node)
        case "tuple" | "expression_list" | "tuple_expression":
            return facts.Tuple(span, tuple([expression(context, item) for item in parts(node)]))
        case "unary_operator":
            if context.document.text(field(node, "operator")) == "*":  # which `lay_out` gave the parser as a sign
                return context.apply(_UNPACKING, node)
            operator = UNARY[field(node, "operator").type]
            return facts.Call(span, operator, (expression(context, field(node, "argument")),))
        case "not_operator":
            return facts.Call(span, "logical_not", (expression(context, field(node, "argument")),))
        case "comparison_operator":
            return _comparison(context, node)
        case "conditional_expression":
            then, condition, otherwise = [expression(context, part) for part in parts(node)]
            return facts.Conditional(span, condition, then, otherwise)
    return context.apply(_REFUSALS.get(node.type, _INVALID), node, context.document.quote(node))


def numeral(context: Context, node: Node) -> facts.Number | facts.Invalid:
    text = context.document.text(node)
    if text[-1] in "jJ":
        help = "Keep the real and imaginary parts in two variables."
        return context.refuse(Problem.OBJECT, node, "a kernel has no complex numbers", help)
    if not _NUMERAL.fullmatch(text):
        return context.refuse(Problem.SYNTAX, node, f"`{context.document.quote(node)}` is not a valid number")
    return number(context, context.span(node), text)


@depth_limited
def target(context: Context, node: Node) -> facts.Expression:
    """The left side of an assignment."""
    node = bare(node)
    if node.type in SEQUENCES:
        return facts.Tuple(context.span(node), tuple([target(context, item) for item in parts(node)]))
    return assignable(context, expression(context, node))


def printable(context: Context, node: Node) -> facts.Expression:
    """An expression in a place that takes a string too."""
    return _text(context, bare(node)) if bare(node).type in STRINGS else expression(context, node)


@depth_limited
def _text(context: Context, node: Node) -> facts.Expression:
    found: list[str | facts.Expression] = []
    for piece in pieces(context.document, node):
        if isinstance(piece, str):
            found.append(piece)
            continue
        if specifier := piece.child_by_field_name("format_specifier"):
            message = "a kernel prints numbers in one format"
            context.refuse(Problem.STRING, specifier, message, f"Remove `{context.document.quote(specifier)}`.")
        if (equals := token(piece, "=")) and equals.next_sibling:
            found.append(context.document.data[piece.start_byte + 1 : equals.next_sibling.start_byte].decode())
        found.append(printable(context, field(piece, "expression")))
    return text_of(context.span(node), found)


@depth_limited
def listed(context: Context, node: Node) -> facts.Expression:
    """An expression in a place where a list is as good as a tuple."""
    if bare(node).type in SEQUENCES:
        return facts.Tuple(context.span(node), tuple([listed(context, item) for item in parts(bare(node))]))
    return expression(context, node)


def _operation(context: Context, operation: Operation) -> facts.Expression:
    span, operator = context.span(operation), operation.operator
    if operator in ("and", "or"):
        operands = tuple([expression(context, each) for each in run_of(operation)])
        return facts.Logical(span, "and" if operator == "and" else "or", operands)
    sides = expression(context, operation.left), expression(context, operation.right)
    return facts.Call(span, BINARY[operator], sides) if operator in BINARY else context.apply(MATRIX_PRODUCT, span)


def _comparison(context: Context, node: Node) -> facts.Expression:
    operators = [each.type for each in node.children_by_field_name("operators")]
    if operators in (["in"], ["not in"]):
        found = _membership(context, node)
        return found if operators == ["in"] else facts.Call(found.span, "logical_not", (found,))
    if unusable := [operator for operator in operators if operator not in COMPARISONS]:
        return context.apply(_COMPARISON_REFUSALS[unusable[0]], node)
    operands = tuple([expression(context, operand) for operand in parts(node)])
    return facts.Compare(context.span(node), tuple(COMPARISONS[operator] for operator in operators), operands)


def _membership(context: Context, node: Node) -> facts.Expression:
    span, (left, right) = context.span(node), map(bare, parts(node))
    value = expression(context, left)
    if is_range(context, right):
        help = "Write `start <= x < stop`."
        return context.refuse(Problem.UNSUPPORTED_SYNTAX, node, "a kernel cannot search a `range`", help)
    if right.type == "set":
        options: facts.Expression = facts.Tuple(span, tuple([expression(context, item) for item in parts(right)]))
    else:
        options = listed(context, right)
    return facts.Call(span, "is_among", (value, options))


def is_range(context: Context, node: Node) -> bool:
    path = dotted(context.document, field(node, "function")) if node.type == "call" else None
    return path is not None and context.meaning(path) is Role.RANGE


def _outer_path(context: Context, node: Node) -> tuple[str, ...] | None:
    """A dotted name, unless it is a member of a variable."""
    path = dotted(context.document, node)
    return None if path is None or (len(path) > 1 and path[0] in context.variables) else path


def _attribute(context: Context, node: Node) -> facts.Expression:
    if path := _outer_path(context, node):
        return reference(context, context.span(node), path)
    base = expression(context, field(node, "object"))
    member = identifier(context.document, field(node, "attribute"))
    span = context.span(node)
    if member in ("shape", "size"):
        return facts.Call(span, member, (base,))
    if member == "ndim":
        return facts.Call(span, "length", (facts.Call(span, "shape", (base,)),))
    if isinstance(base, facts.Invalid):
        return base
    help = _MEMBER_HELP.get(member) or did_you_mean(member, ("shape", "size", "ndim"))
    return context.refuse(Problem.OBJECT, node, f"a kernel's values have no attribute `{member}`", help)


def _call(context: Context, node: Node) -> facts.Expression:
    span, callee = context.span(node), field(node, "function")
    path = _outer_path(context, callee)
    positional, named = split_arguments(context, node)
    if path and not named and (special := _special_float(context, node, path, positional)):
        return special
    intrinsic = intrinsic_of(context, path) if path else None
    arguments = []
    for position, argument in enumerate(positional):
        read = (
            printable if takes_text(intrinsic, position) else listed if takes_list(intrinsic, position) else expression
        )
        arguments.append(read(context, argument))
    if intrinsic == "print":
        return _print(context, node, arguments, named)
    keywords: Keywords = tuple([(name, expression(context, value)) for name, value in named.items()])
    if path:
        return call(context, span, context.span(callee), path, arguments, keywords)
    if isinstance(expression(context, callee), facts.Invalid):
        return facts.Invalid(span)
    return context.apply(library.CALLABLE, callee)


def split_arguments(context: Context, call: Node) -> tuple[list[Node], dict[str, Node]]:
    """A call's positional and keyword arguments."""
    arguments = field(call, "arguments")
    positional: list[Node] = []
    named: dict[str, Node] = {}
    for argument in parts(arguments) if arguments.type == "argument_list" else [arguments]:
        if argument.type != "keyword_argument":
            if named and argument.type not in ("list_splat", "dictionary_splat"):
                context.refuse(Problem.SYNTAX, argument, "a positional argument follows a keyword argument")
            positional.append(argument)
        elif (name := identifier(context.document, field(argument, "name"))) in named:
            context.refuse(Problem.SYNTAX, argument, f"the argument `{name}` is given twice")
        else:
            named[name] = field(argument, "value")
    return positional, named


def _special_float(
    context: Context, node: Node, path: tuple[str, ...], arguments: list[Node]
) -> facts.Expression | None:
    """`float("inf")` and its like."""
    meaning, span = context.meaning(path), context.span(node)
    if not (isinstance(meaning, Scalar) and meaning.dtype.is_float and len(arguments) == 1):
        return None
    match = _SPECIAL_FLOAT.fullmatch(plain_string(context.document, bare(arguments[0])) or "")
    if match is None:
        return None
    value = facts.Number(span, "-inf" if match[1] + match[2].lower() == "-inf" else match[2].lower())
    return value if meaning.loose else library.cast(span, meaning.dtype, value)


def _print(context: Context, node: Node, arguments: list[facts.Expression], named: dict[str, Node]) -> facts.Expression:
    span = context.span(node)
    for name, value in named.items():
        text = plain_string(context.document, bare(value))
        if name == "sep" and text is not None:
            arguments = [text_of(span, [piece for each in arguments for piece in (text, each)][1:])]
        elif name != "flush" and (name, text) != ("end", "\n"):
            message = "in a kernel, `print` writes one whole line, and takes only a literal `sep`"
            context.refuse(Problem.BAD_ARGUMENTS, value, message, f"Remove `{name}=`.")
    return facts.Call(span, "print", tuple(arguments))
