"""Loop kinds: a counted loop whose iterations are independent, but for reductions, becomes a `Sweep`."""

from collections import Counter, defaultdict
from dataclasses import replace

from msgspec import structs

from lanewise.core import ir
from lanewise.core.dtypes import DType
from lanewise.core.ir import Const, Operand
from lanewise.core.lift import form
from lanewise.core.lift.affine import AffineForms
from lanewise.core.lift.builder import Variables
from lanewise.core.lift.extremes import with_extremes
from lanewise.core.lift.form import Body, Carried, Effect, Meet, Reduction, Repeat, Step, Sweep
from lanewise.core.ops import OPS


def lift_loops(kernel: ir.Kernel, body: Body, variables: Variables, *, exact: bool) -> Body:
    """A new sweep's body starts with the definition of its `live`, which stays in its masks. Its axis is unset."""
    return _LoopLifter(kernel, body, variables, exact).lift(body)


class _LoopLifter:
    def __init__(self, kernel: ir.Kernel, body: Body, variables: Variables, exact: bool) -> None:
        self._in_memory = {array.name for array in (*kernel.tensors, *kernel.shared)}
        self._variables = variables
        self._exact = exact
        self._affine = AffineForms(form.definitions(body))
        self._used = {x for step in form.walk(body) for x in form.reads(step)}

    def lift(self, body: Body) -> Body:
        steps: list[Step] = []
        for step in body:
            if not isinstance(step, Repeat):
                steps.append(step)
                continue
            before, loop, after = self._with_elements_carried(replace(step, body=self.lift(step.body)))
            steps += [*before, *(self._as_sweep(loop) or [loop]), *after]
        return tuple(steps)

    def _with_elements_carried(self, loop: Repeat) -> tuple[list[Step], Repeat, list[Step]]:
        """Turns `c[i] += ...` into a carried value, loaded before the loop and stored after it."""
        meetings = (step.statement for step in form.walk(loop.body) if isinstance(step, Meet))
        if loop.count is None or any(isinstance(meeting, ir.Barrier) for meeting in meetings):
            return [], loop, []
        inside, entered = form.definitions((loop,)), self._variables.fresh(DType.BOOL)
        before: list[Step] = [ir.Apply(entered, "gt", (loop.count, Const.of(loop.count.dtype, 0)), loop.span)]
        after: list[Step] = []
        carried, moved = list(loop.carried), set()
        unconditional = {id(step) for step in loop.body if isinstance(step, Effect) and step.mask[-1] == loop.live}
        for accesses in _accesses_by_array(loop.body).values():
            match [effect.statement if id(effect) in unconditional else None for effect in accesses]:
                case [ir.Load() as load, ir.Store() as store] if load.index == store.index:
                    if load.array in self._in_memory and not any(x in inside for x in load.index):
                        first, last = (self._variables.fresh(load.result.dtype) for _ in range(2))
                        before.append(Effect(structs.replace(load, result=first), (*loop.mask, entered)))
                        after.append(Effect(structs.replace(store, value=last), (*loop.mask, entered)))
                        carried.append(Carried(load.result, first, store.value, last))
                        moved |= set(map(id, accesses))
        body = tuple(step for step in loop.body if id(step) not in moved)
        return before, replace(loop, carried=tuple(carried), body=body), after

    def _as_sweep(self, loop: Repeat) -> list[Step] | None:
        count = loop.count
        if count is None or loop.until is not None or not self._effects_commute(loop):
            return None
        loop = with_extremes(loop, self._variables, exact=self._exact)
        users: dict[Operand, list[Step]] = defaultdict(list)
        for step in form.walk(loop.body):
            for operand in form.reads(step):
                users[operand].append(step)
        order = {id(step): place for place, step in enumerate(loop.body)}
        handed_on = Counter(carried.next for carried in loop.carried)

        rewritten: dict[int, ir.Apply | None] = {}
        reductions, after = [], []
        for carried in loop.carried:
            chain = _chain(carried, users, order, handed_on)
            op = self._accumulating_op(carried, chain) if chain else None
            if chain is None or op is None or any(id(link) in rewritten for link in chain):
                return None
            term = _without_accumulator(carried, chain, op, rewritten)
            reductions.append(Reduction(self._variables.fresh(term.dtype), op, term))
            after.append(ir.Apply(carried.result, op, (carried.initial, reductions[-1].result), loop.span))

        live = ir.Apply(loop.live, "lt", (loop.index, count), loop.span)
        body = (live, *filter(None, (rewritten.get(id(step), step) for step in loop.body)))
        return [Sweep(-1, loop.index, count, loop.mask, body, tuple(reductions), loop.span), *after]

    def _accumulating_op(self, carried: Carried, chain: list[ir.Apply]) -> str | None:
        """The one reorderable operation that the chain applies to the running value, if it does nothing else."""
        running = {carried.current, *(link.result for link in chain)}
        ops = set()
        for link in chain:
            match link.op, [operand in running for operand in link.operands]:
                case "select", [False, True, True]:
                    pass
                case "sub", [True, False]:
                    ops.add("add")
                case op, [True, False] | [False, True]:
                    ops.add(op)
                case _:
                    return None
        op = ops.pop() if len(ops) == 1 else ""
        return op if op and OPS[op].reorders(carried.current.dtype, exact=self._exact) else None

    def _effects_commute(self, loop: Repeat) -> bool:
        for step in form.walk(loop.body):
            if isinstance(step, ir.Allocate | Meet) or (
                isinstance(step, Effect) and isinstance(step.statement, ir.Print)
            ):
                return False
        inside = form.definitions(loop.body).keys() | {carried.current for carried in loop.carried}
        for array, effects in _accesses_by_array(loop.body).items():
            accesses = [effect.statement for effect in effects if isinstance(effect.statement, ir.Access)]
            atomics = [access for access in accesses if isinstance(access, ir.Atomic)]
            if atomics:
                ops = {atomic.op for atomic in atomics}
                if len(atomics) < len(accesses) or len(ops) > 1 or ops - OPS.keys():
                    return False
                if any(atomic.result in self._used for atomic in atomics):
                    return False
            elif any(isinstance(access, ir.Store) for access in accesses):
                dimensions = zip(*(access.index for access in accesses), strict=True)
                if array not in self._in_memory or not any(
                    self._affine.separates(x, loop.index, inside) for x in dimensions
                ):
                    return False
        return True


