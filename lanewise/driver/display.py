"""What a notebook shows for a kernel, and for an error."""

from __future__ import annotations

import html
import traceback
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from lanewise.core.dtypes import DType
from lanewise.core.errors import CompileError, Error, KernelFault
from lanewise.driver.cells import Home, home_of, shell_cell

if TYPE_CHECKING:
    from lanewise.driver.kernels import Kernel

_HIDDEN_PACKAGES = ("lanewise", "IPython", "contextlib")


def shown_kernel(kernel: Kernel) -> dict[str, str]:
    """By media type."""
    try:
        text = _described(kernel)
    except Error as error:
        text = f"{kernel!r} does not compile:\n\n{error}"
    return {"text/plain": text, "text/html": f"<pre>{html.escape(text)}</pre>"}


def _described(kernel: Kernel) -> str:
    definition = kernel.origin.resolve()
    definition.require_sound()
    if unset := definition.unset_meta(()):
        heading = f"{kernel!r} takes ({', '.join(definition.survey.parameters)})"
        return f"{heading}, and has IR once its meta is set: ir_for(meta={{{', '.join(f'{x!r}: ...' for x in unset)}}})"
    if not (variables := definition.dtype_variables):
        return str(kernel.ir)
    for dtype in dict.fromkeys([DType.FLOAT32, DType.INT32, *DType]):
        with suppress(CompileError):
            dtypes = dict.fromkeys(variables, dtype.value)
            return f"{kernel!r} is generic. This is ir_for(dtypes={dtypes}):\n\n{kernel.ir_for(dtypes=dtypes)}"
    return f"{kernel!r} is generic in {', '.join(variables)}. Choose their dtypes with ir_for(dtypes=...)"


def shown_error(error: Error) -> list[str]:
    """The lines of a traceback: the user's own calls, and then the error."""
    lines: list[str] = []
    for frame, number in traceback.walk_tb(error.__traceback__):
        if str(frame.f_globals.get("__name__")).partition(".")[0] not in _HIDDEN_PACKAGES:
            home = home_of(frame.f_code, frame.f_globals)
            if not (quoted := "".join(_quoted(home, number))).startswith("    get_ipython().run_cell_magic("):
                lines += filter(None, [f"{home.name}, line {number + home.skipped}", quoted])
    separator = "\n" if isinstance(error, CompileError) else " "
    lines += ["", f"{type(error).__name__}:{separator}{error}"]
    if isinstance(error, KernelFault) and (cell := shell_cell(error.span.file)):
        lines += _quoted(cell, error.span.line - cell.skipped)
    lines += getattr(error, "__notes__", ())
    if error.__cause__:
        lines.append(f"Caused by {type(error.__cause__).__name__}: {error.__cause__}")
    return lines


def _quoted(home: Home, number: int) -> Iterator[str]:
    return (f"    {line.strip()}" for line in home.lines[number - 1 : number])
