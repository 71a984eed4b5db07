"""Builds thread code. Each operation is simplified, made once in its scope, and put in terms that the target has."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import reduce
from itertools import count
from typing import Any, Literal

from lanewise.backends.simt import code
from lanewise.backends.simt.code import Body, Function, Statement
from lanewise.backends.simt.target import Signature, Target
from lanewise.core.dtypes import DType
from lanewise.core.ir import FALSE, TRUE, Const, Operand, Var
from lanewise.core.ops import OPS, Composer
from lanewise.core.passes.rules import simplified

Routine = Callable[..., Operand]
"""Takes a builder and operands, and builds the code that gives the result."""


class Library:
    """What the builders of one module share. `routines` stand in for operations that the target lacks."""

    def __init__(self, target: Target, routines: Mapping[Signature, Routine]) -> None:
        self.target = target
        self.routines = routines
        self.functions: dict[Hashable, Function] = {}
        self.names: dict[int, str] = {}
        self.ids: Iterator[int] = count()


class Builder:
    """A variable stands for whatever it holds when it is used, so take a `snapshot` to keep a value for later."""

    def __init__(self, library: Library) -> None:
        self.library, self.target = library, library.target
        self.body: Body = []
        self._scopes = [self.body]
        self._prologue = 0
        self._made: dict[Hashable, Operand] = {}
        self._true: dict[Operand, None] = {TRUE: None}
        self._variables: set[Operand] = set()

    def __call__(self, op: str, *given: Operand | float, to: DType | None = None) -> Operand:
        """A plain number takes the dtype of the last operand that has one. `to` is what a conversion gives."""
        values = given[op == "select" :]
        dtype = next((x.dtype for x in reversed(values) if isinstance(x, Var | Const)), to)
        assert dtype is not None, f"no operand of {op} has a dtype"
        operands = tuple(x if isinstance(x, Var | Const) else Const.of(dtype, x) for x in given)
        row = OPS.get(op.removesuffix("_within"))
        result = to or (row.result_of(dtype) if row else dtype)
        if row and (simpler := simplified(row.id, operands, result, lambda _: None, self._part)):
            return simpler
        if known := self._made.get((op, operands, result)):
            return known
        if (op, dtype, result) in self.target.operations:
            key, first = (op, operands, result), operands[0]
            if all(isinstance(x, Const) for x in operands):
                # A compiler that folded this might refuse an overflow or a NaN, or round it otherwise.
                operands = (self.define(first.dtype, lambda var: code.Variable(var, first)), *operands[1:])
            return self._pure(key, operands, result, lambda var: code.Let(var, op, operands))
        if routine := self.library.routines.get((op, dtype, result)):
            return routine(self, *operands)
        assert row and row.composition, f"the target has no way to compute {op} from {dtype} to {result}"
        composer = Composer[Operand](dtype, lambda part, _, parts: self._part(part, parts), Const.of)
        composed: Operand = row.composition(composer, *operands)
        return composed

    def _part(self, op: str, operands: Iterable[Operand]) -> Operand:
        return self(op, *operands)

    def call(self, routine: Routine, *operands: Operand) -> Operand:
        """Makes the routine a function of the module, named after it, in place of repeating its code here."""
        key = (routine, *(x.dtype for x in operands))
        if key not in self.library.functions:
            inner = Builder(self.library)
            parameters = tuple(inner.fresh(x.dtype, name) for x, name in zip(operands, "xyzw", strict=False))
            result = routine(inner, *parameters)
            name = f"{routine.__name__.strip('_')}_{operands[-1].dtype}"
            self.library.functions[key] = Function(name, parameters, inner.body, result)
        function = self.library.functions[key]
        dtype = function.result.dtype
        return self._pure((function, operands), operands, dtype, lambda var: code.Call(var, function, operands))

    def know(self, op: str, *operands: Operand, gives: Operand) -> None:
        """Says what an operation would give, for the rest of this scope."""
        self._made[op, operands, gives.dtype] = gives

    def _pure(
        self, key: Hashable, operands: Iterable[Operand], dtype: DType, make: Callable[[Var], Statement]
    ) -> Operand:
        if (result := self._made.get(key)) is None:
            result = self.define(dtype, make)
            if self._variables.isdisjoint(operands):
                self._made[key] = result
        return result

    def all_of(self, conditions: Iterable[Operand]) -> Operand:
        """It is `TRUE` if it is known to hold here."""
        doubtful = [each for each in conditions if each not in self._true]
        whole = reduce(lambda a, b: self("and", a, b), doubtful or [TRUE])
        return TRUE if whole in self._true else whole

    def any_of(self, conditions: Iterable[Operand]) -> Operand:
        return reduce(lambda a, b: self("or", a, b), [FALSE, *conditions])

    def fresh(self, dtype: DType, name: str | None = None) -> Var:
        var = Var(next(self.library.ids), dtype)
        self.name(var, name)
        return var

    def name(self, value: Operand, name: str | None) -> None:
        if name and isinstance(value, Var):
            self.library.names.setdefault(value.id, name)

    def define(self, dtype: DType, make: Callable[[Var], Statement]) -> Var:
        self.emit(make(result := self.fresh(dtype)))
        return result

    def emit(self, statement: Statement) -> None:
        self._scopes[-1].append(statement)

    def variable(self, initial: Operand, name: str | None = None, *, outermost: bool = False) -> Var:
        """An `outermost` one is declared before everything else, so it must start as a constant."""
        var = self.fresh(initial.dtype, name)
        self._variables.add(var)
        if outermost:
            self.body.insert(self._prologue, code.Variable(var, initial))
            self._prologue += 1
        else:
            self.emit(code.Variable(var, initial))
        return var

    def snapshot(self, value: Operand) -> Operand:
        return self.define(value.dtype, lambda var: code.Variable(var, value)) if value in self._variables else value

    def assign(self, variable: Var, value: Operand | float) -> None:
        if value != variable:
            self.emit(
                code.Assign(variable, value if isinstance(value, Var | Const) else Const.of(variable.dtype, value))
            )

    def only_if(self, condition: Operand, dtype: DType, compute: Callable[[], Operand]) -> Operand:
        """What `compute` gives where the condition holds, and zero elsewhere."""
        if condition in self._true:
            return compute()
        result = self.variable(Const.of(dtype, 0))
        with self.when(condition):
            self.assign(result, compute())
        return self.settled(result)

    def settled(self, variable: Var) -> Var:
        """Says that a variable has its last value."""
        self._variables.remove(variable)
        return variable

    @contextmanager
    def when(self, *conditions: Operand) -> Iterator[None]:
        """The code inside runs where all the conditions hold."""
        if (condition := self.all_of(conditions)) == TRUE:
            yield
            return
        self.emit(branch := code.If(condition, [], []))
        with self._inside(branch.then, [each for each in (*conditions, condition) if each not in self._variables]):
            yield

    @contextmanager
    def otherwise(self) -> Iterator[None]:
        """It comes straight after a `when` whose condition is not known to hold."""
        branch = self._scopes[-1][-1]
        assert isinstance(branch, code.If)
        with self._inside(branch.otherwise):
            yield

    @contextmanager
    def forever(self, *, unroll: int = 0) -> Iterator[None]:
        self.emit(loop := code.Loop([], unroll=unroll))
        with self._inside(loop.body):
            yield

    @contextmanager
    def counting(self, count: Operand | int, name: str | None = None, *, unroll: int = 0) -> Iterator[Operand]:
        """A loop that gives its index, from 0. The count is read once."""
        stop = Const.of(DType.INT32, count) if isinstance(count, int) else self.snapshot(count)
        if stop.dtype.bits == 32:
            self.emit(loop := code.Loop([], index := self.fresh(stop.dtype, name), stop, unroll))
            with self._inside(loop.body):
                yield index
            return
        counter = self.variable(Const.of(stop.dtype, 0), name)
        with self.forever():
            self.leave_if(self("ge", counter, stop))
            yield counter
            self.assign(counter, self("add", counter, 1))

    def leave_if(self, condition: Operand, what: Literal["loop", "kernel"] = "loop") -> None:
        with self.when(condition):
            self.emit(code.Leave(what))

    @contextmanager
    def _inside(self, body: Body, known: Iterable[Operand] = ()) -> Iterator[None]:
        made, true = len(self._made), len(self._true)
        self._scopes.append(body)
        self._true.update(dict.fromkeys(known))
        yield
        self._scopes.pop()
        forget_since(self._made, made)
        forget_since(self._true, true)


def forget_since(remembered: dict[Any, Any], size: int) -> None:
    """Drops the entries that were added once it had this size."""
    while len(remembered) > size:
        remembered.popitem()
