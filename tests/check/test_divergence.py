"""The exits that the IR lists around a meeting, and the divergence that the checker proves."""

import re

import numpy as np
import pytest
from check.programs import Writer
from check.sources import diagnostics, kernel, launch, python, spanned, typescript

import lanewise
from lanewise.core import ir
from lanewise.core.check.paths import MAX_EXITS

PARAMETERS = "x: Tensor[int32, N], n: int"
HELPER = "@device\ndef wait(leaves):\n    if leaves:\n        return  # early\n    gpu.barrier()"


def source_of(body, block=64):
    return python(PARAMETERS, f"t = gpu.local_id(0)\nx[t] = 1\n{body}", HELPER, block=block)


def exits(body):
    """For each branch or loop that lists any, the lines of its exits."""
    source = source_of(body)
    lines = source[0].splitlines()
    listed = (s.exits for s in ir.walk(kernel(source).ir.body) if isinstance(s, ir.If | ir.Loop))
    return [[lines[way.span.line - 1].strip() for way in ways] for ways in listed if ways]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("if n:\n    return\nx[t] = 2", []),
        ("gpu.barrier()\nfor j in range(n):\n    if x[j]:\n        break\n    x[j] = 2", []),
        ("if n:\n    return # a\nif x[0]:\n    return # b\ngpu.barrier()", [["return # a"], ["return # b"]]),
        (
            "if n:\n    if x[0]:\n        return # a\nelse:\n    if x[1]:\n        return # b\n    gpu.barrier()",
            [["return # b"]],
        ),
        ("for j in range(n):\n    if x[j]:\n        continue\n    gpu.barrier()", [["continue"]]),
        ("for j in range(n):\n    gpu.barrier()\n    if x[j]:\n        break", [["break"]]),
        ("for j in range(n):\n    if x[j]:\n        break\n    if x[1]:\n        return\ngpu.barrier()", [["return"]]),
        ("wait(n > 0)\ngpu.barrier()", [["return  # early"]]),
        ("if n:\n    x[t] = 2\nelif x[0]:\n    gpu.barrier()", [["elif x[0]:"]]),
        ("while x[t]:\n    gpu.barrier()", [["while x[t]:"]]),
        ("while True:\n    gpu.barrier()\n    if x[t]:\n        break", [["break"]]),
        ("for j in range(x[t]):\n    gpu.barrier()\n    if n:\n        break", [["break", "for j in range(x[t]):"]]),
        ("while x[t]:\n    gpu.barrier()\n    if n:\n        break", [["while x[t]:"], ["break", "while x[t]:"]]),
    ],
)
def test_only_the_exits_that_can_skip_a_meeting_are_listed(body, expected):
    assert exits(body) == expected


def test_a_long_list_of_exits_keeps_the_nearest():
    body = "".join(f"if x[{n}]:\n    return # {n}\n" for n in range(40)) + "gpu.barrier()"
    listed = exits(body)
    assert max(map(len, listed)) == MAX_EXITS
    assert listed[-1][-1] == "return # 39"


@pytest.mark.parametrize(
    ("body", "block", "threads", "cause"),
    [
        ("if t >= 50:\n    return\ngpu.barrier()", 64, "(0,) (50,)", "return"),
        ("if t < 64:\n    gpu.barrier()", 65, "(0,) (64,)", "if t < 64:"),
        ("if t < 65 / 2:\n    gpu.barrier()", 64, "(0,) (33,)", "if t < 65 / 2:"),
        ("if t % 2:\n    gpu.barrier()\nelse:\n    gpu.barrier()", 64, "(1,) (0,)", "if t % 2:"),
        ("if t < 48:\n    gpu.warp_any(n)", 64, "(32,) (48,)", "if t < 48:"),
        ("if gpu.local_id(1) == 0:\n    gpu.ballot(n)", "(16, 4)", "(0, 0) (0, 1)", "if gpu.local_id(1) == 0:"),
        ("x[t] = gpu.lane_id() > 0 and gpu.warp_all(n)", 64, "(1,) (0,)", "gpu.lane_id() > 0 and gpu.warp_all(n)"),
        ("for j in range(t, 1000, 64):\n    gpu.barrier()", 64, "(0,) (40,)", "for j in range(t, 1000, 64):"),
        (
            "s = 32\nwhile s > 0:\n    if t < 2 * s:\n        gpu.barrier()\n    s //= 2",
            64,
            "(0,) (32,)",
            "if t < 2 * s:",
        ),
        ("for j in range(9):\n    gpu.barrier()\n    if j > t + 3:\n        break", 64, "(1,) (0,)", "break"),
        ("for j in range(2):\n    if j == t:\n        continue\n    gpu.barrier()", 64, "(1,) (0,)", "continue"),
        ("for j in range(n):\n    gpu.barrier()\nwait(t == 7)", 64, "(0,) (7,)", "return"),
        ("while True:\n    wait(t == 7)\n    if x[0]:\n        break", 64, "(0,) (7,)", "return"),
        ("for j in range(10**9):\n    wait(t + j < 0)\nif t:\n    gpu.barrier()", 64, "(1,) (0,)", "if t:"),
    ],
)
def test_a_proven_divergence_names_both_threads_and_both_lines(body, block, threads, cause):
    source = source_of(body, block)
    (found,) = diagnostics(source)
    assert found.code == "barrier-divergence"
    assert re.match(r"gpu\.(barrier|warp_|ballot)", spanned(source, found.span))
    assert " ".join(re.findall(r"thread (\(.*?\))", found.message)) == threads
    ((line, column),) = re.findall(r":(\d+):(\d+)", found.message)
    assert source[0].splitlines()[int(line) - 1][int(column) - 1 :].startswith(cause)


