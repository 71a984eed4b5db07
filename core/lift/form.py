"""The lifted form: a kernel as array code. This file is its specification.

Every value is an array over the axes that it varies with, and is broadcast along the rest. Axes 0 to 2, `THREADS`,
are the grid's, and each `Sweep` adds one. A consumer cuts the axes into tiles of any size, and must itself mask
the lanes that lie past the end of an axis.

A cooperative program has six grid axes. `THREADS` run over one block, and a tile must hold them whole; `BLOCKS` run
over the blocks. Its positions are `local_id` and `block_id`, the coordinates on those, and never `global_id`.

There are no branches. Pure statements run on every lane, where they may compute nonsense that nothing uses, and an
effect happens only where its mask holds. A loop whose count is a constant or an extent may be run even if no lane
enters it.
Unlike in the IR, the arms of a `select` may be narrow.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

from lanewise.core import ir
from lanewise.core.ir import Operand, Var
from lanewise.core.lift.notes import Notes
from lanewise.core.source import Span

Axes = frozenset[int]
Mask = tuple[Var, ...]
"""Booleans that must all hold. They are kept apart because each may vary with fewer axes than their conjunction."""

THREADS: Axes = frozenset(range(ir.GRID_AXES))
BLOCKS: Axes = frozenset(range(ir.GRID_AXES, 2 * ir.GRID_AXES))


def grid_axes(kernel: ir.Kernel) -> Axes:
    return THREADS | BLOCKS if kernel.cooperative else THREADS


def thread_lengths(kernel: ir.Kernel) -> ir.Triple:
    """The lengths of a cooperative program's `THREADS`: its block, or else all its threads along axis 0.

    Either way a thread's number counts axis 0 fastest, and still does once each length is padded to a power of two.
    """
    inner = [size for size in kernel.team if size > 1][:-1]
    return kernel.team if all(size.bit_count() == 1 for size in inner) else (math.prod(kernel.team), 1, 1)


def axis_of(position: ir.Position) -> int | None:
    """The axis of which a position is the coordinate."""
    if position.query == "grid_size":
        return None
    return position.axis + ir.GRID_AXES * (position.query == "block_id")


@dataclass(frozen=True)
class Effect:
    """An effect of the lanes where `mask` holds. `site` numbers the effects of a program from 0.

    A load varies only with its index, so that lanes share it: it reads where `reach` holds (the terms of the mask
    that vary with no other axis) and the index is in bounds, and gives any value elsewhere. Being out of bounds is a
    fault only where the whole mask holds. For other effects `reach` is the mask.

    An atomic or a print happens once for each lane of the grid and of the sweeps around it, whatever its operands
    vary with. `result_used` is false for an atomic whose old value nothing reads.
    """

    statement: ir.Load | ir.Store | ir.Atomic | ir.Check | ir.Print
    mask: Mask
    reach: Mask = ()
    site: int = 0
    result_used: bool = True


@dataclass(frozen=True)
class Meet:
    """A meeting of the blocks or warps in which `mask` holds. Elsewhere its result is any value.

    It is a fault if the mask holds for only part of one. `way` is then, in each lane that is missing, its place in
    `ways`. If the mask cannot vary within one, there are no `ways`. No sweep holds a meeting.
    """

    statement: ir.Meeting
    mask: Mask
    way: Operand
    ways: tuple[tuple[ir.Way, ...], ...]


@dataclass(frozen=True)
class Reduction:
    """`result` combines `term` over the iterations of a sweep by a row of the op table, from that row's identity.

    The term need not vary with the sweep's axis. In a contraction, the term is the product of two `factors` that both
    vary with it and each vary with an axis that the other lacks; the body then need not define the term. Factors have
    one dtype, and narrow ones stand for their exact float32 or int32 values. Ragged edges must be zeroed in both.
    """

    result: Var
    op: str
    term: Operand
    factors: tuple[Var, Var] | None = None


@dataclass(frozen=True)
class Choice:
    """Finds the iteration with the least `key`, or with the greatest if `op` is "max", among those where `mask` holds.

    Of equal keys it takes the first, or else the `last`. No key is NaN where the mask holds. `place` is that
    iteration's index, or -1 if there is none. Each of `kept` pairs a result with the value that it takes from that
    iteration, and is any value if there is none. Keys and kept values are neither narrow nor bool.
    """

    place: Var
    op: str
    key: Operand
    mask: Mask
    last: bool
    kept: tuple[tuple[Var, Operand], ...]

    @property
    def beats(self) -> str:
        """The comparison by which a later iteration's key wins over an earlier one's."""
        strictly, or_equal = ("lt", "le") if self.op == "min" else ("gt", "ge")
        return or_equal if self.last else strictly


@dataclass(frozen=True)
class Sweep:
    """A loop whose iterations are independent but for its reductions and choices, so that they can lie along `axis`.

    `index` counts from 0 up to the greatest `count` among the lanes where `mask` holds. Counts are int32 or int64,
    and never negative. Where the count varies, the body's masks and terms already allow for it. Sweeps that follow
    one another with the same count may share an axis.
    """

    axis: int
    index: Var
    count: Operand
    mask: Mask
    body: Body
    reductions: tuple[Reduction, ...]
    span: Span
    choices: tuple[Choice, ...] = ()


@dataclass(frozen=True)
class Carried:
    current: Var
    initial: Operand
    next: Operand
    result: Var


@dataclass(frozen=True)
class Repeat:
    """A serial loop, which runs while any lane is both `live` and within `mask`.

    A lane is live while `index`, which counts iterations from 0 and varies with nothing, is below `count`, and no
    iteration has ended with `until` true. Carried values advance only in live lanes. The body's masks include `live`
    wherever it varies with an axis.
    """

    index: Var
    count: Operand | None
    until: Operand | None
    live: Var
    mask: Mask
    carried: tuple[Carried, ...]
    body: Body
    span: Span


Step = ir.Apply | ir.Position | ir.Extent | ir.Allocate | Effect | Meet | Sweep | Repeat
Body = tuple[Step, ...]


@dataclass(frozen=True)
class Progression:
    """A loop variable of the source: it lies from `start` towards `stop` wherever `mask` holds."""

    start: Operand
    stop: Operand
    step: Operand
    mask: Mask


@dataclass(frozen=True, eq=False)
class Program:
    """A lifted kernel. Private arrays, loads from them and atomics' results vary with every grid axis.

    Each block has its own shared arrays, so an access to one varies with `BLOCKS` as well as with its index.

    No sweep holds a private array's allocation or a store to one, a print, or an atomic whose result is used.
    A consumer that asks for `private_sweeps` gets such stores too.
    """

    kernel: ir.Kernel
    body: Body
    varies: dict[Var, Axes]
    names: dict[int, str]
    progressions: dict[Var, Progression]
    notes: Notes = field(default_factory=dict)

    @property
    def grid(self) -> Axes:
        return grid_axes(self.kernel)

    def grid_lengths(self, grid: ir.Triple) -> tuple[int, ...]:
        """The length of each grid axis, in a launch of so many threads."""
        if not self.kernel.cooperative:
            return grid
        return (
            *thread_lengths(self.kernel),
            *(size // each for size, each in zip(grid, self.kernel.team, strict=True)),
        )

    def axes(self, *operands: Operand) -> Axes:
        return frozenset().union(*(self.varies.get(x, ()) for x in operands if isinstance(x, Var)))


def walk(body: Body) -> Iterator[Step]:
    """Every step in program order, each before those nested in it."""
    pending = list(reversed(body))
    while pending:
        step = pending.pop()
        yield step
        if isinstance(step, Sweep | Repeat):
            pending += reversed(step.body)


def effects(body: Body) -> Iterator[Effect]:
    return (step for step in walk(body) if isinstance(step, Effect))


def accesses(body: Body) -> Iterator[ir.Access]:
    return (effect.statement for effect in effects(body) if isinstance(effect.statement, ir.Access))


def writes(body: Body) -> list[ir.Store | ir.Atomic]:
    return [access for access in accesses(body) if not isinstance(access, ir.Load)]


def is_barrier(step: Step) -> bool:
    return isinstance(step, Meet) and isinstance(step.statement, ir.Barrier)


def handed_back(sweep: Sweep) -> tuple[Operand, ...]:
    """What a sweep's reductions and choices take from each iteration."""
    terms = (x for reduction in sweep.reductions for x in reduction.factors or (reduction.term,))
    chosen = (x for each in sweep.choices for x in (each.key, *each.mask, *(value for _, value in each.kept)))
    return (*terms, *chosen)


