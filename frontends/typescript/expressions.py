"""TypeScript's expressions."""

import re
from itertools import pairwise

from tree_sitter import Node

from lanewise.core import facts
from lanewise.core.catalogue import Problem
from lanewise.core.diagnostics import did_you_mean
from lanewise.core.dtypes import DType
from lanewise.core.source import Span
from lanewise.frontends import library
from lanewise.frontends.context import Context, depth_limited
from lanewise.frontends.library import Refusal, unsupported
from lanewise.frontends.operators import Operand, Operation, regroup, run_of
from lanewise.frontends.references import assignable, call, intrinsic_of, reference, takes_text, text_of
from lanewise.frontends.syntax import field, parts
from lanewise.frontends.types import ascribed
from lanewise.frontends.typescript.annotations import numeral, term
from lanewise.frontends.typescript.parsing import ASSERTIONS, FUNCTIONS, STRINGS, bare, dotted, pieces, unasserted
from lanewise.frontends.typescript.spellings import BINARY, COMPARISONS, RANKS, RESERVED_WORDS, UNARY

_LINKS = ASSERTIONS | {"binary_expression"}
_PLACEHOLDER = re.compile(r"(%[sdf%])")


_UNKNOWN = Refusal(Problem.UNSUPPORTED_SYNTAX, "a kernel cannot use `{name}`")
_NOTHING = Refusal(Problem.OBJECT, "a kernel has no `{name}`", "Use a number such as -1, or a flag.")
_REFUSALS = {
    **dict.fromkeys(FUNCTIONS, Refusal(Problem.CLOSURE, "a function cannot be defined inside a kernel")),
    **dict.fromkeys((*STRINGS, "regex"), library.STRING),
    **dict.fromkeys(("object", "object_pattern", "class", "this", "super"), library.OBJECT),
    **dict.fromkeys(("await_expression", "yield_expression"), library.SUSPENDS),
    **dict.fromkeys(("null", "undefined"), _NOTHING),
    **dict.fromkeys(
        ("assignment_expression", "augmented_assignment_expression", "update_expression"),
        unsupported("`{name}` assigns inside an expression", "Assign in a statement of its own."),
    ),
    **dict.fromkeys(("spread_element", "rest_pattern"), unsupported("a kernel cannot spread", "Write each item out.")),
    "type_assertion": unsupported("it is unclear how much this `<T>` covers", "Write `(x as T)`."),
    "instantiation_expression": unsupported("`{name}` reads as type arguments", "Put the comparison in parentheses."),
    "new_expression": library.ALLOCATES,
    "sequence_expression": unsupported("a kernel has no comma operator", "Write separate statements."),
    "identifier": Refusal(Problem.SYNTAX, "`{name}` is not valid here"),
}
_OPERATOR_REFUSALS = {
    "??": unsupported("a value in a kernel is never missing, so there is no `??`", "Write `t[i]!` or `t.at(i)`."),
    "in": Refusal(Problem.OBJECT, "a kernel has no objects to test with `in`"),
    "instanceof": Refusal(Problem.OBJECT, "a kernel has no objects to test with `instanceof`"),
}


@depth_limited
def expression(context: Context, operand: Operand) -> facts.Expression:
    operand = _grouped(context, operand)
    if isinstance(operand, Operation):
        return _operation(context, operand)
    node, span = operand, context.span(operand)
    match node.type:
        case "identifier" | "shorthand_property_identifier" if (
            name := context.document.text(node)
        ) not in RESERVED_WORDS:
            return _name(context, span, name)
        case "number":
            return numeral(context, node)
        case "true" | "false":
            return facts.Boolean(span, node.type == "true")
        case "member_expression":
            return _member(context, node)
        case "subscript_expression":
            return _subscript(context, node)
        case "call_expression":
            return _call(context, node)
        case "array":
            return facts.Tuple(span, tuple([expression(context, item) for item in _items(context, node)]))
        case "unary_expression" if (operator := field(node, "operator").type) in UNARY:
            value = expression(context, field(node, "argument"))
            if operator == "~" and isinstance(value, facts.Call) and value.intrinsic == "not":
                return library.cast(span, DType.INT32, value.arguments[0])
            if operator == "-" and isinstance(value, facts.Number) and value.text == "0":
                return facts.Number(span, "-0.0")  # only a float has it
            return facts.Call(span, UNARY[operator], (value,))
        case "update_expression" if context.updates is not None and bare(field(node, "argument")).type == "identifier":
            return _updated(context, node, context.updates)
        case "ternary_expression":
            condition = expression(context, parts(node)[0])
            with context.updating(None):
                then, otherwise = [expression(context, part) for part in parts(node)[1:]]
            return facts.Conditional(span, condition, then, otherwise)
        case "type_assertion" if parts(node)[1].type not in _LINKS:  # the grammar reads `<T>a < b` as `<T>(a < b)`
            return _asserted(context, parts(node)[1], parts(parts(node)[0])[0])
    return context.apply(_REFUSALS.get(node.type, _UNKNOWN), node, context.document.quote(node))


