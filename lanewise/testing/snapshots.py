"""A syrupy extension that stores kernels, IR and errors as Lanewise prints them, less what differs between machines."""

import os
import re
from pathlib import Path
from typing import Any

import pytest
from msgspec.structs import replace
from syrupy.extensions.amber import AmberSnapshotExtension

from lanewise.core import ir
from lanewise.core.diagnostics import Diagnostic
from lanewise.core.errors import CompileError, Error, KernelFault
from lanewise.driver.kernels import Kernel
from lanewise.driver.modules import Module

_SEPARATOR = re.escape(os.sep + (os.altsep or ""))
# A folder's name may hold spaces, but does not start or end with one. That tells a path from `a / b / c`.
_FOLDER = rf"(?!\s)[^{_SEPARATOR}:\n]+(?<!\s)[{_SEPARATOR}]+"
_ABSOLUTE_FOLDER = re.compile(rf"""(?<![^\s`'"(])(?:[A-Za-z]:)?[{_SEPARATOR}]+(?:{_FOLDER})+""")


class SnapshotExtension(AmberSnapshotExtension):
    """It finds them inside lists and dictionaries too, and leaves everything else to syrupy."""

    def serialize(self, data: Any, **settings: Any) -> str:
        theirs = settings.pop("matcher", None)

        def matcher(data: Any, path: Any) -> Any:
            return _stored(theirs(data=data, path=path) if theirs else data)

        return super().serialize(data, matcher=matcher, **settings)


def _stored(data: object) -> object:
    match data:
        case pytest.ExceptionInfo(value=Error() as error):
            return _stored(error)
        case Module():
            return dict(data.kernels)
        case Kernel():
            return _stored(data.ir)
        case ir.Kernel():
            # Only a trace quotes paths.
            return _without_folders(str(data), data.span.file) if data.traced else str(data)
        case CompileError():
            return "\n\n".join(map(_diagnostic, data.diagnostics))
        case Diagnostic():
            return _diagnostic(data)
        case KernelFault():
            return _without_folders(str(data), data.span.file)
        case Error():
            return _without_folders(str(data))
    return data


def _diagnostic(diagnostic: Diagnostic) -> str:
    """The quoted line is left alone, so that the carets stay under it."""
    file = diagnostic.span.file
    message, help = (_without_folders(text, file) for text in (diagnostic.message, diagnostic.help))
    return str(replace(diagnostic, message=message, help=help, span=replace(diagnostic.span, file=Path(file).name)))


def _without_folders(text: str, file: str = "") -> str:
    """`file` is one that the text is known to name, perhaps by a relative path."""
    return _ABSOLUTE_FOLDER.sub("", text.replace(file, Path(file).name))
