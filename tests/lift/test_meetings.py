"""A meeting is checked at run time exactly where lifting cannot see that its block or warp stays together."""

import pytest
from support.sources import python_kernel

from lanewise.core.lift import form
from lanewise.core.lift.pipeline import lift

BARRIER, VOTE = "gpu.barrier()", "x[i] = int32(gpu.warp_any(x[i] > 0))"


def is_checked(condition, meeting, block):
    body = f"i, t = gpu.global_id(0), gpu.local_id(0)\nif n > 0 and ({condition}):\n    {meeting}\nx[i] = t"
    kernel = python_kernel("x: Tensor[int32, N], n: int32", body, block=block)
    *_, meet = (step for step in form.walk(lift(kernel.ir, exact=False).body) if isinstance(step, form.Meet))
    return bool(meet.ways)


@pytest.mark.parametrize(
    ("condition", "meeting", "block", "checked"),
    [
        ("gpu.block_id(0) < n", BARRIER, 64, False),
        ("x[gpu.block_id(0)] > 0", BARRIER, 64, False),
        ("gpu.block_reduce_max(x[i]) > 0", BARRIER, 64, False),
        ("i < n", BARRIER, 64, True),
        ("t < 32", BARRIER, 64, True),
        ("gpu.warp_all(x[i] > 0)", BARRIER, 64, True),
        ("gpu.warp_all(x[i] > 0)", VOTE, 64, False),
        ("t < 32", VOTE, 100, False),
        ("t < 48", VOTE, 100, True),
        ("t <= 32", VOTE, 100, True),
        ("t < 32", VOTE, (48, 2), True),
        ("t >> 5 == n", VOTE, 100, False),
        ("t >> 4 == n", VOTE, 100, True),
        ("x[i // 32] > 0", VOTE, 96, False),
        ("x[i // 32] > 0", VOTE, 100, True),
        ("(t + 1) // 32 == n", VOTE, 96, True),
        ("gpu.local_id(1) == n", VOTE, (32, 4), False),
        ("gpu.local_id(1) == n", VOTE, (16, 4), True),
        ("(t + 16 * gpu.local_id(1)) // 32 == n", VOTE, (16, 4), False),
        ("gpu.block_scan_sum(1) < n", VOTE, 64, True),
        ("gpu.atomic_add(x, 0, 1) > 0", VOTE, 64, True),
    ],
)
def test_whether_a_meeting_is_checked(condition, meeting, block, checked):
    assert is_checked(condition, meeting, block) == checked
