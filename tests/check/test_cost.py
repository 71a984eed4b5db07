"""Work is counted in calls, not timed: it grows with the source, and stops at the limits."""

import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from check.counting import counted
from check.sources import diagnostics, kernel, linked, python

from lanewise.core import ir
from lanewise.core.check import check_kernel

PARAMETERS = "a: Tensor[float64, N], i: Index"


def repeated(count, template):
    return "".join(template.format(n=n, next=n + 1) + "\n" for n in range(count))


def helpers(count, body):
    last = f"@device\ndef f{count}(x: float):\n    return x\n"
    return repeated(count, "@device\ndef f{n}(x: float):\n    " + body) + last


SHAPES = {
    "early returns": lambda n: repeated(n, "v{n} = a[i + {n}]\nif v{n} > 0:\n    return") + "a[i] = v0",
    "else-ifs": lambda n: "if i < 0:\n    v = 0\n" + repeated(n, "elif a[{n}] > 0:\n    a[i] = {n}\n    return"),
    "breaks": lambda n: "for j in range(i):\n" + repeated(n, "    if a[j] > {n}:\n        break\n    a[j] += 1"),
    "variables and branches": lambda n: (
        repeated(n, "v{n} = 0") + repeated(n, "if i > {n}:\n    v{n} = a[i]\na[i] = v{n}")
    ),
    "exits before barriers": lambda n: (
        "for j in range(i):\n" + repeated(n, "    if a[j] > {n}:\n        break\n    a[j] = gpu.block_reduce_sum(a[j])")
    ),
    "warps apart": lambda n: "t = gpu.local_id(0)\n" + repeated(n, "if t < 32 * {n}:\n    a[i] = gpu.shuffle(a[i], 0)"),
    "a type that spreads backwards": lambda n: (
        repeated(n + 1, "v{n} = 0")
        + "for j in range(i):\n"
        + repeated(n, "    v{n} = v{next} + 1")
        + f"    v{n} = a[j]\na[i] = v0"
    ),
}


def work(body, traced=None):
    return counted(check_kernel, *linked(python(PARAMETERS, body)), traced=traced)


def depth(block):
    branches = [inner for s in block.statements if isinstance(s, ir.If) for inner in (s.then, s.otherwise)]
    return max(
        (1 + depth(b) for b in branches + [s.body for s in block.statements if isinstance(s, ir.Loop)]), default=0
    )


@pytest.mark.parametrize("shape", SHAPES)
def test_ten_times_the_source_is_ten_times_the_work(shape):
    (small, _), (large, checked) = work(SHAPES[shape](30)), work(SHAPES[shape](300))
    assert large < 13 * small
    assert depth(checked.body) <= 10


@pytest.mark.parametrize("shape", ["else-ifs", "exits before barriers"])
def test_a_trace_keeps_the_work_linear(shape):
    small, large = (work(SHAPES[shape](count), (0, 0, 0))[0] for count in (30, 300))
    assert large < 13 * small


def test_looking_for_divergence_has_a_budget():
    loops = "for j in range({0}):\n    for m in range({0}):\n        if gpu.local_id(0) + j + m >= 0:\n"
    small, large = (work(loops.format(count) + "            gpu.barrier()\na[i] = 1")[0] for count in (1000, 10**9))
    assert small == large < 2_000_000


@pytest.mark.parametrize(
    ("before", "cause"),
    [
        (helpers(14, "return f{next}(x) + f{next}(x)"), "inlines more than"),
        (helpers(66, "return f{next}(x)"), "calls nest"),
        (helpers(10, "return " + "-" * 60 + "f{next}(x)"), "nest more than 400"),
        (helpers(35, "if x > 0:\n        if x > 1:\n            print(f{next}(x))\n    return x"), "blocks nest"),
        (repeated(500, "C{next} = C{n} + 1") + "C0 = 0\n@device\ndef f0(x):\n    return C500", "nest more than 400"),
        ("@device\ndef f0(t0):\n" + repeated(40, "    t{next} = t{n}, t{n}") + "    return 0", "a tuple holds"),
    ],
    ids=["doubling calls", "call chain", "deep expressions", "deep blocks", "constant chain", "doubling tuples"],
)
def test_past_a_limit_there_is_a_diagnostic(before, cause, monkeypatch):
    monkeypatch.setattr("lanewise.core.check.limits.MAX_CALLS", 500)
    found = diagnostics(python(PARAMETERS, "a[i] = f0(a[i])", before))
    assert {each.code for each in found} == {"kernel-limit"}
    assert any(cause in each.message for each in found)


def test_deep_callers_in_several_threads_have_room_for_deep_kernels():
    source = python(PARAMETERS, "a[i] = f0(a[i])", helpers(3, "return " + "abs(" * 90 + "f{next}(x)" + ")" * 90))
    limit, expected = sys.getrecursionlimit(), kernel(source).ir

    def from_depth(depth):
        return from_depth(depth - 1) if depth else kernel(source).ir

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(from_depth, [0, limit - 100] * 2)) == [expected] * 4
    assert sys.getrecursionlimit() == limit
