"""The open connections, with the order of streams and the lifetime of arguments on each."""

import os
import threading
from collections import deque
from collections.abc import Callable, Sequence

from lanewise.core.errors import Error, PluginError
from lanewise.core.launch.views import HOST, Device
from lanewise.core.plugins.contract import Connection, DeviceConnection, Executor, Marker, QueueConnection
from lanewise.runtime.spares import Spares


class Link:
    """A connection, and the arguments of its launches that may still be running."""

    def __init__(self, connection: Connection, device: Device) -> None:
        self.connection = connection
        self.device = device
        self.in_flight: deque[tuple[Marker, object]] = deque()
        self.streams = connection if device != HOST and isinstance(connection, DeviceConnection) else None
        self.queue = connection if device == HOST and isinstance(connection, QueueConnection) else None
        self.spares = Spares(self.queue) if self.queue else None
        self.process = os.getpid()
        self._releasing = threading.Lock()
        self.is_recording: Callable[[int], bool] = getattr(connection, "is_recording", self._gives_no_marker)

    def _gives_no_marker(self, stream: int) -> bool:
        return self.streams is not None and self.streams.mark(stream) is None

    def enqueue(
        self, start: Callable[[int], None], stream: int | None, producers: Sequence[int], arguments: object
    ) -> None:
        """Starts a launch after the work on its tensors' streams, and keeps its arguments until it ends.

        `producers` has those streams, the preferred first. They wait for the launch in turn,
        unless the caller chose the stream: that would undo the point of choosing.
        """
        assert self.streams is not None
        mark = self.streams.mark
        target = producers[0] if stream is None else stream
        others = {*producers} - {target}
        # A stream that is recording cannot wait for work outside the recording.
        if others and not self.is_recording(target):
            for other in others:
                if (pending := mark(other)) is not None:
                    pending.hold_back(target)
        start(target)
        if (end := mark(target)) is not None:
            if stream is None:
                for other in others:
                    end.hold_back(other)
            # Before this launch joins them, since it cannot have ended yet.
            self.release()
            self.in_flight.append((end, arguments))

    def synchronize(self) -> None:
        try:
            self.connection.synchronize()
        finally:
            self.release()

    def release(self) -> None:
        """Lets go of the arguments of the launches that have ended."""
        # Never waits, because dropping an argument can run any code, another launch included.
        if self._releasing.acquire(blocking=False):
            try:
                while self.in_flight and self.in_flight[0][0].reached():
                    self.in_flight.popleft()
            finally:
                self._releasing.release()


_lock = threading.RLock()
_all_devices: dict[int, "Devices"] = {}


class Devices:
    """One backend's links, which all its kernels share."""

    def __init__(self, backend_id: str, executor: Executor, kind: str) -> None:
        self.backend_id = backend_id
        self.kind = kind
        self.links: dict[Device, Link] = {}
        self._first: Link | None = None
        self._executor = executor

    @staticmethod
    def of(backend_id: str, executor: Executor, kind: str) -> "Devices":
        with _lock:
            return _all_devices.setdefault(id(executor), Devices(backend_id, executor, kind))

    def link(self, device: Device) -> Link:
        with _lock:
            if device not in self.links:
                link = Link(self._executor.connect(device), device)
                if device != HOST and link.streams is None:
                    raise PluginError(f"the backend `{self.backend_id}` must give a DeviceConnection for {device}")
                self.links[device] = link
                self._first = self._first or link
            return self.links[device]

    def any_link(self) -> Link:
        """One that is already open, if there is one, since opening a device takes some of its memory."""
        return self._first or self.link(Device(self.kind))

    def locate(self, address: int) -> Device | None:
        streams = self.any_link().streams
        return streams.device_of(address) if streams else None


def synchronize() -> None:
    """Waits for every launch on every device, and raises the first fault that they recorded."""
    with _lock:
        links = [link for devices in _all_devices.values() for link in devices.links.values()]
    errors = []
    for link in links:
        if link.process != os.getpid() and (link.streams or link.queue):
            continue  # a forked child can neither use its parent's device nor wait for it
        try:
            link.synchronize()
        except Error as error:
            errors.append(error)
    if errors:
        for other in errors[1:]:
            errors[0].add_note(f"also: {other}")
        try:
            raise errors[0]
        finally:
            # The error's traceback holds this frame, and a cycle would keep the callers' tensors alive.
            errors.clear()
