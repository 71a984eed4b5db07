"""`lanewise.to_device`, on every kind of backend."""

import copy
import gc
import weakref

import numpy as np
import pytest
from runtime.kernels import ADD, DOUBLE, compiled
from runtime.producers import Capsules, Interface, floats
from runtime.queued import GATHER, QUEUED, connection_of, spy
from support import backends

import lanewise
from lanewise import KernelFault, LaunchError, PluginError, synchronize, to_device
from lanewise.backends import queues
from lanewise.core.dtypes import DType
from lanewise.runtime.tensors.numpy_arrays import to_numpy

ON_GPU = backends.params("triton", "cuda", "ptx")


@pytest.fixture(params=["simulator", "mock", *QUEUED, *ON_GPU])
def anywhere(request):
    if request.param == "mock":
        request.getfixturevalue("mock")
    return request.param


def test_every_dtype_and_layout_comes_back(anywhere):
    for dtype in DType:
        whole = (np.arange(30) % 7).reshape(5, 6).astype(to_numpy(dtype))
        for array in (
            whole,
            whole.T,
            whole[::-2, 1::2],
            whole[:0],
            np.broadcast_to(whole[1], (3, 6)),
            whole[1, 1, ...],
        ):
            resident = to_device(array, anywhere)
            assert (resident.shape, resident.dtype, resident.backend) == (array.shape, array.dtype, anywhere)
            assert resident.numpy().dtype == array.dtype and resident.numpy().tolist() == array.tolist()


def test_it_shares_no_memory_with_the_host(anywhere):
    resident = to_device(Capsules(source := floats(1, 2)), anywhere)
    twin = copy.deepcopy(resident)
    source[:] = resident.numpy()[:] = 0
    twin.copy_from(floats(8, 9))
    assert np.asarray(resident).tolist() == [1, 2] and np.asarray(twin, np.int8).tolist() == [8, 9]
    assert repr(resident) == f"<float32[2] resident on {anywhere}>"
    with pytest.raises(ValueError, match="without a copy"):
        np.asarray(resident, copy=False)


def test_launches_and_refills_keep_their_order(anywhere):
    run = compiled(*ADD, backend=anywhere)
    total, step = to_device(floats(0, 0, 0), anywhere), to_device(floats(0, 0, 0), anywhere)
    source = floats(0, 0, 0)
    for turn in range(1, 11):
        source[:] = turn, -turn, 1
        step.copy_from(source)
        run(total, step, total)
    assert total.numpy().tolist() == [55, -55, 10]


def test_the_same_shape_on_other_residents(anywhere):
    run, x = compiled(*DOUBLE, backend=anywhere), np.arange(6, dtype=np.float32).reshape(2, 3)
    latest = to_device(x, anywhere)
    for _ in range(8):  # each is dropped while its launch may be in flight
        run(latest, latest := to_device(0 * x, anywhere))
    np.testing.assert_array_equal(latest, 256 * x)


def test_a_generic_kernel_takes_its_dtype(anywhere):
    source = """
from lanewise import Tensor, gpu, kernel

@kernel
def twice[T, N](x: Tensor[T, N]):
    x[gpu.global_id(0)] *= 2
"""
    run = lanewise.parse(source, language="python").twice.compile(anywhere)
    for array in (np.array([100, 3], np.int8), floats(0.25, 100)):
        run(resident := to_device(array, anywhere))
        np.testing.assert_array_equal(resident, array * 2, strict=True)


@pytest.mark.parametrize("name", [*QUEUED, *ON_GPU])
def test_reading_raises_the_fault_once(name):
    tensors = [to_device(each, name) for each in (floats(10, 20), np.array([1, 2], np.int32), floats(0, 0))]
    compiled(*GATHER, backend=name)(*tensors)
    with pytest.raises(KernelFault, match=r"reads x\[2\]"):
        tensors[2].numpy()
    assert tensors[2].numpy()[0] == 20


