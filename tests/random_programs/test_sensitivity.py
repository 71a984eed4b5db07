"""The nets can fail: each of these faults, put in on purpose, is caught within the quick run's seeds."""

import ast
import functools

from random_programs import test_agreement, test_oracle
from support.random_kernels.agreement import disagreement
from support.random_kernels.launches import random_program
from support.random_kernels.shrinking import shrink
from support.random_kernels.verdicts import hazardous_program, is_large, misjudgement

from lanewise.core.lift import exclusive
from lanewise.core.lift.affine import AffineForms
from lanewise.simulator.checks.monitor import Monitor
from lanewise.simulator.checks.shadow import Tags


def first_misjudgement(seeds):
    return next(filter(None, (misjudgement(hazardous_program(seed)[0]) for seed in seeds)), "none")


SMALL = [seed for seed in range(test_oracle.QUICK) if not is_large(seed)]
LARGE = [seed for seed in range(test_oracle.QUICK) if is_large(seed)]


def test_lifting_that_ignores_dependences_between_iterations(monkeypatch):
    monkeypatch.setattr(AffineForms, "separates", lambda *_: True)
    complaint = functools.partial(disagreement, backend="simulator")
    programs = (random_program(seed, small=True) for seed in range(test_agreement.QUICK))
    assert "in place of" in next(filter(None, map(complaint, programs)), "none")


def test_a_shadow_that_keeps_one_reader(monkeypatch):
    monkeypatch.setattr(Tags, "mirror", property(lambda _: 0, lambda *_: None), raising=False)
    assert "missed: race" in first_misjudgement(SMALL)


def test_a_shadow_that_forgets_earlier_boxes(monkeypatch):
    watching = Monitor.watching

    def forgetful(monitor, run):
        return watching(monitor, lambda box: (monitor._shadows.clear(), run(box)))

    monkeypatch.setattr(Monitor, "watching", forgetful)
    assert "missed: race" in first_misjudgement(LARGE)


def test_a_proof_that_takes_any_factor_for_a_digit(monkeypatch):
    monkeypatch.setattr(exclusive, "_is_a_digit", lambda *_: True)
    assert "missed: race" in first_misjudgement(SMALL)


def test_a_checker_that_ignores_barriers_is_caught_and_the_kernel_shrunk(monkeypatch):
    monkeypatch.setattr(Monitor, "barrier", lambda *_: None)
    program = next(program for program, _ in map(hazardous_program, SMALL) if misjudgement(program))
    smaller = shrink(program, misjudgement)
    assert "false alarm" in misjudgement(smaller)
    assert "barrier" in ast.unparse(smaller.tree)
    assert len(ast.unparse(smaller.tree)) < 0.7 * len(ast.unparse(program.tree))
