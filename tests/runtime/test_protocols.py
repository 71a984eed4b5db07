import subprocess
import sys
import weakref
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest
from runtime.kernels import ADD, DOUBLE, compiled, copy_of
from runtime.producers import Capsules, Interface, OldCapsules, floats

from lanewise import LaunchError
from lanewise.core.dtypes import DType
from lanewise.runtime import dtype_of, synchronize

COPY = copy_of("float32")


def through_dlpack(array):
    return Capsules(array.view(np.uint16), code=4) if array.dtype == ml_dtypes.bfloat16 else Capsules(array)


@pytest.mark.parametrize("dtype", DType)
def test_dlpack_dtypes(dtype):
    x = np.array([0, 1, 100]).astype(dtype.value)
    out = np.zeros_like(x)
    compiled(*copy_of(dtype))(through_dlpack(x), through_dlpack(out))
    assert out.tobytes() == x.tobytes()
    assert dtype_of(through_dlpack(x)) is dtype_of(x) is dtype_of(x[0]) is dtype


@pytest.mark.parametrize(
    "argument", [1, 1.5, True, "text", None, [1.0], np.zeros(1, complex), Capsules(np.zeros(1, complex))]
)
def test_what_has_no_dtype(argument):
    assert dtype_of(argument) is None


def test_dlpack_layouts():
    run, x = compiled(*DOUBLE), np.arange(12, dtype=np.float32).reshape(3, 4)
    offset = Capsules(x[1:], data=x.ctypes.data, byte_offset=16)
    for given, expected in ((Capsules(x.T[::-1]), x.T[::-1]), (Capsules(x, strides=0), x), (offset, x[1:])):
        out = np.zeros(expected.shape, np.float32)
        run(given, out)
        np.testing.assert_array_equal(out, 2 * expected)


@pytest.mark.parametrize(
    ("wrap", "reason"),
    [
        (lambda array: Capsules(np.broadcast_to(array, array.shape)), "it is read-only"),
        (lambda array: Capsules(array, flags=2), "copy"),
        (OldCapsules, "unversioned"),
    ],
)
def test_an_output_needs_evidence_that_it_is_writable(wrap, reason):
    run, out = compiled(*COPY), floats(0)
    run(wrap(floats(5)), Capsules(out))
    with pytest.raises(LaunchError, match=f"`out` is written by the kernel, but .*{reason}"):
        run(floats(6), wrap(out))
    assert out[0] == 5


def test_a_jax_array_is_never_an_output_whatever_its_capsule_says(monkeypatch):
    class Array(Capsules):
        pass

    monkeypatch.setitem(sys.modules, "jax", SimpleNamespace(Array=Array))
    run, out = compiled(*COPY), floats(0)
    run(Array(floats(5)), out)
    assert out[0] == 5
    with pytest.raises(LaunchError, match=r"`out` .* JAX arrays are read-only"):
        run(out, Array(floats(5)))


def refuse(stream):
    raise BufferError("it was deleted")


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (Capsules(floats(1), major=2), "DLPack 2"),
        (Capsules(floats(1), lanes=4), "float32x4"),
        (Capsules(floats(1), code=10), "code 10"),
        (Capsules(floats(1), data=0), "no memory"),
        (Capsules(floats(1), device_type=2, device_id=1), "device cuda:1, but `out` is on cpu"),
        (Capsules(floats(1), on_stream=refuse), "BufferError: it was deleted"),
        (SimpleNamespace(__dlpack__=lambda **_: 7), "cannot be read as a tensor"),
        (Interface(floats(1)), "device cuda:0, but `out` is on cpu"),
        (Interface(floats(1), typestr=">f4"), "byte order"),
        (Interface(floats(1), mask=Interface(floats(1))), "mask"),
        (Interface(floats(1, 2), strides=(3,)), "strides"),
        (SimpleNamespace(__cuda_array_interface__={}), "cannot be read as a tensor"),
    ],
)
def test_bad_producers(x, message):
    with pytest.raises(LaunchError, match=f"`x` .*{message}"):
        compiled(*COPY)(x, floats(0))


def test_pinned_memory_is_the_hosts_and_is_asked_for_no_stream():
    streams, out = [], floats(0)
    compiled(*COPY)(Capsules(floats(5), streams.append, device_type=3), out)
    assert out[0] == 5 and streams == [None]


def test_no_tensor_is_kept_after_a_launch_on_the_host():
    run, x, out = compiled(*COPY), floats(1), floats(0)
    watched = weakref.ref(x), weakref.ref(out)
    run(Capsules(x), out)
    del x, out
    assert [each() for each in watched] == [None, None]


def test_array_interface_layouts(mock):
    run, x = compiled(*DOUBLE, backend="mock"), np.arange(9, dtype=np.float32).reshape(3, 3)
    for view in (x, x.T, x[::-1]):
        out = np.zeros((3, 3), np.float32)
        run(Interface(view), Interface(out))
        synchronize()
        np.testing.assert_array_equal(out, 2 * view)
    with pytest.raises(LaunchError, match=r"`out` .* read-only"):
        run(Interface(x), Interface(out, data=(out.ctypes.data, True)))


def test_bfloat16_in_the_array_interface_comes_from_the_arrays_dtype():
    tensor = Interface(np.zeros(2, ml_dtypes.bfloat16))
    assert dtype_of(tensor) is None
    tensor.dtype = tensor.array.dtype
    assert dtype_of(tensor) is DType.BFLOAT16


@pytest.mark.parametrize(("entries", "asked"), [({"stream": None}, []), ({}, [1])])
def test_dlpack_is_used_where_the_interface_cannot_name_a_stream(mock, entries, asked):
    streams = []
    both = Capsules(floats(1), streams.append, device_type=2)
    both.__cuda_array_interface__ = {**both.array.__array_interface__, **entries}
    compiled(*ADD, backend="mock")(both, Interface(floats(1)), Interface(floats(0)))
    assert streams == asked


def test_no_tensor_library_is_imported():
    script = """
import sys
class Watch:
    def find_spec(self, name, *_):
        assert name not in ("torch", "cupy", "jax", "numba"), name
sys.meta_path.insert(0, Watch())
import numpy, lanewise.runtime
print(lanewise.runtime.dtype_of(numpy.zeros(1)), lanewise.runtime.dtype_of(object()))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["float64", "None"]
