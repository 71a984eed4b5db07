"""What the default engine may leave unchecked, and that it misses no race by doing so."""

import random

import pytest
from support.simulating import kernel_with, parsed, zeros

import lanewise
from lanewise.core.launch.views import Geometry, Layout
from lanewise.core.lift import form
from lanewise.core.lift.exclusive import exclusive_tensors
from lanewise.core.lift.phases import fenced_sites
from lanewise.core.lift.pipeline import lift


def is_proven(body, block, grid, n, size=1 << 20):
    program = lift(parsed(kernel_with(body, block)).ir, exact=False)
    return bool(exclusive_tensors(program, Geometry((Layout((size,), (1,), True),), (*grid, 1)), [n], {"x"}))


@pytest.mark.parametrize(
    ("body", "block", "proven", "racy"),
    [
        ("x[i] += 1", None, ((9, 1), 0), ((9, 2), 0)),
        ("x[i * n + j] = 1", None, ((9, 5), 5), ((9, 5), 4)),
        ("x[i + j * n] = 1", None, ((9, 5), 9), ((9, 5), 8)),
        ("x[2 * i] = 1\nx[2 * i + n] = 2", None, ((9, 1), 1), ((9, 1), 2)),
        ("x[i] = x[i + n]", None, ((9, 1), 9), ((9, 1), 8)),
        ("x[(i << 2) + (n & 3)] = x[n + 4 * i]", None, ((9, 1), 2), ((9, 1), 7)),
        ("for k in range(1, n):\n  x[i * 6 + k] = x[i * 6 + k - 1]", None, ((9, 1), 6), ((9, 1), 7)),
        ("for k in range(i, 1000, n):\n  x[k] = 1", None, ((9, 1), 9), ((9, 1), 8)),
        ("for k in range(i, 1000, gpu.grid_size(0)):\n  x[k] += 1", None, ((9, 1), 0), ((9, 2), 0)),
        ("if j == n:\n  x[i] = 1\nif j == 1:\n  x[i] = 2", None, ((9, 3), 1), ((9, 3), 2)),
        ("x[i * n] = 1", None, ((3, 1), 1 << 10), ((3, 1), -(1 << 31))),
        ("x[i // 3 + i % n * 100] = 1", None, ((9, 1), 3), ((9, 1), 2)),
        ("x[(i >> 2) * n + (i & 3)] = 1", None, ((9, 1), 4), ((9, 1), 3)),
        ("x[i], x[n - i] = x[n - i], x[i]", None, ((9, 1), 17), ((9, 1), 15)),
        ("x[i + 1] -= x[n]", None, ((9, 1), 0), ((9, 1), 1)),
        ("x[i + n] = x[i] + x[i + 1]", None, ((9, 1), 10), ((9, 1), 9)),
        ("if i != 0:\n  x[i + n] = x[n]", None, ((9, 1), 0), ((9, 2), 0)),
        ("x[i % n] = 1", None, ((9, 1), 9), ((9, 1), 8)),
        ("x[j * n + i] = 1", (3, 5), ((6, 10), 6), ((6, 10), 5)),
        ("if t < n:\n  x[b] += 1", 4, ((12, 1), 1), ((12, 1), 2)),
        ("if i < n:\n  x[j * 10 + i] = t", (4, 2), ((12, 4), 10), ((12, 4), 11)),
        ("for k in range(t, n, 4):\n  x[b * 8 + k] = 1", 4, ((12, 1), 8), ((12, 1), 9)),
        ("x[b * 8 + t] = 1\nx[b * 8 + t + n] = 1", 4, ((12, 1), 4), ((12, 1), 3)),
    ],
)
def test_a_proof_holds_for_one_launch_and_not_for_its_racy_neighbour(body, block, proven, racy):
    assert is_proven(body, block, *proven) and not is_proven(body, block, *racy)
    for reference in (True, False):
        run = parsed(kernel_with(body, block)).compile("simulator", reference=reference)
        run(zeros(4096), proven[1], grid=proven[0])
        with pytest.raises(lanewise.KernelFault, match="race|out-of-bounds" if racy[1] < 0 else "race"):
            run(zeros(4096), racy[1], grid=racy[0])


def random_body(rng, names):
    factors = {name: rng.choice([0, 1, 1, 2, 3, 4, 8, 12, 24, -1, -4, "n"]) for name in (*names, "k")}
    lines = [f"for k in range({rng.choice([1, 2, 3, 'n'])}):"]
    for _ in range(rng.randint(1, 2)):
        index = " + ".join([f"{2000 + rng.choice([0, 0, 1, 4, 96])}", *(f"{f} * {x}" for x, f in factors.items())])
        guard = rng.choice(["n > 0", f"{rng.choice(names)} {rng.choice(['==', '<', '>'])} {rng.randrange(3)}"])
        lines += [f"  if {guard}:", f"    x[{index}] {rng.choice(['=', '+='])} 1"]
        if rng.random() < 0.2:
            factors[rng.choice(names)] = 2
    return "\n".join(lines)


def has_race(run, n, grid):
    try:
        run(zeros(4096), n, grid=grid)
    except lanewise.KernelFault as fault:
        assert fault.kind == "race"
        return True
    return False


def test_proofs_hide_no_race_from_the_default_engine():
    proofs = races = 0
    for seed in range(100):
        rng = random.Random(seed)
        block = rng.choice([None, None, 4, (2, 2)])
        divided = tuple(f"(i {op})" for op in rng.choice([("// 2", "% 2"), ("// n", "% n"), (">> 1", "& 3")]))
        body = random_body(rng, (*rng.choice([("t", "b") if block else ("i",), ("i",), divided]), "j"))
        runs = [parsed(kernel_with(body, block)).compile("simulator", reference=x) for x in (True, False)]
        for _ in range(4):
            n, grid = rng.randint(1, 8), (rng.choice([4, 8]), 2 if block == (2, 2) else rng.choice([1, 1, 3]))
            expected, found = (has_race(run, n, grid) for run in runs)
            assert found == expected, (body, block, n, grid)
            proofs, races = proofs + is_proven(body, block, grid, n), races + expected
    assert proofs > 80 and races > 80


@pytest.mark.parametrize(("condition", "lines"), [("True", {9, 11}), ("n > 0", set())])
def test_only_barriers_that_every_thread_passes_fence_accesses_off(condition, lines):
    body = f"s[t] = 0\ngpu.barrier()\ngpu.atomic_add(s, 0, 1)\nif {condition}: gpu.barrier()\nx[i] = s[0]"
    program = lift(parsed(kernel_with(body, 4)).ir, exact=False)
    fenced = fenced_sites(program)
    assert {effect.statement.span.line for effect in form.effects(program.body) if effect.site in fenced} == lines
