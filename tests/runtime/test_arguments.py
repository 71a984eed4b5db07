import math
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from driver.samples import python_map
from msgspec.structs import replace
from numpy.lib.stride_tricks import as_strided
from runtime.kernels import ADD, DOUBLE, checked, compiled, copy_of
from runtime.producers import floats
from support import backends

import lanewise
from lanewise import LaunchError
from lanewise.core.checked import CheckedKernel
from lanewise.core.dtypes import DType
from lanewise.runtime import CompiledKernel


def test_by_position_or_by_name():
    run = compiled("self: Tensor[float32, N], scale: float32, out: Tensor[float32, N]", "out[0] = self[0] * scale")
    x, out = floats(2), floats(0)
    assert run(x, 3, out) is None and out[0] == 6
    run(x, out=out, scale=4)
    assert out[0] == 8
    run(out=out, scale=5, self=x)
    assert out[0] == 10


@pytest.mark.parametrize(
    ("count", "names", "message"),
    [
        (1, "", "f: missing `y`, `out`"),
        (4, "", "too many arguments: 4"),
        (2, "outt", "no parameter `outt`.*Did you mean `out`"),
        (2, "y", "`y` was given twice"),
        (3, "out", "`out` was given twice"),
    ],
)
def test_wrong_arguments(count, names, message):
    with pytest.raises(LaunchError, match=message):
        compiled(*ADD)(*[floats(1) for _ in range(count)], **{name: floats(1) for name in names.split()})


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    ("out", "message"),
    [
        (np.zeros(4), "has dtype float64, but must have dtype float32"),
        (np.zeros(4, np.complex64), "has dtype complex64"),
        (np.zeros(4, object), "has dtype object"),
        (np.zeros(4, ">f4"), "byte order"),
        (np.zeros((4, 1), np.float32), "has rank 2 .* must have rank 1"),
        (np.zeros((), np.float32), "has rank 0"),
        (read_only(np.zeros(4, np.float32)), "is written by the kernel, but it is read-only"),
        (np.zeros(4, "f4,u1")["f0"], r"strides of \(5,\) bytes"),
        (np.zeros(17, np.uint8)[1:].view(np.float32), "misaligned"),
        (np.ma.zeros(4, np.float32), "masked"),
        ([0.0] * 4, "must be a tensor .* not list"),
        (np.float32(0), "must be a tensor"),
        (None, "not NoneType"),
    ],
)
def test_a_bad_tensor_is_refused_after_a_good_one(out, message):
    run, x = compiled(*ADD), floats(1, 2, 3, 4)
    run(x, x, np.zeros(4, np.float32))
    with pytest.raises(LaunchError, match=f"`out`.*{message}"):
        run(x, x, out)


@pytest.mark.parametrize("name", backends.params("simulator", "opencl", "mlir"))
def test_a_misaligned_input_is_read_afresh_at_each_launch(name):
    run, out = lanewise.parse(python_map("x[i] * 2"), "python").f.compile(name), np.zeros(4, np.float32)
    for x in (np.zeros(17, np.uint8)[1:].view(np.float32), np.zeros(4, "f4,u1")["f0"]):
        for start in range(4):
            x[:] = range(start, start + 4)
            run(x, out)
            assert out.tolist() == [2 * each for each in range(start, start + 4)]


def test_dimensions():
    run = compiled("a: Tensor[float32, N, N], b: Tensor[float32, 3, N, int]", "b[0, 0, 0] = a[0, 0]")

    def launch(a, b):
        run(np.zeros(a, np.float32), np.zeros(b, np.float32))

    launch((2, 2), (3, 2, 9))
    with pytest.raises(LaunchError, match=r"dimension N is 5 in `b` .* but 2 in `a`"):
        launch((2, 2), (3, 5, 9))
    with pytest.raises(LaunchError, match=r"dimension N is 4 in `a` .* but 2 in `a`"):
        launch((2, 4), (3, 2, 9))
    with pytest.raises(LaunchError, match=r"`b` .* dimension 0 must be 3"):
        launch((2, 2), (4, 2, 9))


def test_extents_are_below_two_to_the_31():
    run, out = compiled("x: Tensor[float32, int], out: Tensor[int32, 1]", "out[0] = len(x)"), np.zeros(1, np.int32)
    run(np.broadcast_to(floats(1), 2**31 - 1), out)
    assert out[0] == 2**31 - 1
    with pytest.raises(LaunchError, match=r"`x` .* below 2\^31"):
        run(np.broadcast_to(floats(1), 2**31), out)


