"""Builds IR statement by statement, folding constants and keeping conditions simple."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain

from msgspec import Struct

from lanewise.core import ir
from lanewise.core.dtypes import DType
from lanewise.core.folding import converted, fold_typed
from lanewise.core.ir import FALSE, TRUE, Operand, Var
from lanewise.core.ops import OPS
from lanewise.core.passes.rules import DE_MORGAN, SIMPLIFYING, Rules
from lanewise.core.source import Span

_LOGIC = ("not", "and", "or")
_NEGATION_DEPTH = 6
"""How far a negation is pushed into `and` and `or`. Bounds are proved from the comparisons that this uncovers."""


Pair = tuple[Operand | None, Operand | None]
"""What each arm of a branch gives. None stands for a value that nothing will read."""


class Scope(Struct):
    """A block under construction. The ids of the variables that it defines are from `first_id` up."""

    first_id: int
    holds_arrays: bool
    statements: list[ir.Statement] = []
    arrays: set[str] = set()

    @property
    def is_pure(self) -> bool:
        return all(isinstance(statement, ir.Pure) or _only_traces(statement) for statement in self.statements)

    def take_traces(self) -> "Scope":
        """Moves a pure scope's traces to one of their own."""
        traces: list[ir.Statement] = [s for s in self.statements if not isinstance(s, ir.Pure)]
        self.statements = [s for s in self.statements if isinstance(s, ir.Pure)]
        return Scope(self.first_id, False, traces)

    def block(self, yields: Sequence[Operand] = ()) -> ir.Block:
        return ir.Block(tuple(self.statements), tuple(yields))


def _only_traces(statement: ir.Statement) -> bool:
    if isinstance(statement, ir.If):
        return all(map(_only_traces, chain(statement.then.statements, statement.otherwise.statements)))
    return isinstance(statement, ir.Print) and statement.traces


def zero(dtype: DType) -> ir.Const:
    return ir.Const.of(dtype, 0)


