"""Shadow memory against a search of all pairs, and its table against a dictionary."""

import random
from typing import NamedTuple

import numpy as np
import pytest

from lanewise.core import ir
from lanewise.simulator.checks import sparse
from lanewise.simulator.checks.shadow import Shadow, Tags

KINDS, BLOCKS, SIZE = (ir.Load, ir.Store, ir.Atomic), 3, 3


class Access(NamedTuple):
    site: int
    element: int
    block: int
    thread: int
    epoch: int


def races(a, b):
    conflicts = a.element == b.element and (a.site != b.site or KINDS[a.site] is ir.Store)
    return conflicts and (a.block != b.block or (a.epoch == b.epoch and a.thread != b.thread))


def test_a_race_is_found_exactly_when_some_pair_has_one():
    tags, outcomes = Tags(len(KINDS), SIZE, BLOCKS, barriers=True), []
    for seed in range(1500):
        rng, shadow, epochs, past = random.Random(seed), Shadow(2, KINDS, tags), np.zeros(BLOCKS, int), []
        collision, home = None, rng.randrange(BLOCKS)
        while not collision and len(past) < 12:
            epochs += [rng.random() < 0.6 for _ in epochs]
            site = rng.choice([0, 0, 0, 1, 2])
            lanes = np.array([*{rng.choice([home] * 12 + [0, 2]) * SIZE + rng.randrange(SIZE) for _ in range(2)}])
            elements = np.array([rng.randrange(2) for _ in lanes])
            past += [Access(site, e, *divmod(n, SIZE), epochs[n // SIZE]) for e, n in zip(elements, lanes, strict=True)]
            collision = shadow.record(KINDS[site], elements, tags.of(site, 0, lanes, epochs[lanes // SIZE]))
            pairs = {(a.element, a[:1] + a[2:4], b[:1] + b[2:4]) for a in past for b in past if races(a, b)}
            assert bool(collision) == bool(pairs), seed
        if collision:
            named = [(tags.site(tag), tags.block(tag), tags.thread(tag)) for tag in collision[1:3]]
            assert (collision.element, *named) in pairs, seed
        outcomes.append(collision is None)
    assert 50 < sum(outcomes) < 1400


@pytest.mark.parametrize("size", [40, 3000, 1 << 40])
def test_a_sparse_table_keeps_its_rows_as_it_grows(size, monkeypatch):
    monkeypatch.setattr(sparse, "_ALWAYS_DENSE", 32)
    rng, table, expected = np.random.default_rng(0), sparse.SparseTable(size, 2), {}
    for turn in range(1, 40):
        keys = np.minimum(rng.integers(size, size=3)[:, None] + [0, 1, 1, 17], size - 1).ravel()
        rows = table.rows(keys)
        assert table.cells[rows, 1].tolist() == [expected.get(key, 0) for key in keys.tolist()]
        table.cells[rows, 1] = turn
        expected.update(dict.fromkeys(keys.tolist(), turn))
    rows = table.rows(np.array([*expected]))
    assert table.cells[rows].tolist() == [[0, turn] for turn in expected.values()]
