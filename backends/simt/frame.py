"""What all the parts of one lowering share, and the values that a hardware thread holds."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from lanewise.backends.simt import code
from lanewise.backends.simt.arguments import Arguments
from lanewise.backends.simt.arrays import Array
from lanewise.backends.simt.builder import Builder, forget_since
from lanewise.backends.simt.demands import Demand, demands_of
from lanewise.backends.simt.freedom import Freedom
from lanewise.backends.simt.lanes import Lanes, Slot, Stretch
from lanewise.backends.simt.reporting import Reporter
from lanewise.backends.simt.schedule import Schedule
from lanewise.backends.simt.teamwork import Teamwork
from lanewise.core import ir
from lanewise.core.dtypes import DType
from lanewise.core.ir import FALSE, TRUE, Const, Operand, Var
from lanewise.core.launch.log import Site
from lanewise.core.launch.specialisation import Assumptions
from lanewise.core.lift import form
from lanewise.core.lift.assume import may_fault
from lanewise.core.lift.form import Body, Effect, Mask, Step
from lanewise.core.sizes import rounded_up


class Frame:
    """`shared` gathers the shared memory that the code declares."""

    def __init__(self, b: Builder, freedom: Freedom, schedule: Schedule) -> None:
        self.b, self.freedom, self.schedule = b, freedom, schedule
        self.program, self.assumptions = freedom.program, freedom.assumptions
        self.may_fault = may_fault(self.program.body, self.assumptions)
        self.demands = demands_of(self.program)
        self.reads = Counter(x for step in form.walk(self.program.body) for x in form.reads(step))
        self.reads.update(x for term in freedom.terms.values() for x in term.reads)
        kernel = self.program.kernel
        self.threads = rounded_up(math.prod(kernel.team) if kernel.cooperative else schedule.threads, ir.WARP)
        self.arguments = Arguments(b, kernel, self.assumptions)
        is_wide = any(var.dtype.bits == 64 for var in freedom.definitions)
        self.teamwork = Teamwork(b, self.threads, wide=is_wide)
        self.arrays = self._arrays(kernel)
        self._tiles: dict[Var, code.Memory] = {}
        self.bins: dict[str, Array] = {}
        self.reporter = Reporter(b, self.arguments, lambda name: self.arrays[name].shape)
        self.shared: list[code.Memory] = [*(self.arrays[each.name].memory for each in kernel.shared)]
        self.shared.append(self.teamwork.scratch)
        for tensor in kernel.tensors:
            self.arguments.add_tensor(self.arrays[tensor.name].memory)

    @contextmanager
    def assuming(self, assumptions: Assumptions) -> Iterator[None]:
        """The code inside runs only in launches for which more holds."""
        self._assume(assumptions)
        yield
        self._assume(self.freedom.assumptions)

    @contextmanager
    def relying_on(self, assumptions: Assumptions) -> Iterator[None]:
        """For a part of the kernel, which may still follow a fault."""
        outer, self.assumptions = self.assumptions, assumptions
        yield
        self.assumptions = outer

    def _assume(self, assumptions: Assumptions) -> None:
        self.assumptions, self.arguments.hints = assumptions, assumptions.tensors
        self.may_fault = may_fault(self.program.body, assumptions)

    def tile(self, value: Var, dtype: DType, size: int) -> code.Memory:
        """The shared memory in which a value is staged."""
        if value not in self._tiles:
            self._tiles[value] = code.Memory("tile", dtype, "shared", size)
            self.shared.append(self._tiles[value])
        return self._tiles[value]

    def _arrays(self, kernel: ir.Kernel) -> dict[str, Array]:
        freedom, atomics = self.freedom, defaultdict[str, set[str]](set)
        for access in form.accesses(self.program.body):
            if isinstance(access, ir.Atomic):
                atomics[access.array].add(access.op)
        # Across a barrier, another thread's write must be seen, and must be kept in order with this thread's.
        is_ordered = kernel.cooperative or (self.schedule.team > 1 and freedom.needs_fences)

        def array(declared: ir.Array) -> Array:
            name = declared.name
            written = declared.space != "global" or name in freedom.written
            exclusive = not (freedom.aliased or (written and is_ordered))
            return Array(self.b, self.arguments, declared, atomics[name], written=written, exclusive=exclusive)

        return {each.name: array(each) for each in (*kernel.tensors, *kernel.allocated)}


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
