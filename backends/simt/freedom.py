"""What a program leaves a schedule free to do. Whether a schedule is right is settled here, and only here."""

import math
from collections import Counter
from functools import cached_property

from lanewise.backends.simt.reach import Reach
from lanewise.backends.simt.schedule import Schedule
from lanewise.backends.simt.stages import PADDING, Stage, Stager
from lanewise.backends.simt.steadiness import scopes_within, unsteady_values
from lanewise.backends.simt.target import Target
from lanewise.backends.simt.terms import terms_of
from lanewise.core import ir
from lanewise.core.dtypes import DType
from lanewise.core.ir import Const, Operand, Var
from lanewise.core.launch.specialisation import Assumptions
from lanewise.core.lift import form, intervals
from lanewise.core.lift.accumulators import accumulators
from lanewise.core.lift.form import THREADS, Program, Repeat, Step, Sweep
from lanewise.core.lift.intervals import Interval
from lanewise.core.lift.usual import Usual
from lanewise.core.ops import OPS
from lanewise.core.sizes import divided_up

_MOST_BIN_BYTES = 8 * 1024
_GUESSED_BINS = 1024  # for a vector of unknown length, whose later elements are updated directly
_COUNT_DEPTH = 12  # lifting finds a count from a loop's bounds in fewer steps


