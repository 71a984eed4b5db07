"""Python's annotations and type parameters, as terms."""

from msgspec.structs import replace
from tree_sitter import Node

from lanewise.core import facts
from lanewise.core.catalogue import Problem
from lanewise.frontends.context import Context, depth_limited
from lanewise.frontends.library import ALLOCATES, Refusal
from lanewise.frontends.python.expressions import numeral
from lanewise.frontends.python.parsing import bare, dotted, identifier
from lanewise.frontends.syntax import parse, parts
from lanewise.frontends.terms import Items, Name, Term, Unusable, union_of
from lanewise.frontends.types import NOT_A_TYPE, choices_of

_BAD_STRING = Refusal(Problem.SYNTAX, "this string does not hold a type")


@depth_limited
def term(context: Context, node: Node) -> Term:
    node = bare(node)
    span, document = context.span(node), context.document
    if path := dotted(document, node):
        return context.type_variable(span, ".".join(path)) or Name(span, path)
    match node.type, parts(node):
        case "generic_type", [name, arguments] if path := dotted(document, name):
            return Name(span, path, tuple(term(context, each) for each in parts(arguments)))
        case "subscript", [_, *arguments] if any(each.type == "slice" for each in arguments):
            help = f"Write it as in {context.names.dialect.tensor_example}."
            return Unusable(span, replace(NOT_A_TYPE, help=help), document.quote(node))
        case "subscript", [name, *arguments] if path := dotted(document, name):
            return Name(span, path, tuple(term(context, each) for each in arguments))
        case "tuple", items:
            return Items(span, tuple(term(context, each) for each in items))
        case "union_type" | "binary_operator", [left, right] if node.children[1].type == "|":
            return union_of(span, term(context, left), term(context, right))
        case "integer", _:
            return numeral(context, node)
        case "string", _:
            quoted = unquoted(context, node)
            return Unusable(span, _BAD_STRING) if quoted is None else term(context, quoted)
        case "call", [name, _] if (path := dotted(document, name)) and isinstance(context.meaning(path), Refusal):
            return Name(span, path)
        case "list", _:
            return Unusable(span, ALLOCATES, document.quote(node))
    return Unusable(span, NOT_A_TYPE, document.quote(node))


def unquoted(context: Context, string: Node) -> Node | None:
    """The expression inside a string annotation."""
    opening, *_, closing = parts(string)
    document = context.document
    content = document.data[opening.end_byte : closing.start_byte]
    start = closing.start_byte - len(content.lstrip())
    root = parse(document, "python", document.on_one_line, range(start, closing.start_byte))
    inside = parts(root)
    return inside[0] if len(inside) == 1 and not root.has_error else None


def declare_type_parameters(context: Context, parameters: Node) -> None:
    """Reads the `[M, T: (float32, float64)]` of a function or an alias."""
    for parameter in map(bare, parts(parameters)):
        name, *bound = map(bare, parts(parameter)) if parameter.type == "constrained_type" else [parameter]
        text = identifier(context.document, name)
        if name.type != "identifier":
            message = "a type parameter stands for one dimension or one dtype"
            context.refuse(Problem.BAD_TYPE, parameter, message, "Name each dimension, as in `[M, N]`.")
        elif text in context.type_parameters:
            context.refuse(Problem.SYNTAX, name, f"there are two type parameters called `{text}`")
        else:
            choices = choices_of(context, term(context, bound[0])) if bound else ()
            context.type_parameters[text] = facts.TypeVariable(context.span(name), text, choices)
