"""A C package's use of the driver, and its reading of the log, against the fake driver."""

import itertools
import math
import random
import struct
import sys
from types import SimpleNamespace

import pytest
from support.c_host import building, calling
from support.c_host.calling import FAULT_KINDS, FIRST_DEVICE, MANAGED, PINNED, SECOND_DEVICE, Status, View

import lanewise
from lanewise.backends.device_log import Log
from lanewise.core import ir
from lanewise.core.launch import log

pytestmark = pytest.mark.needs("cc", "cuda")


@pytest.fixture
def package(tmp_path_factory):
    return calling.sample(tmp_path_factory.getbasetemp())


@pytest.fixture
def caller(package):
    with calling.started(package) as caller:
        yield caller


def vector(address, length=4):
    return View(address, (length,), (1,))


def shift(caller, x=FIRST_DEVICE + 64, out=FIRST_DEVICE, **options):
    return caller.launch("shift", vector(x), 0, vector(out), **options)


def argument(caller, name, reply, origin):
    """What the fake driver was given."""
    origins = [each.origin for each in caller.package.manifest(name).arguments]
    return reply.launched[origins.index(origin) - len(origins)]


def test_a_kernel_is_loaded_once_and_runs_on_the_given_stream(caller):
    stream = caller.make("stream")
    assert "loaded" not in shift(caller, grid=(0,)).printed
    first, second = shift(caller), shift(caller, stream=stream)
    assert ("loaded" in first.printed, "loaded" in second.printed) == (True, False)
    assert (first.launched[7], second.launched[7]) == (0, stream)


def test_a_kernel_may_have_more_shared_memory_than_the_default(caller):
    assert caller.launch("by_blocks", vector(FIRST_DEVICE), blocks=(1,)).launched[6] > 48 << 10


@pytest.mark.parametrize(
    ("address", "problem"),
    [
        (MANAGED, None),
        (SECOND_DEVICE, "is on device cuda:1, but the current context is on cuda:0"),
        (PINNED, "is on device cpu, but the current context is on cuda:0"),
        (0x1000, "has the address 0x1000, which is not in any GPU's memory"),
    ],
)
def test_where_memory_must_be(caller, address, problem):
    reply = shift(caller, x=address)
    assert (reply.message, bool(reply.launched)) == (f"shift: `x` {problem}" if problem else "", not problem)
    assert caller.launch("shift", vector(address, 0), 0, vector(FIRST_DEVICE)).launched


def test_a_size_that_names_no_axes_is_refused(caller):
    tensor = [FIRST_DEVICE, 1, 1]
    reply = caller.ask("launch", caller.package.names.index("count"), 1, 0, 0, 64, 64, 0, 0, 0, 0, 0, *tensor)
    assert reply.message == "count: grid= takes one to three axes, not 0; make it with lw_1d, lw_2d or lw_3d"


def test_every_call_needs_a_context(caller):
    caller.ask("enter", 0)
    for reply in (shift(caller), caller.ask("synchronize"), caller.ask("release")):
        assert reply.status == Status.NO_CONTEXT
        assert "call cuCtxSetCurrent" in reply.message


def test_each_context_has_its_own_kernels_and_log(caller):
    logs = []
    for device, address in [(0, FIRST_DEVICE), (1, SECOND_DEVICE), (0, FIRST_DEVICE)]:
        caller.enter(device)
        logs.append(argument(caller, "shift", shift(caller, address + 64, address), "log"))
    assert logs[0] == logs[2] != logs[1]
    for device in (0, 1):
        caller.enter(device)
        assert caller.ask("release").status == caller.ask("release").status == Status.SUCCESS
        assert caller.ask("destroy", device).printed == ""


@pytest.mark.parametrize("commands", [[("release",)], [("destroy", 0), ("retain", 0)]])
def test_kernels_are_loaded_again_once_they_are_gone(caller, commands):
    shift(caller)
    for command in commands:
        caller.ask(*command)
    assert shift(caller).printed.startswith("loaded\nlaunched")


