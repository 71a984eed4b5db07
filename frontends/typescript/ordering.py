"""The order of evaluation, where the facts cannot say it as TypeScript does."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import TypeVar

from msgspec.structs import replace

from lanewise.core import facts
from lanewise.core.catalogue import Problem
from lanewise.frontends.context import Context

Read = TypeVar("Read", bound=facts.Node)


def indices_first(context: Context, statement: facts.Statement) -> list[facts.Statement]:
    """`t[index] = value` is evaluated from left to right, while `facts.Assign` evaluates the value first.

    This moves indices into variables ahead of an assignment, but only where the order could show.
    """
    if not isinstance(statement, facts.Assign) or statement.intrinsic:
        return [statement]
    indices = tuple(each for target in statement.targets for each in _indices(target))
    value = statement.value
    if not ((_touches(indices) and _may_write(value)) or (_may_write(indices) and _touches(value))):
        return [statement]
    ahead: list[facts.Statement] = []

    def hoisted(index: facts.Expression) -> facts.Expression:
        if not _touches(index):
            return index
        variable = context.temporary(index.span, "index")
        ahead.append(facts.Assign(index.span, (variable,), index))
        return variable

    def settled(target: facts.Expression) -> facts.Expression:
        if not isinstance(target, facts.Subscript):
            return target
        return replace(target, base=settled(target.base), index=tuple(map(hoisted, target.index)))

    assignment = replace(statement, targets=tuple(map(settled, statement.targets)))
    return [*ahead, assignment]


def _indices(target: facts.Expression) -> Iterator[facts.Expression]:
    while isinstance(target, facts.Subscript):
        yield from target.index
        target = target.base


def _may_write(root: facts.Node | tuple[facts.Node, ...]) -> bool:
    return any(
        isinstance(node, facts.Invoke) or (isinstance(node, facts.Call) and node.intrinsic.startswith("atomic_"))
        for node in facts.nodes_in(root)
    )


def _touches(root: facts.Node | tuple[facts.Node, ...]) -> bool:
    """Whether memory may be read or written. An item of a `shape` is not in memory; a reduced array is."""
    loads = (
        isinstance(node, facts.Subscript) and not isinstance(node.base, facts.Call) for node in facts.nodes_in(root)
    )
    reductions = (isinstance(node, facts.Call) and "_reduce_" in node.intrinsic for node in facts.nodes_in(root))
    return any(loads) or any(reductions) or _may_write(root)


def with_updates(context: Context, read: Callable[[], Read]) -> tuple[list[facts.Statement], Read]:
    """Reads something in which `n++` may be a value, and gives the statements that must run ahead of it.

    They run early, so nothing else in it may use a variable that they change.
    """
    ahead: list[facts.Statement] = []
    with context.updating(ahead):
        result = read()
    changed = [each.targets[0] for each in ahead if isinstance(each, facts.Assign) and each.intrinsic]
    nodes = facts.nodes_in((result, *changed)) if changed else ()
    uses = Counter((node.name, node.slot) for node in nodes if isinstance(node, facts.Local))
    for variable in changed:
        if isinstance(variable, facts.Local) and uses.pop((variable.name, variable.slot), 0) > 1:
            message = f"`{variable.name}` is changed here, and is used again in the same statement"
            context.refuse(Problem.UNSUPPORTED_SYNTAX, variable.span, message, "Change it in a statement of its own.")
    return ahead, result
