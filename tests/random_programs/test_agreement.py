"""Every backend gives the reference engine's answer on random kernels without races, in both languages."""

import pytest
from support.random_kernels import described, seeds
from support.random_kernels.agreement import disagreement
from support.random_kernels.launches import random_program


def cases(backend, count, *marks):
    return [pytest.param(backend, seed, marks=marks) for seed in seeds(count)]


@pytest.mark.parametrize(
    ("backend", "seed"),
    cases("simulator", 60) + cases("triton-interpreter", 12) + cases("triton", 60, pytest.mark.gpu),
)
def test_agrees_with_the_reference(backend, seed):
    program = random_program(seed, small=backend == "triton-interpreter")
    print(described(program))
    assert disagreement(program, backend) is None