def test_another_backend_refuses_it(anywhere, tunable):
    run, ours = compiled(*ADD, backend=anywhere), [to_device(floats(1), anywhere) for _ in range(3)]
    for _ in range(4):
        run(*ours)
    with pytest.raises(LaunchError, match=f"`y` is resident on the backend `tunable`, but .* for `{anywhere}`"):
        run(ours[0], theirs := to_device(floats(5), "tunable"), ours[2])
    run(ours[0], to_device(theirs, anywhere), ours[2])
    assert ours[2].numpy()[0] == 6


def test_bad_input():
    with pytest.raises(PluginError, match="simulator"):
        to_device(floats(1), "simulater")
    for array, problem in (
        ([1.0], "must be a tensor"),
        (np.zeros(2, complex), "has dtype complex128"),
        (Interface(floats(1)), "is on device cuda:0, but must be on cpu"),
    ):
        with pytest.raises(LaunchError, match=f"to_device: `array` {problem}"):
            to_device(array, "simulator")
    resident = to_device(floats(1, 2), "simulator")
    for array in (floats(1), np.zeros(2), floats(1, 2)[None]):
        with pytest.raises(LaunchError, match=r"must have dtype float32 and shape \(2,\)"):
            resident.copy_from(array)
    assert not hasattr(resident, "__cuda_array_interface__")
    with pytest.raises(TypeError, match=r"its numpy\(\) gives a copy"):
        resident[0]
    with pytest.raises(TypeError, match="its copy_from"):
        resident[:] = 0


def test_an_older_plugin_lacks_only_refilling(mock, monkeypatch):
    resident = to_device(floats(1, 2), "mock")
    monkeypatch.delattr(type(resident._buffer), "write")
    with pytest.raises(PluginError, match="the backend `mock` have no `write`"):
        resident.copy_from(floats(3, 4))
    assert resident.numpy().tolist() == [1, 2]


def test_a_device_keeps_one_until_its_launch_ends(mock):
    x, out = to_device(floats(1), "mock"), to_device(floats(0), "mock")
    compiled(*ADD, backend="mock")(x, x, out)
    watched = weakref.ref(x)
    del x
    assert watched() is not None
    assert out.numpy()[0] == 2 and watched() is None


@pytest.mark.parametrize("name", backends.params("triton", "cuda"))
def test_torch_sees_the_same_memory(name):
    torch = pytest.importorskip("torch")
    resident = to_device(floats(1, 2), name)
    seen = torch.as_tensor(resident, device="cuda")
    compiled(*ADD, backend=name)(resident, torch.ones(2, device="cuda"), resident)
    seen *= 10
    assert resident.numpy().tolist() == [20, 30]


@pytest.mark.parametrize("name", QUEUED)
class TestOnAQueue:
    def test_only_a_launch_that_writes_the_host_waits(self, name, monkeypatch):
        run, resident, x = compiled(*ADD, backend=name), to_device(floats(0, 0), name), floats(1, 2)
        synchronize()
        waits = spy(monkeypatch, connection_of(name), "read")
        for _ in range(5):
            run(x, resident, resident)
            x += 1
        assert not waits
        run(x, resident, out := floats(0, 0))
        assert out.tolist() == [21, 27] and len(waits) == 1

    def test_a_long_queue_is_waited_for(self, name, monkeypatch):
        run, resident, x = compiled(*ADD, backend=name), to_device(floats(0), name), floats(1)
        monkeypatch.setattr(queues, "_MOST_BACKLOG", 1 << 20)
        waits = spy(monkeypatch, connection_of(name), "read")
        for _ in range(100):
            run(x, resident, resident)
        assert 0 < len(waits) < 50 and resident.numpy()[0] == 100

    def test_memory_goes_with_the_object(self, name):
        run, tensors = compiled(*ADD, backend=name), [to_device(floats(1), name) for _ in range(3)]
        for _ in range(4):
            run(*tensors)
        watched = weakref.ref(tensors[0]._buffer.native if name == "wgsl" else tensors[0]._buffer)
        gc.disable()
        try:
            del tensors[0]
            assert watched() is None
        finally:
            gc.enable()
        assert tensors[1].numpy()[0] == 2
