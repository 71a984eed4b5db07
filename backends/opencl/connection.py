"""A connection to one OpenCL device, through pyopencl."""

import warnings
from collections.abc import Sequence

import pyopencl as cl

from lanewise.backends.opencl.devices import (
    build_options,
    chosen_device,
    name_of,
    room_for_a_block,
    variable_bytes,
)
from lanewise.backends.queues import Dispatch, Queue, slots_of
from lanewise.core import ir
from lanewise.core.errors import LaunchError
from lanewise.core.launch.manifest import SLOT_BYTES, Manifest

_MOST_DEFERRED_BYTES = 256 << 10  # up to here, a second copy on the host costs less than waiting for the device


class OpenClConnection(Queue[cl.Buffer]):
    failures = (cl.Error,)

    def __init__(self) -> None:
        self._device = chosen_device()
        try:
            self._context = cl.Context([self._device])
            self._queue = cl.CommandQueue(self._context)
        except cl.Error as error:
            raise LaunchError(f"the OpenCL device {self.model()} could not be opened: {error}") from error
        self._copies: list[cl.Event] = []  # each keeps its data alive, and would wait if it were dropped
        super().__init__(self._device.max_mem_alloc_size)

    def model(self) -> str:
        return name_of(self._device)

    def create(self, size: int, data: memoryview) -> cl.Buffer:
        padded = data if len(data) == size else b"".join((data, bytes(size - len(data))))
        return cl.Buffer(self._context, cl.mem_flags.COPY_HOST_PTR, hostbuf=padded)

    def write(self, buffer: cl.Buffer, data: memoryview) -> None:
        if len(data) > _MOST_DEFERRED_BYTES:
            cl.enqueue_copy(self._queue, buffer, data)
        else:
            self._copies.append(cl.enqueue_copy(self._queue, buffer, bytes(data), is_blocking=False))

    def read(self, copies: Sequence[tuple[cl.Buffer, memoryview]]) -> None:
        events, self._copies = self._copies, []
        events += [cl.enqueue_copy(self._queue, view, buffer, is_blocking=False) for buffer, view in copies]
        self._queue.finish()
        for event in events:
            event.wait()  # raises any failure of the copy

    def compile(self, code: bytes, manifest: Manifest) -> Dispatch[cl.Buffer]:
        kernel, queue, threads = self._kernel(code.decode(), manifest), self._queue, manifest.threads
        pack = slots_of(manifest).pack
        pointers = [place for place, each in enumerate(manifest.arguments) if each.is_pointer]
        numbers = [(place, each.dtype.itemsize) for place, each in enumerate(manifest.arguments) if not each.is_pointer]
        latest = b""

        def dispatch(blocks: ir.Triple, buffers: Sequence[cl.Buffer], values: Sequence[float]) -> None:
            nonlocal latest
            for place, buffer in zip(pointers, buffers, strict=True):
                kernel.set_arg(place, buffer)
            if (slots := pack(*values)) != latest:
                latest = b""
                for slot, (place, size) in enumerate(numbers):
                    kernel.set_arg(place, slots[slot * SLOT_BYTES :][:size])
                latest = slots
            cl.enqueue_nd_range_kernel(queue, kernel, (blocks[0] * threads, *blocks[1:]), (threads, 1, 1))
            queue.flush()

        return dispatch

    def _kernel(self, source: str, manifest: Manifest) -> cl.Kernel:
        device, options = self._device, build_options(self._device, source)
        most_threads = min(device.max_work_group_size, device.max_work_item_sizes[0])
        self.require(manifest.threads, most_threads, "threads in a block")
        # Not the built kernel's own figure: NVIDIA's driver adds bytes to that which do not count against the limit.
        self.require(manifest.shared_bytes, device.local_mem_size, "bytes of shared memory")
        sizes = (device.address_bits // 8 if each.is_pointer else each.dtype.itemsize for each in manifest.arguments)
        self.require(sum(sizes), device.max_parameter_size, "bytes of arguments")
        if room := room_for_a_block(device):
            what = "bytes of stack (see `ulimit -s`) for the private arrays and variables of a block"
            self.require((manifest.private_bytes + variable_bytes(source, options)) * manifest.threads, room, what)
        # Either the driver or pyopencl keeps the binary on disk. A user can do nothing about what a compiler remarks.
        with warnings.catch_warnings(action="ignore"):
            return cl.Kernel(cl.Program(self._context, source).build(options), manifest.function)
