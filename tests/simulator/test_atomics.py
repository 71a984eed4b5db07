"""Many lanes' atomics at once, against doing them one by one."""

import operator

import numpy as np
import pytest

from lanewise.core.ops import ATOMICS
from lanewise.simulator.atomics import fetch_and_update, update
from lanewise.simulator.spellings import numpy_dtype

ONE_AT_A_TIME = {
    "add": operator.add,
    "min": min,
    "max": max,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "exchange": lambda old, new: new,
}


def contended_offsets(rng):
    """Queues of many lengths, from one lane to hundreds."""
    return rng.permutation(np.concatenate([rng.geometric(0.3, 600), np.arange(30, 40)]))


@pytest.mark.parametrize(("op", "dtype"), [(op, dtype) for op in ONE_AT_A_TIME for dtype in ATOMICS[op]])
def test_lanes_take_turns_in_order(op, dtype):
    rng = np.random.default_rng(3)
    offsets = contended_offsets(rng)
    draws = rng.normal(size=700) if dtype.is_float else rng.integers(-(2**63), 2**63 - 1, 700)
    initial, values = np.split(draws.astype(numpy_dtype(dtype))[: 50 + len(offsets)], [50])
    expected, found = initial.copy(), []
    fetched, updated = initial.copy(), initial.copy()
    with np.errstate(all="ignore"):
        for offset, value in zip(offsets, values, strict=True):
            found.append(expected[offset])
            expected[offset] = ONE_AT_A_TIME[op](expected[offset], value)
        old = fetch_and_update(op, fetched, offsets, [values])
        update(op, updated, offsets, [values])
    assert old.dtype == values.dtype
    assert old.tolist() == np.array(found).tolist()
    assert fetched.tolist() == updated.tolist() == expected.tolist()


@pytest.mark.parametrize("dtype", ATOMICS["cas"])
def test_compare_and_swap_has_the_outcome_of_some_order(dtype):
    rng = np.random.default_rng(4)
    offsets = contended_offsets(rng)
    expected, new = rng.integers(0, 3, (2, len(offsets))).astype(numpy_dtype(dtype))
    memory = rng.integers(0, 3, 50).astype(numpy_dtype(dtype))
    replayed = memory.copy()
    old = fetch_and_update("cas", memory, offsets, [expected, new])
    changes = (old == expected) & (old != new)
    assert changes.any()
    pending = sorted(range(len(offsets)), key=changes.__getitem__)
    while pending:
        lane = next(lane for lane in pending if old[lane] == replayed[offsets[lane]])
        pending.remove(lane)
        if old[lane] == expected[lane]:
            replayed[offsets[lane]] = new[lane]
    assert memory.tolist() == replayed.tolist()


def test_compare_and_swap_compares_bits():
    memory = np.array([np.nan, 0.0], np.float32)
    fetch_and_update("cas", memory, np.arange(2), [np.array([np.nan, -0.0], np.float32), np.float32(5)])
    assert memory.tolist() == [5, 0]
