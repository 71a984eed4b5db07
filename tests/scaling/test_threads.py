"""Many threads at once, with the interpreter switching between them as often as it can."""

import io
import pickle
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout

import numpy as np
import pytest
from driver.samples import PYTHON, execute, mapped, python_map, write
from support import backends
from support.examples import EXAMPLES
from support.processes import python

import lanewise
from lanewise import KernelFault
from lanewise.driver import compiling
from lanewise.driver.host_syntax import tree_of

THREADS = 6
QUEUED = backends.params("opencl", "wgsl", "spirv", "metal")
SYNCHRONOUS = [
    *backends.params("simulator", "mlir"),
    pytest.param("onnx", marks=pytest.mark.needs("onnx")),
    *QUEUED,
]
ON_A_GPU = backends.params("triton", "cuda")

GATHER = f"""{PYTHON}
@kernel
def f[T](x: Tensor[T, int], places: Tensor[int32, int], out: Tensor[T, int], i: Index):
    out[i] = x[places[i]]
"""


@pytest.fixture(autouse=True)
def contention():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(interval)


def together(work):
    start = threading.Barrier(THREADS)

    def run(number):
        start.wait()
        return work(number)

    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(run, range(THREADS)))


FIRST_USE = f"""
import sys, threading, numpy as np, lanewise
from concurrent.futures import ThreadPoolExecutor
sys.setswitchinterval(1e-6)
start = threading.Barrier({THREADS})
def work(number):
    x = np.random.default_rng(number).random((5, 9), "f")
    out = np.zeros_like(x)
    start.wait()
    lanewise.load("softmax." + ("py", "ts")[number % 2]).softmax.compile("simulator")(x, out)
    np.testing.assert_allclose(out, np.exp(x) / np.exp(x).sum(1, keepdims=True), rtol=1e-5)
limit = sys.getrecursionlimit()
list(ThreadPoolExecutor({THREADS}).map(work, range({THREADS})))
assert sys.getrecursionlimit() == limit
"""


def test_threads_may_be_the_first_to_import_parse_and_compile():
    python("-c", FIRST_USE, cwd=EXAMPLES)


def test_threads_that_need_the_same_code_compile_it_once(tmp_path):
    made, live = [], execute(write(tmp_path / "k.py", python_map("x[i] + 1"))).f
    data = pickle.dumps(lanewise.parse(GATHER + "# of this test\n", "python", file=tmp_path / "gather.py").f)

    class Counted(compiling.CompiledKernel):
        def __init__(self, kernel, *arguments, **named):
            made.append(kernel.ir.tensors[0].dtype)
            super().__init__(kernel, *arguments, **named)

    def work(number):
        x = np.array([number, 7], [np.int8, np.uint8][number % 2])
        out = np.zeros_like(x)
        pickle.loads(data).compile("simulator")(x, np.array([1, 0], np.int32), out)
        return out.tolist(), mapped(live)

    with pytest.MonkeyPatch.context() as patches:
        patches.setattr(compiling, "CompiledKernel", Counted)
        assert together(work) == [([7, number], [2, 3, 4, 5]) for number in range(THREADS)]
    assert sorted(made) == ["float32", "int8", "uint8"]


def test_reading_the_hosts_syntax_silences_no_other_warning():
    heard = []

    def as_another_thread(frame, event, function):
        if event == "c_return" and function is compile:
            warnings.warn("from elsewhere", stacklevel=1)

    with warnings.catch_warnings(action="always"):
        warnings.showwarning = lambda message, *place: heard.append(str(message))
        sys.setprofile(as_another_thread)
        try:
            assert tree_of([r"pattern = '\d'"]).body  # which Python warns of
        finally:
            sys.setprofile(None)
    assert heard == ["from elsewhere"]


