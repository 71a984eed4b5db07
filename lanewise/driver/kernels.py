"""Kernels and device functions, as host code holds them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, Protocol

from lanewise.copying import Uncopied
from lanewise.core.dtypes import DType
from lanewise.core.errors import CompileError, Error, PluginError
from lanewise.torch_tracing import untraced

if TYPE_CHECKING:
    from lanewise.core.ir import Kernel as KernelIR
    from lanewise.driver.definitions import Definition
    from lanewise.pickling import Reduction


class Origin(Protocol):
    """Where a marked function came from."""

    def resolve(self) -> Definition:
        """The function, with its names bound to what they mean now."""


class Marked(Uncopied):
    def __init__(self, name: str, origin: Origin) -> None:
        self.name = self.__name__ = name
        self.origin = origin

    def __reduce__(self) -> Reduction:
        """By value, with its names bound to what they mean now."""
        from lanewise.driver.snapshots import refusal
        from lanewise.pickling import reduction

        try:
            snapshot = self.origin.resolve().snapshot
        except CompileError as error:
            snapshot = refusal(error.diagnostics)
        return reduction("marked", snapshot, name=self.name, is_kernel=isinstance(self, Kernel), doc=self.__doc__)

    def __repr__(self) -> str:
        return f"<lanewise.{type(self).__name__} {self.name}>"


class Kernel(Marked):
    """What one thread does. `compile` makes it something to call."""

    @untraced
    def compile(
        self,
        backend: str,
        *,
        meta: Mapping[str, int] | None = None,
        exact: bool = False,
        trace: int | Sequence[int] | None = None,
        **options: Any,
    ) -> Callable[..., None]:
        """The kernel on one backend. Call the result with the kernel's arguments, and `grid=` or `stream=` if needed.

        `meta` sets the values of `gpu.meta`. `exact` forbids fusing and reordering float arithmetic. `trace` is
        the global ids of one thread, whose lines and values each launch then prints.
        """
        from lanewise.driver.compiling import compile_definition

        return compile_definition(self.origin.resolve(), backend, meta or {}, exact, trace, options)

    @property
    def ir(self) -> KernelIR:
        """The checked IR, whose `str` is readable. A kernel that leaves a dtype or a meta open needs `ir_for`."""
        return self.ir_for()

    def ir_for(
        self,
        *,
        dtypes: Mapping[str, str] | None = None,
        meta: Mapping[str, int] | None = None,
        trace: int | Sequence[int] | None = None,
    ) -> KernelIR:
        """The IR for one choice of dtypes, meta and traced thread, as in `ir_for(dtypes={"T": "float16"})`."""
        from lanewise.driver.definitions import checked_trace

        definition = self.origin.resolve()
        definition.require_sound()
        chosen = {}
        for variable, dtype in (dtypes or {}).items():
            if variable not in definition.dtype_variables:
                known = ", ".join(definition.dtype_variables) or "none"
                raise PluginError(f"{self.name} has no dtype variable {variable!r}; it has {known}")
            chosen[variable] = dtype_named(getattr(dtype, "__name__", dtype))
        return definition.specialise(chosen, meta or {}, checked_trace(trace))

    def _repr_mimebundle_(self, **wishes: object) -> dict[str, str]:
        from lanewise.driver.display import shown_kernel

        return shown_kernel(self)

    def __call__(self, /, *arguments: object, **keywords: object) -> NoReturn:
        raise Error(
            f'{self.name} is a kernel, so compile it for a backend first: {self.name}.compile("simulator")(...)'
        )

    def __getitem__(self, grid: object) -> NoReturn:
        raise Error(f'{self.name} takes its grid once compiled: {self.name}.compile("simulator")(..., grid=...)')

    __iter__ = None  # or `__getitem__` would make a kernel look like a sequence


class DeviceFunction(Marked):
    """A helper that kernels and other device functions can call."""

    def __call__(self, /, *arguments: object, **keywords: object) -> NoReturn:
        raise Error(f"{self.name} is a device function, so only a kernel or another device function can call it")


def dtype_named(name: object) -> DType:
    try:
        return DType(str(name))
    except ValueError:
        raise PluginError(f"{name!r} is not a dtype; the dtypes are {', '.join(DType)}") from None