class Builder:
    def __init__(self) -> None:
        self.names: dict[int, str] = {}
        self.definitions: dict[Operand, ir.Pure] = {}
        self.writes: Counter[str] = Counter()
        self.barriers = 0
        self.positive: set[Operand] = set()
        """Values that are known to be above zero, although their definitions do not show it."""
        self._next_id = 0
        self._scopes = [Scope(0, holds_arrays=True)]
        # Positions and extents are asked once, at the top, so that every use is the very same variable.
        self._queries: dict[tuple[bool, str, int], ir.Position | ir.Extent] = {}

    @property
    def depth(self) -> int:
        return len(self._scopes) - 1

    def finish(self) -> ir.Block:
        queries = (self._queries[key] for key in sorted(self._queries))
        return ir.Block((*queries, *self._scopes[0].statements))

    # Scopes

    @property
    def scope(self) -> Scope:
        return self._scopes[-1]

    def is_inside(self, scope: Scope) -> bool:
        return any(each is scope for each in self._scopes)

    def new_scope(self, *, holds_arrays: bool = False) -> Scope:
        return Scope(self._next_id, holds_arrays)

    @contextmanager
    def inside(self, scope: Scope | None = None) -> Iterator[Scope]:
        self._scopes.append(scope or self.new_scope())
        try:
            yield self._scopes[-1]
        finally:
            self._scopes.pop()

    def splice(self, scope: Scope) -> None:
        self._scopes[-1].statements += scope.statements

    def is_outside(self, operand: Operand, scope: Scope) -> bool:
        if isinstance(operand, ir.Const) or operand.id < scope.first_id:
            return True
        return isinstance(self.definitions.get(operand), ir.Position | ir.Extent)

    # Statements

    def var(self, dtype: DType) -> Var:
        self._next_id += 1
        return Var(self._next_id - 1, dtype)

    def name(self, operand: Operand, name: str) -> None:
        if isinstance(operand, Var):
            self.names.setdefault(operand.id, name)

    def emit(self, statement: ir.Statement) -> None:
        if isinstance(statement, ir.Store | ir.Atomic):
            self.writes[statement.array] += 1
        self.barriers += isinstance(statement, ir.Barrier)
        self._scopes[-1].statements.append(statement)

    def allocate(self, array: ir.Array) -> None:
        """Outside any branch, since a variable may name the array after the branch has ended."""
        home = next(scope for scope in reversed(self._scopes) if scope.holds_arrays)
        home.statements.append(ir.Allocate(array, array.span))
        home.arrays.add(array.name)

    def position(self, query: ir.Query, axis: int, span: Span) -> Var:
        return self._ask((False, query, axis), ir.Position(self.var(DType.INT32), query, axis, span))

    def extent(self, array: ir.Array, dimension: int, span: Span) -> Operand:
        if isinstance(fixed := array.dimensions[dimension], int):
            return ir.Const.of(DType.INT32, fixed)
        return self._ask((True, array.name, dimension), ir.Extent(self.var(DType.INT32), array.name, dimension, span))

    def _ask(self, key: tuple[bool, str, int], query: ir.Position | ir.Extent) -> Var:
        query = self._queries.setdefault(key, query)
        self.definitions[query.result] = query
        return query.result

    def pure(self, op: str, operands: Sequence[Operand], dtype: DType, span: Span) -> Var:
        """Emits the operation as it stands."""
        statement = ir.Apply(self.var(dtype), op, tuple(operands), span)
        self.definitions[statement.result] = statement
        self._scopes[-1].statements.append(statement)
        return statement.result

    def apply(self, op: str, operands: Sequence[Operand], span: Span, depth: int = _NEGATION_DEPTH) -> Operand:
        """Only logic is simplified. Arithmetic stays as written, which is what passes are tested against."""
        constants = [operand for operand in operands if isinstance(operand, ir.Const)]
        if len(constants) == len(operands):
            return fold_typed(op, constants)
        dtype = OPS[op].result_of(operands[-1].dtype)
        is_logic = op == "select" or (op in _LOGIC and dtype is DType.BOOL)
        simpler = self._simplified(op, operands, dtype, span, depth) if is_logic else None
        return simpler or self.pure(op, operands, dtype, span)

    def cast(self, operand: Operand, dtype: DType, span: Span) -> Operand:
        if operand.dtype is dtype:
            return operand
        if isinstance(operand, ir.Const):
            return converted(operand, dtype)
        return self._simplified("cast", [operand], dtype, span, 0) or self.pure("cast", [operand], dtype, span)

    def _simplified(self, op: str, operands: Sequence[Operand], dtype: DType, span: Span, depth: int) -> Operand | None:
        def rewritten(rules: Rules, left: int) -> Operand | None:
            make = partial(self.apply, span=span, depth=left)
            return rules.rewritten(op, operands, dtype, self.definitions.get, make)

        return rewritten(SIMPLIFYING, depth) or (rewritten(DE_MORGAN, depth - 1) if depth else None)

    # Branches

    def branch(
        self,
        condition: Operand,
        then: Scope,
        otherwise: Scope,
        pairs: Sequence[Pair],
        span: Span,
        *,
        speculate: bool,
        exits: tuple[ir.Way, ...] = (),
    ) -> list[Operand]:
        """Emits the two arms, and merges each pair. With `speculate`, pure arms both run and there is no `If`."""
        if isinstance(condition, ir.Const):
            self.splice(then if condition.value else otherwise)
            return [self._complete(pair, then, flat=True)[not condition.value] for pair in pairs]
        pairs = [(TRUE if a == condition else a, FALSE if b == condition else b) for a, b in pairs]
        flat = speculate and then.is_pure and otherwise.is_pure
        if flat:
            # A trace still shows only the arm that the source runs.
            arms = then, otherwise
            then, otherwise = (arm.take_traces() for arm in arms)
            for arm in arms:
                self.splice(arm)
        completed = [self._complete(pair, then, flat=flat) for pair in pairs]
        inner = (pair for pair in completed if not flat and not all(self.is_outside(x, then) for x in pair))
        results = {pair: self.var(pair[0].dtype) for pair in dict.fromkeys(inner)}
        if then.statements or otherwise.statements:
            blocks = then.block([a for a, _ in results]), otherwise.block([b for _, b in results])
            self.emit(ir.If(tuple(results.values()), condition, *blocks, span, exits))
        merged: dict[tuple[Operand, Operand], Operand] = dict(results)
        for pair in completed:
            if pair not in merged:
                merged[pair] = self.apply("select", [condition, *pair], span)
        return [merged[pair] for pair in completed]

    def _complete(self, pair: Pair, then: Scope, *, flat: bool) -> tuple[Operand, Operand]:
        a, b = pair
        given = a or b
        assert given
        filler = given if flat or self.is_outside(given, then) else zero(given.dtype)
        return a or filler, b or filler
