"""Lifting, and the rewrites that a backend may add to it, on random kernels."""

import ast
import functools

import pytest
from lift.soundness import assert_keeps_what_proofs_name, assert_well_formed
from random_programs.features import of_loops
from random_programs.test_agreement import QUICK
from support.random_kernels import kernel_of, require_none, seeds
from support.random_kernels.agreement import disagreement
from support.random_kernels.launches import random_program

from lanewise.core.lift import form
from lanewise.core.lift.contractions import with_masks_in_factors
from lanewise.core.lift.nests import with_deepest_innermost
from lanewise.core.lift.pipeline import lift
from lanewise.simulator.lifted import engine


@pytest.mark.parametrize("seed", seeds(24))
def test_rewritten_programs_are_well_formed_and_agree_with_the_reference(seed, monkeypatch):
    program = random_program(seed, small=True)
    is_finite = " else 0.0)" not in ast.unparse(program.tree)
    lifted = []

    def rewritten(kernel, *, exact, **options):
        old = new = lift(kernel, exact=exact, **options)
        axes = [step.axis for step in form.walk(old.body) if isinstance(step, form.Sweep)]
        # The simulator needs each axis at one depth.
        if not exact and len(set(axes)) == len(axes):
            new = with_deepest_innermost(new, {axis: -axis for axis in axes})
        if not exact and is_finite:
            new, _ = with_masks_in_factors(new)
        for each in (old, new):
            assert_well_formed(each)
        assert_keeps_what_proofs_name(old, new)
        lifted.append(new)
        return new

    monkeypatch.setattr(engine, "lift", rewritten)
    require_none(functools.partial(disagreement, backend="simulator"), program)
    assert lifted


def test_the_quick_run_of_every_backend_reaches_each_shape():
    reached = {shape for seed in range(QUICK) for shape in of_loops(kernel_of(random_program(seed)).ir)}
    assert reached >= {
        *(f"{kind} variable" for kind in ("reduction", "choice", "first", "last", "counter")),
        *(f"contraction of {dtype}" for dtype in ("float16", "float32", "int8")),
        *("replay for a nan", "replay for a fault", "nest to interchange", "condition to put in a factor"),
    }
