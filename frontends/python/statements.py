"""Python's statements."""

from collections.abc import Iterator

from tree_sitter import Node

from lanewise.core import facts
from lanewise.core.catalogue import Problem
from lanewise.frontends.context import Context, refused
from lanewise.frontends.library import Refusal, Role
from lanewise.frontends.python.annotations import term
from lanewise.frontends.python.expressions import (
    MATRIX_PRODUCT,
    expression,
    is_range,
    listed,
    printable,
    split_arguments,
    target,
)
from lanewise.frontends.python.parsing import bare, dotted
from lanewise.frontends.python.spellings import BINARY
from lanewise.frontends.python.strings import plain_string
from lanewise.frontends.references import loop_over
from lanewise.frontends.syntax import field, parts, token, walk
from lanewise.frontends.terms import Name
from lanewise.frontends.types import type_of

_Bounds = tuple[facts.Expression, facts.Expression, facts.Expression]

_NESTED_FUNCTION = Refusal(Problem.CLOSURE, "a function cannot be defined inside a kernel or a device function")
_TOP_LEVEL = "Move it to the top level of the file."
_REFUSALS = {
    "function_definition": _NESTED_FUNCTION,
    "decorated_definition": _NESTED_FUNCTION,
    "class_definition": Refusal(Problem.OBJECT, "a kernel cannot define a class"),
    "raise_statement": Refusal(Problem.EXCEPTION, "a kernel cannot `raise`", 'Write `assert condition, "message"`.'),
    "try_statement": Refusal(Problem.EXCEPTION, "a kernel has no exceptions to catch", "Test for the case with `if`."),
    "with_statement": Refusal(Problem.OBJECT, "a kernel cannot use `with`", "Keep the body and remove the `with`."),
    "match_statement": Refusal(Problem.UNSUPPORTED_SYNTAX, "a kernel cannot use `match`", "Write `if` and `elif`."),
    "delete_statement": Refusal(Problem.UNSUPPORTED_SYNTAX, "a kernel cannot use `del`", "Remove it."),
    **dict.fromkeys(
        ("global_statement", "nonlocal_statement"),
        Refusal(Problem.CLOSURE, "a kernel cannot change a variable outside it", "Write the value to a tensor."),
    ),
    **dict.fromkeys(
        ("import_statement", "import_from_statement", "future_import_statement"),
        Refusal(Problem.UNSUPPORTED_SYNTAX, "an import cannot be inside a kernel", _TOP_LEVEL),
    ),
    "type_alias_statement": Refusal(Problem.UNSUPPORTED_SYNTAX, "a type alias cannot be inside a kernel", _TOP_LEVEL),
    "print_statement": Refusal(Problem.SYNTAX, "`print` needs parentheses", "Write `print(...)`."),
}
_RANGE_HELP = {
    "reversed": "Count down, as in `range(n - 1, -1, -1)`.",
    "enumerate": "Write `for i in range(len(t)):` and read `t[i]`.",
    "zip": "Write `for i in range(len(a)):` and read `a[i]` and `b[i]`.",
}


def block(context: Context, node: Node) -> facts.Body:
    return context.nested(node, lambda: tuple([each for child in parts(node) for each in _statement(context, child)]))


def _statement(context: Context, node: Node) -> Iterator[facts.Statement]:
    node = bare(node)
    span = context.span(node)
    match node.type:
        case "pass_statement" | "ellipsis":
            pass
        case "string" | "concatenated_string" if plain_string(context.document, node) is not None:
            pass
        case "assignment":
            yield from _assignment(context, node)
        case "augmented_assignment":
            yield _compound_assignment(context, node)
        case "if_statement":
            yield _if(context, node)
        case "for_statement" | "while_statement":
            yield from _loop(context, node)
        case "break_statement" | "continue_statement":
            yield context.jump(node, node.children[0].type)
        case "return_statement":
            values = [expression(context, value) for value in parts(node) if bare(value).type != "none"]
            yield facts.Return(span, *values)
        case "assert_statement":
            condition, *messages = parts(node)
            if len(messages) > 1:
                context.refuse(Problem.SYNTAX, messages[1], "`assert` takes a condition and at most one message")
            arguments = expression(context, condition), *[printable(context, each) for each in messages[:1]]
            yield facts.Evaluate(span, facts.Call(span, "assert", arguments))
        case kind if kind in _REFUSALS:
            yield from _refuse(context, node)
        case _:
            yield facts.Evaluate(span, expression(context, node))


