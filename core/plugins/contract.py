"""What a plugin is. The built-in frontends, backends and hosts have no other access than this."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol, runtime_checkable

from msgspec import Struct

if TYPE_CHECKING:
    from threading import RLock

    from lanewise.core import facts, ir
    from lanewise.core.checked import CheckedKernel
    from lanewise.core.launch.specialisation import Option, Specialisation
    from lanewise.core.launch.views import Device, Geometry
    from lanewise.core.passes.targets import TargetPass
    from lanewise.core.source import Source, Span

CONTRACT_VERSION = 1


@dataclass(frozen=True)
class Plugin:
    """The object that an entry point in `lanewise.frontends`, `lanewise.backends` or `lanewise.hosts` names.

    `kind` is "frontend", "backend" or "host". Heavy imports belong in the factory, which runs only once the plugin is
    chosen. A frontend lists the `suffixes` of its files, so that it can be chosen without being built.
    """

    kind: str
    contract_version: int
    id: str
    factory: Callable[[], object]
    summary: str = ""
    suffixes: tuple[str, ...] = ()


@runtime_checkable
class Frontend(Protocol):
    def read(self, source: Source, outer: Mapping[str, facts.Binding]) -> facts.Module:
        """The facts of a source. Mistakes are diagnostics among the facts, never exceptions.

        `outer` binds names that the text uses but does not bind, as when it is one function cut from a running
        program (and so may be indented). The result's bindings include them.
        """

    def locate(self, module: str, importer: Path) -> Sequence[Path]:
        """The files that an import might mean, best first."""


class Need(NamedTuple):
    """A construct that takes a capability. `what` completes "the backend does not support ..."."""

    capability: str
    what: str
    span: Span
    help: str | None = None


@dataclass(frozen=True)
class Capabilities:
    """`ids` holds capability ids such as `gpu.atomic.add.float32`, and `options` each option's default.

    `device` is the kind of memory that its tensors are in. A backend that `specialises` is asked to lower a kernel
    again for each new family of launches. `pipeline` names the passes that it runs on a kernel: `LIFTED`
    if it lowers `CheckedKernel.lifted`, or else those that it gives to `CheckedKernel.after`. `least_options` has the
    lowest value of each numeric option that has one, and `choices` the values of each that takes only some.

    `passes` are the backend's own, which follow its pipeline.

    A kernel past one of the `most_` limits gets a diagnostic. So does each construct that `outside_subset` finds, given
    any checked kernel and whether it is `exact`.
    """

    ids: frozenset[str]
    device: str = "cpu"
    options: Mapping[str, Option] = field(default_factory=dict)
    specialises: bool = False
    most_nested_loops: int | None = None
    pipeline: tuple[str, ...] = ()
    least_options: Mapping[str, float] = field(default_factory=dict)
    choices: Mapping[str, tuple[Option, ...]] = field(default_factory=dict)
    most_tensors: int | None = None
    most_shared_bytes: int | None = None
    passes: tuple[TargetPass, ...] = ()
    outside_subset: Callable[[ir.Kernel, bool], Iterable[Need]] | None = None

    def __post_init__(self) -> None:
        from lanewise.core.passes.registry import require_pipeline

        require_pipeline(self.pipeline, self.ids)


class Artifact(Struct, frozen=True):
    """One module of a backend's output. `suffix` suits a file of its kind; the host chooses the rest of the name."""

    suffix: str
    content: bytes


class Artifacts(Struct, frozen=True):
    """All that `load` needs. The first module holds the kernel; `dependencies` are requirements of what runs it."""

    backend: str
    modules: tuple[Artifact, ...]
    dependencies: tuple[str, ...] = ()


@runtime_checkable
class Backend(Protocol):
    capabilities: Capabilities

    def lower(self, kernel: CheckedKernel, specialisation: Specialisation) -> Artifacts:
        """Called only once negotiation has passed. It writes no file, and equal input gives byte-equal output."""


@runtime_checkable
class Tunable(Protocol):
    """A backend that has several ways to lower a kernel. It declares the option `tune`, and the runtime times them."""

    def alternatives(self, kernel: CheckedKernel, specialisation: Specialisation) -> Sequence[Artifacts]:
        """The likeliest first, which is what `lower` gives. Any of them gives a result that the language allows."""


@runtime_checkable
class Precompiling(Protocol):
    """A backend whose source needs a compiler that the users of a package may not have."""

    def images(self, artifacts: Artifacts) -> Sequence[bytes]:
        """What the target's driver loads, for every kind of device. It is to use the first that it accepts."""


Launcher = Callable[[Sequence[int], Sequence[float], int], None]
"""Starts one launch, given the tensors' addresses, the scalars and a stream handle (0 is the default stream).

Each scalar is a number that its dtype holds exactly. A fault is raised here or by the next `synchronize`.
"""

