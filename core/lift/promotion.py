"""Shared arrays that only hand a block's values from one axis to another, and so need no memory.

After `tile[y, x] = value` and a barrier, `tile[y, k]` is that value with `k` for its axis `x`.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from lanewise.core import ir
from lanewise.core.ir import Const, Operand
from lanewise.core.lift import form
from lanewise.core.lift.form import THREADS, Body, Effect, Meet, Program, Repeat, Step, Sweep


def promotable(program: Program) -> dict[str, dict[int, int]]:
    """Each such array, with the axes that index it and their lengths. A tile must hold these whole."""
    definitions, threads = form.definitions(program.body), form.thread_lengths(program.kernel)
    accesses: dict[str, list[tuple[Effect, ir.Access, tuple[Step, ...]]]] = defaultdict(list)
    for effect, loops in _effects_in(program.body, ()):
        if isinstance(effect.statement, ir.Access):
            accesses[effect.statement.array].append((effect, effect.statement, loops))

    def whole_axis(position: Operand) -> tuple[int, int]:
        """The axis of which this is the coordinate, and its length; or else a length of 0."""
        match definitions.get(position) if isinstance(position, ir.Var) else None:
            case ir.Position(query="local_id", axis=axis):
                return axis, threads[axis]
            case Sweep(axis=axis, index=index, count=Const(value=count)) if index == position:
                return axis, int(count)
        return -1, 0

    def covers(access: ir.Access, shape: tuple[int, ...]) -> bool:
        return tuple(dict(map(whole_axis, access.index)).values()) == shape

    promoted = {}
    for array in program.kernel.shared:
        match accesses[array.name]:
            case [(first, ir.Store() as store, around), *loads] if all(x.bit_count() == 1 for x in array.fixed_shape):
                spanned = program.axes(*store.index)
                fills = (
                    covers(store, array.fixed_shape) and spanned <= THREADS and not program.axes(*first.mask) & THREADS
                )
                follows = all(
                    isinstance(load, ir.Load)
                    and covers(load, array.fixed_shape)
                    and set(first.mask) <= set(effect.mask)
                    and all(a is b for a, b in zip(around, loops, strict=False))
                    and len(around) <= len(loops)
                    for effect, load, loops in loads
                )
                if fills and follows and program.axes(store.value) <= spanned | form.BLOCKS:
                    indices = (x for _, access, _ in accesses[array.name] for x in access.index)
                    promoted[array.name] = dict(map(whole_axis, indices))
    return promoted


def without_barriers(program: Program) -> Program | None:
    """For a program whose shared arrays are all promoted. None if a barrier may order a write to a tensor, or fault."""
    tensors = {tensor.name for tensor in program.kernel.tensors}
    last = max(
        (place for place, step in enumerate(program.body) if any(map(form.is_barrier, form.walk((step,))))), default=0
    )
    written = {write.array for write in form.writes(program.body)} & tensors
    if any(access.array in written for access in form.accesses(program.body[: last + 1])):
        return None
    if any(isinstance(step, Meet) and step.ways for step in form.walk(program.body)):
        return None

    def stripped(body: Body) -> Body:
        steps = (step for step in body if not form.is_barrier(step))
        return tuple(replace(x, body=stripped(x.body)) if isinstance(x, Repeat) else x for x in steps)

    return replace(program, body=stripped(program.body))


def _effects_in(body: Body, loops: tuple[Step, ...]) -> Iterator[tuple[Effect, tuple[Step, ...]]]:
    """Each effect in program order, with the loops around it."""
    for step in body:
        if isinstance(step, Effect):
            yield step, loops
        elif isinstance(step, Sweep | Repeat):
            yield from _effects_in(step.body, (*loops, step))