def _grouped(context: Context, operand: Operand) -> Operand:
    if isinstance(operand, Node) and (operand := bare(operand)).type in _LINKS:
        return regroup(context.document, operand, _LINKS, RANKS)
    return operand


def asserted_type(context: Context, node: Node) -> Node | None:
    """The `T` of `value as T`."""
    match _grouped(context, node):
        case Operation(operator="as", right=Node() as asserted):
            return asserted
    return None


def _name(context: Context, span: Span, name: str) -> facts.Expression:
    """Types and values have names of their own, so a type parameter hides no constant."""
    if name in context.type_parameters and name in context.names.entries and name not in context.variables:
        return facts.Global(span, (name,))
    return reference(context, span, (name,))


def _items(context: Context, array: Node) -> list[Node]:
    """The items of an array or an array pattern, which must have no holes."""
    children = [child for child in array.children if not child.is_extra]
    for before, comma in pairwise(children):
        if comma.type == "," and before.type in ("[", ","):
            context.refuse(Problem.UNSUPPORTED_SYNTAX, comma, "an item is left out here", "Write every item.")
    return parts(array)


@depth_limited
def target(context: Context, node: Node) -> facts.Expression:
    """The left side of an assignment."""
    node = unasserted(node)
    if node.type == "array_pattern":
        return facts.Tuple(context.span(node), tuple([target(context, item) for item in _items(context, node)]))
    return assignable(context, expression(context, node))


@depth_limited
def printable(context: Context, operand: Operand) -> facts.Expression:
    """An expression in a place that takes a string too. There, `+` with a string on either side joins text."""
    operand = _grouped(context, operand)
    span = context.span(operand)
    if isinstance(operand, Operation) and operand.operator == "+":
        sides = printable(context, operand.left), printable(context, operand.right)
        is_text = any(isinstance(side, facts.Text) for side in sides)
        return text_of(span, sides) if is_text else facts.Call(span, "add", sides)
    if isinstance(operand, Node) and operand.type in STRINGS:
        found = pieces(context.document, operand)
        return text_of(span, [piece if isinstance(piece, str) else printable(context, piece) for piece in found])
    return expression(context, operand)


def binary(span: Span, operator: str, left: facts.Expression, right: facts.Expression) -> facts.Expression:
    if operator == "|":
        for value, other in (left, right), (right, left):
            if isinstance(other, facts.Number) and other.text == "0":
                return library.cast(span, DType.INT32, value)
    return facts.Call(span, BINARY[operator], (left, right))


def _operation(context: Context, operation: Operation) -> facts.Expression:
    span, operator, left = context.span(operation), operation.operator, operation.left
    if operator in ("&&", "||"):
        first, *rest = run_of(operation)
        operands = [expression(context, first)]
        with context.updating(None):
            operands += [expression(context, each) for each in rest]
        return facts.Logical(span, "and" if operator == "&&" else "or", tuple(operands))
    if operator in ("as", "satisfies"):
        return _asserted(context, left, operation.right)
    sides = expression(context, left), expression(context, operation.right)
    if operator == "**" and isinstance(left, Node) and left.type in ("unary_expression", "type_assertion"):
        message = "a unary operator cannot come right before `**`"
        return context.refuse(Problem.SYNTAX, span, message, "Write `(-a) ** b` or `-(a ** b)`.")
    if operator in COMPARISONS:
        return facts.Compare(span, (COMPARISONS[operator],), sides)
    return binary(span, operator, *sides) if operator in BINARY else context.apply(_OPERATOR_REFUSALS[operator], span)


def _asserted(context: Context, value: Operand, asserted: Operand) -> facts.Expression:
    if not isinstance(asserted, Node):
        return expression(context, value)
    if dotted(context.document, asserted) == ("any",):
        context.apply(library.ANY, asserted, "any")
    return ascribed(context, expression(context, value), term(context, asserted))


def update(context: Context, node: Node) -> facts.Assign:
    """`x++` or `--x`, as a statement."""
    span, intrinsic = context.span(node), "add" if field(node, "operator").type == "++" else "sub"
    return facts.Assign(span, (target(context, field(node, "argument")),), facts.Number(span, "1"), intrinsic)


def _updated(context: Context, node: Node, ahead: list[facts.Statement]) -> facts.Expression:
    """The value of `n++` or `++n`. The change is made ahead of the whole expression, which reads a copy."""
    change = update(context, node)
    variable = change.targets[0]
    if not isinstance(variable, facts.Local):
        return variable
    copy = context.temporary(change.span, variable.name)
    save = facts.Assign(change.span, (copy,), variable)
    ahead += (change, save) if node.children[0].type in ("++", "--") else (save, change)
    return copy


