"""What reaches the CUDA driver."""

import re
import struct
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

import msgspec
import pytest
from msgspec.structs import replace
from runtime import phased
from runtime.fake_driver import PRIMARY_CONTEXT, FakeDriver

from lanewise.backends.nvidia import driver
from lanewise.backends.nvidia.connection import NvidiaConnection
from lanewise.backends.nvidia.launching import Binary
from lanewise.core import ir
from lanewise.core.dtypes import DType
from lanewise.core.errors import KernelFault, LaunchError
from lanewise.core.launch.manifest import Argument
from lanewise.core.launch.views import Device
from lanewise.core.source import Span

# ctypes swallows what the fake driver raises, as it does at a second unload.
pytestmark = pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")

SIDE_STREAM = 0x7F12_3456_7890
PLAIN = replace(phased.MANIFEST, arguments=phased.ARGUMENTS[:4], phases=1, scratch_bytes=0)


@pytest.fixture
def fake(monkeypatch):
    fake = FakeDriver(slots=6)
    monkeypatch.setattr(driver, "library", lambda: fake.library)
    # A buffer of this driver's must never be given to a real one.
    monkeypatch.setattr(driver, "_free", lambda context, address: None)
    return fake


def launchers(*manifests):
    binaries = (Binary(b"image", manifest, 512, 2) for manifest in manifests)
    connection = NvidiaConnection(Device("cuda"), lambda *target: next(binaries))
    return [connection.load(phased.ARTIFACTS)(phased.GEOMETRY) for _ in manifests]


def arguments_of(launch):
    return tuple(struct.unpack_from(code, word)[0] for code, word in zip("QQfiQi", launch.words, strict=True))


@pytest.mark.parametrize("context", [None, PRIMARY_CONTEXT, 0x5000])
@pytest.mark.parametrize("stream", [0, SIDE_STREAM])
def test_a_launch_runs_in_the_primary_context_and_leaves_the_threads_own(fake, context, stream):
    (launch,) = launchers(PLAIN)
    fake.contexts[-1] = context
    launch((1 << 45, 16), (2.5,), stream)
    (seen,) = fake.launches
    assert (seen.sizes, seen.stream, seen.context) == ([phased.PARTS, 1, 1, 128, 1, 1, 512], stream, PRIMARY_CONTEXT)
    assert arguments_of(seen) == (1 << 45, 16, 2.5, phased.LENGTH, 0, 0)
    assert fake.contexts == [context]


@pytest.mark.parametrize("context", [None, PRIMARY_CONTEXT, 0x5000])
def test_the_device_of_an_address_is_found_from_any_context(fake, context):
    connection = NvidiaConnection(Device("cuda"), None)
    fake.contexts[-1], fake.homes = context, {1 << 45: 3}
    assert connection.device_of(1 << 45) == Device("cuda", 3)
    with pytest.raises(LaunchError, match="0x1000 is not in any GPU's memory"):
        connection.device_of(0x1000)
    assert fake.contexts == [context]


@pytest.mark.parametrize("most_programs", [None, 132])
def test_too_many_tiles_are_refused_though_few_programs_take_them(fake, most_programs):
    binary = Binary(b"image", replace(PLAIN, tile=(512, 16, 1), parts=1, most_programs=most_programs), 512, 2)
    function = NvidiaConnection(Device("cuda"), lambda *target: binary).load(phased.ARTIFACTS)
    function(replace(phased.GEOMETRY, grid=(1 << 22, (1 << 22) - 16, 1)))
    with pytest.raises(LaunchError, match="needs 2147483648 blocks"):
        function(replace(phased.GEOMETRY, grid=(1 << 22, 1 << 22, 1)))


@pytest.mark.parametrize(("at_first", "refusals"), [(None, 0), (PRIMARY_CONTEXT, 1)])
def test_the_driver_refuses_a_wrong_context_at_most_once(fake, at_first, refusals):
    fake.contexts[-1] = at_first
    (launch,) = launchers(PLAIN)
    for fake.contexts[-1] in (at_first, 0x5000, None, PRIMARY_CONTEXT):
        launch((32, 16), (1.0,), 0)
    assert (len(fake.launches), fake.refused) == (4, refusals)


def test_phases_on_a_stream_borrow_scratch_until_the_last_is_queued(fake):
    launchers(phased.MANIFEST)[0]((32, 16), (1.0,), SIDE_STREAM)
    first, second = fake.launches
    scratch = arguments_of(first)[4]
    assert [arguments_of(each)[4:] for each in (first, second)] == [(scratch, 0), (scratch, 1)]
    assert second.pooled == {scratch: (4 * phased.PARTS, SIDE_STREAM)} and not fake.pooled


def test_scratch_on_the_default_stream_is_reused_until_it_is_outgrown(fake):
    small, large = launchers(phased.MANIFEST, replace(phased.MANIFEST, scratch_bytes=1 << 20))
    for launch in (small, small, large, small):
        launch((32, 16), (1.0,), 0)
    first, second, third, fourth = (arguments_of(each)[4] for each in fake.launches[::2])
    assert first == second != third == fourth


