"""Launches for tests: NumPy arrays go in, on any backend, and the results are there when the call returns."""

from collections.abc import Callable
from typing import Any, Self

from lanewise.core.plugins import registry
from lanewise.driver.kernels import Kernel
from lanewise.runtime.compiled import executor_of
from lanewise.runtime.devices import Devices, Link
from lanewise.runtime.transfer import on_device


class Backend(str):
    """The id of a backend that can run kernels here. Making one of any other raises the error that says why not."""

    __slots__ = ()

    def __new__(cls, backend_id: str) -> Self:
        link_to(backend_id)
        return super().__new__(cls, backend_id)

    def compile(self, kernel: Kernel, /, **settings: Any) -> Callable[..., None]:
        """Like `kernel.compile`, but the result takes NumPy arrays, waits for the launch, and raises its fault."""
        compiled, link = as_kernel(kernel).compile(self, **settings), link_to(self)

        def run(*positional: object, **named: object) -> None:
            arguments = [*positional, *named.values()]
            with on_device(link, arguments, outputs=arguments) as placed:
                compiled(*placed[: len(positional)], **dict(zip(named, placed[len(positional) :], strict=True)))

        return run

    def run(self, kernel: Kernel, /, *arguments: object, **named: Any) -> None:
        """Compiles and launches. `meta=`, `exact=` and `trace=` go to the first step, and the rest to the second."""
        settings = {name: named.pop(name) for name in ("meta", "exact", "trace") if name in named}
        self.compile(kernel, **settings)(*arguments, **named)


def as_kernel(given: object) -> Kernel:
    if not isinstance(given, Kernel):
        raise TypeError(f"expected a function that is marked `kernel` and not yet compiled, not {type(given).__name__}")
    return given


def link_to(backend_id: str) -> Link:
    executor, kind = executor_of(backend_id), registry.backend(backend_id).capabilities.device
    return Devices.of(str(backend_id), executor, kind).any_link()
