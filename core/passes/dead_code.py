"""Removes what no effect depends on. Meetings count as effects, and so do loads, since they can fault."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import TypeVar

from lanewise.core import ir
from lanewise.core.graphs import reachable

T = TypeVar("T")

_TRACES = object()
"""The node that stands for every line of a trace."""


def without_dead_code(body: ir.Block, *, keep_traces: bool = True, keep_endless: bool = False) -> ir.Block:
    """`keep_endless` counts a loop with no counter as an effect, since never ending is a fault."""
    return _without_dead(body, _Needs(body, keep_traces, keep_endless).live(), ())


class _Needs:
    """A graph of what needs what. Its nodes are operands, arrays' names, and the ids of `If` and `Loop` statements.

    A meeting also needs the exits of each statement around it, so that no other statement keeps them.
    """

    def __init__(self, body: ir.Block, keep_traces: bool, keep_endless: bool) -> None:
        self._keep_traces, self._keep_endless = keep_traces, keep_endless
        self._needs: defaultdict[Hashable, list[Hashable]] = defaultdict(list)
        self._effects: list[Hashable] = []
        self._add(body, None)

    def live(self) -> set[Hashable]:
        return reachable(self._effects, self._needs.__getitem__)

    def _add(self, block: ir.Block, owner: int | None) -> None:
        for statement in block.statements:
            if isinstance(statement, ir.Pure):
                self._needs[statement.result] += ir.operands(statement)
            elif isinstance(statement, ir.If):
                self._add_branch(statement, owner)
            elif isinstance(statement, ir.Loop):
                self._add_loop(statement, owner)
            elif isinstance(statement, ir.Print) and statement.traces:
                self._effects += (_TRACES, owner, *ir.operands(statement)) if self._keep_traces else ()
            elif not isinstance(statement, ir.Allocate):
                array = statement.array if isinstance(statement, ir.Access) else None
                self._effects += (owner, array, *ir.operands(statement))
                if isinstance(statement, ir.Meeting):
                    self._effects.append(_exits_of(owner))

    def _add_branch(self, branch: ir.If, owner: int | None) -> None:
        self._needs[id(branch)] += (owner, branch.condition)
        self._needs[_exits_of(id(branch))].append(_exits_of(owner))
        for result, a, b in zip(branch.results, branch.then.yields, branch.otherwise.yields, strict=True):
            self._needs[result] += (id(branch), a, b)
        self._add(branch.then, id(branch))
        self._add(branch.otherwise, id(branch))

    def _add_loop(self, loop: ir.Loop, owner: int | None) -> None:
        self._needs[id(loop)] += (owner, loop.until)
        self._needs[_exits_of(id(loop))].append(_exits_of(owner))
        if counter := loop.counter:
            self._needs[id(loop)] += counter.bounds
        elif self._keep_endless:
            self._effects.append(id(loop))
        for result, var, first, following in zip(
            loop.results, loop.carried, loop.initial, loop.body.yields, strict=True
        ):
            self._needs[result] += (id(loop), var)
            self._needs[var] += (first, following)
        self._add(loop.body, id(loop))


def _exits_of(owner: int | None) -> Hashable:
    return "exits", owner


def _kept(items: Sequence[T], keep: Sequence[bool]) -> tuple[T, ...]:
    return tuple(item for item, kept in zip(items, keep, strict=True) if kept)


def _without_dead(block: ir.Block, live: set[Hashable], keep_yields: Sequence[bool]) -> ir.Block:
    statements: list[ir.Statement] = []
    for s in block.statements:
        match s:
            case ir.If() | ir.Loop() if id(s) not in live:
                pass
            case ir.If():
                keep = [result in live for result in s.results]
                then, otherwise = _without_dead(s.then, live, keep), _without_dead(s.otherwise, live, keep)
                exits = s.exits if _exits_of(id(s)) in live else ()
                statements.append(ir.If(_kept(s.results, keep), s.condition, then, otherwise, s.span, exits))
            case ir.Loop():
                keep = [var in live for var in s.carried]
                results, carried, initial = _kept(s.results, keep), _kept(s.carried, keep), _kept(s.initial, keep)
                body = _without_dead(s.body, live, keep)
                exits = s.exits if _exits_of(id(s)) in live else ()
                statements.append(ir.Loop(results, s.counter, carried, initial, body, s.until, s.span, exits))
            case ir.Allocate() if s.array.name not in live:
                pass
            case ir.Print(traces=True) if _TRACES not in live:
                pass
            case _ if not isinstance(s, ir.Pure) or s.result in live:
                statements.append(s)
    return ir.Block(tuple(statements), _kept(block.yields, keep_yields))
