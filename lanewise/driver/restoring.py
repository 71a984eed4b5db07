"""Kernels, device functions and modules from their pickles. Nothing here reads a file or starts a backend."""

from collections.abc import Sequence
from typing import Any, NoReturn

from msgspec import Struct

from lanewise.core.diagnostics import Diagnostic
from lanewise.core.errors import CompileError
from lanewise.driver.definitions import checked_trace
from lanewise.driver.kernels import DeviceFunction, Kernel, Marked, Origin
from lanewise.driver.modules import Linked, Loaded, Module
from lanewise.driver.snapshots import relinked


class _Refused(Struct, frozen=True):
    """The origin of a function whose mistakes wait for `compile`, as they did where it was pickled."""

    diagnostics: tuple[Diagnostic, ...]

    def resolve(self) -> NoReturn:
        raise CompileError(self.diagnostics)


def marked(snapshot: bytes, name: str, is_kernel: bool, doc: str | None) -> Marked:
    origin: Origin
    try:
        origin = Loaded(Linked(*relinked(snapshot)).definitions[name])
    except CompileError as error:
        origin = _Refused(error.diagnostics)
    function = (Kernel if is_kernel else DeviceFunction)(name, origin)
    function.__doc__ = doc
    return function


def module(snapshot: bytes, order: Sequence[str]) -> Module:
    linked = Linked(*relinked(snapshot))
    linked.definitions = {name: linked.definitions[name] for name in order}
    return Module(linked)


def generic(snapshot: bytes, name: str, trace: Sequence[int] | None, **settings: Any) -> object:
    from lanewise.driver.compiling import GenericKernel, Settings

    return GenericKernel(
        Linked(*relinked(snapshot)).definitions[name], Settings(trace=checked_trace(trace), **settings)
    )
