"""TypeScript evaluates `t[index] = value` from left to right, while `facts.Assign` evaluates the value first."""

from collections.abc import Callable, Iterator

from msgspec.structs import astuple, replace

from lanewise.core import facts
from lanewise.core.source import Span


def indices_first(statement: facts.Statement, temporary: Callable[[Span], facts.Local]) -> list[facts.Statement]:
    """Moves indices into variables ahead of an assignment, but only where the order could show."""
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
        variable = temporary(index.span)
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


def _nodes(root: object) -> Iterator[facts.Node]:
    pending = [root]
    while pending:
        item = pending.pop()
        if isinstance(item, facts.Node):
            yield item
            pending += astuple(item)
        elif isinstance(item, tuple):
            pending += item


def _may_write(root: object) -> bool:
    return any(
        isinstance(node, facts.Invoke) or (isinstance(node, facts.Call) and node.intrinsic.startswith("atomic_"))
        for node in _nodes(root)
    )


def _touches(root: object) -> bool:
    """Whether memory may be read or written. An item of a `shape` is not in memory."""
    loads = (isinstance(node, facts.Subscript) and not isinstance(node.base, facts.Call) for node in _nodes(root))
    return any(loads) or _may_write(root)
