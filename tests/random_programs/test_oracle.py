"""Both engines of the simulator report a race, an unset read or a divergent meeting just where the oracle finds one."""

from collections import Counter

import numpy as np
import pytest
from support.random_kernels import require_none, seeds
from support.random_kernels.oracle import examine
from support.random_kernels.verdicts import findings_of, hazardous_program, is_large, misjudgement

QUICK = 200


@pytest.mark.parametrize("seed", seeds(QUICK))
def test_the_simulator_agrees_with_the_oracle(seed, request):
    if seed % 3 == 0 and not is_large(seed):
        request.getfixturevalue("cramped")
    program, _ = hazardous_program(seed)
    require_none(misjudgement, program)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("x[i] = 1; x[i] += 1", ""),
        ("x[i] = x[(i + 1) % 8]", "race"),
        ("if i == 0 or i == 7: x[0] = 1", "race"),
        ("gpu.atomic_add(x, 0, x[1])", ""),
        ("gpu.atomic_add(x, 0, x[0])", "race"),
        ("x[i] = 1; gpu.barrier(); v = x[i ^ 1]", ""),
        ("x[i] = 1; gpu.barrier(); v = x[i ^ 4]", "race"),
        ("x[i] = 1; gpu.block_reduce_sum(1); v = x[i ^ 1]", "race"),
        ("cells[t] = 1; gpu.barrier(); v = cells[3 - t]", ""),
        ("cells[t] = 1; v = cells[3 - t]", "race uninitialized"),
        ("v = cells[t]; cells[t] = 1", "uninitialized"),
        ("gpu.atomic_add(cells, 0, 1)", "uninitialized"),
        ("if i < 4: cells[t] = 1\n    v = cells[t]", "uninitialized"),
        ("for k in range(2):\n        own = gpu.local(int32, 2); own[k] = 1; v = own[0]", "uninitialized"),
        ("if i < 4: gpu.barrier()", ""),
        ("if i < 5: gpu.barrier()", "barrier-divergence"),
        ("if t: gpu.barrier()\n    else: gpu.barrier()", "barrier-divergence"),
        ("for k in range(2):\n        if k == t % 2: gpu.barrier()", "barrier-divergence"),
        ("if t: gpu.shuffle(1, 0)", "barrier-divergence"),
    ],
)
def test_the_oracle_on_known_cases(body, expected):
    source = f"""from lanewise import gpu, int32
def generated(x):
    i, t, cells = gpu.global_id(0), gpu.local_id(0), gpu.shared(int32, 4)
    {body}"""
    assert examine(source, {"x": np.zeros(8, np.int32)}, (8,), (4,)).kinds == set(expected.split())


def test_the_quick_run_has_every_kind_of_fault_and_near_misses():
    programs = (hazardous_program(seed) for seed in range(QUICK) if not is_large(seed))
    verdicts = [(slip, findings_of(program).kinds) for program, slip in programs]
    alone = Counter(" ".join(kinds) for _, kinds in verdicts if len(kinds) <= 1)
    assert 0.4 * QUICK < sum("race" in kinds for _, kinds in verdicts) < 0.6 * QUICK
    assert alone[""] > 0.3 * QUICK
    assert min(alone["uninitialized"], alone["barrier-divergence"]) >= 5
    assert sum(1 for slip, kinds in verdicts if slip and not kinds) > 0.1 * QUICK
    assert {slip for slip, kinds in verdicts if "race" in kinds} >= {
        *("a barrier dropped", "a barrier moved", "the barrier that ends a loop", "a barrier in some blocks"),
        *("a collective in place of a barrier", "an index off by one", "the first and last thread", "between blocks"),
        *("plain against atomic", "equal values", "an earlier reader", "a scatter", "an axis left out"),
    }