def reads(step: Step) -> tuple[Operand, ...]:
    """The values that a step uses. For a loop that includes what its body hands back, but not the body's steps."""
    match step:
        case Effect():
            return ir.operands(step.statement) + step.mask
        case Meet():
            return (*ir.operands(step.statement), *step.mask, step.way)
        case Sweep():
            return (step.count, *step.mask, *handed_back(step))
        case Repeat():
            passed = (x for carried in step.carried for x in (carried.initial, carried.next))
            return (*(x for x in (step.count, step.until) if x), *step.mask, *passed)
        case _:
            return ir.operands(step)


def defines(step: Step) -> tuple[Var, ...]:
    match step:
        case Effect() | Meet():
            return ir.results(step.statement)
        case Sweep():
            chosen = (x for each in step.choices for x in (each.place, *(result for result, _ in each.kept)))
            return (step.index, *(reduction.result for reduction in step.reductions), *chosen)
        case Repeat():
            return (step.index, step.live, *(x for carried in step.carried for x in (carried.current, carried.result)))
        case _:
            return ir.results(step)


def span_of(step: Step) -> Span:
    return step.statement.span if isinstance(step, Effect | Meet) else step.span


def conditions_within(loop: Repeat, effect: Effect) -> Mask:
    """The terms of an effect's mask beyond those that every iteration of a loop around it has."""
    return tuple(term for term in effect.mask if term != loop.live and term not in loop.mask)


def definitions(body: Body) -> dict[Var, Step]:
    return {var: step for step in walk(body) for var in defines(step)}
