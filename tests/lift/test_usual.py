"""Proofs that are made before any launch is known hold for just the launches that they say."""

import itertools
import random

import numpy as np
import pytest
from support.sources import python_kernel

import lanewise
from lanewise.core.checked import CheckedKernel
from lanewise.core.lift import form
from lanewise.core.lift.usual import usual_launches

PARAMETERS = "x: Tensor[int32, int], y: Tensor[int32, int], out: Tensor[int32, int], n: int32"


def prover(body, block=None):
    """Gives the kernel, and says of a launch whether nothing in it has a guard."""
    kernel = python_kernel(PARAMETERS, f"i = gpu.global_id(0)\n{body}", block=block)
    checked = CheckedKernel(kernel.ir)
    program = checked.lifted(exact=False)
    usual = usual_launches(program, checked.plan)
    is_whole = usual.assumptions.proven == {effect.site for effect in form.effects(program.body)}

    def is_proven(x, y, threads, n):
        values = {"extent": (x, y, threads), "grid": (threads, 1, 1), "scalar": (n,)}

        def value(size):
            return values[size.origin][size.position] if size else 1

        slacks = (sum(factor * value(size) for size, factor in slack.items()) for slack in usual.slacks)
        return is_whole and all(value(size) >= size.least for size in usual.sizes) and min(slacks, default=0) >= 0

    return kernel, is_proven


@pytest.mark.parametrize(
    ("body", "least"),
    [
        ("out[i] = x[i]", 64),
        ("out[i] = x[2 * i + 1]", 128),
        ("out[i] = x[i // 4 + n]", 27),
        ("if i < n: out[i] = x[i]", 10),
        ("if i < len(y): out[i] = x[i]", 7),
        ("if 0 < i < len(x) - 1: out[i] = x[i - 1] + x[i + 1]", 1),
        ("out[i] = x[(i - 7) % len(y)]", 7),
        ("out[i] = x[gpu.clamp(i - 1, 0, len(y) - 1)]", 7),
        ("for k in range(i, n): out[i] += x[k]", 10),
        ("for k in range(len(y)): out[i] += x[i + k]", 70),
        ("if i < len(y) and 0 <= y[i] < n: out[i] = x[y[i]]", 10),
    ],
)
def test_the_usual_launches_need_no_guard(body, least):
    _, is_proven = prover(body)
    assert is_proven(least, 7, 64, 10)
    assert not is_proven(0, 7, 64, 10)
    assert not is_proven(least - 1, 7, 64, 10)


def test_an_index_that_the_default_grid_puts_out_of_bounds_costs_no_other_its_proof():
    kernel = CheckedKernel(python_kernel(PARAMETERS, "i = gpu.global_id(0)\nif n:\n    out[i] = x[i] + out[i + 1]").ir)
    program = kernel.lifted(exact=False)
    usual = usual_launches(program, kernel.plan)
    assert [effect.site in usual.assumptions.proven for effect in form.effects(program.body)] == [True, False, True]
    assert [slack.get(None, 0) for slack in usual.slacks] == [0, 0]


@pytest.mark.parametrize("index", ["min(y[0], len(x)) - 1", "min(y[0], len(x)) + -1", "min(y[0], len(x) // 2 - 1) * 2"])
def test_an_index_that_wraps_upwards_keeps_its_guard(index):
    kernel, is_proven = prover(f"j = {index}\nif j >= 0: out[i] = x[j]")
    x, y = np.zeros(64, np.int32), np.int32([-(2**30) - 1 if "*" in index else -(2**31)])
    with pytest.raises(lanewise.KernelFault, match=r"reads x\[214748364[67]\]"):
        kernel.compile("simulator")(x, y, x.copy(), 10)
    assert not is_proven(64, 1, 64, 10)


def random_body(chance):
    def integer(names, depth=2):
        if not depth or chance.random() < 0.25:
            return chance.choice([*names, *names, "n", "len(x)", "len(y)", "gpu.grid_size(0)", "1", "3"])
        a, b, c = integer(names, depth - 1), integer(names, depth - 1), chance.choice("1235")
        forms = [f"{a} + {b}", f"{a} + {c}", f"{a} - {b}", f"{a} - {c}", f"{a} * {c}", f"{a} // {c}", f"{a} % len(y)"]
        forms += [f"min({a}, {b})", f"max({a}, {b})", f"max({a}, {c})", f"gpu.clamp({a}, {c}, {b})"]
        return f"({chance.choice(forms)})"

    lines, names = [], ["i"]
    for depth in range(chance.randrange(3)):
        if chance.random() < 0.5:
            lines.append(f"if {chance.choice(names)} {chance.choice(['<', '<=', '>', '>='])} {integer(names, 1)}:")
        else:
            bounds = chance.choice(["{1}", "{0}, {1}", "{0}, {1}, 2"]).format(integer(names, 0), integer(names, 1))
            lines.append(f"for k{depth} in range({bounds}):")
            names.append(f"k{depth}")
    lines.append(f"out[i] += x[{integer(names)}]")
    return "\n".join("    " * depth + line for depth, line in enumerate(lines))


def test_no_launch_that_is_proven_faults():
    chance, proven, faulted = random.Random(0), 0, 0
    launches = list(itertools.product([1, 2, 4, 7, 12], [1, 3, 6], [2, 4, 8], [-1, 0, 2, 5]))
    for _ in range(400):
        body = random_body(chance)
        try:
            kernel, is_proven = prover(body, block=chance.choice([None, None, 2]))
        except lanewise.CompileError as error:
            assert [each.code for each in error.diagnostics] == ["bad-index"], body  # a negative constant
            continue
        run = kernel.compile("simulator", reference=True)
        for x, y, threads, n in chance.sample(launches, 12):
            try:
                run(*(np.zeros(size, np.int32) for size in (x, y, threads)), n, grid=threads)
                proven += is_proven(x, y, threads, n)
            except lanewise.KernelFault:
                faulted += 1
                assert not is_proven(x, y, threads, n), body
    assert min(proven, faulted) > 500
