"""Host tensors on the backends that copy them to a device and back."""

import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided, sliding_window_view
from runtime.kernels import ADD, DOUBLE, compiled, copy_of
from runtime.producers import Capsules, floats
from runtime.queued import GATHER, QUEUED, connection_of, spy

from lanewise import KernelFault, LaunchError, synchronize, to_device
from lanewise.core.dtypes import DType
from lanewise.core.plugins import registry
from lanewise.runtime import spares, store
from lanewise.runtime.tensors.numpy_arrays import to_numpy

pytestmark = pytest.mark.parametrize("name", QUEUED)

VIEWS = {
    "contiguous": lambda whole: whole.reshape(-1)[7:19].reshape(3, 4),
    "transposed": lambda whole: whole.reshape(-1)[:12].reshape(4, 3).T,
    "sliced": lambda whole: whole[1:7:2, 2:6],
    "reversed": lambda whole: whole[5:2:-1, ::-2],
    "reversed and transposed": lambda whole: whole[::-2, 1:4].T,
}


def numbers(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


@pytest.mark.parametrize("cut", VIEWS.values(), ids=VIEWS)
def test_any_strides_and_the_gaps_are_left_alone(name, cut):
    run = compiled(*DOUBLE, backend=name)
    for turn in range(4):  # the last takes the shortcut
        x, whole = cut(numbers(8, 8) + turn), -numbers(8, 8)
        expected = whole.copy()
        cut(expected)[...] = 2 * x
        run(x, cut(whole))
        np.testing.assert_array_equal(whole, expected)


@pytest.mark.parametrize(
    ("x", "elements"),
    [
        (np.broadcast_to(numbers(40)[::-2], (300, 20)), 20),
        (np.broadcast_to(np.float32(3), (300, 20)), 1),
        (sliding_window_view(numbers(319), 20), 319),
        (numbers(300, 400)[:, ::20], 6000),
        (as_strided(numbers(20), (1, 20), (1 << 40, 4)), 20),
    ],
    ids=["broadcast", "one value", "windows", "sparse", "a long stride that is never taken"],
)
def test_only_distinct_elements_are_sent(name, monkeypatch, x, elements):
    out, uploads = to_device(np.zeros(x.shape, np.float32), name), spy(monkeypatch, connection_of(name), "upload")
    compiled(*DOUBLE, backend=name)(x, out)
    assert [len(data) for (data,) in uploads] == [4 * elements]
    np.testing.assert_array_equal(out, 2 * x)


@pytest.mark.parametrize("dtype", [DType.BOOL, DType.INT8, DType.BFLOAT16, DType.UINT64])
def test_elements_that_do_not_fill_words(name, dtype):
    run = compiled(*copy_of(dtype), backend=name)
    for count in (1, 7):
        x, whole = (np.arange(count) % 3 + 1).astype(to_numpy(dtype)), np.zeros(count + 4, to_numpy(dtype))
        run(x, whole[1 : count + 1])
        assert whole.tolist() == [0, *x.tolist(), 0, 0, 0]


def test_what_a_kernel_does_not_write_is_kept(name):
    run = compiled(*ADD, backend=name)
    for old in (5, 6):
        out = floats(old, old, old)
        run(floats(1, 2, 3), floats(1, 1, 1), Capsules(out), grid=2)
        assert out.tolist() == [2, 3, old]


def test_tensors_larger_than_the_window_and_the_spares(name, monkeypatch):
    monkeypatch.setattr(spares, "_MOST_BYTES", 10 << 20)
    body = "i = gpu.global_id(0)", "a[i] += 1", "b[i] -= 1"
    run = compiled("a: Tensor[int32, N], b: Tensor[int32, N]", *body, backend=name)
    for count in (1_500_001, 1_500_001, 3_000_001):
        a, b = np.arange(count, dtype=np.int32), np.arange(count, dtype=np.int32)
        run(a, b)
        np.testing.assert_array_equal([a, b], [np.arange(count) + 1, np.arange(count) - 1])


def test_empty_tensors(name):
    signature = "x: Tensor[float32, int], y: Tensor[float32, int], out: Tensor[int32, 1]"
    run = compiled(signature, "for k in range(len(x)):", "    y[k] = x[k]", "out[0] = len(x) + 7", backend=name)
    for nothing in (floats(), to_device(floats(), name)):
        run(nothing, nothing, out := np.zeros(1, np.int32))
        assert out[0] == 7


def test_the_same_view_read_and_written(name):
    run = compiled(*ADD, backend=name)
    for cut in (slice(None), slice(None, None, -2)):
        whole, expected = numbers(6), numbers(6)
        for _ in range(4):
            run(whole[cut], whole[cut], whole[cut])
        expected[cut] *= 16
        np.testing.assert_array_equal(whole, expected)


def test_the_same_view_written_twice(name):
    body = "i = gpu.global_id(0)", "a[i] = 1.0", "if i > 0:", "    b[i] = 2.0"
    run, x = compiled("a: Tensor[float32, N], b: Tensor[float32, N]", *body, backend=name), floats(0, 0, 0)
    if name == "wgsl":
        with pytest.raises(LaunchError, match="`a` and `b` are the same view and the kernel writes both"):
            run(x, x)
    else:
        run(x, x)
    assert x.tolist() == ([0, 0, 0] if name == "wgsl" else [1, 2, 2])


def test_outputs_that_interleave(name):
    body = "i = gpu.global_id(0)", "a[i] = 1.0", "b[i] = 2.0"
    whole = np.zeros(6, np.float32)
    compiled("a: Tensor[float32, N], b: Tensor[float32, N]", *body, backend=name)(whole[::2], whole[1::2])
    assert whole.tolist() == [1, 2, 1, 2, 1, 2]


def test_refusals_are_those_of_the_simulator(name):
    x = numbers(4)
    for arguments in ((x[:3], x[:3], x[1:]), (x, x, np.broadcast_to(x + 1, 4)), (x, x, x.astype(float)), (x, x[1:], x)):
        with pytest.raises(LaunchError) as expected:
            compiled(*ADD)(*arguments)
        with pytest.raises(LaunchError, match=f"^{re.escape(str(expected.value))}$"):
            compiled(*ADD, backend=name)(*arguments)


@pytest.mark.parametrize("prints", [False, True])
def test_outputs_come_back_before_a_fault(name, capsys, prints):
    run = compiled(*GATHER, *['print("at", i)'] * prints, backend=name)
    whole = np.zeros(6, np.float32)
    with pytest.raises(KernelFault, match=r"thread \(2,\) reads x\[9\], but x has shape \(2,\)"):
        run(floats(10, 20), np.array([1, 0, 9], np.int32), whole[::2])
    assert whole[:4].tolist() == [20, 0, 10, 0]
    assert capsys.readouterr().out.startswith("at 0\nat 1\n") == prints
    run(floats(10, 20), np.array([0, 0, 1], np.int32), whole[::2])
    assert whole[::2].tolist() == [10, 10, 20]


def test_a_launch_raises_its_own_fault_when_its_output_is_empty(name):
    run = compiled("out: Tensor[float32, int]", "out[0] = 1.0", backend=name)
    with pytest.raises(KernelFault, match=r"writes out\[0\], but out has shape \(0,\)"):
        run(floats())


def test_a_clean_launch_reads_only_the_counters_of_the_log(name, monkeypatch):
    run, reads = compiled(*GATHER, backend=name), spy(monkeypatch, connection_of(name), "read")
    run(floats(10, 20), np.array([1, 0, 1], np.int32), floats(0, 0, 0))
    assert [[len(view) for _, view in copies] for (copies,) in reads if copies] == [[12, 16]]


def test_scalars_that_compare_equal_still_arrive(name):
    run = compiled("a: float32, out: Tensor[uint32, 1]", "out[0] = gpu.bitcast(a, uint32)", backend=name)
    for value in (0.0, 0.0, -0.0, 1.5, 0.0):
        run(value, out := np.zeros(1, np.uint32))
        assert out[0] == np.float32(value).view(np.uint32)


def test_each_thread_gets_its_own_results_and_faults(name):
    run = compiled(*GATHER, backend=name)

    def work(number):
        faults = 0
        for turn in range(40):
            x, out = floats(number, turn), floats(0, 0, 0)
            try:
                run(x, np.array([1, 0, 9 if number % 2 else 0], np.int32), out)
            except KernelFault:
                faults += 1
            assert out[:2].tolist() == [turn, number]
            synchronize()
        return faults

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(4))) == [0, 40, 0, 40]