def _refuse(context: Context, node: Node) -> Iterator[facts.Statement]:
    """The blocks of a refused statement are still read, so that one run reports what is wrong in them too."""
    inner = [each for each in walk(node, lambda each: each.type.endswith("_clause")) if each.type == "block"]
    heading = context.document.between(node.start_byte, node.children[0].end_byte)
    yield refused(context.apply(_REFUSALS[node.type], heading if inner else node))
    if node.type == "match_statement":
        inner = [field(case, "consequence") for case in parts(inner[0])]
    for body in inner if node.type.endswith("_statement") else ():
        yield facts.If(heading, ((facts.Invalid(heading), block(context, body)),))


def _assignment(context: Context, node: Node) -> Iterator[facts.Statement]:
    places, value = [field(node, "left")], node.child_by_field_name("right")
    while value is not None and value.type == "assignment" and value.child_by_field_name("type") is None:
        places.append(field(value, "left"))
        value = value.child_by_field_name("right")
    targets = tuple([target(context, place) for place in places])
    if annotation := node.child_by_field_name("type"):
        written = term(context, annotation)
        if len(targets) > 1 or not isinstance(targets[0], facts.Local):
            context.refuse(Problem.SYNTAX, node, "only a single variable can be annotated")
        elif not (
            isinstance(written, Name) and not written.arguments and context.meaning(written.path) is Role.QUALIFIER
        ):
            yield facts.Declare(context.span(node), targets[0], type_of(context, written))
    if value is not None:
        yield facts.Assign(context.span(node), targets, expression(context, value))


def _compound_assignment(context: Context, node: Node) -> facts.Statement:
    place, value = target(context, field(node, "left")), expression(context, field(node, "right"))
    intrinsic = BINARY.get(field(node, "operator").type.removesuffix("="))
    if intrinsic is None:
        return refused(context.apply(MATRIX_PRODUCT, node))
    if isinstance(place, facts.Tuple):
        return refused(context.refuse(Problem.SYNTAX, node, "a compound assignment has one target"))
    return facts.Assign(context.span(node), (place,), value, intrinsic)


def _if(context: Context, node: Node) -> facts.If:
    branches = []
    otherwise: facts.Body = ()
    for clause in [node, *node.children_by_field_name("alternative")]:
        if clause.type == "else_clause":
            otherwise = block(context, field(clause, "body"))
        else:
            condition = expression(context, field(clause, "condition"))
            branches.append((condition, block(context, field(clause, "consequence"))))
    return facts.If(context.span(node), tuple(branches), otherwise)


def _loop(context: Context, node: Node) -> Iterator[facts.Statement]:
    span = context.span(node)
    if keyword := token(node, "async"):
        context.refuse(Problem.ASYNC, keyword, "a kernel cannot use `async for`")
    if node.type == "while_statement":
        condition = expression(context, field(node, "condition"))
        with context.in_loop():
            yield facts.While(span, condition, block(context, field(node, "body")))
    else:
        yield from _for(context, node)
    if clause := node.child_by_field_name("alternative"):
        help = "Set a flag before the `break`, and test it after the loop."
        invalid = context.refuse(Problem.UNSUPPORTED_SYNTAX, clause.children[0], "a loop cannot have an `else`", help)
        yield facts.If(span, ((invalid, block(context, field(clause, "body"))),))


def _for(context: Context, node: Node) -> Iterator[facts.Statement]:
    span, variable = context.span(node), target(context, field(node, "left"))
    source = _source(context, bare(field(node, "right")))
    with context.in_loop():
        body = block(context, field(node, "body"))
    if not isinstance(source, tuple):
        yield from loop_over(context, span, source, variable, body)
    elif isinstance(variable, facts.Local):
        yield facts.ForRange(span, variable, *source, body)
    else:
        invalid = context.refuse(Problem.BAD_ASSIGNMENT, variable.span, "a loop over `range` sets one variable")
        yield from loop_over(context, span, invalid, variable, body)


def _source(context: Context, node: Node) -> _Bounds | facts.Expression:
    """What a `for` loops over."""
    if is_range(context, node):
        return _range(context, node)
    path = dotted(context.document, field(node, "function")) if node.type == "call" else None
    if path and path[-1] in _RANGE_HELP and context.meaning(path):
        message = f"a `for` in a kernel cannot use `{path[-1]}`"
        return context.refuse(Problem.UNSUPPORTED_SYNTAX, node, message, _RANGE_HELP[path[-1]])
    return listed(context, node)


def _range(context: Context, node: Node) -> _Bounds | facts.Invalid:
    span = context.span(node)
    positional, named = split_arguments(context, node)
    match [expression(context, each) for each in positional], bool(named):
        case [stop], False:
            return facts.Number(span, "0"), stop, facts.Number(span, "1")
        case [start, stop], False:
            return start, stop, facts.Number(span, "1")
        case [start, stop, step], False:
            return start, stop, step
    return context.refuse(Problem.BAD_ARGUMENTS, node, "`range` takes 1 to 3 positional arguments")
