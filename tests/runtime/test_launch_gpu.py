"""Warm launches, phases, graph capture, the disk cache and tuning, on a real GPU."""

import ctypes
import gc
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from runtime import phased
from runtime.kernels import ADD, checked, compiled

from lanewise import KernelFault, LaunchError, synchronize
from lanewise.backends.nvidia import driver
from lanewise.core.launch.views import Device
from lanewise.core.plugins import registry
from lanewise.runtime import CompiledKernel, tuning

pytestmark = pytest.mark.gpu

SCATTER = "to: Tensor[int32, N], out: Tensor[int32, M]", "gpu.atomic_add(out, to[gpu.global_id(0)], 1)"
PRINT = "x: Tensor[int32, N]", "i = gpu.global_id(0)", "x[i] += 1", "if i == 2:", "    print('saw', x[i])"


@pytest.fixture
def torch(cache_folder):
    torch = pytest.importorskip("torch")
    with torch.device("cuda"):
        yield torch
    synchronize()


@pytest.fixture
def total(torch):
    """Sums `x` into `out` in two phases, on a stream."""
    launch = registry.backend("triton").connect(Device("cuda")).load(phased.ARTIFACTS)(phased.GEOMETRY)
    return lambda x, out, stream: launch((x.data_ptr(), out.data_ptr()), (1.0,), stream)


def test_a_warm_launch_keeps_its_checks(torch):
    run, (x, y, out), wide = compiled(*ADD, backend="triton"), torch.rand(3, 64), torch.rand(130)
    for _ in range(4):
        run(x, y, out)
    version = out._version
    run(x, y, out)
    assert out._version == version + 1
    for other in (wide[1:65], wide[:128:2], x):
        run(other, y, out)
        assert torch.equal(out, other + y)
    for other, message in ((x.cpu(), "device"), (x.double(), "dtype"), (wide, "dimension N")):
        with pytest.raises(LaunchError, match=message):
            run(other, y, out)
    with pytest.raises(LaunchError, match="overlaps"):
        run(wide[:64], y, wide[4:68])


@pytest.mark.parametrize("on_side_stream", [False, True])
@pytest.mark.parametrize("has_context", [False, True])
def test_a_thread_with_no_context_or_with_another(torch, has_context, on_side_stream):
    run, (x, y, out) = compiled(*ADD, backend="triton"), torch.rand(3, 64)
    stream = torch.cuda.Stream() if on_side_stream else None
    run(x, y, y.clone())
    cuda = driver.library()

    def launch():
        before, after = ctypes.c_void_p(), ctypes.c_void_p()
        assert not (has_context and cuda.cuCtxCreate_v2(ctypes.byref(before), 0, 0))
        for _ in range(4):
            run(x, y, out, stream=stream)
        cuda.cuCtxGetCurrent(ctypes.byref(after))
        assert not has_context or (after.value == before.value and not cuda.cuCtxDestroy_v2(before))

    with ThreadPoolExecutor(1) as pool:
        pool.submit(launch).result()
    synchronize()
    assert torch.equal(out, x + y)


def test_launches_in_phases_keep_their_scratch_apart(torch, total):
    inputs, outs = torch.arange(16.0)[:, None].repeat(1, phased.LENGTH), torch.zeros(16, 50)
    streams = [torch.cuda.Stream() for _ in range(3)]
    handles = [0, *(stream.cuda_stream for stream in streams)]
    torch.cuda.synchronize()

    def repeat(row):
        for out in outs[row]:
            total(inputs[row], out, handles[row % 4])

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(repeat, range(16)))
    torch.cuda.synchronize()
    assert outs.tolist() == [[row * phased.LENGTH] * 50 for row in range(16)]


def test_graphs_in_phases_have_scratch_of_their_own(torch, total):
    inputs, outs = torch.ones(3, phased.LENGTH), torch.zeros(3)
    graphs, streams = [torch.cuda.CUDAGraph() for _ in range(2)], [torch.cuda.Stream() for _ in range(3)]
    for row, graph in enumerate(graphs):
        with torch.cuda.graph(graph):
            total(inputs[row], outs[row], torch.cuda.current_stream().cuda_stream)
            total(inputs[2], outs[2], streams[2].cuda_stream)
    torch.cuda.synchronize()
    assert outs.tolist() == [0, 0, phased.LENGTH]
    for step in range(2, 20):
        for row, graph in enumerate(graphs):
            with torch.cuda.stream(streams[row]):
                inputs[row] = step + row
                graph.replay()
        torch.cuda.synchronize()
        assert outs[:2].tolist() == [step * phased.LENGTH, (step + 1) * phased.LENGTH]


