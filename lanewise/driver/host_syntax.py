"""The syntax of the running program, for what its objects do not tell."""

import ast
import re
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache

Loop = ast.For | ast.AsyncFor | ast.While
Function = ast.FunctionDef | ast.AsyncFunctionDef

_QUIET_FILE = "<lanewise: read again>"
_lock = threading.RLock()


class _Lines:
    """Equal only for the very same list, which `linecache` keeps. Comparing text would cost a pass for each name."""

    def __init__(self, lines: Sequence[str]) -> None:
        self.lines = lines

    def __hash__(self) -> int:
        return id(self.lines)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Lines) and other.lines is self.lines


def tree_of(lines: Sequence[str]) -> ast.Module:
    """It is empty if the lines do not parse."""
    return _parsed(_Lines(lines or ()))


@lru_cache(maxsize=8)
def _parsed(source: _Lines) -> ast.Module:
    tree = compiled_quietly("".join(source.lines), ast.PyCF_ONLY_AST)
    return tree if isinstance(tree, ast.Module) else ast.Module([], [])


def compiled_quietly(text: str, flags: int) -> object:
    """Without the warnings that the interpreter has given already. None if the text is not Python."""
    # Python's syntax trees are not safe to make in two threads at once before 3.11.5.
    with _lock, suppress(SyntaxError, ValueError, RecursionError):
        # `catch_warnings` would silence other threads too, and for good if one of them used it at the same time.
        warnings.filterwarnings("ignore", module=re.escape(_QUIET_FILE))
        return compile(text, _QUIET_FILE, "exec", flags, dont_inherit=True)
    return None


def blocks_around(lines: Sequence[str], number: int) -> Iterator[ast.stmt]:
    """The loops and functions that hold a line, outermost first."""
    pending: list[ast.AST] = [tree_of(lines)]
    while pending:
        for node in ast.iter_child_nodes(pending.pop()):
            if isinstance(node, ast.ExceptHandler | ast.match_case):
                pending.append(node)
            elif isinstance(node, ast.stmt) and node.lineno <= number <= (node.end_lineno or 0):
                pending.append(node)
                if isinstance(node, Loop | Function):
                    yield node


def in_scope(block: ast.AST) -> Iterator[ast.AST]:
    """What lies in a block, but not within the functions and classes that it defines."""
    pending = list(ast.iter_child_nodes(block))
    while pending:
        node = pending.pop()
        yield node
        if not isinstance(node, Function | ast.ClassDef):
            pending += ast.iter_child_nodes(node)
