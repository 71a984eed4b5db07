"""Launches a trial on host or device memory, and sees whether it wrote anywhere that it should not."""

import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import redirect_stdout
from functools import partial

import numpy as np
from msgspec.structs import replace
from numpy.lib.array_utils import byte_bounds

from lanewise.core import ir
from lanewise.core.checked import CheckedKernel
from lanewise.core.errors import KernelFault
from lanewise.core.launch.views import ALIGNMENT, Geometry, Layout
from lanewise.runtime import CompiledKernel, run_from_host
from lanewise.runtime.tensors.adapter import Borrowed
from lanewise.runtime.tensors.numpy_arrays import NumPyAdapter
from lanewise.testing.conformance.trials import Array, Launch, Nonconformance, Outcome

_MARGIN = 1024
"""The bytes on each side of a tensor. An index that is a little out of bounds lands there, and does no harm."""

_UNTOUCHED = 0xA5


def on_reference(kernel: ir.Kernel, *, exact: bool = True) -> CompiledKernel:
    return CompiledKernel(CheckedKernel(kernel), "simulator", exact=exact, options={"reference": True})


class _Arena:
    """One allocation for all the tensors of a launch. Each keeps its strides and its alignment."""

    def __init__(self, launch: Launch) -> None:
        self.tensors = {name: value for name, value in launch.arguments.items() if isinstance(value, np.ndarray)}
        self.offsets: dict[int, int] = {}  # by identity, so that an array given twice is one tensor
        size = _MARGIN
        for array in {id(array): array for array in self.tensors.values()}.values():
            low, high = byte_bounds(array)
            size += (_misalignment(array) - (first := array.ctypes.data - low) - size) % ALIGNMENT
            self.offsets[id(array)] = size + first
            size += high - low + _MARGIN
        spare = np.full(size + ALIGNMENT, _UNTOUCHED, np.uint8)
        self.memory = spare[-spare.ctypes.data % ALIGNMENT :][:size]
        for name, array in self.tensors.items():
            self.view(name, self.memory)[...] = array

    def view(self, name: str, memory: Array) -> Array:
        array = self.tensors[name]
        return np.ndarray(array.shape, array.dtype, memory, self.offsets[id(array)], array.strides)

    def nearest(self, offset: int) -> str:
        """Names a place by the tensor that it is in or beside."""

        def distance(name: str) -> int:
            low, high = (bound - self.memory.ctypes.data for bound in byte_bounds(self.view(name, self.memory)))
            return max(low - offset, offset - high, 0)

        name = min(self.tensors, key=distance)
        array = self.tensors[name]
        return f"{(offset - self.offsets[id(array)]) // array.itemsize} elements from the first of `{name}`"


def _misalignment(array: Array) -> int:
    """A view is placed as if the array that it was cut from were aligned."""
    return (array.ctypes.data - array.base.ctypes.data) % ALIGNMENT if isinstance(array.base, np.ndarray) else 0


def geometry_of(kernel: ir.Kernel, launch: Launch) -> Geometry:
    arrays = [launch.arguments[tensor.name] for tensor in kernel.tensors]
    views = [NumPyAdapter().borrow(array).view for array in arrays]
    layouts = (Layout(v.shape, v.strides, not _misalignment(array)) for v, array in zip(views, arrays, strict=True))
    return Geometry(tuple(layouts), launch.grid, aliased=len(set(map(id, arrays))) < len(arrays))


def run(compiled: CompiledKernel, launches: Sequence[Launch]) -> list[Outcome]:
    """It stops at a missing fault, since a backend without guards could do real damage with a later index."""
    return [_launch(compiled, launch) for launch in launches]


def _launch(compiled: CompiledKernel, launch: Launch) -> Outcome:
    arena = _Arena(launch)
    before = arena.memory.copy()
    placed, read_back = _place(arena, compiled)
    fault = None
    with redirect_stdout(io.StringIO()) as printed:
        try:
            run_from_host(compiled, {**launch.arguments, **placed}, launch.grid)
        except KernelFault as raised:
            fault = raised
    after = read_back()
    written = {name: arena.view(name, after).copy() for name in arena.tensors.keys() & compiled.kernel.effects.written}
    for name in written:
        arena.view(name, after)[...] = arena.tensors[name]
    if complaints := list(_complaints(launch, fault, arena, np.flatnonzero(after != before))):
        raise Nonconformance(f"{'; '.join(complaints)}\nlaunched with {launch}")
    return Outcome(written, printed.getvalue(), fault)


def _place(arena: _Arena, compiled: CompiledKernel) -> tuple[dict[str, object], Callable[[], Array]]:
    """The runtime's own copies would be contiguous, and would leave the margins behind."""
    views = {name: arena.view(name, arena.memory) for name in arena.tensors}
    link = compiled.devices.any_link()
    if link.streams is None:
        return dict(views), partial(np.asarray, arena.memory)
    buffer = link.streams.upload(arena.memory.tobytes())
    placed: dict[str, object] = {}
    for name, array in views.items():
        address = buffer.address + arena.offsets[id(arena.tensors[name])]
        placed[name] = Borrowed(replace(NumPyAdapter().borrow(array).view, address=address, device=link.device), buffer)
    return placed, lambda: np.frombuffer(buffer.read(), np.uint8, arena.memory.size).copy()


def _complaints(launch: Launch, fault: KernelFault | None, arena: _Arena, strays: Array) -> Iterator[str]:
    if (fault and fault.kind) != launch.fault:
        expected = f"the fault {launch.fault}" if launch.fault else "no fault"
        yield f"expected {expected}, found {f'{fault.kind}: {fault.message}' if fault else 'none'}"
    if strays.size:
        yield f"memory outside the outputs was written, {arena.nearest(int(strays[0]))}"