@pytest.mark.parametrize("name", ["triton", "cuda"])
def test_a_graph_runs_and_faults_after_its_kernel_is_dropped(torch, name):
    to, out, graph = torch.arange(4, dtype=torch.int32), torch.zeros(4, dtype=torch.int32), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        compiled(*SCATTER, backend=name)(to, out)
    for _ in range(2):
        compiled(*ADD, backend=name)(*torch.ones(3, 4))
        gc.collect()
        synchronize()
        graph.replay()
    assert out.tolist() == [2, 2, 2, 2]
    to[1] = 9
    graph.replay()
    with pytest.raises(KernelFault, match=r"out\[9\]"):
        synchronize()


def run_script(script, folder):
    environment = os.environ | {"LANEWISE_CACHE_DIR": str(folder / "ours"), "TRITON_CACHE_DIR": str(folder / "theirs")}
    command, tests = [sys.executable, "-c", script], Path(__file__).parents[1]
    return subprocess.run(command, cwd=tests, env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout


def test_the_first_launches_of_a_process_can_be_captured(tmp_path):
    script = f"""
import lanewise, torch
from runtime.kernels import compiled
to, out = torch.arange(4, dtype=torch.int32).cuda(), torch.zeros(4, dtype=torch.int32).cuda()
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    compiled(*{SCATTER}, backend="triton")(to, out)
    compiled(*{PRINT}, backend="triton")(out)
print(out.tolist())
graph.replay()
graph.replay()
lanewise.synchronize()
print(out.tolist())
"""
    first, *printed, last = run_script(script, tmp_path).splitlines()
    assert (first, sorted(printed), last) == ("[0, 0, 0, 0]", ["saw 2", "saw 4"], "[4, 4, 4, 4]")


def test_a_second_process_runs_from_the_cache_without_triton(tmp_path):
    script = f"""
import sys, numpy as np
from lanewise.runtime import run_from_host
from runtime.kernels import compiled
out = np.zeros(3, np.int32)
run_from_host(compiled(*{SCATTER}, backend="triton"), dict(to=np.array([2, 0, 2], np.int32), out=out))
print(out, "triton" in sys.modules)
"""
    assert [run_script(script, tmp_path) for _ in range(2)] == ["[1 0 2] True\n", "[1 0 2] False\n"]
    assert not (tmp_path / "theirs").exists()


@pytest.fixture
def races(monkeypatch):
    """The number of alternatives in each search."""
    sizes, race = [], tuning.race
    monkeypatch.setattr(tuning, "race", lambda trials: (sizes.append(len(trials)), race(trials))[1])
    return sizes


def tuned(*source):
    return CompiledKernel(checked(*source), "triton", options={"tune": True})


def test_tuning_updates_in_place_once_and_is_remembered(torch, races):
    whole, y = torch.zeros(1 << 20, 2), torch.ones(1 << 20)
    x = whole[:, 1]
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda.synchronize()
        tuned(*ADD)(x, y, x)
    synchronize()
    tuned(*ADD)(x, y, x)
    assert whole.unique(dim=0).tolist() == [[0, 2]]
    assert len(races) == 1 and races[0] > 1


def test_tuning_prints_and_faults_once(torch, races, capsys):
    out = torch.zeros(1 << 16, dtype=torch.int32)
    tuned(*PRINT)(out)
    assert capsys.readouterr().out == "saw 1\n"
    to = torch.arange(1 << 16, dtype=torch.int32)
    tuned(*SCATTER)(to, out)
    assert (out == 2).all()
    to[7] = -5
    with pytest.raises(KernelFault, match=r"thread \(7,\)"):
        tuned(*SCATTER)(to[:-1], out)
        synchronize()
    synchronize()
    assert len(races) == 3


def test_tuning_waits_until_a_capture_has_ended(torch, races):
    run, x, y, graph = tuned(*ADD), torch.zeros(1 << 16), torch.ones(1 << 16), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        run(x, y, x)
    assert not races
    run(x, y, x)
    graph.replay()
    assert len(races) == 1 and (x == 2).all()


def test_a_rehearsal_says_when_memory_is_short(torch):
    rehearsal = registry.backend("triton").connect(Device("cuda")).rehearse(0)
    assert rehearsal.allocate(1 << 42) is None and rehearsal.allocate(1 << 10).address