def _accesses_by_array(body: Body) -> dict[str, list[Effect]]:
    accesses = defaultdict(list)
    for effect in form.effects(body):
        if isinstance(effect.statement, ir.Access):
            accesses[effect.statement.array].append(effect)
    return accesses


def _chain(
    carried: Carried, users: dict[Operand, list[Step]], order: dict[int, int], handed_on: Counter[Operand]
) -> list[ir.Apply] | None:
    """The steps that depend on a carried value, if they are all operations of the body itself that only it sees."""
    links: dict[int, ir.Apply] = {}
    pending = [carried.current]
    while pending:
        value = pending.pop()
        if handed_on[value] > (value == carried.next):
            return None
        for user in users[value]:
            if not isinstance(user, ir.Apply) or id(user) not in order:
                return None
            if id(user) not in links:
                links[id(user)] = user
                pending.append(user.result)
    chain = sorted(links.values(), key=lambda link: order[id(link)])
    return chain if any(link.result == carried.next for link in chain) else None


def _without_accumulator(
    carried: Carried, chain: list[ir.Apply], op: str, rewritten: dict[int, ir.Apply | None]
) -> Operand:
    """Rewrites the chain as if the running value were the identity, which leaves what one iteration contributes."""
    dtype = carried.current.dtype
    identity = Const.of(dtype, OPS[op].identity_of(dtype))
    parts: dict[Operand, Operand] = {carried.current: identity}
    for link in chain:
        operands = tuple(parts.get(operand, operand) for operand in link.operands)
        if link.op == op and identity in operands:
            parts[link.result], rewritten[id(link)] = operands[operands[0] == identity], None
        else:
            rewritten[id(link)] = structs.replace(link, operands=operands)
    return parts.get(carried.next, carried.next)
