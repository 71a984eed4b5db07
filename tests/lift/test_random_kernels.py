"""Lifting never changes an answer. LANEWISE_RANDOM_KERNELS=FIRST:LAST asks for a longer run."""

import os

import numpy as np
import pytest
from support.backends import opened
from support.random_kernels import random_arguments, random_kernel

import lanewise


def seeds(backend, count, *marks):
    asked = os.environ.get("LANEWISE_RANDOM_KERNELS", f"0:{count}")
    return [pytest.param(backend, seed, marks=marks) for seed in range(*map(int, asked.split(":")))]


def outcome(backend, kernel, arguments):
    try:
        with opened(backend) as runner:
            runner.run(kernel, *arguments, grid=arguments[4].shape)
    except lanewise.KernelFault as fault:
        return fault.kind
    return arguments


@pytest.mark.parametrize(
    ("backend", "seed"),
    seeds("simulator", 150) + seeds("triton-interpreter", 30) + seeds("triton", 100, pytest.mark.gpu),
)
def test_agrees_with_the_reference(backend, seed):
    source = random_kernel(seed)
    kernel = lanewise.parse(source, language="python").generated
    largest = {"simulator": 64, "triton-interpreter": 8, "triton": 256}[backend]
    expected, actual = (outcome(name, kernel, random_arguments(seed, largest)) for name in ("reference", backend))
    np.testing.assert_equal(actual, expected, err_msg=source)
