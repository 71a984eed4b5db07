"""What is particular to running MLIR in this process: loops, memory, cores, threads and the toolchain."""

import gc
import math
import mmap
import re
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
import pytest
from support.examples import example
from support.mlir_forms import for_launch, text_after
from support.sources import python_kernel

import lanewise
from lanewise.backends.mlir import cores, tools

pytestmark = pytest.mark.needs("mlir")

VECTORS = "x: Tensor[float32, N], y: Tensor[float32, N], i: Index"
COLUMNS = "x: Tensor[float32, M, N], y: Tensor[float32, N], i: Index"
GATHER = python_kernel("x: Tensor[int32, M], at: Tensor[int32, N], y: Tensor[int32, N], i: Index", "y[i] = x[at[i]]")

FORKING = """
import os, signal, threading, numpy as np, lanewise
from lanewise.backends.mlir import cores

cores._cores = lambda: 3
run = lanewise.parse('''
from lanewise import *
@kernel
def gather[N](at: Tensor[int32, N], y: Tensor[int32, N], i: Index):
    y[i] = at[at[i]] + 1
''', language="python").gather.compile("mlir")

def is_right():
    run(np.zeros(1 << 22, np.int32), y := np.zeros(1 << 22, np.int32))
    return y.all()

def keep_faulting():
    at, y = np.full((2, 1 << 22), -1, np.int32)
    while not ended.is_set():
        try:
            run(at, y)
        except lanewise.KernelFault:
            faulted.set()

is_right()
ended, faulted = threading.Event(), threading.Event()
threading.Thread(target=keep_faulting).start()
for _ in range(5):
    faulted.clear()
    faulted.wait()
    if not os.fork():
        signal.alarm(30)
        try:
            os._exit(0 if is_right() else 1)
        finally:
            os._exit(2)
    print(os.wait()[1], flush=True)
ended.set()
"""


def whole_numbers(*shape):
    """Every order of summing them gives the same."""
    return np.random.default_rng(sum(shape)).integers(-4, 5, shape).astype(np.float32)


@pytest.fixture
def many_cores(monkeypatch):
    """Every launch is shared among three cores, whatever the machine has."""
    monkeypatch.setattr(cores, "_cores", lambda: 3)
    monkeypatch.setattr(cores, "_SECONDS_FOR_A_CORE", 1e-12)


@pytest.mark.parametrize(("rows", "depth", "columns"), [(7, 0, 9), (5, 3, 256), (13, 22, 257), (8, 9, 700)])
def test_strips_slots_and_groups_have_ragged_ends(rows, depth, columns, many_cores):
    a, b, c = whole_numbers(rows, depth), whole_numbers(depth, columns)[::-1], whole_numbers(rows + 1, columns + 1)
    expected = c.copy()
    expected[:-1, :-1] = a @ b
    example("matmul").compile("mlir")(a, b, c[:-1, :-1])
    np.testing.assert_array_equal(c, expected)


def test_the_threads_of_a_strip_keep_their_own_arrays_and_conditions():
    body = """
    recent = gpu.local(float32, 3)
    for k in range(3):
        recent[k] = i
    is_odd = x[0, i] > 0
    for k in range(len(x)):
        recent[k % 3] = recent[(k + 1) % 3] + x[k, i]
    y[i] = recent[0] if is_odd else recent[1]
    """
    kernel = python_kernel("x: Tensor[float32, M, N], y: Tensor[float32, N], i: Index", body)
    assert "in strips" in text_after("schedule", for_launch(kernel, [(21, 300), (300,)], [300]))
    x, found, expected = whole_numbers(21, 300), *np.zeros((2, 300), np.float32)
    kernel.compile("mlir")(x, found)
    kernel.compile("simulator", reference=True)(x, expected)
    np.testing.assert_array_equal(found, expected)


def test_private_arrays_too_large_for_a_stack():
    fill = "a{0} = gpu.local(float64, 256)\nfor k in range(256):\n    a{0}[k] = i + k + {0}\n"
    body = "".join(map(fill.format, range(5))) + "gpu.barrier()\ny[i] = "
    kernel = python_kernel(VECTORS, body + " + ".join(f"a{n}[int(x[i])]" for n in range(5)), block=1024)
    x, y = abs(whole_numbers(2048)), np.zeros(2048, np.float32)
    kernel.compile("mlir")(x, y)
    np.testing.assert_array_equal(y, 5 * (np.arange(2048) + x) + 10)


