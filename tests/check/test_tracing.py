"""`compile(trace=...)`: what it prints, and that it changes nothing else."""

import re
import sys
from itertools import groupby
from pathlib import Path
from typing import TypeVar

import numpy as np
import pytest
from check.programs import Writer
from check.sources import kernel, python, typescript

import lanewise
from lanewise import Index, Tensor, float32


@pytest.fixture
def traced(capsys):
    def run(marked, thread, *arguments, **options):
        marked.compile("simulator", reference=True, trace=thread)(*arguments, **options)
        return capsys.readouterr().out

    return run


def test_a_trace_reads_like_the_source(traced, snapshot, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("acts.ts").write_text(
        """import { device } from "lanewise";
export const relu = device((v: number) => {
  if (v < 0) return 0;
  return v;
});
"""
    )
    Path("rows.py").write_text(
        """import lanewise
from lanewise import *
acts = lanewise.load("acts.ts")

@kernel(block=2)
def rows(x: Tensor[float16, int, int], out: Tensor[float16, int], count: Tensor[int32, 1], limit: int):
    third, i = 1 / 3, gpu.global_id(0)
    row = x[i]
    total = 0.0
    for j in range(len(row)):
        if j == limit:
            break
        elif j == 1:
            continue
        total += acts.relu(row[j]) if j else acts.relu(
            -third)
    gpu.barrier()
    gpu.atomic_add(count, 0, gpu.shuffle_xor(i, 1))
    out[i] = gpu.block_reduce_sum(total) + third
"""
    )
    x = np.float16([[1, 2, 3, 4], [5, 6, 7, 8]])
    arguments = x, np.zeros(2, np.float16), np.zeros(1, np.int32), 3
    assert traced(lanewise.load("rows.py").rows, 0, *arguments) == snapshot


def test_typescript_loops_and_switches(traced, snapshot):
    body = """
        let sum = 0;
        for (let k = 1; k <= x[0]; k++) sum += k;
        for (const v of [10, 20]) {
          switch (v) {
            case 20: sum++; break;
            default: sum--;
          }
        }
        do {
          sum *= 2;
        } while (sum < 7);
        x[0] = sum;
    """
    assert traced(kernel(typescript("x: Tensor<int32, [N]>", body)), 0, np.int32([2])) == snapshot


def lines_that_python_runs(text, *arguments):
    scope, lines = {}, []
    exec(compile(text, "program", "exec"), scope)

    def note(frame, event, _):
        lines.extend([frame.f_lineno] if event == "line" else [])
        return note

    before = sys.gettrace()
    sys.settrace(note)
    try:
        scope["main"](*arguments)
    finally:
        sys.settrace(before)
    return [text.splitlines()[line - 1].strip() for line in lines]


@pytest.mark.parametrize("seed", range(20))
def test_a_trace_has_the_lines_that_python_runs(seed, traced, monkeypatch):
    monkeypatch.setattr("lanewise.core.check.statements._NESTING_LIMIT", 8 * (seed % 2))
    writer = Writer(seed)
    helper, main = (
        writer.function("x", "return a", 2, returns=True),
        writer.function("1", "out[i] += a", 3, returns=False),
    )
    text = f"def helper(t, out, i, x):\n{helper[0]}\ndef main(t, out, i):\n{main[0]}"
    parameters = "t: Tensor[int32, N], out: Tensor[int32, N], i: Index"
    marked = kernel(python(parameters, "main(t, out, i)", text.replace("def ", "@device\ndef ")))
    t, thread = np.random.default_rng(seed).integers(0, 5, 4, np.int32), seed % 4
    out, expected = np.zeros_like(t), [0] * 4
    shown = re.findall(r"^ +<source>:\d+: (.*)", traced(marked, thread, t, out, grid=4), re.MULTILINE)
    run = lines_that_python_runs(text, t.tolist(), expected, thread)

    def comparable(lines):
        """A trace repeats the line of a call once that returns, and does not come back to a finished range."""
        return [line for line, _ in groupby(x for x in lines if not re.match(r"def |for |.*helper\(", x))]

    assert comparable(shown) == comparable(run)
    assert out[thread] == expected[thread]


def test_the_line_that_faults_is_the_last(capsys):
    source = python("x: Tensor[int32, N], i: Index", "j = x[i]\nx[i] = x[j]\nx[i] += 1")
    with pytest.raises(lanewise.KernelFault, match=r"reads x\[7\]"):
        kernel(source).compile("simulator", trace=0)(np.int32([7]), grid=1)
    assert capsys.readouterr().out.endswith("    j = 7\n<source>:7: x[i] = x[j]\n")


def test_a_trace_changes_no_type_and_no_loop(traced):
    """Calls that are pure leave a choice of constants untyped, and a loop counted, which then is surely entered."""
    helper = "@device\ndef pick(v):\n    if v > 0:\n        return 1\n    return 2\n@device\ndef same(v):\n    return v"
    body = """
        gpu.require(pick(len(x)) == 1)
        j = 0
        while j < same(2):
            v = x[i] * (same(0.1) if i else same(0.2))
            j += 1
        x[i] = v
    """
    x = np.ones(2)
    printed = traced(kernel(python("x: Tensor[float64, N], i: Index", body, helper)), 1, x)
    assert x.tolist() == [0.2, 0.1]
    assert "returns 0.1" in printed
    assert "0.2\n" not in printed


def test_a_position_that_only_the_trace_reads_leaves_the_grid_alone(traced):
    body = "j, width = gpu.global_id(1), gpu.grid_size(2)\nx[i] += 1"
    x = np.zeros(3, np.int32)
    assert "j = 0\n    width = 1\n" in traced(kernel(python("x: Tensor[int32, N], i: Index", body)), 2, x)
    assert x.tolist() == [1, 1, 1]


def test_a_live_generic_kernel_is_traced_with_its_own_lines(traced):

    T = TypeVar("T")

    @lanewise.kernel
    def scale(x: Tensor[T, int, int], by: float32, i: Index, j: Index):
        x[i, j] *= by

    line = sys._getframe().f_lineno - 2
    printed = traced(scale, (1, np.int64(2)), np.ones((2, 3), np.float32), 0.5)
    assert printed.endswith(f"{__file__}:{line}: x[i, j] *= by\n    read x[1, 2] = 1.0\n    wrote x[1, 2] = 0.5\n")


def test_source_text_is_shown_safely_and_briefly(traced):
    body = f"x[0] = 1  # \x1b[2J {{0}} café {'long ' * 100}"
    line = traced(kernel(python("x: Tensor[int32, N]", body)), 0, np.int32([0])).splitlines()[1]
    assert line.startswith("<source>:6: x[0] = 1  #  [2J {0} café long")
    assert len(line) < 200


@pytest.mark.parametrize(
    "thread", [(), (0, 0, 0, 0), -1, (0, 2**31), 1.0, "0", True, (0, None), 10**5000], ids=range(9)
)
def test_a_bad_thread_is_refused(thread):
    generic = kernel(python("x: Tensor[T, N]", "x[0] = 1", generics="T, N"))
    with pytest.raises(lanewise.PluginError, match="trace= takes a thread's global ids"):
        generic.compile("simulator", trace=thread)
