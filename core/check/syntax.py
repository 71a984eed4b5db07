"""Questions about facts that need no types."""

from collections.abc import Iterable, Iterator

from lanewise.core import facts

Key = tuple[str, int]
"""A variable of one function: its name and slot."""

RESULT: Key = ("", 0)
"""What a function returns is typed and merged as a variable is."""


def key_of(local: facts.Local) -> Key:
    return local.name, local.slot


def statements_in(body: facts.Body, *, into_loops: bool = True) -> Iterator[facts.Statement]:
    """In source order, each before those nested in it."""
    pending = list(reversed(body))
    while pending:
        statement = pending.pop()
        yield statement
        match statement:
            case facts.If():
                pending += reversed([s for _, arm in statement.branches for s in arm] + list(statement.otherwise))
            case facts.ForRange() if into_loops:
                pending += reversed(statement.body)
            case facts.While() if into_loops:
                pending += reversed(statement.body + statement.advance)


def assigned_by(statement: facts.Statement) -> list[Key]:
    if isinstance(statement, facts.Return):
        return [RESULT] if statement.value else []
    if isinstance(statement, facts.ForRange):
        return [key_of(statement.variable)]
    return list(_variables_in(statement.targets)) if isinstance(statement, facts.Assign) else []


def _variables_in(targets: Iterable[facts.Expression]) -> Iterator[Key]:
    for target in targets:
        if isinstance(target, facts.Local):
            yield key_of(target)
        elif isinstance(target, facts.Tuple):
            yield from _variables_in(target.items)


def assigned_in(body: facts.Body) -> list[Key]:
    """Once for each assignment."""
    return [key for statement in statements_in(body) for key in assigned_by(statement)]


def assigned_value(assign: facts.Assign) -> facts.Expression:
    """A compound assignment to a variable is a plain one of this value."""
    if assign.intrinsic is None:
        return assign.value
    return facts.Call(assign.span, assign.intrinsic, (assign.targets[0], assign.value))


def nodes_in(expression: facts.Expression) -> Iterator[facts.Node]:
    pending: list[object] = [expression]
    while pending:
        node = pending.pop()
        if isinstance(node, facts.Node):
            yield node
            pending += (getattr(node, field) for field in node.__struct_fields__)
        elif isinstance(node, tuple):
            pending += node


def variables_read(expression: facts.Expression) -> set[Key]:
    return {key_of(node) for node in nodes_in(expression) if isinstance(node, facts.Local)}


def can_leave(body: facts.Body) -> bool:
    """Whether a loop with this body has a `Break` of its own or a `Return`."""
    breaks = any(isinstance(statement, facts.Break) for statement in statements_in(body, into_loops=False))
    return breaks or any(isinstance(statement, facts.Return) for statement in statements_in(body))
