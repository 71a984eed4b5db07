import pytest

from lanewise.simulator import reference
from lanewise.simulator.checks import monitor, sparse
from lanewise.simulator.lifted import tiling


@pytest.fixture
def cramped(monkeypatch):
    """Makes the simulator treat a small launch as it does a large one: in many pieces."""
    monkeypatch.setattr(reference, "_MOST_LANES", 96)
    monkeypatch.setattr(tiling, "_MOST_LANES", 24)
    monkeypatch.setattr(monitor, "_MOST_LOGGED_BYTES", 256)
    monkeypatch.setattr(sparse, "_ALWAYS_DENSE", 1)
