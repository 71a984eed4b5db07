"""Turns an element that a loop updates again and again, as in `c[i] += ...`, into a variable that it carries."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import NamedTuple

from msgspec import structs

from lanewise.core import ir
from lanewise.core.dtypes import DType
from lanewise.core.ir import FALSE, Const, Operand
from lanewise.core.lift import form
from lanewise.core.lift.builder import Builder, Variables
from lanewise.core.lift.dependences import accesses_by_array
from lanewise.core.lift.form import Carried, Effect, Mask, Repeat, Step


class Promoted(NamedTuple):
    """A loop, with the steps that go around it. Its `late` loads give initial values, but are masked by its results."""

    before: list[Step]
    loop: Repeat
    after: list[Step]
    late: list[Effect]


class _Element(NamedTuple):
    """The only accesses to one element in a loop. `reads` and `writes` are their masks within the loop."""

    load: ir.Load | None
    store: ir.Store
    reads: Mask
    writes: Mask


def with_elements_carried(loop: Repeat, variables: Variables, *, occasional: bool) -> Promoted:
    """An `occasional` element is one that only some iterations touch. It must stay untouched if none does."""
    stores = any(isinstance(step, Effect) and isinstance(step.statement, ir.Store) for step in loop.body)
    if loop.count is None or not stores or any(map(form.is_barrier, form.walk(loop.body))):
        return Promoted([], loop, [], [])
    build, count, span = Builder.within(loop, variables), loop.count, loop.span
    after: list[Step] = []
    late: list[Effect] = []
    flags: dict[Mask, Carried] = {}
    carried, moved = list(loop.carried), set[int]()

    def is_steady(conditions: Mask) -> bool:
        return all(map(build.is_outermost, conditions))

    def ever(conditions: Mask) -> Mask:
        """The lanes in which some iteration meets the conditions. Unless they are steady, it is known only after."""
        if is_steady(conditions):
            operands = (count, Const.of(count.dtype, 0))
            entered = build.pure("entered", DType.BOOL, lambda var: ir.Apply(var, "gt", operands, span))
            return (*loop.mask, entered, *conditions)
        if conditions not in flags:
            current, result = build.local(DType.BOOL), variables.fresh(DType.BOOL)
            following = build.apply("or", span, build.conjunction(conditions, span), current)
            flags[conditions] = Carried(current, FALSE, following, result)
        return (*loop.mask, flags[conditions].result)

    for load, store, reads, writes in list(_elements(loop, build)):
        if not (occasional or (load and is_steady(writes))):
            continue
        dtype, following = store.value.dtype, store.value
        current, last = load.result if load else build.local(dtype), variables.fresh(dtype)
        variables.name(current, store.array)
        first: Operand = Const.of(dtype, 0)
        if load:
            first = variables.fresh(dtype)
            fetch = Effect(structs.replace(load, result=first), ever(reads))
            (build.scopes[0] if is_steady(reads) else late).append(fetch)
        if not is_steady(writes):
            following = build.apply("select", span, build.conjunction(writes, span), following, current)
        after.append(Effect(structs.replace(store, value=last), ever(writes)))
        carried.append(Carried(current, first, following, last))
        moved.update((id(load), id(store)))
    before, body = build.scopes
    kept = tuple(step for step in body if not (isinstance(step, Effect) and id(step.statement) in moved))
    return Promoted(before, replace(loop, carried=(*flags.values(), *carried), body=kept), after, late)


def _elements(loop: Repeat, build: Builder) -> Iterator[_Element]:
    own = set(map(id, loop.body))
    allocated = {step.array.name for step in loop.body if isinstance(step, ir.Allocate)}
    for array, effects in accesses_by_array(loop.body).items():
        by_index = defaultdict(list)
        for effect in effects:
            assert isinstance(effect.statement, ir.Access)
            by_index[effect.statement.index].append(effect)
        if array in allocated or not _are_apart(by_index):
            continue
        for index, accesses in by_index.items():
            if not (own.issuperset(map(id, accesses)) and all(map(build.is_outermost, index))):
                continue
            masks = [form.conditions_within(loop, effect) for effect in accesses]
            match [effect.statement for effect in accesses]:
                case [ir.Store() as store]:
                    yield _Element(None, store, (), masks[0])
                case [ir.Load() as load, ir.Store() as store] if {*masks[0]} <= {*masks[1]}:
                    yield _Element(load, store, *masks)


def _are_apart(indices: Collection[tuple[Operand, ...]]) -> bool:
    """Whether the dimensions on which all are constants tell them apart."""
    fixed = [each for each in zip(*indices, strict=True) if all(isinstance(x, Const) for x in each)]
    places = {tuple(x.value for x in place if isinstance(x, Const)) for place in zip(*fixed, strict=True)}
    return len(indices) == max(len(places), 1)


def with_late_loads(steps: list[Step], late: list[Effect]) -> list[Step] | None:
    """Places each load right after the flag that masks it, or gives None if its value is needed before that."""
    waiting = defaultdict(list)
    for load in late:
        waiting[load.mask[-1]].append(load)
    missing = {var for load in late for var in form.defines(load)}
    placed: list[Step] = []
    for step in steps:
        if not missing.isdisjoint(x for inner in form.walk((step,)) for x in form.reads(inner)):
            return None
        loads = [load for var in form.defines(step) for load in waiting.pop(var, ())]
        placed += [step, *loads]
        missing.difference_update(var for load in loads for var in form.defines(load))
    return placed