class Freedom:
    """`aliased` says that a written tensor may be passed twice. Code for any launch also knows the `usual` ones."""

    def __init__(
        self, program: Program, assumptions: Assumptions, target: Target, *, exact: bool, usual: Usual | None = None
    ) -> None:
        self.usual = usual
        self.program, self.assumptions, self.target, self.exact = program, assumptions, target, exact
        self.aliased = assumptions.aliased
        self.definitions = form.definitions(program.body)
        self.unsteady = unsteady_values(program, assumptions)
        tensors = {tensor.name for tensor in program.kernel.tensors}
        self._writes = Counter(each.array for each in form.writes(program.body))
        self.written = tensors & self._writes.keys()
        self.terms = terms_of(program)
        self._stager = Stager(program, self.terms, set() if self.aliased else tensors - self.written)
        allocated = (step.array for step in form.walk(program.body) if isinstance(step, ir.Allocate))
        self._private = {array.name: array for array in allocated}
        self._stages: dict[tuple[Var, tuple[int, int]], Stage | None] = {}

    @cached_property
    def reach(self) -> Reach:
        return Reach(self.program, self.assumptions)

    def is_multiple(self, axis: int, length: int) -> bool:
        multiple = self.assumptions.axes[axis].multiple_of
        return length == 1 or (multiple > 0 and multiple % length == 0)

    def most_tiles(self, axis: int, length: int) -> int:
        """Along a grid axis."""
        is_cooperative = self.program.kernel.cooperative
        hints = self.assumptions.axes[axis + ir.GRID_AXES * is_cooperative]
        most = hints.about or hints.at_most or int(DType.INT32.greatest)
        return min(most if is_cooperative else divided_up(most, length), int(DType.INT32.greatest))

    # Loops

    def runs_anyway(self, loop: Sweep | Repeat) -> bool:
        """Whether a loop is sure to be short, and may be run by lanes that do not enter it."""
        if isinstance(loop, Repeat) and loop.until:
            return False
        return isinstance(loop.count, Const) or isinstance(self.definitions.get(loop.count or loop.index), ir.Extent)

    def is_open(self, loop: Sweep | Repeat) -> bool:
        """Whether a wrong value could keep a loop going for ever, or for as good as that."""
        if isinstance(loop, Repeat) and (loop.until or loop.count is None):
            return True
        return self.counter_dtype(loop) is DType.INT64

    def runs_in_step(self, loop: Repeat) -> bool:
        """Whether a block's threads can each decide for themselves when a loop with meetings ends."""
        return self.runs_anyway(loop) or loop.live not in self.unsteady

    @cached_property
    def lone_loops(self) -> set[Var]:
        """The indices of the open loops that a thread goes round without hearing of a fault elsewhere in its block."""
        loops = (step for step in form.walk(self.program.body) if isinstance(step, Sweep | Repeat))
        return {
            loop.index
            for loop in filter(self.is_open, loops)
            if isinstance(loop, Sweep) or (loop.live in self.unsteady and "block" not in scopes_within(loop))
        }

    def is_liveness(self, step: ir.Apply) -> bool:
        """Whether it only asks if a sweep's index is below its count."""
        sweep = self.definitions.get(step.operands[0]) if isinstance(step.operands[0], Var) else None
        return step.op == "lt" and isinstance(sweep, Sweep) and step.operands == (sweep.index, sweep.count)

    def private_arrays(self, loop: Sweep | Repeat) -> list[ir.Array]:
        """Those that it touches."""
        return [self._private[each.array] for each in form.accesses(loop.body) if each.array in self._private]

    def counter_dtype(self, loop: Sweep | Repeat) -> DType:
        """Lifting counts in 64 bits wherever an int32 might not do, but a loop over 32-bit values fits a uint32."""
        assert loop.count is not None
        most = self._range(loop.count, _COUNT_DEPTH, {}).high
        return next(dtype for dtype in (DType.INT32, DType.UINT32, DType.INT64) if most <= dtype.greatest)

    def _range(self, value: Operand, depth: int, known: dict[Operand, Interval]) -> Interval:
        if isinstance(value, Const):
            return Interval(int(value.value), int(value.value))
        step = self.definitions.get(value)
        if value.dtype.bits < 64 or not depth or not isinstance(step, ir.Apply) or step.operands[-1].dtype.is_float:
            return intervals.whole(value.dtype)
        if value not in known:
            operands = [self._range(x, depth - 1, known) for x in step.operands]
            known[value] = intervals.applied(step.op, value.dtype, operands)
        return known[value]

    # Slots

    @cached_property
    def slotted_axes(self) -> frozenset[int]:
        """The axes on which a thread may hold several lanes: those along which every loop has one length."""
        axes = THREADS
        for step in form.walk(self.program.body):
            if isinstance(step, ir.Allocate):
                return frozenset()
            if isinstance(step, Sweep | Repeat):
                axes -= self.program.axes(step.count if isinstance(step, Sweep) else step.live)
        return axes

    # Teams

    def allows_team(self, shared_out: frozenset[int]) -> bool:
        """Outside the sweeps that they share, all the members of a team must come to the same values."""
        if any(each.result_used and isinstance(each.statement, ir.Atomic) for each in form.effects(self.program.body)):
            return False
        loops = (step for step in self.program.body if isinstance(step, Sweep | Repeat))
        repeated = tuple(loop for loop in loops if not (isinstance(loop, Sweep) and loop.axis in shared_out))
        return not any(map(self.must_fence, repeated))

    @cached_property
    def _contested(self) -> set[str]:
        """The tensors for which it matters which member of a team comes first."""
        if self.aliased:
            return self.written
        loaded = {each.array for each in form.accesses(self.program.body) if isinstance(each, ir.Load)}
        return {name for name in self.written if name in loaded or self._writes[name] > 1} - self.accumulators.keys()

    @property
    def needs_fences(self) -> bool:
        return bool(self._contested)

    def must_fence(self, step: Step) -> bool:
        writes = (each.array for each in form.writes((step,)))
        return self.needs_fences and not self._contested.isdisjoint(writes)

    # Atomics

    @cached_property
    def accumulators(self) -> dict[str, str]:
        """The tensors whose updates may be joined before they are made, each with its operation."""
        dtypes = {tensor.name: tensor.dtype for tensor in self.program.kernel.tensors}
        return {
            name: op
            for name, op in ({} if self.aliased else accumulators(self.program)).items()
            if dtypes[name].bits >= 32 and OPS[op].reorders(dtypes[name], exact=self.exact)
        }

    def has_one_target(self, atomic: ir.Atomic) -> bool:
        """Whether a whole block updates one element."""
        return atomic.array in self.accumulators and self.unsteady.isdisjoint(atomic.index)

    @cached_property
    def bins(self) -> dict[str, int]:
        """How many bins each accumulator would take, for those that are small."""
        found = {}
        for tensor, hints in zip(self.program.kernel.tensors, self.assumptions.tensors, strict=True):
            shape = tensor.fixed_shape if len(tensor.fixed_shape) == len(tensor.dimensions) else hints.extents
            size = math.prod(shape) if shape else _GUESSED_BINS * (len(tensor.dimensions) == 1)
            if tensor.name in self.accumulators and 0 < size * tensor.dtype.itemsize <= _MOST_BIN_BYTES:
                found[tensor.name] = size
        return found

    # Contractions

    def stage_of(self, sweep: Sweep, schedule: Schedule) -> Stage | None:
        """For an outermost sweep, over the schedule's first two sides. The whole block must run it in step."""
        first, second = sorted(side.axis for side in schedule.sides[:2])
        key = sweep.index, (first, second)
        if key not in self._stages:
            is_joint = self.runs_anyway(sweep) or not (sweep.mask or sweep.count in self.unsteady)
            is_possible = is_joint and sweep.count.dtype is DType.INT32
            self._stages[key] = self._stager.stage_of(sweep, key[1]) if is_possible else None
        return self._stages[key]

    def stages(self, schedule: Schedule) -> list[Stage]:
        sweeps = (step for step in self.program.body if isinstance(step, Sweep) and schedule.depth)
        return [stage for sweep in sweeps if (stage := self.stage_of(sweep, schedule))]

    # Whole schedules

    def has_barriers(self, schedule: Schedule) -> bool:
        outermost = (step.statement for step in self.program.body if isinstance(step, form.Effect))
        joins = any(isinstance(each, ir.Atomic) and self.has_one_target(each) for each in outermost)
        return bool(joins or schedule.team > 1 or schedule.depth or schedule.binned)

    def shared_bytes(self, schedule: Schedule) -> int:
        """At most."""
        lengths = {side.axis: side.length for side in schedule.sides}
        dtypes = {tensor.name: tensor.dtype for tensor in self.program.kernel.tensors}
        tiles = sum(
            schedule.depth * (lengths[panel.axis] + PADDING) * max(value.dtype.itemsize, 4)
            for stage in self.stages(schedule)
            for panel in stage.panels
            for value in panel.values
        )
        bins = sum(self.bins[name] * dtypes[name].itemsize + ir.SHARED_ALIGNMENT for name in schedule.binned)
        return tiles + bins + 8 * schedule.threads * self.has_barriers(schedule)

    def allows(self, schedule: Schedule) -> bool:
        """For a free kernel."""
        first, second, third = schedule.sides
        if schedule.depth:
            fills_block = schedule.depth * min(first.length, second.length) >= schedule.threads
            if not (fills_block and third.length == schedule.team == 1 and self.stages(schedule)):
                return False
        return (
            schedule.threads <= self.target.most_threads
            and (schedule.threads >= ir.WARP or not self.has_barriers(schedule))
            and all(side.slots == 1 or side.axis in self.slotted_axes for side in schedule.sides)
            and (schedule.team == 1 or self.allows_team(schedule.shared_out))
            and self.shared_bytes(schedule) <= self.target.most_shared_bytes
        )