def test_the_most_private_memory_that_a_thread_may_have():
    fill = "a{0} = gpu.local(float64, 4096)\nfor k in range(4096):\n    a{0}[k] = i + k + {0}\n"
    body = "".join(map(fill.format, range(16))) + "y[i] = " + " + ".join(f"a{n}[int(x[i])]" for n in range(16))
    x, y = np.arange(4000, 4096, dtype=np.float32), np.zeros(96, np.float32)
    python_kernel(VECTORS, body).compile("mlir")(x, y)
    np.testing.assert_array_equal(y, 16 * (np.arange(96) + x) + 120)


def test_a_kernel_loads_beside_a_very_large_array(monkeypatch):
    """Code must lie within 2 GiB of its constants, and here one free page is that far from all others."""
    from lanewise.backends.mlir import native

    linked = native.linked

    def crowded(image):
        pages = [mmap.mmap(-1, mmap.PAGESIZE) for _ in range(20_000)]
        with mmap.mmap(-1, 5 << 30, prot=0):
            pages[-100].close()
            return linked(image)

    monkeypatch.setattr(native, "linked", crowded)
    python_kernel(VECTORS, "y[i] = x[i] * 1.5 + 7").compile("mlir")(x := np.ones(40, np.float32), x)
    assert set(x) == {8.5}


def test_an_index_from_unset_memory_is_still_guarded():
    kernel = python_kernel(VECTORS, "places = gpu.local(int32, 8)\nplaces[i % 2] = 1\ny[i] = x[places[5]]")
    x, y = np.full(64, 7, np.float32), np.zeros(64, np.float32)
    kernel.compile("mlir")(x, y)
    np.testing.assert_array_equal(y, x)


@pytest.mark.parametrize(
    ("name", "shapes", "grid", "vector"),
    [
        ("softmax", [(500, 500)] * 2, [500], r"@llvm\.vector\.reduce\.fadd"),
        ("softmax", [(500, 500)] * 2, [500], r"@llvm\.roundeven\.v\d+f32"),
        ("matmul", [(500, 500)] * 3, [500, 500], r"fmul contract <\d+ x float>"),
    ],
)
def test_llvm_vectorises_the_inner_loop(name, shapes, grid, vector):
    assert re.search(vector, text_after("optimise", for_launch(example(name), shapes, grid)))


@pytest.mark.parametrize("name", ["launch", "malloc", "fmaf", "exp_float32", "größe"])
def test_names_collide_with_nothing(name):
    parameters = "c0_i32: Tensor[float32, N], first_x: Tensor[float32, N], true: float, lane: Index"
    kernel = python_kernel(parameters, "été = c0_i32[lane] * true\nfirst_x[lane] = gpu.exp(été)", name=name)
    kernel.compile("mlir")(np.ones(3, np.float32), y := np.zeros(3, np.float32), 2.0)
    np.testing.assert_allclose(y, math.exp(2), rtol=1e-6)


@pytest.mark.parametrize("counts", [(1, 1, 1), (50, 1, 1), (2, 3, 2), (100, 13, 1), (5, 5, 40)])
def test_each_block_goes_to_one_core(counts, many_cores):
    ran = []

    def function(slots):
        bounds = np.frombuffer(slots, np.int64).reshape(3, 2)
        ran.extend(product(*(range(first, first + count) for first, count in bounds)))

    cores.Blocks(function, b"", counts, 1, is_serial=False).run(b"")
    assert sorted(ran) == list(product(*map(range, counts)))


def test_a_long_launch_uses_other_cores(many_cores):
    together = threading.Barrier(2, timeout=60)
    cores.Blocks(lambda _: together.wait(), b"", (2, 1, 1), 2, is_serial=False).run(b"")
    assert not together.broken


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("trips", ["8", "len(x)"])
@pytest.mark.parametrize("threads", [100, 1001, 5001])
def test_no_bit_depends_on_how_many_cores_a_launch_gets(threads, trips, order, many_cores, monkeypatch):
    """Either square may be fused with the sum, and LLVM chooses anew for the remainder of a vectorised loop."""
    body = f"""
    total = 0.0
    for k in range({trips}):
        dx, dy = x[k, 0] - x[0, i], x[k, 1] - x[1, i]
        total += dx * gpu.rsqrt(dx * dx + dy * dy + 0.1)
    y[i] = total
    """
    x, results = np.random.default_rng(0).standard_normal((50, threads)).astype(np.float32, order), set()
    for count in (1, 2, 7):
        monkeypatch.setattr(cores, "_cores", lambda count=count: count)
        python_kernel(COLUMNS, body).compile("mlir")(x, y := np.zeros(threads, np.float32))
        results.add(y.tobytes())
    assert len(results) == 1


