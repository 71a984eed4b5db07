import ctypes
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest
from runtime.kernels import ADD, DOUBLE, compiled, copy_of
from runtime.producers import Capsules, Interface, floats

from lanewise import KernelFault, LaunchError
from lanewise.core.launch.views import Device
from lanewise.runtime import run_from_host, synchronize

COPY = copy_of("float32")
PICK = "x: Tensor[float32, int], at: int32, scale: float32, out: Tensor[float32, 1]", "out[0] = x[at] * scale"


@pytest.fixture
def cupy(monkeypatch):
    """The attributes of CuPy that the runtime reads, over NumPy memory. `current.ptr` is the current stream."""

    class ndarray:
        def __init__(self, array):
            self.array, self.dtype, self.shape, self.strides = array, array.dtype, array.shape, array.strides
            self.data = SimpleNamespace(ptr=array.ctypes.data, device_id=0, mem=None)

    module = ModuleType("cupy")
    module.ndarray, module.current = ndarray, SimpleNamespace(ptr=0)
    module.cuda = SimpleNamespace(get_current_stream=lambda _: module.current, runtime=SimpleNamespace(is_hip=False))
    monkeypatch.setitem(sys.modules, "cupy", module)
    return module


@pytest.mark.parametrize("arguments", [(), (floats(1), floats(0)), (1, 2), (Interface(floats(1)), Interface(floats()))])
def test_a_missing_device_is_said_first(mock, arguments):
    mock.gpus.clear()
    with pytest.raises(LaunchError, match=r"^there is no device cuda:0$"):
        compiled(*COPY, backend="mock")(*arguments)


def test_a_launch_opens_only_its_tensors_device(mock):
    out = floats(0)
    compiled(*COPY, backend="mock")(*(Capsules(each, device_type=2, device_id=1) for each in (floats(3), out)))
    assert mock.connected == [Device("cuda", 1)]
    synchronize()
    assert out[0] == 3


def test_tensors_share_a_device(mock):
    run, x, out = compiled(*COPY, backend="mock"), floats(1), floats(0)
    run(Interface(x), Interface(out))
    with pytest.raises(LaunchError, match="`x` is on device cpu, but `out` is on cuda:0"):
        run(x, Interface(out))
    with pytest.raises(LaunchError, match="`x` is on device cpu, but the backend `mock` takes tensors on cuda"):
        run(x, out)
    mock.homes[out.ctypes.data] = 1
    with pytest.raises(LaunchError, match="`out` is on device cuda:1, but `x` is on cuda:0"):
        run(Interface(x), Interface(out))


def test_an_empty_tensor_goes_with_any_device_of_its_kind(mock):
    out = floats(9)
    mock.homes[out.ctypes.data] = 1
    run = compiled("x: Tensor[float32, int], out: Tensor[float32, 1]", "out[0] = float32(len(x))", backend="mock")
    run(Interface(floats(), data=(0, False)), Interface(out))
    mock.gpus[1].finish(0)
    assert out[0] == 0


def test_synchronize_reaches_every_device_and_raises_a_fault(mock):
    run, outs = compiled(*PICK, backend="mock"), [floats(0), floats(0)]
    for device, at in ((0, 5), (1, 0)):
        on_device = partial(Capsules, device_type=2, device_id=device)
        run(on_device(floats(3)), at, 2, on_device(outs[device]))
    with pytest.raises(KernelFault, match="out-of-bounds"):
        synchronize()
    assert outs[1][0] == 6
    synchronize()


@pytest.mark.parametrize(
    ("stream", "handle"),
    [
        (7, 7),
        (np.int64(7), 7),
        (1, 0),
        (SimpleNamespace(__cuda_stream__=lambda: (0, 7)), 7),
        (SimpleNamespace(cuda_stream=7), 7),
        (SimpleNamespace(ptr=7), 7),
        (SimpleNamespace(handle=ctypes.c_void_p(7)), 7),
        (SimpleNamespace(handle=ctypes.c_void_p(None)), 0),
    ],
)
def test_stream_objects(mock, stream, handle):
    compiled(*COPY, backend="mock")(Interface(floats(1), stream=5), Interface(floats(0)), stream=stream)
    assert mock.gpus[0].launched_on == [handle]


