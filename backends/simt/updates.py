"""Lowers atomics. Those that only accumulate are joined first: in a thread, across its block, or in shared bins."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce

from lanewise.backends.simt import code
from lanewise.backends.simt.arrays import Array
from lanewise.backends.simt.builder import Builder
from lanewise.backends.simt.frame import Frame
from lanewise.backends.simt.guards import guarded, written
from lanewise.backends.simt.lanes import Slot
from lanewise.backends.simt.numbers import I32, unsigned
from lanewise.backends.simt.walk import Walk
from lanewise.core import ir
from lanewise.core.ir import Operand
from lanewise.core.lift.builder import identity
from lanewise.core.lift.form import THREADS, Effect
from lanewise.core.sizes import divided_up


def lower(walk: Walk, effect: Effect, atomic: ir.Atomic) -> None:
    frame, b, op = walk.frame, walk.frame.b, atomic.op
    array, in_bounds = frame.arrays[atomic.array], guarded(walk, effect, atomic)

    def acts(slot: Slot) -> Operand:
        return b.all_of(
            [*walk.each(effect.mask, slot), *walk.acting(slot), in_bounds[walk.narrowed(slot, *atomic.index)]]
        )

    def update(slot: Slot) -> Operand:
        return array.update(op, array.offset(walk.each(atomic.index, slot)), walk.each(atomic.operands, slot))

    if atomic.array not in frame.freedom.accumulators:
        for slot in walk.lanes.slots(THREADS):
            walk.bind(atomic.result, slot, b.only_if(acts(slot), array.dtype.computed, partial(update, slot)))
        return
    groups: dict[Slot, list[tuple[Operand, Operand]]] = {}
    for slot in walk.lanes.slots(THREADS):
        part = acts(slot), written(walk, effect, atomic.operands[0], slot)
        groups.setdefault(walk.narrowed(slot, *atomic.index), []).append(part)
    for slot, parts in groups.items():
        wanted, total = parts[0]
        is_joint = walk.joins(effect)
        if is_joint or len(parts) > 1:
            terms = [b("select", each, value, identity(op, array.dtype)) for each, value in parts]
            wanted, total = b.any_of(each for each, _ in parts), reduce(partial(b, op), terms)
        if is_joint:
            walk.flush()
            total = frame.teamwork.combine(total, op, frame.teamwork.width_of("block"))
            wanted = b.all_of([b("eq", frame.teamwork.thread, 0), _matters(b, op, total), in_bounds[slot]])
        with b.when(wanted):
            _accumulate(frame, atomic, walk.each(atomic.index, slot), total)


def _matters(b: Builder, op: str, total: Operand) -> Operand:
    return b("ne", *(b("bitcast", x, to=unsigned(total.dtype)) for x in (total, identity(op, total.dtype))))


def _accumulate(frame: Frame, atomic: ir.Atomic, index: Sequence[Operand], value: Operand) -> None:
    b, array = frame.b, frame.arrays[atomic.array]
    if (bins := frame.bins.get(atomic.array)) is None:
        array.update(atomic.op, array.offset(index), [value])
        return
    number, *inner = (b("cast", each, to=I32) for each in index)
    for coordinate, extent in zip(inner, array.shape[1:], strict=True):
        number = b("add_within", b("mul_within", number, extent), coordinate)
    with b.when(b("lt", number, bins.memory.size)):
        bins.update(atomic.op, number, [value])
    if isinstance(number, ir.Var) or number.value >= bins.memory.size:
        with b.when(b("ge", number, bins.memory.size)):
            array.update(atomic.op, array.offset(index), [value])


@contextmanager
def gathering(frame: Frame) -> Iterator[None]:
    """Around the whole of a block's work, gives bins to the first elements of each binned tensor, in row order."""
    b, freedom = frame.b, frame.freedom
    for tensor in frame.program.kernel.tensors:
        if tensor.name in frame.schedule.binned:
            op = freedom.accumulators[tensor.name]
            declared = ir.Array(
                f"{tensor.name}_bins", tensor.dtype, (freedom.bins[tensor.name],), tensor.span, "shared"
            )
            frame.bins[tensor.name] = bins = Array(b, frame.arguments, declared, {op})
            frame.shared.append(bins.memory)
            with _each_bin(frame, bins) as number:
                bins.write(number, identity(op, tensor.dtype))
    if frame.bins:
        b.emit(code.Barrier(full=False))
    yield
    if frame.bins:
        b.emit(code.Barrier(full=False))
    for name, bins in frame.bins.items():
        array, op = frame.arrays[name], freedom.accumulators[name]
        with _each_bin(frame, bins) as number, b.when(_matters(b, op, total := bins.read(number))):
            index = [number]
            for extent in reversed(array.shape[1:]):
                index[:1] = b("quotient", index[0], extent), b("remainder", index[0], extent)
            array.update(op, array.offset(index), [total])


@contextmanager
def _each_bin(frame: Frame, bins: Array) -> Iterator[Operand]:
    b, size = frame.b, bins.memory.size
    with b.counting(divided_up(size, frame.threads)) as turn:
        number = b("add_within", b("mul_within", turn, frame.threads), frame.teamwork.thread)
        with b.when(b("lt", number, size)):
            yield number
