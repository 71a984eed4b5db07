"""A connection to one Vulkan device, through the `vulkan` package."""

import struct
from collections.abc import Sequence

from lanewise.backends import loop_caps
from lanewise.backends.queues import WORD_BYTES, Dispatch, Queue, slots_of
from lanewise.backends.spirv.commands import Stream
from lanewise.backends.spirv.declarations import features_of
from lanewise.backends.spirv.devices import CHOICE, FAILURES, Device
from lanewise.backends.spirv.memory import Region, device_heap, host_heap
from lanewise.backends.spirv.pipelines import Launches, Pipeline
from lanewise.backends.spirv.target import MOST_PUSHED
from lanewise.backends.spirv.transfers import Transfers
from lanewise.core import ir
from lanewise.core.dtypes import DType
from lanewise.core.errors import LaunchError
from lanewise.core.launch.manifest import SLOT_BYTES, Manifest
from lanewise.core.sizes import power_of_two_above

_MOST_UPDATED_BYTES = 65536  # what `vkCmdUpdateBuffer` takes


class VulkanConnection(Queue[Region]):
    failures = FAILURES

    def __init__(self) -> None:
        self._device = device = Device()
        super().__init__(device.most_bytes)
        self._stream, self._heap = self.call(Stream, device), device_heap(device)
        self._transfers = Transfers(self._stream, host_heap(device))
        described = f"the Vulkan device {device.name}, of {device.driver},"
        self.call(loop_caps.require_whole_loops, described, self._steps_taken, CHOICE)

    def model(self) -> str:
        return self._device.name

    def why_too_large(self, elements: int, itemsize: int) -> str | None:
        if elements > DType.INT32.greatest:
            return f"has {elements:,} elements, but the offsets in a Vulkan buffer reach fewer than 2^31"
        return super().why_too_large(elements, itemsize)

    def create(self, size: int, data: memoryview) -> Region:
        self._transfers.fill(region := self._heap.allocate(size), data)
        return region

    def write(self, buffer: Region, data: memoryview) -> None:
        self._transfers.write(buffer, data)

    def read(self, copies: Sequence[tuple[Region, memoryview]]) -> None:
        self._transfers.read(copies)

    def compile(self, code: bytes, manifest: Manifest) -> Dispatch[Region]:
        if lacking := [each for each in features_of(code) if each not in self._device.features]:
            raise LaunchError(f"the kernel needs {' and '.join(lacking)}, which {self.model()} lacks")
        slots, buffers = slots_of(manifest), sum(each.is_pointer for each in manifest.arguments)
        self._check_limits(manifest, buffers, slots.size)
        is_pushed = slots.size <= MOST_PUSHED * SLOT_BYTES
        pipeline = Pipeline(self._device, code, buffers, slots.size * is_pushed)
        launches = Launches(self._stream, pipeline, None if is_pushed else self._heap.allocate(slots.size))

        def dispatch(blocks: ir.Triple, buffers: Sequence[Region], values: Sequence[float]) -> None:
            launches.start(blocks, buffers, slots.pack(*values))

        return dispatch

    def _check_limits(self, manifest: Manifest, buffers: int, argument_bytes: int) -> None:
        limits = self._device.limits
        most_threads = min(limits.maxComputeWorkGroupInvocations, limits.maxComputeWorkGroupSize[0])
        self.require(manifest.threads, most_threads, "threads in a block")
        self.require(manifest.shared_bytes, limits.maxComputeSharedMemorySize, "bytes of shared memory")
        most_buffers = min(limits.maxPerStageDescriptorStorageBuffers, limits.maxDescriptorSetStorageBuffers)
        self.require(buffers, most_buffers, "buffers (one for each tensor, and one if it can fault or print)")
        most_bytes = min(limits.maxUniformBufferRange, _MOST_UPDATED_BYTES)
        self.require(power_of_two_above(argument_bytes), most_bytes, "bytes for its arguments")

    def _steps_taken(self) -> int:
        from lanewise.backends.spirv.probe import long_loop

        region, steps = self._heap.allocate(WORD_BYTES), bytearray(WORD_BYTES)
        launches = Launches(self._stream, Pipeline(self._device, long_loop(), 1, WORD_BYTES))
        launches.start((1, 1, 1), [region], struct.pack("<i", loop_caps.STEPS))
        self.read([(region, memoryview(steps))])
        return int.from_bytes(steps, "little")
