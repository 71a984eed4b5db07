"""Checks that are whole kernels, written as a user would. All that one writes, prints and raises must match.

No tolerance is needed: where the order of a sum is free, the inputs are such that every order gives the same.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import zip_longest
from typing import NamedTuple, TypeVar

import numpy as np

from lanewise.core import ir
from lanewise.core.dtypes import DType
from lanewise.core.errors import FaultKind
from lanewise.driver.kernels import Kernel
from lanewise.testing.conformance.checks import Check, covering
from lanewise.testing.conformance.comparing import differences, same
from lanewise.testing.conformance.trials import Array, Conditions, Evidence, LastRow, Launch, Outcome, Trial, generator
from lanewise.testing.conformance.values import array_of, small_numbers

# The grid's extents. Any other dimension is given to `on`.
X = TypeVar("X")
Y = TypeVar("Y")
Z = TypeVar("Z")
K = TypeVar("K")
L = TypeVar("L")

T = TypeVar("T", bound=float)
U = TypeVar("U", bound=float)


class Blank(NamedTuple):
    """A tensor that is still to be filled."""

    dtype: DType
    shape: tuple[int, ...]
    random: np.random.Generator
    conditions: Conditions


Filler = Callable[[Blank], Array | LastRow]


def between(least: int, greatest: int) -> Filler:
    return lambda blank: blank.random.integers(least, greatest, blank.shape, endpoint=True).astype(blank.dtype.value)


@dataclass(frozen=True)
class On:
    grid: ir.Triple
    fault: FaultKind | None
    given: Mapping[str, object]


def on(*grid: int, fault: FaultKind | None = None, **given: object) -> On:
    """A launch. It is given extents and scalars, and for a tensor a list, a `Filler` or the name of an earlier one.

    Every other tensor, outputs included, holds small whole numbers.
    """
    x, y, z = (*grid, 1, 1)[: ir.GRID_AXES]
    return On((x, y, z), fault, given)


def program(
    family: str,
    kernel: Kernel,
    *launches: On,
    covers: Sequence[str] = (),
    dtypes: Sequence[DType] = (),
    trace: int | None = None,
) -> Sequence[Check]:
    """`dtypes` are those of `T` and `U`. `covers` need only name the capabilities that the kernel is there for."""
    name = ".".join([family, kernel.name.replace("_", "-"), *dtypes[:1]])
    trial = partial(_trial, name, kernel, tuple(dtypes), trace, launches)
    return Check(name, covering(DType.INT32, *covers, *dtypes), trial).in_both_modes()


@cache
def _checked(kernel: Kernel, dtypes: tuple[DType, ...], trace: int | None) -> ir.Kernel:
    return kernel.ir_for(dtypes=dict(zip("TU", dtypes, strict=False)), trace=trace)


def _trial(
    name: str, source: Kernel, dtypes: tuple[DType, ...], trace: int | None, plans: Sequence[On], conditions: Conditions
) -> Trial:
    kernel, random = _checked(source, dtypes, trace), generator(conditions.seed, name)
    launches = [Launch(plan.grid, _arguments(kernel, plan, random, conditions), plan.fault) for plan in plans]

    def judge(evidence: Evidence) -> Iterator[str]:
        for launch, found, expected in zip(launches, evidence.found, evidence.expected, strict=True):
            for complaint in _differences(found, expected, conditions):
                yield f"{complaint}\nin {kernel.name} at {kernel.span}, launched with {launch}"

    return Trial(kernel, launches, [judge])


def _arguments(kernel: ir.Kernel, plan: On, random: np.random.Generator, conditions: Conditions) -> dict[str, object]:
    named = {**dict(zip("XYZ", plan.grid, strict=True)), **plan.given}
    arguments = {scalar.name: named[scalar.name] for scalar in kernel.scalars}
    for tensor in kernel.tensors:
        match plan.given.get(tensor.name):
            case list(values):
                arguments[tensor.name] = array_of(tensor.dtype, values)
            case str(other):
                arguments[tensor.name] = arguments[other]
            case filler:
                extents = (named[size] if isinstance(size, str) else size for size in tensor.dimensions)
                shape = tuple(extent for extent in extents if isinstance(extent, int))
                blank = Blank(tensor.dtype, shape, random, conditions)
                arguments[tensor.name] = (
                    filler(blank) if callable(filler) else small_numbers(blank.dtype, shape, random)
                )
    return arguments


def _differences(found: Outcome, expected: Outcome, conditions: Conditions) -> Iterator[str]:
    if found.fault and expected.fault:
        # Each launch has one culprit, but any thread might be the one that is said to wait for it.
        words = (lambda fault: str(fault.span)) if found.fault.kind == "barrier-divergence" else str
        if words(found.fault) != words(expected.fault):
            yield f"the fault's report\nexpected {expected.fault}\n   found {found.fault}"
        return
    lines = zip_longest(expected.printed.splitlines(), found.printed.splitlines())
    for number, (wanted, printed) in enumerate(lines, 1):
        if printed != wanted:
            yield f"printed line {number}\nexpected {wanted!r}\n   found {printed!r}"
    for name in sorted(expected.written):
        good = same(found.written[name], expected.written[name], signed_zeros=conditions.exact)
        yield from differences(good, found.written[name], expected.written[name], partial(_element, name))


def _element(name: str, index: tuple[int, ...]) -> str:
    return f"{name}{list(index)}"
