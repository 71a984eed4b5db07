"""A decorated function in a running program: its text, and the objects that the text names."""

from __future__ import annotations

import ast
import inspect
import re
import sys
import threading
import unicodedata
from collections.abc import Iterator, Mapping, Sequence, Set
from contextlib import suppress
from functools import cached_property, partial
from tokenize import TokenError
from types import CodeType, FrameType, FunctionType
from typing import TYPE_CHECKING

from lanewise.core.catalogue import Problem
from lanewise.core.diagnostics import diagnose
from lanewise.core.errors import CompileError, Error
from lanewise.core.source import Source, Span
from lanewise.driver.captures import Capture, Reference, annotated, capture, capture_global
from lanewise.driver.cells import cell_of, home_of
from lanewise.driver.declarations import closure_annotation
from lanewise.driver.host_syntax import compiled_quietly
from lanewise.driver.kernels import Marked
from lanewise.driver.loops import Place, varying_names
from lanewise.driver.sources import printable

if TYPE_CHECKING:
    from lanewise.driver.definitions import Definition
    from lanewise.driver.live_linker import LiveLinker

_IDENTIFIER = re.compile(r"[^\W\d]\w*")


class LiveFunction:
    """Names are looked up each time the function is resolved, as a call would look them up.

    Two kinds of name keep the value that they had at the definition: a local that only annotations use, which is gone
    by then, and a variable of the loop or factory that made the function, which has moved on.
    """

    def __init__(self, function: object, marker: str, block: object = None) -> None:
        """`marker` is the name of the decorator, for a function that was marked by a call instead."""
        if not isinstance(function, FunctionType):
            raise Error(f"only a function made by `def` can be marked, and {function!r} is not one")
        code = function.__code__
        self.name = code.co_name
        self.marker = marker
        self.block = None if block is None else capture(block)
        self.source = _source_of(function)
        self._globals = function.__globals__
        self._variables = {*code.co_varnames, *code.co_cellvars}
        self._cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        self._names = frozenset(_IDENTIFIER.findall(unicodedata.normalize("NFKC", self.source.text))) - {self.name}

        frames = [frame for frame in _stack() if frame.f_globals is self._globals]
        self._places = tuple(Place(home_of(frame.f_code, self._globals).lines, frame.f_lineno or 0) for frame in frames)
        around = partial(_enclosing_locals, frames, code)
        self._locals = {name: capture(value) for name, value in around(self._names - self._cells.keys()).items()}
        self._locals = self._without_bystanders(self._locals)
        self._annotations = {name: closure_annotation(function, name, around) for name in self._cells}
        self._at_definition = self._last_seen = self._look_up()
        self._latest: tuple[LiveLinker, Definition] | None = None
        self._resolving = threading.RLock()

    @property
    def span(self) -> Span:
        line = self.source.text.partition("\n")[0]
        number = self.source.first_line
        return Span(self.source.file, number, len(line) - len(line.lstrip()) + 1, number, len(line) + 1)

    def captures(self) -> Mapping[str, Capture]:
        # What has been deleted since the definition, as in `del SCALE`, keeps its last value.
        now = self._last_seen | self._look_up()
        self._last_seen = {name: now[name] for name in self._at_definition}
        if changed := {name for name, then in self._at_definition.items() if now[name] != then}:
            return now | {name: self._at_definition[name] for name in changed & varying_names(self._places)}
        return now

    def resolve(self) -> Definition:
        """The same definition as last time, unless a name has changed its meaning."""
        from lanewise.driver.live_linker import LiveLinker

        with self._resolving:
            if self._latest is None or not self._latest[0].is_current():
                linker = LiveLinker(self)
                self._latest = linker, linker.define(self)
            return self._latest[1]

    def _look_up(self) -> dict[str, Capture]:
        found = {}
        for name in self._names:
            if name in self._cells:
                with suppress(ValueError):  # the variable is not set yet
                    found[name] = annotated(capture(self._cells[name].cell_contents), self._annotations[name])
            elif name in self._locals:
                found[name] = self._locals[name]
            elif name in self._globals:
                found[name] = capture_global(self._globals, name)
        return self._without_bystanders(found)

    def _without_bystanders(self, captures: dict[str, Capture]) -> dict[str, Capture]:
        """After `k = make()`, a kernel with its own `k`, or a comment that says so, would keep the last one alive."""
        return {
            name: each
            for name, each in captures.items()
            if not (isinstance(each, Reference) and isinstance(each.target, Marked)) or name in self._outer_names
        }

    @cached_property
    def _outer_names(self) -> Set[str]:
        text = self.source.text
        tree = compiled_quietly(f"if 1:\n{text}" if text[0].isspace() else text, ast.PyCF_ONLY_AST)
        if not isinstance(tree, ast.AST):
            return self._names
        return {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)} - self._variables


def _source_of(function: FunctionType) -> Source:
    code = function.__code__
    with suppress(OSError, SyntaxError, TokenError):
        source = _written_source(function)
        # Generated code may claim the name of a file that holds something else.
        heading = "lambda" if code.co_name == "<lambda>" else rf"\bdef[\s\\]+{re.escape(code.co_name)}\b"
        if re.search(heading, unicodedata.normalize("NFKC", source.text)):
            return source
    span = Span(code.co_filename, code.co_firstlineno, 1, code.co_firstlineno, 1)
    message = f"the source of `{code.co_name}` cannot be found, as with exec, or a REPL before Python 3.13"
    help = 'Define it in a file or a notebook, or pass its text to lanewise.parse(text, language="python").'
    raise CompileError([diagnose(Problem.UNREADABLE_SOURCE, span, message, help)])


def _written_source(function: FunctionType) -> Source:
    code = function.__code__
    if cell := cell_of(code, function.__globals__):
        lines = inspect.getblock(list(cell.lines[code.co_firstlineno - 1 :]))
        return Source(cell.name, "".join(lines), code.co_firstlineno + cell.skipped)
    # Given only code, `inspect` searches all of `sys.modules` for its module. A copy has no `__wrapped__` to follow.
    is_from_its_module = function.__globals__.get("__file__") == code.co_filename
    subject = FunctionType(code, function.__globals__, closure=function.__closure__) if is_from_its_module else code
    lines, first_line = inspect.getsourcelines(subject)
    return Source(printable(code.co_filename), "".join(lines), first_line)


def _stack() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(1)
    while frame:
        yield frame
        frame = frame.f_back


def _enclosing_locals(frames: Sequence[FrameType], code: CodeType, names: Set[str]) -> dict[str, object]:
    return {name: value for frame in reversed(frames) for name, value in _locals_of(frame, code, names).items()}


def _locals_of(frame: FrameType, code: CodeType, names: Set[str]) -> dict[str, object]:
    """Those of `names` that are variables of a frame, if the function's definition lies within the frame's code."""
    scope = frame.f_code
    if not code.co_qualname.startswith(f"{scope.co_qualname}."):
        return {}
    if not scope.co_flags & inspect.CO_OPTIMIZED:
        # A class body, whose names the annotations see but the function's body does not.
        return {name: frame.f_locals[name] for name in (names - set(code.co_names)) & frame.f_locals.keys()}
    wanted = names & {*scope.co_varnames, *scope.co_cellvars, *scope.co_freevars}
    if not wanted:
        return {}
    variables = frame.f_locals
    found = {name: variables[name] for name in wanted if name in variables}
    if sys.version_info < (3, 13):
        # Here `f_locals` is a copy that the frame holds on to, which would keep alive what the function later drops.
        variables.clear()
    return found