def test_an_interrupt_waits_for_the_other_cores(many_cores):
    started, ended, is_working = [], [], threading.Event()

    def function(slots):
        if threading.current_thread() is threading.main_thread():
            assert is_working.wait(60)
            raise KeyboardInterrupt
        started.append(slots)
        is_working.set()
        time.sleep(0.2)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)  # a second Ctrl-C, during the wait
        time.sleep(0.2)
        ended.append(slots)

    usual = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            cores.Blocks(function, b"", (2, 2, 2), 8, is_serial=False).run(b"")
        assert ended == started
    finally:
        signal.signal(signal.SIGUSR1, usual)


def test_a_forked_child_can_launch_while_its_parent_does():
    done = subprocess.run([sys.executable, "-c", FORKING], capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stdout.split()) == (0, ["0"] * 5), done.stderr


def test_no_update_is_lost_among_cores_or_threads(many_cores):
    run, data = example("histogram").compile("mlir"), np.zeros(1 << 21, np.uint8)
    counts = np.zeros(256, np.uint32)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: run(data, counts), range(16)))
    assert counts[0] == 16 * len(data)


def test_each_thread_gets_its_own_fault(many_cores):
    run, x = GATHER.compile("mlir"), np.arange(10, dtype=np.int32)

    def outcome(index):
        at, y = np.zeros((2, 5000), np.int32)
        at[4000] = index
        try:
            run(x, at, y)
        except lanewise.KernelFault as fault:
            return int(re.search(r"\[(\d+)\]", str(fault))[1])
        return y[4000]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(outcome, indices := list(range(20)) * 5)) == indices


def test_lines_from_all_cores_come_in_the_order_of_their_threads(many_cores, capsys):
    python_kernel(VECTORS, 'print("at", i)').compile("mlir")(*np.zeros((2, 1), np.float32), grid=900)
    assert capsys.readouterr().out.splitlines() == [f"at {i}" for i in range(900)]


def test_a_kernel_outlives_others_and_comes_from_the_disk_without_the_tools(monkeypatch):
    monkeypatch.setattr("lanewise.core.plugins.stamps.STARTED", 2**63)  # or an edit meanwhile turns the cache off
    kernel, x = python_kernel(VECTORS, "y[i] = x[i] + 41.5"), lanewise.to_device(np.ones(3, np.float32), "mlir")
    kernel.compile("mlir")(x, x)
    monkeypatch.setattr(tools, "_run", None)
    run = python_kernel(VECTORS, "y[i] = x[i] + 41.5").compile("mlir")
    run(x, x)
    del kernel
    gc.collect()
    run(x, x)
    assert x.numpy().tolist() == [125.5] * 3


def test_the_form_for_a_gpu_is_not_run(snapshot):
    with pytest.raises(lanewise.PluginError) as raised:
        python_kernel(VECTORS, "y[i] = x[i]").compile("mlir", target="gpu")(*np.zeros((2, 3), np.float32))
    assert str(raised.value) == snapshot


@pytest.mark.parametrize(
    ("name", "script", "words"),
    [
        ("other", "", "needs mlir-opt-22 or mlir-opt on the PATH: install MLIR 22 (Debian: mlir-22-tools)"),
        ("mlir-opt", "echo LLVM version 15.0.6", "mlir-opt is of MLIR 15: install MLIR 22"),
        ("mlir-opt", "echo LLVM version 22.1.0", "needs mlir-translate-22 or mlir-translate on the PATH"),
        ("mlir-opt", "echo no libMLIR >&2; exit 127", "failed with status 127: no libMLIR; install MLIR 22"),
    ],
)
def test_a_missing_or_unfit_tool(name, script, words, tmp_path, monkeypatch):
    (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
    (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(lanewise.PluginError, match=re.escape(words)):
        python_kernel(VECTORS, "y[i] = 3").compile("mlir")
