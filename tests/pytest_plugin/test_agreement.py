from contextlib import contextmanager, nullcontext

import ml_dtypes
import numpy as np
import pytest
from runtime.mock_device import MockBackend
from support.backends import params

import lanewise
from lanewise.core.checked import CheckedKernel
from lanewise.core.plugins import registry
from lanewise.core.plugins.contract import CONTRACT_VERSION, Plugin
from lanewise.testing import Backend, assert_backends_agree

SOURCE = """
from lanewise import Index, Tensor, float32, gpu, kernel

@kernel
def take[T, N](x: Tensor[T, N], y: Tensor[T, N], out: Tensor[T, N], i: Index):
    out[i] = x[i]

@kernel
def matmul[M, K, N](a: Tensor[float32, M, K], b: Tensor[float32, K, N], c: Tensor[float32, M, N]):
    row, col = gpu.global_id(0), gpu.global_id(1)
    acc = 0.0
    for k in range(a.shape[1]):
        acc += a[row, k] * b[k, col]
    c[row, col] = acc
"""
RIGHT = lanewise.parse(SOURCE, "python")
WRONG = lanewise.parse(SOURCE.replace("= x[i]", "= y[i]").replace("range(", "range(1, "), "python")
NAN, INF = np.nan, np.inf


class Mistaken(MockBackend):
    def lower(self, kernel, specialisation):
        dtypes = {"T": kernel.ir.tensors[0].dtype} if kernel.ir.name == "take" else {}
        return super().lower(CheckedKernel(WRONG[kernel.ir.name].ir_for(dtypes=dtypes)), specialisation)


@pytest.fixture(autouse=True)
def mistaken():
    with registry.registered(Plugin("backend", CONTRACT_VERSION, "mistaken", Mistaken)):
        yield


@contextmanager
def failing(message):
    with pytest.raises(AssertionError) as raised:
        yield
    assert str(raised.value) == message


def compare(expected, found, dtype, **settings):
    x, y = np.array(expected, dtype), np.array(found, dtype)
    assert_backends_agree(RIGHT.take, x, y, out=np.zeros_like(x), backends="mistaken", **settings)


def test_a_failure_names_the_backend_the_parameter_the_index_and_both_values(mock):
    a, c = np.array([[0, 1], [3, 1]], np.float32), np.zeros((2, 2), np.float32)
    with failing(
        "matmul on mistaken disagrees with the reference engine at c[1, 1]\n"
        "expected 4.0 (0x40800000)\n"
        "   found 1.0 (0x3f800000)\n"
        "1 of 4 values are wrong, with rtol=0.0001 and atol=0.0001"
    ):
        assert_backends_agree(RIGHT.matmul, a, a, c, backends=["simulator", "mistaken", "mock"])
    assert not c.any()


def test_another_backend_can_be_the_reference():
    x, y = np.array([1, 2], np.int8), np.array([1, 3], np.int8)
    with failing(
        "take on simulator disagrees with mistaken at out[1]\nexpected 3\n   found 2\n1 of 2 values are wrong"
    ):
        assert_backends_agree(RIGHT.take, x, y, x * 0, backends="simulator", reference="mistaken")


@pytest.mark.parametrize(
    ("expected", "found", "dtype", "settings", "agrees"),
    [
        ([1], [1 + 1e-5], np.float32, {}, True),
        ([1], [1 + 5e-4], np.float32, {}, False),
        ([1], [1 + 1e-12], np.float64, {}, True),
        ([1], [1 + 1e-7], np.float64, {}, False),
        ([1], [1 + 2**-10], np.float16, {}, True),
        ([1], [1.01], np.float16, {}, False),
        ([1], [1 + 2**-7], ml_dtypes.bfloat16, {}, True),
        ([1], [1.06], ml_dtypes.bfloat16, {}, False),
        ([2**-24], [2**-23], np.float16, {}, True),
        ([1, 1, 0], [1, 1, 1e-6], np.float32, {}, True),
        ([1e-9, 2e-9], [0, 0], np.float32, {}, False),
        ([1e30, 1e30, 1], [1e30, 1e30, 2], np.float32, {}, False),
        ([0], [1e-20], np.float32, {}, False),
        ([NAN, INF, -INF, 0.0], [-NAN, INF, -INF, -0.0], np.float32, {}, True),
        ([NAN], [NAN], np.float32, {"equal_nan": False}, False),
        ([NAN], [1], np.float32, {"atol": 1e30}, False),
        ([1], [NAN], ml_dtypes.bfloat16, {"atol": 1e30}, False),
        ([INF], [65504], np.float16, {}, False),
        ([1e308], [-1e308], np.float64, {}, False),
        ([1], [1.01], np.float32, {"rtol": 0.1}, True),
        ([0], [0.01], np.float32, {"atol": 0.1}, True),
        ([1], [1 + 2**-23], np.float32, {"rtol": 0}, False),
        ([2**62], [2**62 + 1], np.int64, {"rtol": 0.1}, False),
        ([True], [False], np.bool_, {}, False),
        ([], [], np.float32, {}, True),
    ],
)
def test_tolerances(expected, found, dtype, settings, agrees):
    with nullcontext() if agrees else pytest.raises(AssertionError, match=r"disagrees .* at out\["):
        compare(expected, found, dtype, **settings)


@pytest.mark.parametrize("name", params("simulator", "opencl", "triton", "cuda"))
def test_a_reordered_sum_agrees(name):
    a, b = np.random.default_rng(0).standard_normal((2, 33, 300), np.float32)
    assert_backends_agree(RIGHT.matmul, a, b.T, np.zeros((33, 33), np.float32), backends=name)


def test_copies_overlap_as_the_arguments_do(mock):
    x = np.arange(4, dtype=np.float32)
    assert_backends_agree(RIGHT.take, x[::-2], x[::2], x[::2], backends="mock")
    assert x.tolist() == [0, 1, 2, 3]
    with pytest.raises(lanewise.LaunchError, match="overlaps"):
        assert_backends_agree(RIGHT.take, x[1:], x[1:], x[:-1], backends="mock")
    with pytest.raises(lanewise.LaunchError, match="read-only"):
        assert_backends_agree(RIGHT.take, x, x, np.broadcast_to(x + 1, 4), backends="mock")


def test_a_fault_is_no_agreement(mock):
    x = np.ones(2, np.float32)
    with pytest.raises(lanewise.KernelFault, match="out-of-bounds") as raised:
        assert_backends_agree(RIGHT.take, x, x, x.copy(), grid=3, backends="mock")
    assert raised.value.__notes__ == ["on the reference engine"]


def test_a_call_that_would_compare_nothing_is_refused():
    x = np.ones(2, np.float32)
    with pytest.raises(ValueError, match="names no backend"):
        assert_backends_agree(RIGHT.take, x, x, x, backends=[])
    with pytest.raises(TypeError, match="`out` must be a NumPy array"):
        assert_backends_agree(RIGHT.take, x, x, lanewise.to_device(x, "simulator"), backends="simulator")
    with pytest.raises(lanewise.PluginError, match="unknown backend `tritn`"):
        assert_backends_agree(RIGHT.take, x, x, x, backends="tritn")


def test_what_is_no_kernel_is_refused():
    with pytest.raises(TypeError, match="not yet compiled, not CompiledKernel"):
        assert_backends_agree(RIGHT.matmul.compile("simulator"), backends="simulator")
    with pytest.raises(TypeError, match="not yet compiled, not function"):
        Backend("simulator").run(compare)
