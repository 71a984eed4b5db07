"""Each pass on small kernels. A kernel "becomes" another if the passes give it the other's text."""

import numpy as np
import pytest
from check.counting import counted
from support.sources import python_kernel

import lanewise
from lanewise.core import ir
from lanewise.core.ir.verify import verify
from lanewise.core.passes.registry import SIMPLIFIED, after, stages

PARAMETERS = "a: Tensor[int32, N], f: Tensor[float32, N], i: Index, n: int32, x: float32"


def checked(body):
    return python_kernel(PARAMETERS, body).ir


def run(body, *pipeline):
    for _, kernel in stages(checked(body), pipeline, exact=True):
        verify(kernel)
    return kernel


def statements(kernel, kind):
    return [step for step in ir.walk(kernel.body) if isinstance(step, kind)]


@pytest.mark.parametrize(
    ("pipeline", "before", "expected"),
    [
        ("fold", "f[i] = gpu.bitcast(int32(0x3F800000), float32) + 2.0", "f[i] = 3.0"),
        ("cse", "s = i + n\na[i] = s * (n + i)", "s = i + n\na[i] = s * s"),
        ("cse", "s = -i\nif n > s:\n    a[i] = -i", "s = -i\nif n > s:\n    a[i] = s"),
        ("simplify", "a[i + 0] = (n * 1 - 0) << 0", "a[i] = n"),
        ("simplify dce", "f[i] = -(-x) / 1.0 - 0.0", "f[i] = x"),
        ("simplify", "a[i] = (n * 0 + 3) * 4 + (i ^ i)", "a[i] = 12"),
        ("simplify", "a[i] = 1 if n <= n else i", "a[i] = 1"),
        ("simplify", "if n - n == 0:\n    a[i] = 1\nelse:\n    a[i] = a[0]", "a[i] = 1"),
        ("simplify", "assert n == n\na[i] = 1", "a[i] = 1"),
        ("simplify dce", "a[i] = n\nif x < x:\n    a[i] = i // n", "a[i] = n"),
        ("simplify dce", "v = n\nif i > 0:\n    a[0] = 1\n    v += 0\na[i] = v", "if i > 0:\n    a[0] = 1\na[i] = n"),
        ("simplify dce", "t = 0\nfor k in range(n):\n    t += k\na[i] = t * 0", "a[i] = 0"),
    ],
)
def test_a_kernel_becomes_a_simpler_one(pipeline, before, expected):
    assert str(checked(before)) != str(checked(expected))
    assert str(run(before, *pipeline.split())) == str(checked(expected))


@pytest.mark.parametrize(
    "body",
    [
        "f[i] = (x + 0.0) * 0.0",
        "f[i] = (x + 1.0) + 2.0",
        "f[i] = x / 3.0",
        "a[i] = 1 if x == x else 2",
        "a[i] = a[0] - a[0]",
        "a[i] = gpu.atomic_add(a, 0, 1) - gpu.atomic_add(a, 0, 1)",
        "a[i] = gpu.block_reduce_sum(n) - gpu.block_reduce_sum(n)",
        "a[i] = gpu.shuffle(i, n) - gpu.shuffle(i, n)",
        "gpu.barrier()\ngpu.barrier()\na[i] = 1",
        "if i < n:\n    gpu.barrier()\nelse:\n    gpu.barrier()\na[i] = 1",
        "if i > 0:\n    a[0] = i + n\nelse:\n    a[1] = i + n\na[2] = i + n",
        "if i > 0:\n    a[0] = i // n\na[1] = 1 // n",
        "for k in range(i):\n    a[k] = k // n\na[1] = 1 // n",
        "p = x > 0\nif p:\n    a[0] = 1\nelse:\n    assert p",
    ],
)
def test_nothing_else_is_touched(body):
    def outline(kernel):
        return [getattr(step, "op", type(step)) for step in ir.walk(kernel.body)]

    assert outline(run(body, *SIMPLIFIED)) == outline(checked(body))


def test_a_swapped_comparison_is_made_once():
    kernel = run("a[i] = (1 if i < n else 2) + (3 if n > i else 4)", "cse")
    assert [step.op for step in statements(kernel, ir.Apply)] == ["lt", "select", "select", "add"]


@pytest.mark.parametrize(
    ("body", "lines"),
    [
        ("a[i] = i // n\na[0] = i % n", [7]),
        ("if n != 0:\n    a[i] = i // n", []),
        ("assert n > 0\nfor k in range(i):\n    assert 0 < n\n    a[k] = 1", [7]),
    ],
)
def test_a_check_that_is_known_to_hold_goes(body, lines):
    assert [check.span.line for check in statements(run(body, *SIMPLIFIED), ir.Check)] == lines


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        ("a[i] = a[i + 100] * 0", "out-of-bounds"),
        ("a[i] = (i // (n - n)) * 0", "division-by-zero"),
        ("a[i] = 7 % (n * 0)", "division-by-zero"),
        ("assert n != n\na[i] = 1", "assertion"),
    ],
)
def test_a_fault_survives_its_value(backend, body, kind):
    with pytest.raises(lanewise.KernelFault) as fault:
        backend.run(python_kernel(PARAMETERS, body), np.zeros(4, np.int32), np.zeros(4, np.float32), 3, 1.0, grid=4)
    assert (fault.value.kind, fault.value.span.line) == (kind, 7)


def test_a_loop_that_may_never_end_stays():
    assert statements(run("k = n\nwhile k != 1:\n    k += 2\na[i] = k * 0", *SIMPLIFIED), ir.Loop)


def test_threads_keep_their_names():
    assert run("a[i] = gpu.global_id(2) * 0", *SIMPLIFIED).thread_rank == 3


def test_a_users_name_passes_to_the_value_that_replaces_it():
    assert "%total: int32 = mul %i, %n" in str(run("total = i * n + 0\na[i] = total", *SIMPLIFIED))


def test_meetings_keep_their_ways():
    body = """
        for k in range(n * 1):
            if a[k] + 0 > 0:
                break
            if a[i] * 1 > 0:
                return
            gpu.barrier()
        a[i] = 1
    """

    def ways(kernel):
        return [step.ways for step in statements(kernel, ir.If | ir.Loop)]

    assert {"break", "return"} <= {way.kind for each in ways(checked(body)) for way in each}
    assert ways(run(body, *SIMPLIFIED)) == ways(checked(body))


def test_new_variables_clash_with_none():
    body = "gpu.require(n + 1 > 0)\np = n != n\na[i] = 1 if (p if x > 0 else i > 0) else 2"
    assert {"not", "and"} <= {step.op for step in statements(run(body, *SIMPLIFIED), ir.Apply)}


@pytest.mark.parametrize(
    "line",
    [
        "n = (n + 0) * (i + {k}) + ({k} + i)",
        "if a[{k}] > i - i:\n    a[i] = i // n\n    return",
        "if n == n:\n    n += a[{k}]",
        "for k in range(n):\n    a[k] += {k} * (i * 1)",
    ],
)
def test_cost_is_linear(line):
    def calls(lines):
        kernel = checked("\n".join(line.format(k=k) for k in range(lines)) + "\na[i] = n")
        return counted(after, kernel, SIMPLIFIED, exact=True)[0]

    assert calls(300) < 11 * calls(30)
