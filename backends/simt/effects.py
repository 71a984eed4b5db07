"""Lowers loads, stores, atomics, checks and prints, each behind its mask and any guard that it needs."""

from functools import partial
from typing import assert_never

from lanewise.backends.simt import updates
from lanewise.backends.simt.arrays import Array
from lanewise.backends.simt.guards import guarded, written
from lanewise.backends.simt.lanes import Slot
from lanewise.backends.simt.walk import Walk
from lanewise.core import ir
from lanewise.core.ir import Operand
from lanewise.core.lift.form import THREADS, Effect


def lower(walk: Walk, effect: Effect) -> None:
    frame, b, statement = walk.frame, walk.frame.b, effect.statement
    match statement:
        case ir.Load():
            _load(walk, effect, statement)
        case ir.Store():
            _store(walk, effect, statement)
        case ir.Atomic():
            updates.lower(walk, effect, statement)
        case ir.Check():
            if effect.site not in frame.assumptions.proven:
                _check(walk, effect, statement)
        case ir.Print():
            for slot in walk.lanes.slots(THREADS):
                with b.when(*walk.each(effect.mask, slot), *walk.acting(slot)):
                    frame.reporter.print(statement, walk.lanes.thread(slot), walk.each(ir.operands(statement), slot))
        case _:
            assert_never(statement)


def _check(walk: Walk, effect: Effect, check: ir.Check) -> None:
    b = walk.frame.b
    for slot in walk.slots(check.condition, *effect.mask):
        fails = b("not", walk.value(check.condition, slot))
        walk.fault(check, b.all_of([fails, *walk.each(effect.mask, slot), *walk.lanes.inside(slot)]), slot)


def _may_repeat(walk: Walk, array: Array) -> bool:
    """Whether a lane past the end, or each member of a team, can make an access again with no race and no guard.

    The threads that pad a cooperative block cannot. They sit out a loop that goes on, where no proof covers them.
    """
    memory = array.memory
    return not walk.frame.program.kernel.cooperative and (memory.space == "private" or not memory.written)


def _load(walk: Walk, effect: Effect, load: ir.Load) -> None:
    b, array = walk.frame.b, walk.frame.arrays[load.array]

    def read(slot: Slot) -> Operand:
        return array.read(array.offset(walk.each(load.index, slot)))

    in_bounds = guarded(walk, effect, load)
    for slot in walk.slots(load.result):
        terms = [term for term in walk.mask_of(effect) if walk.is_decided_by(term, slot)]
        inside = [] if _may_repeat(walk, array) else walk.lanes.inside(slot)
        wanted = b.all_of([*walk.each(terms, slot), *inside, in_bounds[walk.narrowed(slot, *load.index)]])
        walk.bind(load.result, slot, b.only_if(wanted, load.result.dtype.computed, partial(read, slot)))


def _store(walk: Walk, effect: Effect, store: ir.Store) -> None:
    array, in_bounds = walk.frame.arrays[store.array], guarded(walk, effect, store)
    for slot in walk.slots(*store.index, store.value, *effect.mask):
        acting = [] if _may_repeat(walk, array) else walk.acting(slot)
        value = written(walk, effect, store.value, slot)
        with walk.frame.b.when(*walk.each(effect.mask, slot), *acting, in_bounds[walk.narrowed(slot, *store.index)]):
            array.write(array.offset(walk.each(store.index, slot)), value)
