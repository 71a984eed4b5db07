"""Where running code was written: in a file, in a cell of IPython or Jupyter, or at Python's own prompt.

A cell's code claims a temporary file, or under `%%time` none at all, so cells are found in the shell's history.
"""

import __future__

import ast
import linecache
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from types import CodeType
from typing import Any, NamedTuple

from lanewise.driver.host_syntax import compiled_quietly

_MOST_CELLS = 1 << 12
_TIMED, _REPEATED = ("<timed exec>", "<timed eval>"), "<magic-timeit>"
_TYPED: dict[tuple[str, str, int], Any] = getattr(linecache, "_interactive_cache", {})
"""What Python 3.13 keeps of `-c` and its prompt, as `linecache` entries. Nothing public gives a frame's lines."""
_PREAMBLE = re.compile(r"(?:[ \t]*(?:%%.*)?\r?\n)*")


class Home(NamedTuple):
    """`lines` are numbered as the code numbers them, and the user sees `skipped` more above them."""

    name: str
    lines: Sequence[str]
    skipped: int = 0


def home_of(code: CodeType, namespace: dict[str, Any]) -> Home:
    return cell_of(code, namespace) or Home(code.co_filename, linecache.getlines(code.co_filename))


def cell_of(code: CodeType, namespace: dict[str, Any]) -> Home | None:
    for cell in cells_of(namespace):
        if (cell.lines and cell.lines == linecache.getlines(code.co_filename)) or _is_timed_in(cell, code):
            return cell
    typed = _TYPED.get((code.co_filename, code.co_qualname, code.co_firstlineno))
    # Code from `exec` has the same name as that from `-c`.
    if typed and (code.co_filename != "<string>" or code.co_name == "<module>" or _is_in(typed[2], code)):
        return Home(code.co_filename, typed[2])
    return None


def cells_of(namespace: dict[str, Any]) -> Iterator[Home]:
    """Those that have run in a namespace, the latest first."""
    shell = sys.modules["IPython"].get_ipython() if hasattr(sys.modules.get("IPython"), "get_ipython") else None
    if shell and shell.history_manager and shell.user_global_ns is namespace:
        inputs = shell.history_manager.input_hist_raw
        yield from (_cell(shell, number, inputs[number]) for number in range(len(inputs) - 1, 0, -1))
    elif namespace.get("__name__") == "__main__":
        inputs = {file: entry[2] for (file, _, _), entry in _TYPED.copy().items()}
        yield from (Home(file, lines) for file, lines in reversed(inputs.items()))


def shell_cell(name: str) -> Home | None:
    """The cell that a span names as its file."""
    return next((cell for cell in cells_of(vars(sys.modules["__main__"])) if cell.name == name), None)


@lru_cache(_MOST_CELLS)
def _cell(shell: Any, number: int, text: str) -> Home:
    body, python = _PREAMBLE.sub("", text, count=1), ""
    with suppress(Exception):  # the cell may have failed, or be in another language
        python = shell.input_transformer_manager.transform_cell(body)
    lines = [f"{line}\n" for line in python.splitlines()]
    return Home(f"Cell In[{number}]", lines, text.count("\n") - body.count("\n"))


def _is_timed_in(cell: Home, code: CodeType) -> bool:
    """Only a function can outlive the cell that is running, which is the first to be tried."""
    if code.co_filename not in _TIMED:
        return code.co_filename == _REPEATED
    if code.co_name == "<module>":
        return True
    return cell.skipped > 0 and _is_in(cell.lines, code)


def _is_in(lines: Sequence[str], code: CodeType) -> bool:
    flags = code.co_flags & __future__.annotations.compiler_flag | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    return code in _nested_in(compiled_quietly("".join(lines), flags))


def _nested_in(code: object) -> Iterator[CodeType]:
    if isinstance(code, CodeType):
        yield code
        for constant in code.co_consts:
            yield from _nested_in(constant)