def _outer_path(context: Context, node: Node) -> tuple[str, ...] | None:
    """A dotted name, unless it is a member of a variable or of a constant array."""
    path = dotted(context.document, node)
    if path is None or len(path) == 1:
        return path
    is_of_array = path[-1] in ("length", "at", "includes") and context.meaning(path[:-1]) is None
    return None if path[0] in context.variables or is_of_array else path


def _member(context: Context, node: Node) -> facts.Expression:
    if path := _outer_path(context, node):
        return reference(context, context.span(node), path)
    base, member = expression(context, field(node, "object")), context.document.text(field(node, "property"))
    if member in ("shape", "length"):
        return facts.Call(context.span(node), member, (base,))
    if isinstance(base, facts.Invalid):
        return base
    if member in ("at", "set"):
        return context.refuse(Problem.CLOSURE, node, f"`{member}` is a method", f"Call it: `t.{member}(...)`.")
    help = did_you_mean(member, ("shape", "length", "at", "set"))
    if member in ("push", "concat", "slice", "map", "filter"):
        return context.apply(library.ALLOCATES, node, member)
    return context.refuse(Problem.OBJECT, node, f"a kernel's values have no property `{member}`", help)


def _subscript(context: Context, node: Node) -> facts.Expression:
    base, index = expression(context, field(node, "object")), bare(field(node, "index"))
    if index.type != "sequence_expression":
        return facts.Subscript(context.span(node), base, (expression(context, index),))
    name, indices = context.document.quote(field(node, "object")), [context.document.quote(i) for i in parts(index)]
    help = f"Write `{name}[{']['.join(indices)}]` or `{name}.at({', '.join(indices)})`."
    return context.refuse(Problem.COMMA_INDEX, node, "in TypeScript, a comma here drops every index but the last", help)


def method_call(context: Context, node: Node, method: str) -> tuple[Node, list[Node]] | None:
    """The array and the arguments of a call such as `t.at(...)`."""
    if node.type != "call_expression" or (callee := bare(field(node, "function"))).type != "member_expression":
        return None
    if context.document.text(field(callee, "property")) != method or _outer_path(context, callee):
        return None
    return field(callee, "object"), arguments_of(node)


def arguments_of(call: Node) -> list[Node]:
    arguments = field(call, "arguments")
    return parts(arguments) if arguments.type == "arguments" else [arguments]


def element(context: Context, node: Node, array: Node, index: list[Node]) -> facts.Expression:
    if not index:
        return context.refuse(Problem.BAD_INDEX, node, "an index is missing", "Write `t.at(i, j)` or `t.set(i, j, v)`.")
    return facts.Subscript(
        context.span(node), expression(context, array), tuple([expression(context, i) for i in index])
    )


def _call(context: Context, node: Node) -> facts.Expression:
    if found := method_call(context, node, "at"):
        return element(context, node, *found)
    match method_call(context, node, "includes"):
        case array, [sought]:
            options = expression(context, array)
            return facts.Call(context.span(node), "is_among", (expression(context, sought), options))
    if method_call(context, node, "set"):
        return context.refuse(
            Problem.UNSUPPORTED_SYNTAX, node, "`set` gives no value", "Make it a statement of its own."
        )
    span, callee = context.span(node), field(node, "function")
    if field(node, "arguments").type != "arguments":
        return context.apply(library.STRING, node)
    path = _outer_path(context, callee)
    intrinsic = intrinsic_of(context, path) if path else None
    arguments = []
    for position, argument in enumerate(arguments_of(node)):
        arguments.append((printable if takes_text(intrinsic, position) else expression)(context, argument))
    if path:
        return call(
            context, span, context.span(callee), path, _formatted(arguments) if intrinsic == "print" else arguments
        )
    if isinstance(expression(context, callee), facts.Invalid):
        return facts.Invalid(span)
    return context.apply(library.CALLABLE, callee)


def _formatted(arguments: list[facts.Expression]) -> list[facts.Expression]:
    """Fills the placeholders of `console.log("x = %d", x)`."""
    if len(arguments) < 2 or not isinstance(first := arguments[0], facts.Text):
        return arguments
    rest = iter(arguments[1:])
    filled: list[str | facts.Expression] = []
    for part in first.parts:
        if not isinstance(part, str):
            filled.append(part)
            continue
        for position, piece in enumerate(_PLACEHOLDER.split(part)):
            filled.append(piece if position % 2 == 0 else "%" if piece == "%%" else next(rest, piece))
    return [text_of(first.span, filled), *rest]
