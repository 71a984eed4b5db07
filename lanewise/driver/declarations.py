"""Finding the annotation of a variable that a live function names. None stands for no annotation.

At run time only a module's own variables have theirs. Those of imported names, and of an enclosing function's
variables, are found from the source.
"""

import ast
import linecache
import sys
from collections.abc import Callable, Iterator, Sequence, Set
from contextlib import suppress
from functools import lru_cache
from importlib.util import resolve_name
from types import FunctionType
from typing import Any

from lanewise.driver.cells import cells_of, home_of
from lanewise.driver.host_syntax import Function, blocks_around, in_scope, tree_of

Namespace = dict[str, Any]

_MAX_IMPORTS = 64
_MAX_CELLS = 1 << 12
_UNANNOTATED = {*sys.stdlib_module_names, "numpy"}
"""These give no constant a dtype, and reading their sources would take longer than compiling does."""


class _Scope:
    """How a module or a function binds its names."""

    def __init__(self, block: ast.AST) -> None:
        self.annotations: dict[str, ast.expr] = {}
        self.assigned: set[str] = set()
        self.imports: dict[str, list[tuple[str, str]]] = {}
        """For each name, and for `*`, the modules that it is from and its names there. The last import comes first."""
        outer: set[str] = set()
        for node in in_scope(block):
            match node:
                case ast.AnnAssign(ast.Name(name), annotation) | ast.arg(name, ast.expr() as annotation):
                    self.annotations[name] = annotation
                    self.assigned.add(name)
                case ast.Name(name, ast.Store()) | ast.arg(name):
                    self.assigned.add(name)
                case ast.ImportFrom(module, aliases, level):
                    for alias in aliases:
                        origin = "." * level + (module or ""), alias.name
                        self.imports.setdefault(alias.asname or alias.name, []).append(origin)
                case ast.Nonlocal(names):
                    outer.update(names)
        self.assigned -= outer

    def origins(self, name: str, namespace: Namespace) -> Iterator[tuple[Namespace, str]]:
        """The variables of other modules that a name may have been imported from."""
        wildcards = [] if name in self.assigned else [(module, name) for module, _ in self.imports.get("*", ())]
        for module, original in self.imports.get(name, []) + wildcards:
            with suppress(ImportError, KeyError, TypeError):  # this import has not run
                home = vars(sys.modules[resolve_name(module, namespace.get("__package__"))])
                if original in home:
                    yield home, original


_scope_of = lru_cache(maxsize=8)(_Scope)


def global_annotation(namespace: Namespace, name: str) -> object:
    for _ in range(_MAX_IMPORTS):
        # An annotation may be postponed, and name what only a type checker imports.
        with suppress(Exception):
            written = (namespace.get("__annotations__") or namespace["__annotate__"](1))[name]
            return eval(written, namespace) if isinstance(written, str) else written
        scope = _scope_that_binds(name, namespace)
        origins = list(scope.origins(name, namespace))
        # Where several statements bind the name, as in `try` and `except`, the one that gave its value counts.
        if len(origins) > 1 or name in scope.assigned:
            origins = [(home, original) for home, original in origins if home[original] is namespace[name]]
        if not origins:
            break
        namespace, name = origins[0]
    return None


def closure_annotation(function: FunctionType, name: str, locals_around: Callable[[Set[str]], Namespace]) -> object:
    """`locals_around` gives those of some names that are variables of the enclosing functions."""
    code, namespace = function.__code__, function.__globals__
    blocks = blocks_around(home_of(code, namespace).lines, code.co_firstlineno)
    for scope in reversed([_scope_of(block) for block in blocks if isinstance(block, Function)]):
        if written := scope.annotations.get(name):
            text = str(written.value) if isinstance(written, ast.Constant) else ast.unparse(written)
            with suppress(Exception):
                expression = compile(text, code.co_filename, "eval")
                return eval(expression, namespace, locals_around(set(expression.co_names)))
        if origin := next(scope.origins(name, namespace), None):
            return global_annotation(*origin)
        if name in scope.assigned:
            break
    return None


def _scope_that_binds(name: str, namespace: Namespace) -> _Scope:
    """In a notebook, that is the latest cell to do so."""
    cells = (_scope_of_cell(tuple(cell.lines)) for cell in cells_of(namespace))
    binding = (cell for cell in cells if name in cell.assigned or any(cell.origins(name, namespace)))
    return next(binding, None) or _scope_of(tree_of(_lines_of(namespace)))


@lru_cache(maxsize=_MAX_CELLS)
def _scope_of_cell(lines: Sequence[str]) -> _Scope:
    return _Scope(tree_of(lines))


def _lines_of(namespace: Namespace) -> Sequence[str]:
    file, package = str(namespace.get("__file__")), str(namespace.get("__name__")).partition(".")[0]
    return linecache.getlines(file, namespace) if file.endswith(".py") and package not in _UNANNOTATED else ()
