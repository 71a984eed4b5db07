"""Pickles of format 1 still load, since a checkpoint may hold them. Lanewise 0.5.0 made these from source.ts."""

import pickle
from pathlib import Path

import numpy as np
import pytest

FOLDER = Path(__file__).parent / "pickle-1"


def stored(name):
    return pickle.loads((FOLDER / f"{name}.pickle").read_bytes())


def test_kernels_give_the_results_that_they_gave():
    found = stored("kernels")
    for run in found["module"].shift.compile("simulator"), found["kernel"].compile("simulator"), found["compiled"]:
        run(np.float32([1, 2]), out := np.zeros(2, np.float32))
        assert out.tolist() == [4, 5]
    found["generic"](x := np.float64([0.1]))
    assert x.tolist() == [0.2]
    assert found["resident"].numpy().tolist() == [4, 5]


def test_an_op_gives_the_result_that_it_gave():
    torch = pytest.importorskip("torch")
    assert stored("op")(torch.tensor([1.0, 2.0])).tolist() == [4, 5]