@pytest.mark.parametrize("stream", ["default", -1, 2**64, 1.0, True, object()])
def test_bad_streams(stream):
    with pytest.raises(LaunchError, match="stream="):
        compiled(*COPY)(floats(1), floats(0), stream=stream)


def test_a_launch_joins_the_first_producers_stream_and_is_ordered_with_the_others(mock):
    gpu, (x, y, out, seen) = mock.gpus[0], np.zeros((4, 1), np.float32)
    gpu.queue(5, partial(x.fill, 1))
    gpu.queue(6, partial(y.fill, 2))
    compiled(*ADD, backend="mock")(Interface(x, stream=5), Interface(y, stream=6), Interface(out, stream=8))
    gpu.queue(8, partial(np.copyto, seen, out))
    gpu.finish(8)
    assert gpu.launched_on == [5] and seen[0] == 3


def test_a_chosen_stream_waits_for_producers_but_does_not_hold_them_back(mock):
    gpu, x, out = mock.gpus[0], floats(0), floats(0)
    run = partial(compiled(*COPY, backend="mock"), Interface(x, stream=5), Interface(out, stream=5), stream=9)
    gpu.queue(5, partial(x.fill, 4))
    run()
    gpu.finish(9)
    assert out[0] == 4
    gpu.queue(5, partial(x.fill, 6))
    run()
    gpu.finish(5)
    assert out[0] == 4


def test_a_dlpack_producer_is_told_the_launchs_stream(mock):
    run, told = compiled(*COPY, backend="mock"), []
    x = Capsules(floats(1), told.append, device_type=2)
    run(x, Interface(floats(0)))
    run(x, Interface(floats(0), stream=5))
    run(x, Interface(floats(0), stream=5), stream=9)
    assert told == [1, 5, 9] and mock.gpus[0].launched_on == [0, 5, 9]


def test_a_recording_stream_waits_for_nothing(mock):
    run, gpu = compiled(*COPY, backend="mock"), mock.gpus[0]
    run(Interface(floats(1)), Interface(floats(0)))
    gpu.recording.add(9)
    run(Interface(floats(1), stream=5), Interface(floats(0)), stream=9)
    assert gpu.launched_on == [0, 9]


@pytest.mark.parametrize("wrap", [Interface, partial(Capsules, device_type=2)])
@pytest.mark.parametrize("ended_by", ["synchronize", "another launch"])
def test_arguments_live_until_the_launch_ends(mock, wrap, ended_by):
    run, x, out = compiled(*COPY, backend="mock"), floats(3), floats(0)
    watched = weakref.ref(x)
    run(wrap(x), wrap(out))
    del x
    run(wrap(out), wrap(floats(0)))
    assert watched() is not None
    if ended_by == "synchronize":
        synchronize()
    else:
        mock.gpus[0].finish(0)
        run(wrap(out), wrap(floats(0)))
    assert watched() is None and out[0] == 3


def test_a_librarys_current_stream_is_read_at_every_launch(mock, cupy):
    run, gpu = compiled(*COPY, backend="mock"), mock.gpus[0]
    x, out = cupy.ndarray(floats(3)), cupy.ndarray(floats(0))
    run(x, out)
    assert gpu.marks == 0
    cupy.current.ptr = 5
    run(x, out)
    watched = weakref.ref(x)
    del x
    assert gpu.launched_on == [0, 5] and watched() is not None
    synchronize()
    assert watched() is None and out.array[0] == 3


def test_a_shortcut_follows_the_stream_and_lets_go_of_earlier_arguments(mock, cupy):
    run, gpu = compiled(*COPY, backend="mock"), mock.gpus[0]
    x, out = cupy.ndarray(floats(3)), cupy.ndarray(floats(0))
    for cupy.current.ptr, stream in [(0, None)] * 3 + [(5, None), (0, 7), (5, 0)]:
        run(x, out, stream=stream)
    assert gpu.launched_on == [0, 0, 0, 5, 7, 0]
    watched, cupy.current.ptr = weakref.ref(x), 0
    gpu.synchronize()
    x = cupy.ndarray(floats(4))
    assert watched() is not None
    run(x, out)
    assert watched() is None
    synchronize()


