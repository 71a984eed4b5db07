"""What only a real GPU can show: the largest extents, launches captured in a graph, and faults that come late."""

import subprocess
import sys
from pathlib import Path

import pytest
from support.sources import python_kernel

import lanewise

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.gpu

LONGEST = 2**31 - 1


def test_the_longest_grid_axis():
    kernel = python_kernel("x: Tensor[uint8, N]", "i = gpu.global_id(0)\nx[i] += i % 2 + 1")
    memory = torch.zeros(LONGEST + 1, dtype=torch.uint8, device="cuda")
    kernel.compile("triton")(memory[:-1])
    assert memory[-4:].tolist() == [1, 2, 1, 0]
    assert memory.count_nonzero() == LONGEST


def test_the_longest_loop():
    kernel = python_kernel(
        "x: Tensor[uint8, N], out: Tensor[int64, 1]",
        "total: int64 = 0\nfor k in range(len(x)):\n    total += x[k] * k\nout[gpu.global_id(0)] = total",
    )
    x, out = torch.zeros(LONGEST, dtype=torch.uint8, device="cuda"), torch.zeros(1, dtype=torch.int64, device="cuda")
    x[5] = x[-1] = 1
    kernel.compile("triton")(x, out)
    assert out.item() == 5 + LONGEST - 1


def test_a_captured_launch_runs_at_each_replay_and_reports_its_fault():
    run = python_kernel("to: Tensor[int32, N], out: Tensor[int32, N]", "out[to[gpu.global_id(0)]] += 1").compile(
        "triton"
    )
    to, out = torch.arange(8, dtype=torch.int32, device="cuda"), torch.zeros(8, dtype=torch.int32, device="cuda")
    run(to, out)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        run(to, out)
    graph.replay()
    graph.replay()
    lanewise.synchronize()
    assert out.tolist() == [3] * 8
    to[2] = 8
    graph.replay()
    with pytest.raises(lanewise.KernelFault, match=r"thread \(2,\) reads out\[8\]"):
        lanewise.synchronize()


def test_a_fault_that_was_never_raised_is_printed_at_exit():
    script = """
import torch
from support.sources import python_kernel
python_kernel("x: Tensor[float32, N]", "x[5] = 1").compile("triton")(torch.zeros(2, device="cuda"))
"""
    ended = subprocess.run(
        [sys.executable, "-c", script], cwd=Path(__file__).parents[1], capture_output=True, text=True
    )
    assert "thread (0,) writes x[5], but x has shape (2,)" in ended.stderr
    assert "Traceback" not in ended.stderr
