"""Real frameworks, streams and allocators, on the triton backend."""

import os
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from runtime.kernels import ADD, DOUBLE, compiled, copy_of

from lanewise import KernelFault, LaunchError, synchronize
from lanewise.core.dtypes import DType
from lanewise.runtime import run_from_host

pytestmark = pytest.mark.gpu

SIZE = 1 << 20
DELAY_CYCLES = 200_000_000


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("no GPU")
    yield torch
    synchronize()


@pytest.fixture
def cupy(torch):
    return pytest.importorskip("cupy")


@pytest.fixture
def jax(torch):
    # Otherwise JAX takes most of the device's memory.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = pytest.importorskip("jax")
    if jax.default_backend() != "gpu":
        pytest.skip("JAX has no GPU support here")
    return jax


@pytest.fixture
def numba_cuda(torch, monkeypatch):
    # Some versions of Numba need this name, which NumPy 2.5 removed.
    monkeypatch.setattr(np, "row_stack", np.vstack, raising=False)
    return pytest.importorskip("numba.cuda")


@pytest.fixture
def add(torch):
    """Already compiled for `SIZE` elements, so that a test's delay is still running when it launches."""
    run = compiled(*ADD, backend="triton")
    run(*(full(torch, 0) for _ in range(3)))
    synchronize()
    return run


def full(torch, value):
    tensor = torch.full((SIZE,), float(value), device="cuda")
    torch.cuda.synchronize()
    return tensor


def fill_late(torch, tensor, value):
    """On the current stream. A launch that does not wait for that stream sees the old values."""
    torch.cuda._sleep(DELAY_CYCLES)
    tensor.fill_(value)


@pytest.mark.parametrize("dtype", [DType.BOOL, DType.UINT8, DType.INT64, DType.FLOAT16, DType.BFLOAT16])
def test_torch_dtypes(torch, dtype):
    x = torch.tensor([0, 1, 100]).to(getattr(torch, dtype)).cuda()
    out = torch.zeros_like(x)
    compiled(*copy_of(dtype), backend="triton")(x, out)
    assert out.tolist() == x.tolist()


def test_torch_views(torch):
    run, a = compiled(*DOUBLE, backend="triton"), torch.rand(37, 74, device="cuda")
    expected = 2 * a[:, :37].T
    run(a[:, :37].T, a[:, 37:])
    assert torch.equal(a[:, 37:], expected)
    expected = 2 * a
    run(a, a)
    assert torch.equal(a, expected)
    with pytest.raises(LaunchError, match="overlaps"):
        run(a[:, :37], a[:, 1:38])


def test_a_host_tensor_among_device_tensors(torch, add):
    with pytest.raises(LaunchError, match="`y` is on device cpu, but `x` is on cuda:0"):
        add(full(torch, 1), torch.ones(SIZE), full(torch, 0))


