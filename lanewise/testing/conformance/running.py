"""Launches a trial on host or device memory, and sees whether it wrote anywhere that it should not."""

import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import redirect_stdout

import numpy as np
from msgspec.structs import replace

from lanewise.core import ir
from lanewise.core.checked import CheckedKernel
from lanewise.core.errors import KernelFault, LaunchError
from lanewise.core.launch.views import ALIGNMENT, Geometry, Layout
from lanewise.runtime import CompiledKernel, run_from_host
from lanewise.runtime.tensors.adapter import Borrowed
from lanewise.testing.conformance.arena import Arena
from lanewise.testing.conformance.trials import Array, Launch, Nonconformance, NotRun, Outcome


def on_reference(kernel: ir.Kernel, *, exact: bool = True) -> CompiledKernel:
    return CompiledKernel(CheckedKernel(kernel), "simulator", exact=exact, options={"reference": True})


def geometry_of(kernel: ir.Kernel, launch: Launch) -> Geometry:
    arena = Arena(launch)
    views = [arena.view(tensor.name, 0) for tensor in kernel.tensors]
    layouts = (Layout(view.shape, view.strides, view.address % ALIGNMENT == 0) for view in views)
    return Geometry(tuple(layouts), launch.grid, aliased=len({view.address for view in views}) < len(views))


def run(compiled: CompiledKernel, launches: Sequence[Launch]) -> list[Outcome]:
    """It stops at a missing fault, since a backend without guards could do real damage with a later index."""
    return [_launch(compiled, launch) for launch in launches]


def _launch(compiled: CompiledKernel, launch: Launch) -> Outcome:
    arena = Arena(launch)
    before = arena.memory.copy()
    placed, read_back = _place(arena, compiled)
    fault = None
    with redirect_stdout(io.StringIO()) as printed:
        try:
            run_from_host(compiled, {**launch.arguments, **placed}, launch.grid)
        except KernelFault as raised:
            fault = raised
        except LaunchError as error:
            if arena.last_rows:
                raise NotRun(f"the backend refuses so large a tensor: {error}") from error
            raise
    after = read_back()
    written = {name: arena.contents(name, after).copy() for name in compiled.kernel.effects.written & {*arena.tensors}}
    for name in written:
        arena.contents(name, after)[...] = arena.tensors[name]
    if complaints := list(_complaints(launch, fault, arena, np.flatnonzero(after != before))):
        raise Nonconformance(f"{'; '.join(complaints)}\nlaunched with {launch}")
    return Outcome(written, printed.getvalue(), fault)


def _place(arena: Arena, compiled: CompiledKernel) -> tuple[dict[str, Borrowed], Callable[[], Array]]:
    """The runtime's own copies would be contiguous, and would leave the margins behind."""
    link = compiled.devices.any_link()
    buffer = link.streams.upload(arena.memory.tobytes()) if link.streams else None
    start = buffer.address if buffer else arena.memory.ctypes.data
    placed = {name: Borrowed(replace(arena.view(name, start), device=link.device), buffer) for name in arena.tensors}
    if buffer is None:
        return placed, lambda: arena.memory
    return placed, lambda: np.frombuffer(buffer.read(), np.uint8, arena.memory.size).copy()


def _complaints(launch: Launch, fault: KernelFault | None, arena: Arena, strays: Array) -> Iterator[str]:
    if (fault and fault.kind) != launch.fault:
        expected = f"the fault {launch.fault}" if launch.fault else "no fault"
        yield f"expected {expected}, found {f'{fault.kind}: {fault.message}' if fault else 'none'}"
    if strays.size:
        yield f"memory outside the outputs was written, {arena.nearest(int(strays[0]))}"