def test_the_phases_of_launches_from_several_threads_never_interleave(fake):
    kernels = launchers(phased.MANIFEST, phased.MANIFEST)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda number: kernels[number % 2]((number, 16), (1.0,), 0), range(200)))
    seen = [arguments_of(each)[::5] for each in fake.launches]
    assert seen == [(number, phase) for number, _ in seen[::2] for phase in (0, 1)]
    assert sorted(number for number, _ in seen[::2]) == list(range(200))


def test_a_refused_launch_is_an_error_and_gives_its_scratch_back(fake):
    fake.launch_status = 701
    with pytest.raises(driver.DriverError, match="could not launch total: CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES"):
        launchers(phased.MANIFEST)[0]((32, 16), (1.0,), SIDE_STREAM)
    assert not fake.pooled and fake.contexts == [None]


def test_a_markers_event_is_reused_only_once_it_is_dropped_and_a_capture_has_none(fake):
    connection = NvidiaConnection(Device("cuda"), None)
    held = connection.mark(SIDE_STREAM)
    connection.mark(SIDE_STREAM)
    connection.mark(SIDE_STREAM)
    fake.capturing.add(SIDE_STREAM)
    assert held.reached() and connection.mark(SIDE_STREAM) is None and connection.is_recording(SIDE_STREAM)
    (first, second, third), streams, contexts = zip(*fake.recorded, strict=True)
    assert first != second == third and {*streams, *contexts} == {SIDE_STREAM, PRIMARY_CONTEXT}


@pytest.fixture
def connection(fake):
    connection = NvidiaConnection(Device("cuda"), None)
    yield connection
    connection._loader.log = None  # or the real driver would be asked for it at exit


def asserting(line):
    """The binary of a kernel whose only site is an assertion."""
    site = ir.Check("assertion", ir.Const.of(DType.BOOL, 0), "no", Span("k.py", line, 1, line, 2))
    logging = Argument("log", DType.INT64, "log"), Argument("token", DType.INT32, "token")
    manifest = replace(PLAIN, arguments=(*PLAIN.arguments, *logging), sites=(site,))
    return msgspec.msgpack.encode(Binary(b"image", manifest, 0, 0))


def launch_and_drop(loader, binary, stream=0):
    loader.load_binary(binary)(phased.GEOMETRY)((32, 16), (1.0,), stream)


def blamed_line(fake, connection, launch):
    """Logs a fault, as that launch would."""
    fake.log = struct.pack("<4q", 1, 0, 0, arguments_of(launch)[5])
    with pytest.raises(KernelFault) as raised:
        connection.synchronize()
    return raised.value.span.line


def test_a_dropped_kernel_is_unloaded_once_it_has_ended_and_its_fault_is_raised(fake, connection):
    held = connection.load_binary(asserting(99))(phased.GEOMETRY)
    for line in (1, 2, 3):
        launch_and_drop(connection, asserting(line), SIDE_STREAM * (line % 2))
    fake.wait_status = 900
    with pytest.raises(driver.DriverError):
        connection.synchronize()
    assert len(fake.modules) == 4
    fake.wait_status = 0
    assert blamed_line(fake, connection, fake.launches[1]) == 2
    assert len(fake.modules) == len(connection._loader.log._kernels) == 1
    held((32, 16), (1.0,), 0)
    assert blamed_line(fake, connection, fake.launches[-1]) == 99


def test_a_captured_kernel_outlives_its_object(fake, connection):
    fake.capturing.add(SIDE_STREAM)
    launch_and_drop(connection, asserting(7), SIDE_STREAM)
    for line in (1, 2):
        launch_and_drop(connection, asserting(line))
        connection.synchronize()
        assert len(fake.modules) == 1 and blamed_line(fake, connection, fake.launches[0]) == 7


def test_a_kernel_that_is_defined_again_shares_its_module(fake, connection):
    for _ in range(3):
        launch_and_drop(connection, asserting(5))
    held = connection.load_binary(asserting(5))(phased.GEOMETRY)
    assert len(fake.modules) == 1
    connection.synchronize()
    held((32, 16), (1.0,), 0)
    assert len(fake.modules) == 1 and blamed_line(fake, connection, fake.launches[-1]) == 5


def test_the_losers_of_tuning_are_unloaded(fake, connection):
    launch_and_drop(connection.rehearse(0), asserting(1))
    assert fake.modules
    connection.synchronize()
    assert not fake.modules


def test_the_prototypes_agree_with_the_drivers_header():
    pytest.importorskip("triton")
    header = (Path(find_spec("triton").origin).parent / "backends/nvidia/include/cuda.h").read_text()
    integers = r"(unsigned )?(int|char)|CUdevice|CUresult|CU\w+_attribute"
    for name, expected in driver.PROTOTYPES.items():
        listed = re.search(rf"CUresult CUDAAPI {name.removesuffix('_v2')}\((.*?)\);", header)[1]
        kinds = [re.sub(r"\s*\w+$", "", each.strip()) for each in listed.split(",") if each != "void"]
        found = ("s" if kind == "size_t" else "i" if re.fullmatch(integers, kind) else "p" for kind in kinds)
        assert "".join(found) == expected, name
