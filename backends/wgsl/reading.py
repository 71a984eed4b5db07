"""Reads buffers, which WebGPU allows only through a copy in one that can be mapped."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, cast

from wgpu import BufferUsage, GPUBuffer, GPUDevice, MapMode

from lanewise.backends.queues import WORD_BYTES
from lanewise.core.sizes import rounded_up

_WINDOW_BYTES = 8 << 20


class _Piece(NamedTuple):
    """It goes from `start` in the `source` to `place` in the window, and from there to the `target`."""

    source: GPUBuffer
    start: int
    place: int
    target: memoryview

    @property
    def size(self) -> int:
        return rounded_up(len(self.target), WORD_BYTES)


class Reader:
    """Everything passes through one window, so that small reads share a wait and large ones take no more memory."""

    def __init__(self, device: GPUDevice) -> None:
        self._device = device
        self._window: GPUBuffer | None = None

    def read(self, copies: Sequence[tuple[GPUBuffer, memoryview]]) -> None:
        # A read that is interrupted leaves the window mapped, and so must not leave it to the next.
        window, self._window = self._window, None
        if window is None:
            window = self._device.create_buffer(size=_WINDOW_BYTES, usage=BufferUsage.MAP_READ | BufferUsage.COPY_DST)
        for pieces in _windowfuls(copies):
            encoder, size = self._device.create_command_encoder(), pieces[-1].place + pieces[-1].size
            for piece in pieces:
                encoder.copy_buffer_to_buffer(piece.source, piece.start, window, piece.place, piece.size)
            self._device.queue.submit([encoder.finish()])
            window.map_sync(MapMode.READ, 0, size)
            mapped = cast(memoryview, window.read_mapped(0, size, copy=False))
            for _, _, place, target in pieces:
                target[:] = mapped[place : place + len(target)]
            window.unmap()
        self._window = window


def _windowfuls(copies: Sequence[tuple[GPUBuffer, memoryview]]) -> Iterator[list[_Piece]]:
    pieces: list[_Piece] = []
    place = 0
    for source, view in copies:
        for start in range(0, len(view), _WINDOW_BYTES):
            target = view[start : start + _WINDOW_BYTES]
            if place + len(target) > _WINDOW_BYTES:
                yield pieces
                pieces, place = [], 0
            pieces.append(_Piece(source, start, place, target))
            place += pieces[-1].size
    if pieces:
        yield pieces
