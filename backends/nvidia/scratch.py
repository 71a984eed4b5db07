"""The memory through which the phases of one launch talk."""

import struct
from ctypes import byref, c_uint64
from functools import cached_property

from lanewise.backends.nvidia.driver import Buffer, Context
from lanewise.core.sizes import power_of_two_above

# CUmemPoolProps, which starts with the kind of allocation, the handles it exports, and the kind and index of its place.
_POOL_PROPERTIES = struct.Struct("=4i72x")
_PINNED, _NO_HANDLES, _ON_A_DEVICE = 1, 0, 1
_RELEASE_THRESHOLD = 4
_KEPT_BYTES = 256 << 20
_SMALLEST_BUFFER = 1 << 20


class Scratch:
    """Serves one thread at a time."""

    def __init__(self, context: Context) -> None:
        self._context = context
        # An outgrown buffer is kept, as launches may still be using it. Together they are smaller than the last.
        self._buffers: list[Buffer] = []

    def take(self, size: int, stream: int) -> int:
        """The address of memory for work on this stream, until it is given back."""
        if not stream:
            # Launches on the default stream run in turn and are never captured, so they can share one buffer.
            if not self._buffers or self._buffers[-1].size < size:
                self._buffers.append(Buffer(self._context, power_of_two_above(max(size, _SMALLEST_BUFFER))))
            return self._buffers[-1].address
        # A pool takes and gives back in the stream's order. Under capture, the graph comes to own the memory.
        return int(self._context.fetch("cuMemAllocFromPoolAsync", max(size, 1), self._pool, stream))

    def give_back(self, address: int, stream: int) -> None:
        """The work need only have been queued."""
        if stream:
            self._context.call("cuMemFreeAsync", address, stream)

    @cached_property
    def _pool(self) -> int:
        properties = _POOL_PROPERTIES.pack(_PINNED, _NO_HANDLES, _ON_A_DEVICE, self._context.index)
        pool: int = self._context.fetch("cuMemPoolCreate", properties)
        # By default a pool gives all its memory back to the system at each synchronisation.
        self._context.call("cuMemPoolSetAttribute", pool, _RELEASE_THRESHOLD, byref(c_uint64(_KEPT_BYTES)))
        return pool
