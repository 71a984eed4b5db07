"""Finds the meetings that one thread surely reaches and another surely misses.

One block's threads are followed through whatever their local ids and constants decide. Every other value is unknown,
and a branch or a loop that depends on one is passed over, since no thread is sure to be in it.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import product
from typing import Any

from msgspec.structs import replace

from lanewise.core import ir
from lanewise.core.catalogue import Problem
from lanewise.core.check.builder import zero
from lanewise.core.diagnostics import Diagnostic, diagnose
from lanewise.core.dtypes import DType
from lanewise.core.folding import converted, fold_in_width
from lanewise.core.launch.reports import divergence
from lanewise.core.ops import OPPOSITES
from lanewise.core.passes.dead_code import without_dead_code

_BUDGET = 200_000
"""In operations of one thread. What is not proved within it is left to run time."""

_STATEMENT_COST = 64
_UNROUNDED = {"cast", "select", *OPPOSITES}
"""The rows that give one float result however a backend fuses or reorders."""

Column = tuple[Any, ...]
"""A value for each thread of the block, or a single one that they all have."""

Threads = frozenset[int]


def proven_divergences(kernel: ir.Kernel) -> list[Diagnostic]:
    """One for each place at which threads part."""
    skeleton = without_dead_code(_only_meetings(kernel.body))
    if not any(isinstance(s, ir.Position) and s.query == "local_id" for s in ir.walk(skeleton)):
        return []
    block = _Block(kernel)
    block.run(skeleton, block.everyone)
    return list(block.found.values())


def _only_meetings(block: ir.Block) -> ir.Block:
    """Without the other effects, or what meetings exchange, so that all but the way to them is dead code."""
    statements: list[ir.Statement] = []
    for s in block.statements:
        match s:
            case ir.If() | ir.Loop():
                statements.append(ir.with_blocks(s, _only_meetings))
            case ir.Combine():
                statements.append(replace(s, value=zero(s.value.dtype)))
            case ir.Shuffle():
                statements.append(replace(s, value=zero(s.value.dtype), lane=zero(s.lane.dtype)))
            case ir.Apply() | ir.Position() | ir.Barrier():
                statements.append(s)
    return ir.Block(tuple(statements), block.yields)


class _Block:
    def __init__(self, kernel: ir.Kernel) -> None:
        self._kernel = kernel
        self._count = math.prod(kernel.team)
        self._ids = [ids[::-1] for ids in product(*map(range, reversed(kernel.team)))]
        self.everyone = frozenset(range(self._count))
        self.found: dict[tuple[ir.Way, ...], Diagnostic] = {}
        self._values: dict[ir.Operand, Column | None] = {}
        self._applied: dict[tuple[ir.Var, tuple[Column, ...]], Column | None] = {}
        self._parted: list[tuple[Threads, tuple[ir.Way, ...]]] = []
        """Those who are not here, with the ways by which they may have gone."""
        self._budget = _BUDGET

    def run(self, block: ir.Block, here: Threads) -> list[Column | None]:
        for statement in block.statements:
            self._budget -= _STATEMENT_COST
            match statement:
                case ir.Position(result, "local_id", axis):
                    self._values[result] = tuple(ids[axis] for ids in self._ids)
                case ir.Apply():
                    self._values[statement.result] = self._apply(statement)
                case ir.If():
                    self._set(statement.results, self._branch(statement, here))
                case ir.Loop():
                    self._set(statement.results, self._loop(statement, here))
                case ir.Barrier() | ir.Combine() | ir.Shuffle():
                    self._meet(statement, here)
        return [self._value(operand) for operand in block.yields]

    # Values

    def _value(self, operand: ir.Operand) -> Column | None:
        if isinstance(operand, ir.Const):
            return (bool(operand.value) if operand.dtype is DType.BOOL else operand.value,)
        return self._values.get(operand)

    def _set(self, variables: Sequence[ir.Var], columns: Sequence[Column | None] | None) -> None:
        self._values.update(zip(variables, columns or [None] * len(variables), strict=True))

    def _known(self, operands: Sequence[ir.Operand]) -> tuple[Column, ...] | None:
        """Columns of one length, if every operand is known and the budget allows."""
        columns = [column for operand in operands if (column := self._value(operand))]
        if len(columns) < len(operands) or self._budget < 0:
            return None
        return tuple(columns if max(map(len, columns)) == 1 else map(self._whole, columns))

    def _whole(self, column: Column) -> Column:
        return column * (self._count // len(column))

    def _apply(self, apply: ir.Apply) -> Column | None:
        columns, dtype = self._known(apply.operands), apply.operands[-1].dtype
        if columns is None or apply.op == "bitcast" or (dtype.is_float and apply.op not in _UNROUNDED):
            return None
        key = apply.result, columns
        if key not in self._applied:
            rows = list(zip(*columns, strict=True))
            self._budget -= len(rows)
            try:
                results = {row: _folded(apply, row) for row in set(rows)}
                self._applied[key] = tuple(map(results.__getitem__, rows))
            except ZeroDivisionError:
                self._applied[key] = None
        return self._applied[key]

    def _where(self, column: Column, among: Threads) -> Threads:
        if len(column) == 1:
            return among if column[0] else frozenset()
        self._budget -= len(among) // 8
        return frozenset(filter(column.__getitem__, among))

    def _merged(self, first: Threads, a: Column | None, b: Column | None) -> Column | None:
        """The threads in `first` take their values from `a`."""
        if a is None or b is None or a == b:
            return a and b
        self._budget -= self._count // 4
        return tuple(x if t in first else y for t, (x, y) in enumerate(zip(*map(self._whole, (a, b)), strict=True)))

    # Control flow

    @contextmanager
    def _apart(self) -> Iterator[None]:
        count = len(self._parted)
        yield
        del self._parted[count:]

    def _branch(self, branch: ir.If, here: Threads) -> list[Column | None] | None:
        known = self._known([branch.condition])
        if known is None:
            return None
        taking = self._where(known[0], here)
        yields = []
        for block, threads in ((branch.then, taking), (branch.otherwise, here - taking)):
            if threads:
                with self._apart():
                    self._parted.append((here - threads, branch.ways))
                    yields.append(self.run(block, threads))
        return [self._merged(taking, a, b) for a, b in zip(yields[0], yields[-1], strict=True)]

    def _loop(self, loop: ir.Loop, here: Threads) -> list[Column | None] | None:
        """A loop may spend half of the budget that is left, so that what follows it is looked at too."""
        counter, by_loop = loop.counter, (ir.Way("loop", loop.span),)
        bounds = self._known(counter.bounds) if counter else ()
        if bounds is None:
            return None
        carried, inside, floor = [self._value(x) for x in loop.initial], here, self._budget // 2
        with self._apart():
            while self._budget > floor:
                if counter:
                    indices, stops, steps = bounds
                    self._budget -= len(indices) // 4
                    going = tuple((stop - index) * step > 0 for index, stop, step in zip(*bounds, strict=True))
                    inside = self._leave(inside, inside - self._where(going, inside), by_loop)
                    self._values[counter.index] = indices
                    bounds = tuple(map(sum, zip(indices, steps, strict=True))), stops, steps
                if not inside:
                    return carried
                self._budget -= _STATEMENT_COST
                self._set(loop.carried, carried)
                yields = self.run(loop.body, inside)
                pairs = zip(yields, carried, strict=True)
                carried = yields if inside == here else [self._merged(inside, new, old) for new, old in pairs]
                until = self._value(loop.until or ir.FALSE)
                if until is None:
                    break
                inside = self._leave(inside, self._where(until, inside), loop.ways)
        return None

    def _leave(self, inside: Threads, leaving: Threads, ways: tuple[ir.Way, ...]) -> Threads:
        if not leaving:
            return inside
        self._parted.append((leaving, ways))
        return inside - leaving

    def _meet(self, meeting: ir.Meeting, here: Threads) -> None:
        if len(here) == self._count:
            return
        self._budget -= self._count // 8
        width = ir.WARP if meeting.scope == "warp" else self._count
        first_of = {thread // width: thread for thread in sorted(here, reverse=True)}
        missing = min((thread for thread in self.everyone - here if thread // width in first_of), default=None)
        if missing is None:
            return
        ways = next(ways for threads, ways in self._parted if missing in threads)
        if ways not in self.found:
            rank = self._kernel.thread_rank
            words = divergence(meeting, self._ids[first_of[missing // width]][:rank], self._ids[missing][:rank], ways)
            self.found[ways] = diagnose(Problem.BARRIER_DIVERGENCE, meeting.span, *words)


def _folded(apply: ir.Apply, row: Column) -> Any:
    dtype = apply.result.dtype
    if apply.op == "cast":
        result: Any = converted(ir.Const.of(apply.operands[0].dtype, row[0]), dtype).value
    else:
        result = fold_in_width(apply.op, row, apply.operands[-1].dtype)
    return bool(result) if dtype is DType.BOOL else result if dtype.is_float else dtype.wrap(result)
