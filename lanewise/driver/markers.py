"""The decorators `@kernel` and `@device`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast, overload

from lanewise.driver.kernels import DeviceFunction, Kernel, Marked
from lanewise.driver.live import LiveFunction

F = TypeVar("F", bound=Callable[..., Any])
M = TypeVar("M", bound=Marked)
Block = int | Sequence[int]


@overload
def kernel(function: Callable[..., None], /, *, block: Block | None = None) -> Kernel: ...
@overload
def kernel(*, block: Block | None = None) -> Callable[[Callable[..., None]], Kernel]: ...
def kernel(
    function: Callable[..., None] | None = None, /, *, block: Block | None = None
) -> Kernel | Callable[[Callable[..., None]], Kernel]:
    """Marks a function as what one thread does. Its source is compiled; the function itself never runs.

    `block` is the number of threads in a block, on one to three axes.
    """
    if function is None:
        return lambda function: kernel(function, block=block)
    return _mark(Kernel, function, "kernel", block)


@overload
def device(function: F, /) -> F: ...
@overload
def device() -> Callable[[F], F]: ...
def device(function: F | None = None, /) -> F | Callable[[F], F]:
    """Marks a helper for kernels. To a type checker it keeps its signature, so that kernels' calls are checked."""
    return device if function is None else cast(F, _mark(DeviceFunction, function, "device"))


def _mark(kind: type[M], function: Callable[..., Any], marker: str, block: Block | None = None) -> M:
    live = LiveFunction(function, marker, block)
    marked = kind(live.name, live)
    marked.__doc__, marked.__module__ = function.__doc__, function.__module__
    return marked
