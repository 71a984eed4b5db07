"""`Backend` must give NumPy's results and the simulator's refusals, wherever it runs."""

import pickle

import ml_dtypes
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from support.backends import params

import lanewise
from lanewise.testing import Backend

KERNELS = lanewise.parse(
    """
from lanewise import Tensor, float32, gpu, int32, kernel

@kernel
def add[T, M, N](x: Tensor[T, M, N], y: Tensor[T, M, N], out: Tensor[T, M, N]):
    i, j = gpu.global_id(0), gpu.global_id(1)
    out[i, j] = x[i, j] + y[i, j]

@kernel
def pick(x: Tensor[float32, int], at: int32, out: Tensor[float32, 2]):
    out[0] = gpu.meta("FIRST", 5)
    out[1] = x[at]
""",
    "python",
)
VIEWS = {
    "apart": lambda a: (a[:2], a[2:4], a[4:]),
    "in place": lambda a: (a[:3], a[3:], a[:3]),
    "interleaved": lambda a: (a[:, ::3], a[:, 1::3], a[:, 2::3]),
    "reversed and transposed": lambda a: (a[2::-1, 2::-1], a[:3, 3:].T, a[:2:-1, 1:4]),
    "broadcast and windows": lambda a: (np.broadcast_to(a[0, 1], (4, 3)), sliding_window_view(a[1], 3), a[2:, 3:]),
    "empty": lambda a: (a[:0], a[6:], a[3:3]),
}


@pytest.fixture(params=["mock", *params("simulator", "triton", "cuda")])
def backend(request, mock):
    return Backend(request.param)


def grid_of(dtype=np.float32):
    return np.arange(36).astype(dtype).reshape(6, 6)


@pytest.mark.parametrize(
    ("views", "dtype"), [*((name, np.float32) for name in VIEWS), ("interleaved", ml_dtypes.bfloat16)]
)
def test_views(backend, views, dtype):
    found, expected = grid_of(dtype), grid_of(dtype)
    x, y, out = VIEWS[views](expected)
    out[...] = x + y
    x, y, out = VIEWS[views](found)
    backend.run(KERNELS.add, x, y, out=out)
    assert found.tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (lambda a: (a[:3], a[:3], a[1:4]), "`out` is written by the kernel and overlaps `x`"),
        (lambda a: (a, a.copy(), a.T), "overlaps `x`"),
        (lambda a: (a, a, np.broadcast_to(a + 1, a.shape)), "`out` is written by the kernel, but it is read-only"),
        (lambda a: (a, a.astype(">f4"), a), "`y` has dtype >f4"),
        (lambda a: (a, np.ma.array(a), a), "`y` is a masked array"),
        (lambda a: (a, a, np.ndarray((6, 6), np.float32, bytearray(145), 1)), "`out` is misaligned"),
        (lambda a: (a, a), "missing `out`"),
    ],
)
def test_refusals(backend, arguments, reason):
    array = grid_of()
    with pytest.raises(lanewise.LaunchError, match=reason):
        backend.run(KERNELS.add, *arguments(array))
    assert array.tolist() == grid_of().tolist()


def test_a_fault_is_raised_by_its_own_launch(backend):
    run, x, out = backend.compile(KERNELS.pick), np.arange(3, dtype=np.float32), np.zeros(2, np.float32)
    with pytest.raises(lanewise.KernelFault, match="out-of-bounds"):
        run(x, 3, out, grid=1)
    assert out[0] == 5 or backend in ("triton", "cuda")  # a GPU need not keep the writes before a fault
    backend.run(KERNELS.pick, lanewise.to_device(x, backend), np.int32(2), out, meta={"FIRST": 7}, grid=1)
    assert out.tolist() == [7, 2]


def test_the_device_sees_the_strides_and_alignment_of_the_arrays(mock):
    array = np.zeros((8, 8), np.float32)
    views = array[:2, :2], array[2:4, 1:3].T, array[7:5:-1, 4:6]
    Backend("mock").run(KERNELS.add, *views)
    layouts = [(each.strides, each.aligned) for each in mock.geometries[0].layouts]
    assert layouts == [((8, 1), True), ((1, 8), False), ((-8, 1), True)]


def test_a_backend_is_its_id():
    copy = pickle.loads(pickle.dumps(Backend("simulator")))
    assert copy == "simulator" and isinstance(copy, Backend)
    with pytest.raises(lanewise.PluginError, match="Did you mean `simulator`"):
        Backend("simulater")
