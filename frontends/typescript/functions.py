"""A marked TypeScript function."""

from collections.abc import Iterator, Mapping

from tree_sitter import Node

from lanewise.core import facts
from lanewise.core.catalogue import Problem
from lanewise.core.source import Span
from lanewise.frontends.context import Context, Variable
from lanewise.frontends.namespace import Marker, Namespace
from lanewise.frontends.references import read_options
from lanewise.frontends.syntax import field, parts, token
from lanewise.frontends.types import type_of
from lanewise.frontends.typescript.annotations import declare_type_parameters, term
from lanewise.frontends.typescript.expressions import expression
from lanewise.frontends.typescript.parsing import bare, leaves_of
from lanewise.frontends.typescript.statements import BodyReader


def read_function(
    names: Namespace, node: Node, span: Span, marker: Marker, options: Mapping[str, Node], name: str
) -> facts.Function:
    context = Context(names)
    if suspension := token(node, "async") or token(node, "*"):
        what = "`async`" if suspension.type == "async" else "a generator"
        context.refuse(Problem.ASYNC, suspension, f"`{name}` cannot be {what}", f"Remove the `{suspension.type}`.")
    block_size = read_options(context, marker, options, expression)
    declare_type_parameters(context, node)
    parameters = tuple(_parameters(context, node))
    annotation = None if suspension else node.child_by_field_name("return_type")
    is_void = annotation is None or context.document.text(bare(parts(annotation)[0])) in ("void", "undefined")
    returns = None if annotation is None or is_void else type_of(context, term(context, annotation))
    if node.type == "function_expression" and (own_name := node.child_by_field_name("name")):
        context.renamed[context.document.text(own_name)] = name
    reader = BodyReader(context, (each.name for each in parameters), is_kernel=marker == "kernel")
    body = reader.read(field(node, "body"))
    return facts.Function(span, name, marker, parameters, body, returns, block_size, tuple(context.diagnostics))


def _parameters(context: Context, function: Node) -> Iterator[facts.Parameter]:
    if only := function.child_by_field_name("parameter"):
        yield facts.Parameter(context.span(only), context.document.text(only), None)
        return
    for parameter in parts(field(function, "parameters")):
        pattern = field(parameter, "pattern")
        span, name = context.span(pattern), context.document.text(pattern)
        if name in context.variables:
            context.refuse(Problem.SYNTAX, pattern, f"there are two parameters called `{name}`")
        elif pattern.type != "identifier" or parameter.type == "optional_parameter":
            message = f"`{context.document.quote(parameter)}` is not a plain parameter"
            context.refuse(Problem.BAD_PARAMETER, parameter, message)
            for leaf in leaves_of(pattern):
                yield facts.Parameter(span, context.document.text(leaf), facts.Invalid(span))
        else:
            annotation, default = parameter.child_by_field_name("type"), parameter.child_by_field_name("value")
            declared = annotation and type_of(context, term(context, annotation))
            yield facts.Parameter(span, name, declared, default and expression(context, default))
        context.variables[name] = Variable()
