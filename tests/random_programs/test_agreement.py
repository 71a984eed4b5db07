"""Every backend gives the reference engine's answer on random kernels without races, in both languages."""

import functools
import itertools
from collections import Counter

import pytest
from random_programs.features import features
from support.random_kernels import kernel_of, require_none, seeds
from support.random_kernels.agreement import disagreement
from support.random_kernels.launches import random_program
from support.random_kernels.tree import DTYPES
from support.sources import refusals

QUICK = 80

MUST_REACH = [
    *("loop-carried memory", "reduction", "contraction", "break", "continue", "return", "while", "device function"),
    *("ragged edge", "same view twice", "interleaved views", "transposed", "stepped", "reversed", "broadcast"),
    *("private array", "atomic with its result used", "atomic with its result unused", "index that is not a run"),
    *("no fault", "out-of-bounds", "division-by-zero", "general floats", "whole floats", "remainder", "shift_in_zeros"),
    *(f"{what} of rank {rank}" for what in ("grid", "block", "shared array") for rank in (1, 2, 3)),
    *(f"tensor of {dtype}" for dtype in DTYPES),
    *(f"shared array of {bits} bits" for bits in (8, 16, 32, 64)),
    *("block that is no power of two", "short last warp", "shared atomic"),
    *("barrier in a loop", "barrier in a condition", "collective in a condition"),
    *(f"gpu.block_reduce_{op}" for op in ("sum", "prod", "min", "max")),
    *(f"gpu.warp_{op}" for op in ("reduce_sum", "reduce_min", "reduce_max", "any", "all")),
    *(f"gpu.{name}" for name in ("block_scan_sum", "shuffle", "shuffle_xor", "shuffle_up", "shuffle_down", "ballot")),
]


def cases(backend, count, *marks):
    return [pytest.param(backend, seed, marks=marks) for seed in seeds(count)]


@pytest.mark.parametrize(
    ("backend", "seed"),
    cases("simulator", QUICK)
    + cases("triton-interpreter", 12)
    + cases("triton", QUICK, pytest.mark.gpu, pytest.mark.needs("triton"))
    + cases("triton-wandering", QUICK, pytest.mark.gpu, pytest.mark.needs("triton"))
    + cases("opencl-straying", 24, pytest.mark.needs("opencl"))
    + cases("mlir", 24, pytest.mark.needs("mlir"))
    + cases("cuda", QUICK, pytest.mark.gpu, pytest.mark.needs("cuda"))
    + cases("ptx-straying", QUICK, pytest.mark.gpu, pytest.mark.needs("ptx"))
    + cases("cuda-straying", QUICK, pytest.mark.gpu, pytest.mark.needs("cuda")),
)
def test_agrees_with_the_reference(backend, seed):
    program = random_program(seed, small=backend == "triton-interpreter")
    require_none(functools.partial(disagreement, backend=backend), program)


@pytest.mark.parametrize(
    ("backend", "seed"),
    cases("wgsl", 40, pytest.mark.needs("wgsl"))
    + cases("metal", 20, pytest.mark.needs("metal"))
    + cases("spirv", 24, pytest.mark.needs("spirv", "spirv-val")),
)
def test_a_narrower_backend_agrees_with_the_reference(backend, seed):
    """On the first program, of those that go with this seed, that needs nothing that the backend lacks."""
    programs = (random_program(seed + (turn << 20), finite=True) for turn in itertools.count())
    program = next(x for x in programs if not refusals(kernel_of(x).ir, backend, exact=x.exact_only))
    require_none(functools.partial(disagreement, backend=f"{backend}-straying", exact=False), program)


@pytest.mark.parametrize("seed", seeds(16))
def test_the_simulator_agrees_with_the_reference_in_small_tiles(seed, cramped):
    require_none(functools.partial(disagreement, backend="simulator"), random_program(seed, small=True))


def test_the_quick_run_reaches_every_feature():
    counts = Counter(feature for seed in range(QUICK) for feature in features(random_program(seed)))
    assert [feature for feature in MUST_REACH if not counts[feature]] == []
    assert counts["no fault"] > 0.8 * QUICK