@pytest.mark.parametrize("name", SYNCHRONOUS)
def test_each_thread_gets_its_own_results_and_faults(name):
    gather = lanewise.parse(GATHER, "python").f

    def work(number):
        random = np.random.default_rng(number)
        for turn in range(12):
            x = random.integers(0, 1000, 32).astype([np.float32, np.int32][turn % 2])
            places, out = random.permutation(32).astype(np.int32), np.zeros_like(x)
            if (turn + number) % 3:
                gather.compile(name)(x, places, out)
                assert out.tolist() == x[places].tolist()
            else:
                places[5] = 100 + number
                with pytest.raises(KernelFault, match=rf"thread \(5,\) reads x\[{100 + number}\]"):
                    gather.compile(name)(x, places, out)

    together(work)


@pytest.mark.parametrize("name", QUEUED)
def test_a_launch_on_host_tensors_leaves_another_threads_fault_alone(name):
    run, x = lanewise.parse(GATHER, "python").f.compile(name), np.arange(4, dtype=np.float32)

    def gathered(*places):
        run(x, np.array(places, np.int32), out := np.zeros(len(places), np.float32))
        return out.tolist()

    mine = lanewise.to_device(x[:1], name)
    run(x, np.array([50], np.int32), mine)
    with ThreadPoolExecutor(1) as other:
        with pytest.raises(KernelFault, match=r"x\[60\]"):
            other.submit(gathered, 60, 0).result()
        assert other.submit(gathered, 3, 2).result() == [3, 2]
        with pytest.raises(KernelFault, match=r"x\[50\]"):
            mine.numpy()

        # What a launch makes of a resident tensor is no better than that tensor, whichever thread wrote it.
        run(x, np.array([70], np.int32), mine)
        with pytest.raises(KernelFault, match=r"x\[70\]"):
            other.submit(run, mine, np.zeros(1, np.int32), np.zeros(1, np.float32)).result()
    lanewise.synchronize()


@pytest.mark.parametrize("name", [*backends.params("simulator", "opencl", "wgsl"), *ON_A_GPU])
def test_threads_share_an_unpickled_kernel_and_tensor(name):
    values = np.arange(1000)
    run = lanewise.parse(GATHER, "python").f.compile(name)
    tables = [lanewise.to_device(values.astype(dtype), name) for dtype in (np.float32, np.int32)]
    run, tables = pickle.loads(pickle.dumps((run, tables)))

    def work(number):
        table, random = tables[number % 2], np.random.default_rng(number)
        for _ in range(8):
            places = random.integers(0, 1000, 256).astype(np.int32)
            out = lanewise.to_device(np.zeros(256, table.dtype), name)
            run(table, lanewise.to_device(places, name), out)
            assert out.numpy().tolist() == places.tolist()

    together(work)


@pytest.mark.parametrize("options", [{}, {"reference": True}], ids=["default", "reference"])
def test_the_simulators_checks_are_each_launchs_own(options):
    source = f"""{PYTHON}
@kernel(block=8)
def f(x: Tensor[float32, int], places: Tensor[int32, int], out: Tensor[float32, int]):
    tile, t = gpu.shared(float32, 8), gpu.local_id(0)
    tile[places[t]] = x[gpu.global_id(0)]
    gpu.barrier()
    out[gpu.global_id(0)] = tile[7 - t]
"""
    run = lanewise.parse(source, "python").f.compile("simulator", **options)

    def work(number):
        random = np.random.default_rng(number)
        for turn in range(10):
            x, places, out = random.random(32, "f"), random.permutation(8).astype(np.int32), np.zeros(32, "f")
            if (turn + number) % 2:
                run(x, places, out)
                assert out.tolist() == x.reshape(4, 8)[:, np.argsort(places)[::-1]].ravel().tolist()
            else:
                places[0] = places[1]
                with pytest.raises(KernelFault, match=rf"race.*tile\[{places[0]}\]"):
                    run(x, places, out)

    together(work)


def test_printed_lines_stay_whole():
    class Stream(io.StringIO):
        def write(self, text):
            time.sleep(0)  # as a real write lets other threads run
            return super().write(text)

    run = lanewise.parse(f"{PYTHON}@kernel\ndef f(n: int):\n    print(n)", "python").f.compile("simulator")
    with redirect_stdout(Stream()) as printed:
        together(lambda number: [run(number, grid=1) for _ in range(20)])
    assert sorted(printed.getvalue().splitlines()) == sorted(list(map(str, range(THREADS))) * 20)
