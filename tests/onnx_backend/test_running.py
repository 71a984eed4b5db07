"""Launches through onnxruntime."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from click.testing import CliRunner
from numpy.testing import assert_array_equal
from support.examples import EXAMPLES
from support.processes import python
from support.sources import python_kernel

import lanewise
from lanewise.backends import extras
from lanewise.cli import cli
from lanewise.testing import assert_conforms

pytestmark = pytest.mark.needs("onnx")

VECTORS = "i: Index, x: Tensor[float32, N], y: Tensor[float32, N]"

MEMORY_PROBE = """
import numpy as np, lanewise
from support.sources import python_kernel

def run(parameters, body, *arguments, **launch):
    python_kernel(parameters, body).compile("onnx", threads=1)(*arguments, **launch)

a, c, count = np.ones((640, 640), np.int32), np.zeros((640, 640), np.int32), np.zeros(1, np.int32)
square = "i: Index, j: Index, a: Tensor[int32, N, N], c: Tensor[int32, N, N]"
run(square, "for k in range(len(a)):\\n    c[i, j] = max(c[i, j], a[i, k] + a[k, j])", a, c)
pairs = "i: Index, j: Index, x: Tensor[int32, N], count: Tensor[int32, 1]"
run(pairs, "gpu.atomic_add(count, 0, x[i] + x[j])", np.ones(16000, np.int32), count)
print(c.min(), count[0])
"""

WRONG_EXTENT_PROBE = """
import numpy as np, lanewise
from support.sources import python_kernel

def run(body, x, y):
    kernel = python_kernel("i: Index, x: Tensor[float32, M, K], y: Tensor[float32, N]", body)
    try:
        kernel.compile("onnx", threads=1)(x, y)
        print(y.min(), y.max())
    except lanewise.KernelFault as fault:
        print(str(fault).partition("reads ")[2])

x, y = np.ones((16000, 3), np.float32), np.zeros(16000, np.float32)
run("for k in range(len(x)):\\n    if k < x.shape[1]:\\n        y[i] += x[i, k]", x, y)
run("for k in range(len(x)):\\n    y[i] += x[i, k]", x, y)
run("for k in range(x.shape[1]):\\n    y[i] += x[0, k]", np.ones((0, 2**28), np.float32), y[:1])
"""

# `ru_maxrss` would count the memory of pytest, which started the process.
PRINT_PEAK = """
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""

FORK_PROBE = """
import gc, os, signal, numpy as np
from support.sources import python_kernel

run, y = python_kernel("i: Index, y: Tensor[float32, N]", "y[i] += 1").compile("onnx", threads=3), np.zeros(2**20, "f4")
run(y)
if os.fork():
    print(os.wait()[1])
else:
    signal.alarm(20)
    run(y)
    print(y.min(), flush=True)
    del run
    gc.collect()
"""


def compiled(parameters, body, **options):
    return python_kernel(parameters, body).compile("onnx", **options)


def test_conformance():
    report = assert_conforms("onnx", jobs=min(os.cpu_count(), 16))
    reasons = {result.detail for result in report.results if result.status != "passed"}
    assert reasons == {f"it needs gpu.subset.{each}" for each in ("serial-loop", "replayed-loop", "atomic-result")}


@pytest.mark.skipif(sys.platform != "linux", reason="other systems count memory in other units")
def test_no_value_spans_all_the_axes():
    """Either would take a gibibyte."""
    least, count, kibibytes = map(int, python("-c", MEMORY_PROBE + PRINT_PEAK).split())
    assert (least, count) == (2, 2 * 16000**2)
    assert kibibytes < 600 * 1024


@pytest.mark.skipif(sys.platform != "linux", reason="other systems count memory in other units")
def test_a_loop_far_longer_than_its_tensor_takes_little_memory():
    """Each would take a gibibyte."""
    *outcomes, kibibytes = python("-c", WRONG_EXTENT_PROBE + PRINT_PEAK).splitlines()
    assert outcomes == ["3.0 3.0", "x[0, 3], but x has shape (16000, 3)", "x[0, 0], but x has shape (0, 268435456)"]
    assert int(kibibytes) < 600 * 1024


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork here")
def test_a_forked_child_launches_and_exits():
    assert python("-c", FORK_PROBE).split() == ["2.0", "0"]


def test_a_fault_ends_a_very_long_loop():
    run = compiled(f"{VECTORS}, n: int64", "for k in range(n):\n    y[i] += x[k]")
    with pytest.raises(lanewise.KernelFault, match=r"thread \(0,\) reads x\[3\]"):
        run(np.ones(3, np.float32), np.zeros(3, np.float32), 2**63 - 1)


def test_a_loop_that_no_thread_enters_is_not_run():
    y = np.zeros(3, np.float32)
    body = "if n < 9:\n    for k in range(n):\n        y[i] += k\ny[i] += 1"
    compiled(f"{VECTORS}, n: int64", body)(y.copy(), y, 2**62)
    assert y.tolist() == [1, 1, 1]


def test_a_partial_grid_leaves_the_rest():
    y = np.full(5, -1, np.float32)
    compiled(VECTORS, "y[i] = x[i] + gpu.grid_size(0)")(np.arange(5, dtype=np.float32), y, grid=3)
    assert y.tolist() == [3, 4, 5, -1, -1]


