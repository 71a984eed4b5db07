"""Lets one core run many threads in step, by putting the loop over them inside the statements that they share.

A joint statement is one that the threads go through together: a barrier, a branch or loop around one, or a loop that is
the same for them all. Each run of other statements becomes a loop over the threads, which LLVM can vectorise.

A value that a later run needs is computed again there if that is cheap, which keeps offsets plain. Otherwise it waits
in an array with an element for each thread. Either way that run defines it anew, so it may have several definitions.
"""

from collections.abc import Callable, Iterable

from msgspec.structs import replace

from lanewise.backends.mlir.jamming import in_groups, is_one_group, is_small
from lanewise.backends.mlir.rewriting import ONE, ZERO, Values, may_leave, with_bodies
from lanewise.backends.simt import code
from lanewise.backends.simt.code import Body, Memory, Statement
from lanewise.backends.simt.numbers import I32
from lanewise.core.dtypes import DType
from lanewise.core.ir import Const, Var

_LONGEST_RECIPE = 24


class Spreader:
    """`lane` numbers the threads, of which there are at most `width`. `across` makes the loop over them."""

    def __init__(self, values: Values, lane: Var, width: int, across: Callable[[Body], code.Loop]) -> None:
        self._values, self._lane, self._width, self._across = values, lane, width, across
        self._assigned: set[Var] = set()
        self._varying: set[object] = {lane}
        self._recipes: dict[object, code.Definition] = {}
        self._lengths: dict[object, int] = {lane: 0}
        self._homes: dict[Var, Body] = {}
        self._arrays: dict[Var, Memory] = {}
        self._made: set[Memory] = set()
        self._widened: dict[Memory, Memory] = {}

    def spread(self, body: Body) -> Body:
        self._assigned = set(code.assigned(body))
        return self._block(body)

    def has_made(self, array: Memory) -> bool:
        """Whether it only carries a value from run to run."""
        return array in self._made

    def _block(self, body: Body) -> Body:
        done: Body = []
        run: Body = []
        for statement in body:
            if self._is_joint(statement):
                done += [*self._run(run), *self._joint(statement)]
                run = []
            elif isinstance(statement, code.Allocate):
                self._widened[statement.memory] = replace(statement.memory, size=statement.memory.size * self._width)
            elif self._is_pure(statement) and self._is_uniform(statement):
                done.append(statement)
            else:
                run.append(statement)
                if isinstance(statement, code.Definition):
                    self._varying.add(statement.result)
                    self._note_recipe(statement)
        return [*done, *self._run(run)]

    def _is_joint(self, statement: Statement) -> bool:
        if may_leave([statement]) or any(isinstance(each, code.Barrier) for each in code.walk([statement])):
            return True
        if not (code.nested(statement) and self._is_uniform(statement)):
            return False
        if isinstance(statement, code.Loop):
            return statement.count is not None and not (may_leave(statement.body) or is_one_group(statement))
        return any(isinstance(each, code.Loop) for each in code.walk([statement]))

    def _is_uniform(self, statement: Statement) -> bool:
        return self._varying.isdisjoint(code.inputs(statement))

    def _is_pure(self, statement: Statement) -> bool:
        """Whether it gives the same whenever it is run."""
        if isinstance(statement, code.Read):
            return statement.memory.exclusive and not statement.memory.written
        return isinstance(statement, code.Let | code.Call | code.Variable) and statement.result not in self._assigned

    def _note_recipe(self, definition: code.Definition) -> None:
        varying = [x for x in code.inputs(definition) if x in self._varying]
        length = 1 + sum(self._lengths.get(x, _LONGEST_RECIPE) for x in varying)
        is_cheap = isinstance(definition, code.Let | code.Variable) and not definition.result.dtype.is_float
        if is_cheap and self._is_pure(definition) and length <= _LONGEST_RECIPE:
            self._recipes[definition.result], self._lengths[definition.result] = definition, length

    def _joint(self, statement: Statement) -> Body:
        """Thread code brings all threads to each barrier, so the first can decide the way for all."""
        if isinstance(statement, code.Barrier):
            return []
        before: Body = []
        if isinstance(statement, code.Loop) and is_small(statement):
            before, groups, rest = in_groups(self._values, statement)
            return [*before, *(with_bodies(each, self._block) for each in (groups, rest))]
        for value in code.inputs(statement):
            if isinstance(value, Var) and value in self._varying:
                before.append(code.Variable(self._lane, ZERO))
                self._fetch([value], before, {self._lane})
                before.append(code.Variable(first := self._values.fresh(value.dtype), value))
                statement = replace(statement, **{"condition" if isinstance(statement, code.If) else "count": first})
        return [*before, with_bodies(statement, self._block)]

    def _run(self, statements: Body) -> Body:
        if not statements:
            return []
        own = [each.result for each in statements if isinstance(each, code.Definition)]
        changed = dict.fromkeys(code.assigned(statements))
        body: Body = []
        self._fetch([*code.uses(statements), *changed], body, {self._lane, *own})
        body += self._with_wide_arrays(statements)
        for variable in changed:
            if variable in self._homes:
                self._keep(variable, body)
        self._homes |= dict.fromkeys(own, body)
        return [self._across(body)]

    def _fetch(self, wanted: Iterable[object], body: Body, present: set[Var]) -> None:
        for value in wanted:
            if not isinstance(value, Var) or value not in self._varying or value in present:
                continue
            present.add(value)
            if recipe := self._recipes.get(value):
                self._fetch(code.inputs(recipe), body, present)
                body.append(recipe)
                continue
            array = self._array(value)
            body.append(code.Read(kept := self._values.fresh(array.dtype), array, self._lane))
            if value.dtype is DType.BOOL:
                kept = self._values.let(body, "ne", kept, ZERO, to=DType.BOOL)
            body.append(code.Variable(value, kept))

    def _array(self, value: Var) -> Memory:
        if value not in self._arrays:
            dtype = I32 if value.dtype is DType.BOOL else value.dtype  # LLVM vectorises no access to single bits
            self._arrays[value] = Memory(f"{self._values.names.get(value.id, 'kept')}s", dtype, "private", self._width)
            self._made.add(self._arrays[value])
            self._keep(value, self._homes[value])
        return self._arrays[value]

    def _keep(self, value: Var, body: Body) -> None:
        kept = self._values.let(body, "select", value, ONE, ZERO) if value.dtype is DType.BOOL else value
        body.append(code.Write(self._arrays[value], self._lane, kept))

    def _with_wide_arrays(self, body: Body) -> Body:
        """The threads' private arrays are interleaved, so that neighbours touch neighbouring elements."""
        done: Body = []
        for statement in body:
            if isinstance(statement, code.Read | code.Write) and statement.memory in self._widened:
                row = self._values.let(done, "mul_within", statement.offset, Const.of(I32, self._width))
                offset = self._values.let(done, "add_within", row, self._lane)
                statement = replace(statement, memory=self._widened[statement.memory], offset=offset)
            done.append(with_bodies(statement, self._with_wide_arrays))
        return done
