"""The bounds checks of the accesses that this launch's proofs do not cover."""

from collections.abc import Callable, Iterator

from msgspec.structs import replace

from lanewise.backends.simt.lanes import Slot
from lanewise.backends.simt.walk import Walk
from lanewise.core import ir
from lanewise.core.ir import TRUE, Operand
from lanewise.core.launch.specialisation import Assumptions
from lanewise.core.lift import form
from lanewise.core.lift.form import Effect, Repeat, Sweep

_Accesses = list[tuple[Effect, ir.Access]]


def guarded(walk: Walk, effect: Effect, access: ir.Access) -> dict[Slot, Operand]:
    """Whether the index is in bounds, by its slots. Where it is not, and the mask holds, the fault has been noted."""
    frame, b = walk.frame, walk.frame.b
    array, doubtful = frame.arrays[access.array], _doubtful(effect, access, frame.assumptions)
    in_bounds = {slot: array.holds(walk.each(access.index, slot), doubtful) for slot in walk.slots(*access.index)}
    mask = walk.mask_of(effect)
    for slot in walk.slots(*access.index, *mask) if doubtful else ():
        strays = b("not", in_bounds[walk.narrowed(slot, *access.index)])
        failed = b.all_of([*walk.each(mask, slot), *walk.lanes.inside(slot), strays])
        walk.fault(access, failed, slot, walk.each(access.index, slot))
    return in_bounds


def _doubtful(effect: Effect, access: ir.Access, assumptions: Assumptions) -> list[int]:
    return [each for each in range(len(access.index)) if (effect.site, each) not in assumptions.proven_indices]


def written(walk: Walk, effect: Effect, operand: Operand, slot: Slot) -> Operand:
    """What a store or an atomic is given.

    A compiler moves a load to the guard that uses it. If the index is loaded too, it then waits for memory twice.
    """
    frame, b, value = walk.frame, walk.frame.b, walk.value(operand, slot)
    is_only_guarded = effect.site not in frame.assumptions.proven and b.all_of(walk.each(effect.mask, slot)) == TRUE
    can_pin = isinstance(value, ir.Var) and ("pin", value.dtype, value.dtype) in b.target.operations
    return b("pin", value) if is_only_guarded and can_pin else value


def steady_accesses(loop: Sweep | Repeat, assumptions: Assumptions) -> _Accesses:
    """A loop's guarded accesses, if it can fault in no other way, and changes none of the indices that are in doubt."""
    changing, found = _changing(loop), []
    for effect in form.effects(loop.body):
        if effect.site in assumptions.proven or isinstance(access := effect.statement, ir.Print):
            continue
        if isinstance(access, ir.Check):
            return []
        if any(access.index[each] in changing for each in _doubtful(effect, access, assumptions)):
            return []
        found.append((effect, access))
    return found


def _changing(loop: Sweep | Repeat) -> set[Operand]:
    return {var for step in form.walk((loop,)) for var in form.defines(step)}


def checking_once(walk: Walk, loop: Sweep | Repeat, lower: Callable[[], None]) -> None:
    """Lowers a loop with steady accesses twice: unguarded for a thread whose indices are in bounds, and as it is."""
    frame, b = walk.frame, walk.frame.b
    # The threads of a cooperative block may have to stay together. Copies within copies would grow with each level.
    if frame.program.kernel.cooperative or walk.is_rare or not (steady := steady_accesses(loop, frame.assumptions)):
        lower()
        return
    is_safe = b.all_of(dict.fromkeys(_safeties(walk, loop, steady)))
    with b.when(is_safe), frame.relying_on(_proving(frame.assumptions, steady)):
        lower()
    if is_safe != TRUE:
        walk.is_rare = True
        with b.otherwise():
            lower()
        walk.is_rare = False


def _safeties(walk: Walk, loop: Sweep | Repeat, steady: _Accesses) -> Iterator[Operand]:
    """For each access and slot, whether it is in bounds or else masked in every iteration."""
    frame, b, changing = walk.frame, walk.frame.b, _changing(loop)
    for effect, access in steady:
        doubtful = _doubtful(effect, access, frame.assumptions)
        index = [x if each in doubtful else ir.Const.of(x.dtype, 0) for each, x in enumerate(access.index)]
        terms = [term for term in effect.reach if term not in changing]
        for slot in walk.slots(*index, *terms):
            in_bounds = frame.arrays[access.array].holds(walk.each(index, slot), doubtful)
            yield b("or", b("not", b.all_of(walk.each(terms, slot))), in_bounds)


def _proving(assumptions: Assumptions, accesses: _Accesses) -> Assumptions:
    indices = {(effect.site, each) for effect, access in accesses for each in range(len(access.index))}
    sites = {effect.site for effect, _ in accesses}
    return replace(assumptions, proven=assumptions.proven | sites, proven_indices=assumptions.proven_indices | indices)
