"""Each atomic on each of its dtypes, in global and in shared memory: alone on edge values, and contended."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from lanewise.core import ir
from lanewise.core.dtypes import DType
from lanewise.core.ops import ATOMICS, OPS
from lanewise.core.plugins.capabilities import BARRIER, BLOCKS, SHARED_ARRAY, SHARED_ATOMIC, atomic_id
from lanewise.testing.conformance import values
from lanewise.testing.conformance.checks import Check, Piece, covering
from lanewise.testing.conformance.comparing import differences, is_subnormal, needs_ieee, same, shown, ulps_apart
from lanewise.testing.conformance.expressions import Input, evaluate, term
from lanewise.testing.conformance.sketch import SPAN, Sketch, Threads
from lanewise.testing.conformance.trials import Array, Conditions, Evidence, Judge, generator

_CONTENDED_CELLS = 7


@dataclass(frozen=True)
class _Subject:
    """There is a cell for each thread. Those of a block are copied to its shared array and back."""

    op: str
    dtype: DType
    threads: Threads

    @property
    def count(self) -> int:
        return self.threads.grid[0]

    @property
    def reach(self) -> int:
        """How many cells one thread can index."""
        return (self.threads.block or self.threads.grid)[0]

    def cells_of(self, index: Array) -> Array:
        cells: Array = np.arange(self.count) // self.reach * self.reach + index
        return cells

    def write(self, sketch: Sketch, initial: Array, index: ir.Operand, operands: Sequence[Array]) -> tuple[str, ir.Var]:
        """Gives the tensor in which the cells end up, and the old value."""
        old, loaded = sketch.var(self.dtype), tuple(map(sketch.own, operands))
        if not self.threads.block:
            cells = sketch.tensor(initial.copy())
            sketch.emit(ir.Atomic(old, self.op, cells, (index,), loaded, SPAN))
            return cells, old
        cells, own = sketch.shared(self.dtype, self.reach), sketch.position("local_id", 0)
        sketch.store(cells, [own], sketch.own(initial))
        sketch.emit(ir.Barrier(SPAN))
        sketch.emit(ir.Atomic(old, self.op, cells, (index,), loaded, SPAN))
        sketch.emit(ir.Barrier(SPAN))
        return sketch.keep(sketch.load(cells, own)), old

    def updated(self, old: Array, operands: Sequence[Array]) -> Array:
        if self.op == "exchange":
            return operands[0]
        if self.op == "cas":
            return np.where(values.bits_of(old) == values.bits_of(operands[0]), operands[1], old)
        a, b = Input(0, self.dtype.computed), Input(1, self.dtype.computed)
        wide = [values.array_of(a.dtype, x) if a.dtype is not self.dtype else x for x in (old, *operands)]
        return evaluate(term(self.op, a, b), wide).astype(old.dtype)

    def call(self, old: np.generic, operands: Sequence[Array], thread: int) -> str:
        arguments = ", ".join(shown(operand[thread]) for operand in operands)
        return f"atomic_{self.op} of {arguments} on a {self.dtype} cell that holds {shown(old)}"


def checks() -> Iterator[Check]:
    spaces = {
        "global": (Threads((2053, 1, 1)), ()),
        "shared": (Threads((400, 1, 1), (80, 1, 1)), (BLOCKS, SHARED_ARRAY, SHARED_ATOMIC, BARRIER)),
    }
    for (space, (threads, needs)), (op, dtypes) in itertools.product(spaces.items(), ATOMICS.items()):
        ways = {"alone": _alone, "contended": _contended, **({"unread": _unread} if op in OPS else {})}
        for dtype, (way, write) in itertools.product(dtypes, ways.items()):
            piece = Piece(partial(write, _Subject(op, dtype, threads)), threads, 8)
            covers = covering(DType.INT32, dtype, atomic_id(op, dtype), *needs)
            check = Check(f"atomic.{op}.{dtype}/{space}/{way}", covers, piece)
            yield from check.in_both_modes() if dtype.is_float else [check]


def _alone(subject: _Subject, sketch: Sketch, conditions: Conditions) -> Judge:
    initial, *operands = values.columns((subject.dtype,) * 2, subject.count, conditions.seed)
    if subject.op == "cas":
        operands.append(np.roll(initial, subject.count // 2))
    index = sketch.position("local_id" if subject.threads.block else "global_id", 0)
    cells, old = subject.write(sketch, initial, index, operands)
    results = sketch.keep(old)

    def judge(evidence: Evidence) -> Iterator[str]:
        (outcome,) = evidence.found
        found, expected = outcome.written[cells], subject.updated(initial, operands)
        is_free = np.zeros(subject.count, bool)
        if subject.op in OPS:  # whether it flushes is unspecified
            is_free |= np.any([is_subnormal(each) for each in (initial, *operands, expected)], axis=0)
        if not conditions.ieee:
            is_free |= needs_ieee(initial, *operands, expected)
        good = is_free | same(found, expected, signed_zeros=conditions.ieee and subject.op not in ("min", "max"))
        if not conditions.ieee and subject.dtype.is_float and subject.op == "add":
            good |= ulps_apart(found, expected) <= 1

        def call(index: tuple[int, ...]) -> str:
            return subject.call(initial[index], operands, index[0])

        yield from differences(good, found, expected, lambda index: f"the cell after {call(index)}")
        olds = outcome.written[results]
        yield from differences(is_free | same(olds, initial), olds, initial, lambda at: f"the result of {call(at)}")

    return judge


def _contention(subject: _Subject, seed: int) -> tuple[Array, Array, list[Array]]:
    """The cells, each thread's index and its operands. Floats are so small that their sums are exact."""
    random, count = generator(seed, subject.op, subject.dtype), subject.count
    if subject.dtype.is_float or subject.op == "cas":
        drawn = [values.small_numbers(subject.dtype, [count], random, 2) for _ in range(3)]
    else:
        drawn = [values.random_values(subject.dtype, count, random) for _ in range(3)]
    if subject.op in ("and", "or"):
        # Few operands change a bit, or every cell would soon be saturated and a lost update would not show.
        bit = (random.random(count) < 0.1).astype(drawn[0].dtype) << drawn[2] % subject.dtype.bits
        drawn[1] = bit if subject.op == "or" else ~bit
    index = random.integers(0, _CONTENDED_CELLS, count, np.int32)
    return drawn[0], index, drawn[1 : 3 if subject.op == "cas" else 2]