def test_a_first_launch_can_be_captured_with_memory_that_the_graph_allocates(caller):
    stream = caller.make("stream")
    caller.ask("capture", stream)
    assert shift(caller, x=0x1000, stream=stream).launched
    caller.ask("replay", stream, 1)
    assert caller.ask("synchronize").status == Status.SUCCESS


@pytest.mark.parametrize(
    ("function", "deed"),
    [
        ("cuStreamCreate", "failed in cuStreamCreate"),
        ("cuMemAlloc_v2", "failed in cuMemAlloc"),
        ("cuMemsetD8Async", "failed in cuMemsetD8Async"),
        ("cuPointerGetAttributes", "failed in cuPointerGetAttributes"),
        ("cuModuleLoadData", "could not load shift"),
        ("cuModuleGetFunction", "could not load shift"),
        ("cuFuncSetAttribute", "could not load shift"),
        ("cuLaunchKernel", "could not launch shift"),
    ],
)
def test_a_failure_of_the_driver_leaks_nothing_and_does_not_last(package, monkeypatch, function, deed):
    monkeypatch.setenv("FAKE_CUDA_FAILS", function)
    with calling.started(package) as caller:
        reply = shift(caller)
        assert (reply.status, reply.result) == (Status.DRIVER_ERROR, 2)
        assert reply.message == f"the CUDA driver {deed}: CUDA_ERROR_OUT_OF_MEMORY"
        assert shift(caller).launched
        assert caller.ask("release").status == Status.SUCCESS
        assert caller.ask("destroy", 0).printed == ""


def test_threads_share_a_context_and_two_packages(tmp_path):
    lines = building.counting_threads(tmp_path, building.SANITIZED, quick=True)
    assert sorted(line.split()[0] for line in lines) == ["counted", *["launched"] * 400, *["loaded"] * 2]


class Planter:
    """Writes a log, and has both the package and the Python runtime read it."""

    def __init__(self, caller, capsys):
        self._caller, self._capsys = caller, capsys
        self.manifests = [caller.package.manifest(name) for name in caller.package.names]
        reply = shift(caller)
        self._address, self.shift_token = (argument(caller, "shift", reply, origin) for origin in ("log", "token"))

    def sites(self, *, printing):
        for token, manifest in enumerate(self.manifests, 1):
            for number, site in enumerate(manifest.sites):
                if isinstance(site, ir.Print) == printing:
                    yield token, number, site

    def plant(self, fault=(), printed=(), lost=0):
        head = [bool(fault), len(printed) + lost, 0, *fault]
        words = [*head, *[0] * (log.PRINT_RECORDS - len(head)), *printed]
        self._caller.write(self._address, data := struct.pack(f"<{len(words)}Q", *words))
        return data

    def agreed(self, **contents):
        data = self.plant(**contents)
        reader = Log(SimpleNamespace(address=0, read=lambda size: data[:size].ljust(size, b"\0"), write=len))
        for manifest in self.manifests:
            reader.arguments_for(manifest.sites, manifest.thread_rank)
        reply, expected = self._caller.ask("synchronize"), (Status.SUCCESS, "", None, "", 0, 0)
        try:
            reader.drain()
        except lanewise.KernelFault as fault:
            expected = Status.KERNEL_FAULT, str(fault), fault.kind, fault.span.file, fault.span.line, fault.span.column
        assert (reply.status, reply.message, FAULT_KINDS[reply.kind], reply.file, reply.line, reply.column) == expected
        assert reply.printed.splitlines() == self._capsys.readouterr().out.splitlines()
        assert self._caller.ask("synchronize") == calling.Reply("", Status.SUCCESS)
        return reply


@pytest.fixture
def planter(caller, capsys):
    return Planter(caller, capsys)