Executable = Callable[["Geometry"], Launcher]
"""A loaded artifact. Work that depends on shapes alone is done here, once, so that launches stay cheap."""


@runtime_checkable
class Executor(Protocol):
    """The optional half of a backend: running what it lowers."""

    def require_toolchain(self) -> None:
        """Raises a `PluginError` that names what to install, if anything is missing."""

    def connect(self, device: Device) -> Connection:
        """Raises a `LaunchError` that names the device, if it is missing."""


class Connection(Protocol):
    def load(self, artifacts: Artifacts) -> Executable: ...

    def synchronize(self) -> None:
        """Waits for every launch on this device, and raises the first fault that they recorded."""


class Marker(Protocol):
    """A point in a stream's work."""

    def reached(self) -> bool: ...

    def hold_back(self, stream: int) -> None:
        """Makes another stream's later work wait for this point."""


class DeviceBuffer(Protocol):
    """Device memory, which is freed along with this object."""

    address: int

    def read(self) -> bytes: ...

    def write(self, data: bytes) -> None:
        """Fills its start, and returns once any stream would see that."""


@runtime_checkable
class DeviceConnection(Connection, Protocol):
    """A connection to a device that has memory and streams of its own."""

    def upload(self, data: bytes) -> DeviceBuffer: ...

    def mark(self, stream: int) -> Marker | None:
        """None while the stream is recording its work for later, rather than running it.

        A connection may also have `is_recording(stream)`, which then saves making a marker only to find that out.
        """

    def device_of(self, address: int) -> Device:
        """Which device of this kind holds an address."""


HANDLE_STEP = 1 << 64
"""The address of a `QueueBuffer` is a positive multiple of this, and so is far from any other tensor's."""


class QueueBuffer(Protocol):
    """Memory that is freed once this object has gone and the launches that were given its `address` have ended."""

    address: int

    def write(self, data: memoryview | bytes) -> None:
        """Fills its start, for later launches alone. It may wait for earlier ones."""


@runtime_checkable
class QueueConnection(Connection, Protocol):
    """A connection to a device with one queue, and with memory that the host can only copy to and from.

    Its backend takes host tensors. The runtime packs them into buffers, and launches on the addresses of those.
    It holds `lock` from a launch to its `download`, so that no other thread takes the launch's fault.
    """

    lock: RLock

    def why_too_large(self, elements: int, itemsize: int) -> str | None:
        """Words to follow a tensor's name, if no buffer can hold it."""

    def upload(self, data: memoryview | bytes) -> QueueBuffer:
        """There may be no data. It need not wait for any launch."""

    def download(self, copies: Sequence[tuple[QueueBuffer, memoryview]]) -> None:
        """Like `synchronize`, but fills each view from the start of its buffer before it raises any fault.

        A connection may also have `download_own`, which leaves the faults of other threads' launches for later.
        """


@runtime_checkable
class ExclusiveConnection(QueueConnection, Protocol):
    """A connection that cannot give a buffer to two parameters if either is written."""

    def duplicate(self, address: int) -> QueueBuffer:
        """A copy of a buffer as earlier launches leave it."""


@runtime_checkable
class NamedConnection(Connection, Protocol):
    def model(self) -> str:
        """The kind of device, as a user would know it."""


@runtime_checkable
class BuildingConnection(Connection, Protocol):
    """A connection that loads in two steps, so that artifacts and binaries can be kept in the disk cache."""

    def toolchain(self) -> str | None:
        """Changes with anything that decides a binary, but for the artifacts and the files of the backend's package.

        None if that cannot be told, and then nothing is kept.
        """

    def build(self, artifacts: Artifacts) -> bytes:
        """It may be called from several threads at once."""

    def load_binary(self, binary: bytes) -> Executable: ...


class Rehearsal(Protocol):
    """Runs kernels on one stream only to time them. What they print and their faults are never reported."""

    def load_binary(self, binary: bytes) -> Executable: ...

    def allocate(self, size: int) -> DeviceBuffer | None:
        """None if the device has too little memory."""

    def copy(self, target: int, source: int, size: int) -> None: ...

    def seconds(self, work: Callable[[], None]) -> float:
        """How long the device takes over what `work` puts on the stream."""


@runtime_checkable
class TimingConnection(BuildingConnection, DeviceConnection, NamedConnection, Protocol):
    """What a `Tunable` backend connects with. The same alternative is fastest on devices of the same `model`."""

    def rehearse(self, stream: int) -> Rehearsal: ...


class Export(Struct, frozen=True):
    """A kernel for a host to package, with the artifacts that suit any launch of it."""

    kernel: CheckedKernel
    specialisation: Specialisation
    artifacts: Artifacts


@runtime_checkable
class Host(Protocol):
    def package(self, name: str, exports: Sequence[Export]) -> Mapping[str, bytes]:
        """A package's files, by relative path. Raises a `PluginError` for artifacts that this host cannot run."""
