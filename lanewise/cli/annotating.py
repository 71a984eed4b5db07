"""Diagnostics as workflow commands, which GitHub Actions shows beside the lines of a pull request."""

import os
from pathlib import Path

from lanewise.core.diagnostics import Diagnostic

_IN_MESSAGE = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_IN_PROPERTY = _IN_MESSAGE | str.maketrans({":": "%3A", ",": "%2C"})


def error(diagnostic: Diagnostic) -> str:
    span = diagnostic.span
    # GitHub looks for the file from the repository's root, whatever folder the step runs in.
    file = Path(os.path.relpath(span.file, os.environ.get("GITHUB_WORKSPACE") or os.curdir)).as_posix()
    properties: dict[str, object] = {"file": file, "line": span.line, "endLine": span.end_line}
    if span.line == span.end_line:  # it takes columns only then
        properties |= {"col": span.column, "endColumn": span.end_column}
    properties["title"] = f"lanewise: {diagnostic.code}"
    listed = ",".join(f"{name}={str(value).translate(_IN_PROPERTY)}" for name, value in properties.items())
    # The job's log shows only the message, so that has the place too.
    message = f"{span}: {diagnostic.message}\n{diagnostic.help}"
    return f"::error {listed}::{message.translate(_IN_MESSAGE)}"


def notice(text: str) -> str:
    return f"::notice title=lanewise::{text.translate(_IN_MESSAGE)}"
