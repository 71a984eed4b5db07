"""The values that a hardware thread holds, as lowering goes through a program's steps."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from lanewise.backends.simt.builder import forget_since
from lanewise.backends.simt.demands import Demand
from lanewise.backends.simt.frame import Frame
from lanewise.backends.simt.lanes import Lanes, Slot, Stretch
from lanewise.core import ir
from lanewise.core.ir import FALSE, TRUE, Const, Operand, Var
from lanewise.core.launch.log import Site
from lanewise.core.lift.form import Body, Effect, Mask, Step


@dataclass
class Walk:
    """A pass over steps for some lanes. `block` lowers a body, and `stretches` has the block's part of each axis.

    A team's `member` has a share of the work only while it is `sharing`. At other times all do the same, and the
    first alone has effects. `depth` counts the loops around the step at hand, and `taken` has the branches. A walk
    with a `doubt` reports no fault, and sets that variable where there might be one. One that is `fetching` loads
    for other threads, and cannot tell which of them want a value. Code that `is_rare` had better be small than fast.
    """

    frame: Frame
    lanes: Lanes
    stretches: Sequence[Stretch]
    member: Operand
    lower: Callable[[Walk, Body], None]
    values: dict[tuple[Operand, Slot], Operand] = field(default_factory=dict)
    sharing: bool = False
    depth: int = 0
    taken: Demand = ()
    doubt: Var | None = None
    fetching: bool = False
    is_rare: bool = False

    def block(self, body: Body) -> None:
        self.lower(self, body)

    @contextmanager
    def scope(self, *, is_loop: bool = False) -> Iterator[None]:
        """The values that are bound inside are forgotten at its end."""
        size = len(self.values)
        self.depth += is_loop
        yield
        self.depth -= is_loop
        forget_since(self.values, size)

    def must_fence(self, step: Step) -> bool:
        """Whether a step writes what other members of the team touch before or after it."""
        return not self.depth and self.frame.schedule.team > 1 and self.frame.freedom.must_fence(step)

    def joins(self, effect: Effect) -> bool:
        """Whether the whole block makes one update in place of each lane's."""
        atomic = effect.statement
        return not self.depth and isinstance(atomic, ir.Atomic) and self.frame.freedom.has_one_target(atomic)

    def meets_at(self, effect: Effect) -> bool:
        return self.must_fence(effect) or self.joins(effect)

    def slots(self, *operands: Operand) -> list[Slot]:
        return self.lanes.slots(self.frame.program.axes(*operands)) if self.lanes.spread else [()]

    def value(self, operand: Operand, slot: Slot = ()) -> Operand:
        if isinstance(operand, Const):
            return Const.of(operand.dtype.computed, operand.value) if operand.dtype.bits < 32 else operand
        return self.values[operand, self.narrowed(slot, operand)]

    def each(self, operands: Iterable[Operand], slot: Slot = ()) -> list[Operand]:
        return [self.value(operand, slot) for operand in operands]

    def holds(self, term: Var, wanted: bool, slot: Slot = ()) -> Operand:
        return self.value(term, slot) if wanted else self.frame.b("not", self.value(term, slot))

    def narrowed(self, slot: Slot, *operands: Operand) -> Slot:
        """The slot on just the axes that some operands vary with."""
        axes = self.frame.program.axes(*operands) if slot else ()
        return tuple(pair for pair in slot if pair[0] in axes)

    def is_decided_by(self, term: Operand, slot: Slot) -> bool:
        """Whether a term has one value in all the lanes that a slot stands for."""
        return self.lanes.spread & self.frame.program.axes(term) <= {axis for axis, _ in slot}

    def bind(self, var: Var, slot: Slot, value: Operand) -> None:
        self.values[var, slot] = value
        self.frame.b.name(value, self.frame.program.names.get(var.id))

    def bind_scalars(self) -> None:
        for var, value in self.frame.arguments.scalars.items():
            self.bind(var, (), value)

    def acting(self, slot: Slot) -> list[Operand]:
        """The conditions under which a lane's effects are this thread's to make."""
        return [*self.lanes.inside(slot), TRUE if self.sharing else self.frame.b("eq", self.member, 0)]

    def mask_of(self, effect: Effect) -> Mask:
        return effect.reach if self.fetching else effect.mask

    def fault(self, site: Site, failed: Operand, slot: Slot = (), values: Sequence[Operand] = ()) -> None:
        if self.doubt is None:
            self.frame.reporter.fault(site, failed, self.lanes, slot, values)
        elif failed != FALSE:
            self.frame.b.assign(self.doubt, self.frame.b("or", self.doubt, failed))

    def flush(self) -> None:
        self.frame.reporter.flush(self.lanes)