def _contended(subject: _Subject, sketch: Sketch, conditions: Conditions) -> Judge:
    initial, index, operands = _contention(subject, conditions.seed)
    cells, old = subject.write(sketch, initial, sketch.own(index), operands)
    results = sketch.keep(old)

    def judge(evidence: Evidence) -> Iterator[str]:
        (outcome,) = evidence.found
        final, olds, targets = outcome.written[cells], outcome.written[results], subject.cells_of(index)
        news = subject.updated(olds, operands)
        for cell in np.unique(targets):
            steps = list(zip(olds[targets == cell].tolist(), news[targets == cell].tolist(), strict=True))
            if flaw := _flaw_in_history(initial[cell].item(), steps, final[cell].item()):
                yield (
                    f"{len(steps)} threads did atomic_{subject.op} on a {subject.dtype} cell that held {initial[cell]} "
                    f"and ended as {final[cell]}\nexpected results that some order of the threads explains\n"
                    f"   found {flaw}"
                )
        good = same(final, initial) | np.isin(np.arange(subject.count), targets)
        yield from differences(good, final, initial, lambda at: f"cell {at[0]}, which no thread indexes")

    return judge


def _flaw_in_history(first: float, steps: Sequence[tuple[float, float]], last: float) -> str | None:
    """The steps, each from an old value to a new one, must make one walk: Euler's two conditions say if they do."""
    left, taken = Counter([first, *(new for _, new in steps)]), Counter([last, *(old for old, _ in steps)])
    for value in taken - left:
        return f"that {value} was seen {taken[value]} times, but left in the cell {left[value]} times"
    following: dict[float, list[float]] = {}
    for old, new in steps:
        following.setdefault(old, []).append(new)
    reached = [first]
    while reached:
        reached += following.pop(reached.pop(), [])
    return next((f"the result {value}, which the cell cannot have held" for value in following), None)


def _unread(subject: _Subject, sketch: Sketch, conditions: Conditions) -> Judge:
    """With no use for the old value, a backend may combine the operands first: all of them, if there is one index."""
    initial, index, operands = _contention(subject, conditions.seed)
    indices = (sketch.own(index), ir.Const.of(DType.INT32, 1))
    outputs = [subject.write(sketch, initial, each, operands)[0] for each in indices]

    def judge(evidence: Evidence) -> Iterator[str]:
        for output in outputs:
            found, expected = evidence.found[0].written[output], evidence.expected[0].written[output]
            yield from differences(
                same(found, expected, signed_zeros=False),
                found,
                expected,
                lambda at: f"a {subject.dtype} cell that held {shown(initial[at])}, after many an atomic_{subject.op}",
            )

    return judge
