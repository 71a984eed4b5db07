"""A marked Python function."""

from collections.abc import Iterator, Mapping, Sequence

from tree_sitter import Node

from lanewise.core import facts
from lanewise.core.catalogue import Problem
from lanewise.frontends.context import Context, Variable
from lanewise.frontends.namespace import Marker, Namespace
from lanewise.frontends.python.annotations import declare_type_parameters, term
from lanewise.frontends.python.expressions import expression, listed
from lanewise.frontends.python.parsing import bare, binders, bound_by, identifier
from lanewise.frontends.python.statements import block
from lanewise.frontends.python.strings import plain_string
from lanewise.frontends.references import read_options
from lanewise.frontends.syntax import field, parts, token
from lanewise.frontends.types import type_of

_ASSIGNMENTS = ("assignment", "augmented_assignment", "for_statement")


def read_function(
    names: Namespace, node: Node, marker: Marker, options: Mapping[str, Node], decorators: Sequence[Node], name: str
) -> facts.Function:
    """`decorators` are those that lie between the marker and the function."""
    context = Context(names)
    for decorator in decorators:
        message = "this decorator would change the function before it is compiled"
        context.refuse(Problem.BAD_MARKER, decorator, message, f"Remove it, or put it above `@{marker}`.")
    if keyword := token(node, "async"):
        context.refuse(Problem.ASYNC, keyword, f"`{name}` cannot be `async`", "Write a plain `def`.")
    block_size = read_options(context, marker, options, listed)
    if type_parameters := node.child_by_field_name("type_parameters"):
        declare_type_parameters(context, type_parameters)
    parameters = tuple(_parameters(context, field(node, "parameters")))
    returns = _return_type(context, node.child_by_field_name("return_type"))
    _declare_variables(context, parameters, field(node, "body"))
    body = block(context, field(node, "body"))
    span = context.span(field(node, "name"))
    return facts.Function(span, name, marker, parameters, body, returns, block_size, tuple(context.diagnostics))


def _parameters(context: Context, node: Node) -> Iterator[facts.Parameter]:
    seen = set()
    needs_default = is_keyword_only = False
    for parameter in parts(node):
        if parameter.type.endswith("_separator"):
            is_keyword_only |= parameter.type == "keyword_separator"
            continue
        pattern = parameter if parameter.type.endswith(("identifier", "_pattern")) else parts(parameter)[0]
        annotation, default = parameter.child_by_field_name("type"), parameter.child_by_field_name("value")
        span, name = context.span(pattern), identifier(context.document, pattern)
        if pattern.type != "identifier":
            context.refuse(Problem.BAD_PARAMETER, pattern, f"`{context.document.quote(pattern)}` is not one parameter")
            yield facts.Parameter(span, name.lstrip("* "), facts.Invalid(span))
        elif name in seen:
            context.refuse(Problem.SYNTAX, pattern, f"there are two parameters called `{name}`")
        else:
            if needs_default and default is None and not is_keyword_only:
                context.refuse(Problem.SYNTAX, pattern, f"`{name}` needs a default, since an earlier parameter has one")
            needs_default |= default is not None
            seen.add(name)
            declared = annotation and type_of(context, term(context, annotation))
            yield facts.Parameter(span, name, declared, default and expression(context, default))


def _return_type(context: Context, node: Node | None) -> facts.Type | None:
    if node is None or bare(node).type == "none" or plain_string(context.document, bare(node)) == "None":
        return None
    return type_of(context, term(context, node))


def _declare_variables(context: Context, parameters: Sequence[facts.Parameter], body: Node) -> None:
    """A name that is bound anywhere in a function is its variable throughout."""
    for binder in binders(body):
        for node in bound_by(binder):
            variable = context.variables.setdefault(identifier(context.document, node), Variable())
            variable.refused |= binder.type not in _ASSIGNMENTS
    for parameter in parameters:
        context.variables[parameter.name] = Variable()
