"""A connection to one WebGPU adapter, through wgpu."""

import weakref
from collections.abc import Sequence

import wgpu
from wgpu import BufferUsage, GPUBindGroup, GPUBuffer

from lanewise.backends.queues import WORD_BYTES, Buffer, Dispatch, Queue, slots_of
from lanewise.backends.wgsl.adapters import opened_device
from lanewise.backends.wgsl.reading import Reader
from lanewise.backends.wgsl.shader import Shader
from lanewise.core import ir
from lanewise.core.dtypes import DType
from lanewise.core.launch.manifest import Manifest
from lanewise.core.sizes import rounded_up

_STORAGE = BufferUsage.STORAGE | BufferUsage.COPY_SRC | BufferUsage.COPY_DST
_ALIGNMENT = 16  # WebGPU rounds a uniform struct up to this
_MOST_GROUPS = 64


class WebGpuConnection(Queue[GPUBuffer]):
    failures = (wgpu.GPUError, wgpu.GPUPipelineError, RuntimeError)

    def __init__(self) -> None:
        self._device = opened_device()
        self._queue, self._limits = self._device.queue, self._device.limits
        self._reader = Reader(self._device)
        super().__init__(min(self._limits["max-storage-buffer-binding-size"], self._limits["max-buffer-size"]))

    def model(self) -> str:
        return str(self._device.adapter.summary)

    def why_too_large(self, elements: int, itemsize: int) -> str | None:
        if elements > DType.INT32.greatest:
            return f"has {elements:,} elements, but WGSL's offsets reach fewer than 2^31"
        return super().why_too_large(elements, itemsize)

    def create(self, size: int, data: memoryview) -> GPUBuffer:
        buffer = self._device.create_buffer(size=size, usage=_STORAGE)
        self.write(buffer, data)
        return buffer

    def write(self, buffer: GPUBuffer, data: memoryview) -> None:
        whole = len(data) - len(data) % WORD_BYTES
        if whole:
            self._queue.write_buffer(buffer, 0, data[:whole])
        if whole < len(data):
            self._queue.write_buffer(buffer, whole, bytes(data[whole:]).ljust(WORD_BYTES, b"\0"))

    def read(self, copies: Sequence[tuple[GPUBuffer, memoryview]]) -> None:
        if copies:
            self._reader.read(copies)
        else:
            self._queue.submit([])  # writes are held back until a submission
            self._queue.on_submitted_work_done_sync()

    def duplicate(self, address: int) -> Buffer[GPUBuffer]:
        original = self.native(address)
        return self.enrol(self.call(self._copy_of, original), original.size)

    def _copy_of(self, original: GPUBuffer) -> GPUBuffer:
        copy = self._device.create_buffer(size=original.size, usage=_STORAGE)
        encoder = self._device.create_command_encoder()
        encoder.copy_buffer_to_buffer(original, 0, copy, 0, original.size)
        self._queue.submit([encoder.finish()])
        return copy

    def compile(self, code: bytes, manifest: Manifest) -> Dispatch[GPUBuffer]:
        self._check_limits(manifest)
        shader, slots = Shader(self._device, code.decode(), manifest.function), slots_of(manifest)
        usage = BufferUsage.UNIFORM | BufferUsage.COPY_DST
        uniform = self._device.create_buffer(size=rounded_up(slots.size, _ALIGNMENT), usage=usage)
        groups, arguments = _Groups(shader), shader.bind(1, [uniform])
        latest = b""

        def dispatch(blocks: ir.Triple, buffers: Sequence[GPUBuffer], values: Sequence[float]) -> None:
            nonlocal latest
            if (packed := slots.pack(*values)) != latest:
                latest = b""
                self._queue.write_buffer(uniform, 0, packed)
                latest = packed
            shader.run((groups.binding(buffers), arguments), blocks)

        return dispatch

    def _check_limits(self, manifest: Manifest) -> None:
        limits = self._limits
        most_threads = min(limits["max-compute-invocations-per-workgroup"], limits["max-compute-workgroup-size-x"])
        self.require(manifest.threads, most_threads, "threads in a block")
        buffers = sum(argument.is_pointer for argument in manifest.arguments)
        what = "buffers (one for each tensor, and one if it can fault or print)"
        self.require(buffers, limits["max-storage-buffers-per-shader-stage"], what)
        self.require(manifest.shared_bytes, limits["max-compute-workgroup-storage-size"], "bytes of shared memory")


class _Groups:
    """A shader's recent bind groups. A group holds its buffers' memory, so it goes when any of them does."""

    def __init__(self, shader: Shader) -> None:
        self._shader = shader
        self._kept: dict[tuple[int, ...], tuple[GPUBindGroup, object]] = {}

    def binding(self, buffers: Sequence[GPUBuffer]) -> GPUBindGroup:
        kept, key = self._kept, tuple(map(id, buffers))
        if (entry := kept.get(key)) is None:
            if len(kept) >= _MOST_GROUPS:
                kept.clear()
            watchers = [weakref.ref(buffer, lambda _: kept.pop(key, None)) for buffer in buffers]
            entry = kept[key] = self._shader.bind(0, buffers), watchers
        return entry[0]
