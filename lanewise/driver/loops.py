"""Which names vary from one pass to the next of a loop that makes kernels.

A changed constant and a loop variable look the same at run time, so the two are told apart by the host's source.
"""

import ast
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


class Place(NamedTuple):
    """A line that was running when a function was defined, and all the lines of its file."""

    lines: Sequence[str]
    number: int


def loop_variables(places: Iterable[Place]) -> set[str]:
    return {
        name
        for place in places
        for loop in _loops("".join(place.lines))
        if loop.lineno <= place.number <= (loop.end_lineno or 0)
        for name in _assigned(loop, place.number)
    }


@lru_cache(maxsize=4)
def _loops(text: str) -> list[ast.For | ast.AsyncFor | ast.While]:
    try:
        return [node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.For | ast.AsyncFor | ast.While)]
    except SyntaxError:
        return []


def _assigned(loop: ast.stmt, line: int) -> Iterator[str]:
    """The names that a pass sets before it reaches `line`, and those that it advances afterwards.

    A name that is only set afresh after the line, such as a helper defined below its kernel, still held the last pass's
    value when the line ran.
    """
    pending: list[ast.AST] = [loop]
    while pending:
        node = pending.pop()
        match node:
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef() if node.lineno <= line:
                yield node.name
            case ast.Name(ctx=ast.Store()) if node.lineno <= line:
                yield node.id
            case ast.AugAssign(target=ast.Name() as target):
                yield target.id
            case ast.Assign():
                yield from _names(node, ast.Store) & _names(node, ast.Load)
        if not isinstance(node, _DEFINITIONS):
            pending += ast.iter_child_nodes(node)


def _names(node: ast.AST, context: type[ast.expr_context]) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name) and isinstance(each.ctx, context)}