def test_a_later_compile_does_not_lower_again(name, monkeypatch, cache_folder):
    monkeypatch.setattr(store, "_code_stamp", lambda module: "unchanged")
    lowerings = spy(monkeypatch, registry.backend(name), "lower")
    for _ in range(2):
        compiled(*ADD, backend=name)(floats(1), floats(2), out := floats(0))
        assert out[0] == 3
    assert len(lowerings) == 1


def test_synchronize_waits_only_if_something_was_queued(name, monkeypatch):
    run, x = compiled(*ADD, backend=name), to_device(floats(1), name)
    synchronize()
    waits = spy(monkeypatch, connection_of(name), "read")
    for work in (lambda: run(x, x, x), lambda: x.copy_from(floats(2)), lambda: to_device(floats(3), name)):
        work()
        waits.clear()
        synchronize()
        synchronize()
        assert len(waits) == 1


def test_a_process_says_nothing_but_its_unseen_fault_and_a_fork_does_not_hang(name):
    script = f"""
import os, warnings, numpy as np, lanewise
from runtime.kernels import compiled
warnings.filterwarnings("ignore", ".*fork")
run, x = compiled(*{GATHER}, backend={name!r}), lanewise.to_device(np.ones(1, np.float32), {name!r})
run(np.ones(1, np.float32), np.array([5], np.int32), x)
if not os.fork():
    lanewise.synchronize()
    try:
        x.numpy()
    except lanewise.LaunchError as error:
        print(error, flush=True)
    os._exit(0)
os.wait()
"""
    ran = subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert ran.returncode == 0 and ran.stdout.startswith("a forked process cannot use the device")
    # A driver's window system may have its say when there is no desktop.
    (line,) = (line for line in ran.stderr.splitlines() if "XDG_RUNTIME_DIR" not in line)
    assert line.startswith("lanewise: a kernel faulted") and "reads x[5]" in line