def test_autograd(torch, add):
    weight, saved = full(torch, 1).requires_grad_(), full(torch, 2)
    loss = (weight * saved).sum()
    add(weight, weight, saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    with pytest.raises(LaunchError, match="requires grad"):
        add(saved, saved, weight)


def test_a_write_through_cupy_is_noticed_by_autograd(torch, cupy, add):
    weight, x = full(torch, 1).requires_grad_(), cupy.ones(SIZE, "float32")
    for _ in range(5):
        saved = full(torch, 2)
        loss = (weight * saved).sum()
        add(x, x, cupy.asarray(saved)[:])
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()


def test_torchs_current_stream(torch, add):
    x, out = full(torch, 0), full(torch, 0)
    with torch.cuda.stream(torch.cuda.Stream()):
        fill_late(torch, x, 2)
        add(x, x, out)
        assert (out == 4).all()


@pytest.mark.parametrize("as_handle", [False, True])
def test_a_chosen_stream_waits_for_the_current_one(torch, add, as_handle):
    x, out, side = full(torch, 0), full(torch, 0), torch.cuda.Stream()
    fill_late(torch, x, 2)
    add(x, x, out, stream=side.cuda_stream if as_handle else side)
    with torch.cuda.stream(side):
        assert (out == 4).all()


def test_arguments_outlive_a_launch_on_another_stream(torch, add):
    x, out, side = full(torch, 2), full(torch, 0), torch.cuda.Stream()
    watched = weakref.ref(x)
    with torch.cuda.stream(side):
        torch.cuda._sleep(DELAY_CYCLES)
    add(x, x, out, stream=side)
    del x
    reused = torch.full((SIZE,), 100.0, device="cuda")
    synchronize()
    assert (out == 4).all() and (reused == 100).all() and watched() is None


def test_graph_capture(torch, add):
    x, out, graph = full(torch, 1), full(torch, 0), torch.cuda.CUDAGraph()
    add(x, x, out, stream=torch.cuda.Stream())
    with torch.cuda.graph(graph):
        add(x, x, out)
    x.fill_(5)
    graph.replay()
    assert (out == 10).all()


def test_threads(torch, add):
    inputs, outs = [full(torch, value) for value in range(8)], [full(torch, -1) for _ in range(8)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(add, inputs, inputs, outs))
    synchronize()
    assert [out.unique().tolist() for out in outs] == [[2 * value] for value in range(8)]


def test_a_fault_is_raised_by_synchronize_and_the_next_launch_works(torch, add):
    x, out = full(torch, 1), full(torch, 0)
    with pytest.raises(KernelFault, match="out-of-bounds"):
        add(x, x, out, grid=SIZE + 1)
        synchronize()
    add(out, x, out)
    assert (out == 3).all()


def test_cupy_views(cupy):
    x, whole = cupy.arange(35, dtype="float32").reshape(5, 7), cupy.zeros((7, 10), "float32")
    compiled(*DOUBLE, backend="triton")(x.T[::-1], whole[:, ::2])
    assert (whole[:, ::2] == 2 * x.T[::-1]).all() and not whole[:, 1::2].any()


def test_cupys_current_stream(torch, cupy, add):
    x, out = full(torch, 0), cupy.asarray(full(torch, 0))
    as_cupy = cupy.asarray(x)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        with torch.cuda.stream(torch.cuda.ExternalStream(stream.ptr)):
            fill_late(torch, x, 2)
        add(as_cupy, as_cupy, out)
        assert (out == 4).all()
    add(out, out, as_cupy, stream=stream)
    stream.synchronize()
    assert (x == 8).all()


def test_a_shortcut_follows_each_librarys_current_stream(torch, cupy, add):
    x, out = full(torch, 0), full(torch, 0)
    for arguments in ((x, x, out), (*[cupy.asarray(x)] * 2, cupy.asarray(out))):
        for _ in range(4):
            add(*arguments)
        synchronize()
        expected = 2 * x[0].item() + 2
        with cupy.cuda.Stream(non_blocking=True) as stream, torch.cuda.stream(torch.cuda.ExternalStream(stream.ptr)):
            fill_late(torch, x, expected / 2)
            add(*arguments)
            assert (out == expected).all()


def test_two_frameworks_on_two_streams(torch, cupy, add):
    x, out = full(torch, 0), cupy.asarray(full(torch, 0))
    with torch.cuda.stream(torch.cuda.Stream()), cupy.cuda.Stream(non_blocking=True):
        assert not (out == 4).all()
        fill_late(torch, x, 2)
        add(x, x, out)
        assert (out == 4).all()


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "bool"])
def test_jax_arrays_are_inputs_only(torch, jax, dtype):
    run, x = compiled(*copy_of(dtype), backend="triton"), jax.numpy.array([1, 0, 1], dtype)
    out = torch.zeros(3, dtype=getattr(torch, dtype), device="cuda")
    run(x, out)
    assert out.tolist() == [1, 0, 1]
    with pytest.raises(LaunchError, match=r"`out` .* read-only"):
        run(out, x)


def test_a_pending_jax_result_is_waited_for_and_kept_alive(torch, jax, add):
    count = jax.jit(lambda start: jax.lax.fori_loop(0, 2000, lambda _, value: value + 1, start))
    y, out = full(torch, 1), full(torch, 0)
    with torch.cuda.stream(torch.cuda.Stream()):
        add(count(jax.numpy.zeros(SIZE)), y, out)
        jax.numpy.full(SIZE, -1.0).block_until_ready()
        assert (out == 2001).all()


def test_numba_arrays(numba_cuda, add):
    host = np.arange(SIZE, dtype=np.float32)
    for stream in (0, numba_cuda.stream()):
        x, out = numba_cuda.to_device(host, stream), numba_cuda.to_device(0 * host, stream)
        add(x, x, out)
        copied = out.copy_to_host(stream=stream)
        numba_cuda.synchronize()
        np.testing.assert_array_equal(copied, 2 * host)
    add(out, x, out, stream=numba_cuda.stream())
    synchronize()
    np.testing.assert_array_equal(out.copy_to_host(), 3 * host)


def test_run_from_host(torch):
    x, out = np.arange(6, dtype=np.float32).reshape(2, 3), np.zeros((3, 2), np.float32)
    run_from_host(compiled(*DOUBLE, backend="triton"), {"x": x.T, "out": out})
    np.testing.assert_array_equal(out, 2 * x.T)
