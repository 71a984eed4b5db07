"""Random inputs that are the same whichever tests ran before. A folder's conftest.py imports the fixture."""

import numpy as np
import pytest

RNG = np.random.default_rng(0)
_START = RNG.bit_generator.state


@pytest.fixture(autouse=True)
def same_draws():
    RNG.bit_generator.state = _START


def normal(*shape, dtype=np.float32):
    return RNG.standard_normal(shape).astype(dtype)
