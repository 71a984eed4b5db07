"""TypeScript's annotations and type parameters, as terms."""

import re

from tree_sitter import Node

from lanewise.core import facts
from lanewise.core.catalogue import Problem
from lanewise.frontends import library
from lanewise.frontends.context import Context, depth_limited
from lanewise.frontends.references import number
from lanewise.frontends.syntax import field, parts
from lanewise.frontends.terms import Items, Name, Term, Unusable, union_of
from lanewise.frontends.types import NOT_A_TYPE, choices_of
from lanewise.frontends.typescript.parsing import bare, dotted

_LEGACY_OCTAL = re.compile(r"0[\d_]")
_REFUSALS = {
    "object_type": library.OBJECT,
    "function_type": library.CALLABLE,
    "constructor_type": library.CALLABLE,
    "template_literal_type": library.STRING,
}


@depth_limited
def term(context: Context, node: Node) -> Term:
    node = bare(node)
    span, document = context.span(node), context.document
    if path := dotted(document, node):
        return context.type_variable(span, ".".join(path)) or Name(span, path)
    match node.type, parts(node):
        case (("type_annotation" | "readonly_type" | "constraint" | "default_type" | "literal_type"), [inner]):
            return term(context, inner)
        case "required_parameter", [_, inner]:  # a labelled item of a tuple
            return term(context, inner)
        case "type_query", [name] if path := dotted(document, name):
            return Name(span, path) if context.names.meaning(path) else context.names.user_name(span, path)
        case "generic_type", [name, arguments] if path := dotted(document, name):
            return Name(span, path, tuple(term(context, each) for each in parts(arguments)))
        case "array_type", [item]:
            return Name(span, ("Array",), (term(context, item),))
        case "tuple_type", items:
            return Items(span, tuple(term(context, each) for each in items))
        case "union_type", operands:
            return union_of(span, *(term(context, each) for each in operands))
        case "number", _:
            return numeral(context, node)
    return Unusable(span, _REFUSALS.get(node.type, NOT_A_TYPE), document.quote(node))


def numeral(context: Context, node: Node) -> facts.Number | facts.Invalid:
    text = context.document.text(node)
    if _LEGACY_OCTAL.match(text):
        return context.refuse(Problem.SYNTAX, node, "a number cannot begin with 0", "Remove it, or write 0o for octal.")
    return number(context, context.span(node), text.removesuffix("n"))


def declare_type_parameters(context: Context, declaration: Node) -> dict[str, Term]:
    """Reads any `<M extends number>` of a function or an alias, and gives what each parameter is by default."""
    defaults: dict[str, Term] = {}
    parameters = declaration.child_by_field_name("type_parameters")
    for parameter in parts(parameters) if parameters else ():
        span, name = context.span(field(parameter, "name")), context.document.text(field(parameter, "name"))
        bound, default = parameter.child_by_field_name("constraint"), parameter.child_by_field_name("value")
        if name in defaults:
            context.refuse(Problem.SYNTAX, span, f"there are two type parameters called `{name}`")
        defaults[name] = term(context, default) if default else facts.AnyExtent(span)
        choices = choices_of(context, term(context, bound)) if bound else ()
        context.type_parameters[name] = facts.TypeVariable(span, name, choices)
    return defaults