def test_every_kind_of_fault(planter):
    draw, kinds = random.Random(0), set()
    for token, number, site in list(planter.sites(printing=False)) * 4:
        if isinstance(site, log.Divergence):
            values = [draw.randrange(len(site.ways)), draw.randrange(64)]
        else:
            index = [draw.getrandbits(64) for _ in range(log.record_length(site) // 2)]
            values = index + [draw.randrange(2**31) for _ in index]
        kinds.add(planter.agreed(fault=[token, number, *draw.choices(range(99), k=3), *values]).kind)
    assert kinds == {1, 2, 3, 4}


def test_the_members_of_a_fault(caller, planter):
    planter.plant(fault=[argument(caller, "shift", shift(caller), "token"), 0, 3, 0, 0, 2**64 - 5, 4])
    reply = caller.ask("synchronize")
    assert (reply.kernel, reply.thread, reply.index, reply.shape) == ("shift", [3, 0, 0], [-5], [4])
    assert reply.message.endswith("out-of-bounds: thread (3,) reads x[-5], but x has shape (4,)")


def some_word(draw, dtype):
    if dtype == "bool":
        return draw.randrange(2)
    if not dtype.is_float or draw.random() < 0.3:
        return draw.getrandbits(64)
    largest = sys.float_info.max if dtype == "float64" else 3e38
    values = [
        2.0 ** draw.randrange(-149, 127),
        draw.randrange(1000) * 10.0 ** draw.randrange(-8, 20),
        largest,
        math.inf,
    ]
    packed = struct.pack("<d" if dtype == "float64" else "<f", draw.choice(values) * draw.choice([1, -1]))
    return int.from_bytes(packed, "little")


def printed_words(token, number, site, count):
    draw, words = random.Random(1), []
    for _ in range(count):
        words += [token, number, *draw.choices(range(5), k=3), *(some_word(draw, x.dtype) for x in ir.operands(site))]
    return words


def test_printed_lines(planter):
    for site in planter.sites(printing=True):
        assert planter.agreed(printed=printed_words(*site, 2500)).printed.count("\n") == 2500


def test_each_launch_prints_its_lines_together(caller, planter):
    """As in Python, which waits for each launch that prints. These ran at once, and the last began first."""
    launches = [("floats", [0.0] * 4), ("integers", [0] * 9), ("floats", [0.0] * 4)]
    tokens = [argument(caller, name, caller.launch(name, *given, grid=(2,)), "token") for name, given in launches]
    words = []
    for thread, place in itertools.product([1, 0], [2, 0, 1]):
        first = 10 * place + thread
        words += [tokens[place], 0, thread, 0, 0, first, *[0] * (8 if place == 1 else 4)]
    planter.plant(printed=words)
    assert [int(line.split()[0]) for line in caller.ask("synchronize").printed.splitlines()] == [20, 21, 0, 1, 10, 11]


def test_threads_that_print_at_once_do_not_mix_their_lines(tmp_path):
    package = building.build(building.HERE / "kernels.py", tmp_path / "out", "--kernel", "integers")
    words = "-o", tmp_path / "printing", building.HERE / "printing.c", *building.FAKE_DRIVER, "-pthread"
    assert building.attempt_compile([package], *words).stderr == ""
    runs = [(line, len(list(run))) for line, run in itertools.groupby(building.output_of(tmp_path / "printing"))]
    assert sorted(runs) == [(f"{number} " * 8 + "true", 5000) for number in (1, 2, 3, 4)]


def test_a_full_log_says_that_lines_were_lost_and_still_reports_a_fault(planter):
    printed = printed_words(*next(planter.sites(printing=True)), 3)
    reply = planter.agreed(fault=[planter.shift_token, 0], printed=printed, lost=log.WORDS)
    assert reply.printed.endswith("the device's log holds 3 of these\n")
    assert reply.status == Status.KERNEL_FAULT


@pytest.mark.parametrize("record", [[2**31, 0], [1, 99], [0, 0]])
def test_a_damaged_log_is_reported(caller, planter, record):
    planter.plant(fault=record, printed=record * 9, lost=2**63)
    assert caller.ask("synchronize").message == "something wrote over the device's log"


def test_release_reports_a_fault_that_was_not_seen(caller, planter):
    planter.plant(fault=[planter.shift_token, 0])
    assert caller.ask("release").status == Status.KERNEL_FAULT
    assert caller.ask("destroy", 0).printed == ""