def test_warm_launches_reuse_the_launcher(mock):
    run, outs = compiled(*PICK, backend="mock"), np.zeros((3, 4), np.float32)
    for number, out in enumerate(outs):
        run(Interface(np.full(4, number, np.float32)), 2, number + 0.5, Interface(out[:1]))
    synchronize()
    assert outs[:, 0].tolist() == [0, 1.5, 5]
    assert len(mock.geometries) == len(mock.lowered) == 1


def test_a_proof_is_never_reused_for_a_launch_that_it_does_not_cover(mock):
    run, out = compiled(*PICK, backend="mock"), Interface(floats(0))
    for extent, at in ((65, 3), (67, 3), (65, 65), (67, 67)):
        run(Interface(np.zeros(extent, np.float32)), at, 1, out)
    assert [len(each.assumptions.proven) for each in mock.lowered] == [2, 1]
    assert len(mock.geometries) == 4


def test_alignment_is_part_of_a_launch_and_equal_artifacts_load_once(mock):
    run, memory = compiled(*COPY, backend="mock"), np.zeros(64, np.float32)
    start = -memory.ctypes.data % 16 // 4
    for offset in (start, start + 1):
        run(Interface(memory[offset : offset + 8]), Interface(np.zeros(8, np.float32)))
    assert [geometry.layouts[0].aligned for geometry in mock.geometries] == [True, False]
    assert (len(mock.lowered), mock.loads) == (2, 1)


def test_the_launch_cache_is_bounded(mock, monkeypatch):
    monkeypatch.setattr("lanewise.runtime.compiled._MAX_SIGNATURES", 4)
    run = compiled(*COPY, backend="mock")
    for size in (1, 2, 3, 4, 5, 5, 1):
        run(Interface(np.zeros(size, np.float32)), Interface(np.zeros(size, np.float32)))
    assert [geometry.grid[0] for geometry in mock.geometries] == [1, 2, 3, 4, 5, 1]


def test_threads_share_one_compilation(mock):
    run, x, outs = compiled(*COPY, backend="mock"), np.arange(64, dtype=np.float32), np.zeros((32, 64), np.float32)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda row: run(Interface(x), Interface(outs[row], stream=row + 10)), range(32)))
    synchronize()
    assert (outs == x).all() and (len(mock.lowered), mock.loads) == (1, 1)


def test_threads_with_their_own_shapes(monkeypatch):
    monkeypatch.setattr("lanewise.runtime.compiled._MAX_SIGNATURES", 3)
    run = compiled(*ADD)

    def total(size):
        x, out = np.arange(size, dtype=np.float32), np.zeros(size, np.float32)
        run(x, x, out)
        return out.sum()

    sizes = [*range(1, 9)] * 20
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(total, sizes)) == [size * (size - 1) for size in sizes]


@pytest.mark.parametrize("backend", ["simulator", "mock"])
def test_run_from_host(mock, backend):
    run, x = compiled(*DOUBLE, backend=backend), np.arange(6, dtype=np.float32).reshape(2, 3)
    whole = np.full((3, 4), -1, np.float32)
    run_from_host(run, {"x": x.T, "out": whole[:, ::2]}, grid=(2, 2))
    assert whole.tolist() == [[0, -1, 6, -1], [2, -1, 8, -1], [-1, -1, -1, -1]]
    run_from_host(run, {"x": x, "out": x})
    assert x.tolist() == [[0, 2, 4], [6, 8, 10]]
    run_from_host(run, {"x": x[:0], "out": x[:0]})
    with pytest.raises(LaunchError, match=r"`out` .* read-only"):
        run_from_host(run, {"x": x, "out": np.broadcast_to(x + 1, x.shape)})
    with pytest.raises(LaunchError, match="missing `out`"):
        run_from_host(run, {"x": x})
    with pytest.raises(KernelFault, match="out-of-bounds"):
        run_from_host(run, {"x": x, "out": x.copy()}, grid=9)