def test_any_strides_through_one_compiled_kernel():
    run, base = compiled(*DOUBLE), np.arange(64, dtype=np.float32).reshape(8, 8)
    inputs = base[:4, :4], base.T[:4, :4], base[::2, ::2], base[::-2, ::-2], np.broadcast_to(base[0, :4], (4, 4))
    for x in (*inputs, base[1:5, 1:5].view(np.matrix)):
        whole, expected = np.zeros((2, 8, 8), np.float32)
        run(x, whole[1::2, ::-2])
        expected[1::2, ::-2] = 2 * x
        np.testing.assert_array_equal(whole, expected)


def test_the_stride_of_a_single_element_does_not_matter():
    out = floats(0)
    compiled(*copy_of("float32"))(as_strided(floats(7), (1,), (3,)), as_strided(out, (1,), (0,)))
    assert out[0] == 7


@pytest.mark.parametrize("dtype", DType)
def test_every_dtype(dtype):
    x = np.array([0, 1, 100]).astype(dtype.value)
    out = np.zeros_like(x)
    compiled(*copy_of(dtype))(x, out)
    assert out.tobytes() == x.tobytes()


def received(dtype, value):
    out = np.zeros(1, dtype)
    compiled(f"value: {dtype}, out: Tensor[{dtype}, 1]", "out[0] = value")(value, out)
    return out[0].item()


@pytest.mark.parametrize(
    ("dtype", "value", "expected"),
    [
        ("float16", 2.5, 2.5),
        ("float16", 2049, 2048),
        ("float16", 65519.0, 65504),
        ("bfloat16", 257.0, 256),
        ("bfloat16", ml_dtypes.bfloat16(1.5), 1.5),
        ("float32", 0.1, 13421773 / 2**27),
        ("float32", np.float64(-math.inf), -math.inf),
        ("float32", Fraction(1, 4), 0.25),
        ("float64", 0.1, 0.1),
        ("float64", np.int64(3), 3),
        ("int8", -128, -128),
        ("int32", np.uint8(200), 200),
        ("int32", True, 1),
        ("int64", -(2**63), -(2**63)),
        ("uint64", 2**64 - 1, 2**64 - 1),
        ("bool", np.True_, True),
        ("bool", False, False),
    ],
)
def test_scalars(dtype, value, expected):
    assert received(dtype, value) == expected


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_nan_and_negative_zero_arrive(dtype):
    assert math.isnan(received(dtype, math.nan))
    assert math.copysign(1, received(dtype, -0.0)) == -1


@pytest.mark.parametrize(
    ("dtype", "value", "message"),
    [
        ("int32", 2**31, "2147483648, which is outside the range of int32"),
        ("uint8", -1, "range of uint8, 0 to 255"),
        pytest.param("int64", 10**5000, "16610 bits", id="long-int64"),
        pytest.param("float64", 10**5000, "range of float64", id="long-float64"),
        ("bool", 2, "range of bool"),
        ("float16", 65520.0, "range of float16"),
        ("bfloat16", 3.4e38, "range of bfloat16"),
        ("float32", 1e39, "range of float32"),
        ("int32", 3.0, "must be an integer .* not float"),
        ("int32", np.float32(3), "must be an integer"),
        ("int32", np.timedelta64(3, "s"), "not timedelta64"),
        ("bool", 1.0, "must be True or False"),
        ("float32", "1.5", "must be a number .* not str"),
        ("float32", 1j, "not complex"),
        ("float32", floats(1), "not ndarray"),
    ],
)
def test_bad_scalars(dtype, value, message):
    with pytest.raises(LaunchError, match=f"`value` .*{message}"):
        received(dtype, value)


def provided(**demands):
    kernel = checked(*DOUBLE).ir
    x, out = kernel.parameters
    return CompiledKernel(CheckedKernel(replace(kernel, parameters=(replace(x, **demands), out))), "simulator")


def test_a_provider_can_demand_contiguity():
    run, x = provided(contiguous=True, device="cpu"), np.ones((3, 3), np.float32)
    for fitting in (x, x[1:], x[::5]):
        out = np.zeros_like(fitting)
        run(fitting, out)
        assert (out == 2).all()
    with pytest.raises(LaunchError, match="`x` must be contiguous"):
        run(x.T, np.zeros_like(x))


def test_a_provider_can_demand_a_device():
    with pytest.raises(LaunchError, match="`x` is on device cpu, but its type says cuda"):
        provided(device="cuda")(*np.ones((2, 3, 3), np.float32))