def test_threads_along_an_unread_axis_take_part_in_atomics():
    y = np.zeros(2, np.float32)
    compiled(VECTORS, "gpu.atomic_add(y, i, x[i])")(np.float32([1, 2]), y, grid=(2, 3, 5))
    assert y.tolist() == [15, 30]


def test_an_input_may_be_one_of_two_outputs():
    x, z = np.float32([1, 2, 3]), np.zeros(3, np.float32)
    run = compiled(f"{VECTORS}, z: Tensor[float32, N]", "v = x[i]\ny[i] = v + 1\nz[i] = v * 2")
    run(x, x, z)
    assert (x.tolist(), z.tolist()) == ([2, 3, 4], [2, 4, 6])
    with pytest.raises(lanewise.LaunchError, match="one tensor for y and z, which are both written"):
        run(x, z, z)


def test_a_repeated_launch_sees_new_addresses_contents_and_faults():
    run = compiled("i: Index, at: Tensor[int32, N], x: Tensor[int16, K], y: Tensor[int16, N]", "y[i] = x[at[i]]")
    x, pairs = np.int16([5, 6, 7, 8])[::-1], [(np.zeros(2, np.int32), np.zeros(4, np.int16)[::2]) for _ in range(2)]
    for turn in range(12):
        at, y = pairs[turn // 2 % 2]
        at[:] = turn % 5
        if turn % 5 == 4:
            with pytest.raises(lanewise.KernelFault, match=r"reads x\[4\]"):
                run(at, x, y)
        else:
            run(at, x, y)
            assert_array_equal(y, x[at])


def test_a_selection_keeps_the_sign_of_zero():
    x, y = np.float32([1, -0.0]), np.float32([-0.0, 1])
    compiled(VECTORS, "y[i] = x[i] if i else y[i]")(x, y)
    assert np.signbit(y).all()


@pytest.mark.parametrize("length", [1, 2, 3, 4, 5, 8, 9])
def test_a_reduction_that_onnx_lacks(length):
    x, y = np.arange(3, 3 + 2 * length, dtype=np.uint64).reshape(2, -1) * 2**29 + 1, np.ones(2, np.uint64)
    compiled(
        "i: Index, x: Tensor[uint64, M, K], y: Tensor[uint64, M]", "for k in range(x.shape[1]):\n    y[i] *= x[i, k]"
    )(x, y)
    assert_array_equal(y, x.prod(1))


def test_the_first_match_in_a_loop_of_any_length():
    """Its key varies with nothing, and only its mask with the loop."""
    x, y = np.float32([0, 0, 1, 1, 0]), np.zeros(5, np.float32)
    body = "at = -1\nfor k in range(i):\n    v = x[k]\n    if at < 0 and v > 0:\n        at = k\ny[i] = at"
    compiled(VECTORS, body)(x, y)
    assert y.tolist() == [-1, -1, -1, 2, 2]


def test_threads_share_a_kernel():
    run = compiled(f"{VECTORS}, n: int", "y[i] = x[i] + n")

    def work(n):
        x, y = np.zeros(2000, np.float32), np.zeros(2000, np.float32)
        for turn in range(50):
            run(x, y, n + turn)
            assert (y == n + turn).all()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(0, 800, 100)))


def test_resident_tensors():
    x, y = (lanewise.to_device(np.float32([1, 2]), "onnx") for _ in range(2))
    compiled(VECTORS, "y[i] += x[i]")(x, y)
    assert y.numpy().tolist() == [2, 4]


def test_a_tensor_too_large_to_copy_is_an_error():
    x = np.broadcast_to(np.float32(1), (2**30, 2**30))
    with pytest.raises(lanewise.LaunchError, match="allocate"):
        compiled("i: Index, x: Tensor[float32, M, M], y: Tensor[float32, N]", "y[i] = x[i, i]")(
            x, np.zeros(2, np.float32)
        )


@pytest.mark.parametrize("package", ["onnx", "onnxruntime"])
def test_a_missing_package_is_named(monkeypatch, package):
    monkeypatch.setattr(extras, "find_spec", lambda name: None if name == package else True)
    with pytest.raises(lanewise.PluginError, match=rf"needs the package {package}>=.*lanewise\[onnx\]"):
        compiled(VECTORS, "y[i] = x[i]")


def test_a_built_package_runs_on_any_grid(tmp_path):
    words = ["build", str(EXAMPLES / "softmax.py"), "--backend", "onnx", "--host", "python", "--out", str(tmp_path)]
    assert CliRunner().invoke(cli, [*words, "--name", "built"]).exit_code == 0
    script = (
        "import numpy as np, built; x, y = np.zeros((2, 2, 2), 'f4'); built.softmax(x, y, grid=1); print(y.tolist())"
    )
    assert python("-c", script, cwd=tmp_path).strip() == "[[0.5, 0.5], [0.0, 0.0]]"


def test_the_commands():
    def output(command, *words):
        result = CliRunner().invoke(cli, [command, str(EXAMPLES / "matmul.ts"), "--backend", "onnx", *words])
        assert result.exit_code == 0, result.output
        return result.output

    assert "Ran matmul on onnx.\nc: float32[3, 5]" in output("run", "--size", "M=3", "K=4", "N=5")
    assert "c = MatMul (a, b)" in output("ir", "--after", "model")
    assert output("check") == "Checked 1 kernel in 1 file: no errors.\n"