@pytest.mark.parametrize(
    "body",
    [
        "if t < 64:\n    gpu.barrier()",
        "if t >= 64:\n    gpu.barrier()",
        "if t < 32:\n    gpu.warp_reduce_sum(t)",
        "if t >= 32:\n    return\ngpu.shuffle_down(t, 1)",
        "for j in range(t, 1024, 64):\n    gpu.barrier()",
        "for j in range(t // 32, 5):\n    gpu.warp_any(j)",
        "if uint32(t) - 1 > 62 or t > 0:\n    gpu.barrier()",
        "if t * 2**30 * 4 == 0:\n    gpu.barrier()",
        "if t < n:\n    gpu.barrier()",
        "if t < len(x):\n    gpu.barrier()",
        "if gpu.global_id(0) < 50:\n    gpu.barrier()",
        "if t < 5 or x[t]:\n    gpu.barrier()",
        "if gpu.block_reduce_max(t) > 5:\n    gpu.barrier()",
        "if n:\n    wait(t > 5)",
        "if n:\n    return\nwait(t > 5)",
        "for j in range(n):\n    wait(t > 5)",
        "for j in range(2):\n    wait(t < j)\n    if n:\n        break",
        "v = t\nif n:\n    v = 0\nwait(v)",
        "v = t\nfor j in range(10**9):\n    v = v if j < 10**8 else 0\nwait(v)",
        "v = 0\nwhile v < t:\n    v += 1\nwait(v != t)",
    ],
)
def test_a_kernel_that_may_be_correct_is_accepted(body):
    assert kernel(source_of(body)).ir.cooperative


@pytest.mark.parametrize("loop", ["for j in range(4):", "while True:"])
def test_a_fault_blames_only_the_break_just_as_the_diagnostic_does(backend, loop):
    def source(leaves):
        return source_of(f"{loop}\n    gpu.barrier()\n    if {leaves}:\n        break", block=2)

    (proved,) = diagnostics(source("t == 1"))
    with pytest.raises(lanewise.KernelFault) as raised:
        backend.run(kernel(source("t == n")), np.zeros(2, np.int32), 1)
    assert re.search(r"leaves by the `break` at \S+$", proved.message)
    assert f"{proved.message}. {proved.help}" in str(raised.value)


def test_typescript_is_proved_alike():
    body = "const t = gpu.localId(0);\nx[t] = 1;\nfor (let s = 32; s > t; s >>= 1) gpu.barrier();"
    found = diagnostics(typescript("x: Tensor<int32, [N]>", body, block=64))
    assert "thread (32,) of its block runs fewer iterations of the loop" in found[0].message


class Waiting(Writer):
    def statement(self, names, depth, in_loop, returns):
        if self.random.random() < 0.12:
            return ["gpu.barrier()"], ["gpu.barrier();"]
        return super().statement(names, depth, in_loop, returns)


def test_what_follows_from_local_ids_is_refused_just_when_a_run_would_fault():
    """Each program runs with its values in a tensor, and is checked with the same values in a tuple."""
    verdicts = []
    for seed in range(40):
        writer = Waiting(seed)
        helper, main = writer.function("x", "return a", 1, returns=True), writer.function("1", "pass", 2, returns=False)
        values = writer.random.choices(range(5), k=2)
        before = f"@device\ndef helper(t, out, i, x):\n{helper[0]}\n@device\ndef main(t, out, i):\n{main[0]}"
        parameters = "t: Tensor[int32, N], out: Tensor[int32, N]"
        loaded, constant = (
            python(parameters, f"main({t}, out, {i})\nout[gpu.local_id(0)] = 0", before, block=2)
            for t, i in [("t", "gpu.global_id(0)"), (tuple(values), "gpu.local_id(0)")]
        )
        faults, refusals = set(), set()
        try:
            launch(loaded, np.int32(values), np.zeros(2, np.int32), blocks=1)
        except lanewise.KernelFault as fault:
            faults = {fault.kind}
        try:
            assert kernel(constant).ir.cooperative
        except lanewise.CompileError as error:
            refusals = {each.code for each in error.diagnostics}
        assert refusals == faults <= {"barrier-divergence"}, before
        verdicts.append(bool(faults))
    assert 5 < sum(verdicts) < 35
