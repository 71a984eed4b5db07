"""After each pass, a random kernel is well formed, and does on the reference engine just what it did before."""

import numpy as np
import pytest
from support.random_kernels import LANGUAGES, described, kernel_of, seeds
from support.random_kernels.launches import random_program
from support.random_kernels.verdicts import hazardous_program, is_large

import lanewise
from lanewise.core.checked import CheckedKernel
from lanewise.core.ir.verify import verify
from lanewise.core.lift.text import program_text
from lanewise.core.passes.registry import LIFTED, SIMPLIFIED, stages
from lanewise.runtime import CompiledKernel


def outcome(program, checked, kernel):
    """The fault's words, or else the bits of each argument. The launch is planned from the checked kernel."""
    passed = CheckedKernel(kernel)
    passed.plan = checked.plan
    arguments = program.arguments()
    try:
        CompiledKernel(passed, "simulator", exact=True, options={"reference": True})(*arguments, grid=program.grid)
    except lanewise.KernelFault as fault:
        return fault.kind, str(fault)
    return [bits(np.array(each)) for each in arguments]


def bits(array):
    """Any NaN is as good as another."""
    if (nans := array != array).any():
        array[nans] = np.nan
    return array.tobytes()


def require_same_outcomes(program):
    print(described(program))
    try:
        checked = CheckedKernel(kernel_of(program, LANGUAGES[program.seed % 2]).ir)
    except lanewise.CompileError as error:
        assert {diagnostic.code for diagnostic in error.diagnostics} == {"barrier-divergence"}
        return
    previous, expected = checked.ir, outcome(program, checked, checked.ir)
    for name, stage in stages(checked.ir, LIFTED, exact=True):
        if name not in SIMPLIFIED:
            assert program_text(stage).startswith("kernel generated(")
        elif stage != previous:
            verify(stage)
            assert outcome(program, checked, stage) == expected, f"after {name}"
            previous = stage


@pytest.mark.parametrize("seed", seeds(40))
def test_results_keep_their_bits(seed):
    require_same_outcomes(random_program(seed, small=True))


@pytest.mark.parametrize("seed", [seed for seed in seeds(40) if not is_large(seed)])
def test_races_and_divergences_are_reported_as_before(seed):
    require_same_outcomes(hazardous_program(seed)[0])
