"""The errors that users catch."""

from collections.abc import Iterable
from typing import Literal

from lanewise.core.diagnostics import Diagnostic
from lanewise.core.source import Span

FaultKind = Literal[
    "out-of-bounds", "race", "uninitialized", "barrier-divergence", "division-by-zero", "assertion", "step-limit"
]


class Error(Exception):
    """The base of every error that Lanewise raises."""


class CompileError(Error):
    """The source was refused, and there is no artifact."""

    def __init__(self, diagnostics: Iterable[Diagnostic]) -> None:
        self.diagnostics = tuple(diagnostics)
        super().__init__(self.diagnostics)

    def __str__(self) -> str:
        return "\n\n".join(map(str, self.diagnostics))


class LaunchError(Error):
    """The launch was refused before anything was written."""


class KernelFault(Error):
    """The kernel misbehaved, and its outputs may be partly written."""

    def __init__(self, kind: FaultKind, span: Span, message: str) -> None:
        super().__init__(kind, span, message)
        self.kind = kind
        self.span = span
        self.message = message

    def __str__(self) -> str:
        return f"{self.span}: {self.kind}: {self.message}"


class PluginError(Error):
    """A backend, host or frontend is unknown, duplicate, malformed or not installed, or was given a bad option."""
