"""Stream handles, and which stream a launch runs on."""

import ctypes
from collections.abc import Sequence
from numbers import Integral
from typing import Any

from lanewise.core.errors import LaunchError

DEFAULT_STREAM = 0
LEGACY_STREAM = 1
LIBRARY_STREAM = (1 << 64) - 1
"""No real handle. The launch joins its tensors' current stream, and holds none: their library sees to their life."""


def handle_of(stream: Any) -> int:
    """The handle that `stream=` means."""
    handle = stream if type(stream) is int else _unwrap(stream)
    is_integer = type(handle) is int or (isinstance(handle, Integral) and not isinstance(handle, bool))
    if not is_integer or not 0 <= int(handle) < 1 << 64:
        raise LaunchError(f"stream= takes a stream or its handle, not {stream!r}")
    return canonical(int(handle))


def _unwrap(stream: Any) -> Any:
    if protocol := getattr(stream, "__cuda_stream__", None):
        return (protocol() if callable(protocol) else protocol)[1]
    # Where PyTorch, CuPy and Numba kept the handle before that protocol.
    handle = next((getattr(stream, name) for name in ("cuda_stream", "ptr", "handle") if hasattr(stream, name)), stream)
    if isinstance(handle, ctypes.c_void_p):
        return handle.value or DEFAULT_STREAM
    # The driver's own bindings wrap a handle in a class that converts to int.
    return int(handle) if hasattr(handle, "getPtr") else handle


def canonical(handle: int | None) -> int:
    """The default stream has two handles, and is also where a producer that names no stream is taken to work."""
    return DEFAULT_STREAM if handle is None or handle == LEGACY_STREAM else handle


def in_preference(producers: Sequence[int | None]) -> list[int]:
    """The streams of a launch's tensors, those that were named first. With no tensor, the default stream."""
    return [canonical(stream) for stream in sorted(producers, key=lambda stream: stream is None)] or [DEFAULT_STREAM]
