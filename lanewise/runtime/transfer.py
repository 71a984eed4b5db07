"""Runs a kernel on NumPy arrays whatever its backend, by copying them to the device and back.

A copy keeps its array's strides and alignment, and arrays that overlap still do. So a launch gets the verdict that it
would get on the arrays themselves.
"""

import ctypes
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from msgspec.structs import replace

from lanewise.core.launch.views import ALIGNMENT, TensorView
from lanewise.runtime.compiled import CompiledKernel
from lanewise.runtime.devices import Link, synchronize
from lanewise.runtime.overlap import byte_range
from lanewise.runtime.tensors.adapter import Borrowed, Unusable
from lanewise.runtime.tensors.numpy_arrays import NumPyAdapter, to_numpy


def run_from_host(
    compiled: CompiledKernel, arguments: Mapping[str, object], grid: object = None, blocks: object = None
) -> None:
    """Returns once the outputs are in the arrays."""
    outputs = [arguments.get(name) for name in compiled.kernel.effects.written]
    with on_device(compiled.devices.any_link(), list(arguments.values()), outputs) as placed:
        compiled(**dict(zip(arguments, placed, strict=True)), grid=grid, blocks=blocks)


@contextmanager
def on_device(link: Link, arguments: Sequence[object], outputs: Sequence[object]) -> Iterator[list[object]]:
    """Gives the arguments as the device takes them, and then waits for the launches that were made on them.

    Those that are among `outputs` are copied back, even after a fault.
    """
    placed, uploads = list(arguments), []
    if link.streams:
        for region in _regions(arguments):
            # A device cannot allocate nothing.
            buffer = link.streams.upload(region.contents() or b"\0")
            uploads.append((region, buffer))
            for position, view in region.views.items():
                address = buffer.address + region.offset(view)
                placed[position] = Borrowed(replace(view, address=address, device=link.device), buffer)
    try:
        yield placed
        synchronize()
    finally:
        wanted = set(map(id, outputs))
        for region, buffer in uploads:
            if written := [place for place, v in region.views.items() if v.writable and id(arguments[place]) in wanted]:
                contents = buffer.read()
                for position in written:
                    np.asarray(arguments[position])[...] = region.array_in(contents, position)


def copies_of(arguments: Sequence[object]) -> list[object]:
    """The arguments, with a copy on the host in place of each array."""
    copies = list(arguments)
    for region in _regions(arguments):
        contents = np.frombuffer(region.contents(), np.uint8)
        spare = np.empty(contents.size + ALIGNMENT, np.uint8)
        memory = spare[-spare.ctypes.data % ALIGNMENT :][: contents.size]
        memory[:] = contents
        for position, view in region.views.items():
            copies[position] = copy = region.array_in(memory.data, position)
            copy.flags.writeable = view.writable
    return copies


@dataclass
class _Region:
    """An unbroken range of the host's memory, and the arguments that lie in it, by position."""

    start: int
    end: int
    views: dict[int, TensorView]

    def contents(self) -> bytes:
        """Padded in front, so that an aligned copy leaves each array as well aligned as it was."""
        return bytes(self.start % ALIGNMENT) + (ctypes.c_char * (self.end - self.start)).from_address(self.start).raw

    def offset(self, view: TensorView) -> int:
        return self.start % ALIGNMENT + view.address - self.start

    def array_in(self, contents: bytes | memoryview, position: int) -> np.ndarray[Any, Any]:
        view = self.views[position]
        if not all(view.shape):
            return np.empty(view.shape, to_numpy(view.dtype))
        strides = [stride * view.dtype.itemsize for stride in view.strides]
        return np.ndarray(view.shape, to_numpy(view.dtype), contents, self.offset(view), strides)


def _regions(arguments: Sequence[object]) -> list[_Region]:
    views = {}
    for position, argument in enumerate(arguments):
        if isinstance(argument, np.ndarray) and argument.ndim:
            with suppress(Unusable):  # the launch will say why, and name the parameter
                views[position] = NumPyAdapter().borrow(argument).view
    regions: list[_Region] = []
    for (start, end), position in sorted((_bounds(view), position) for position, view in views.items()):
        if not regions or start >= regions[-1].end:
            regions.append(_Region(start, end, {}))
        regions[-1].end = max(regions[-1].end, end)
        regions[-1].views[position] = views[position]
    return regions


def _bounds(view: TensorView) -> tuple[int, int]:
    low, high = byte_range(view.shape, view.strides, view.dtype) if all(view.shape) else (0, 0)
    return view.address + low, view.address + high
