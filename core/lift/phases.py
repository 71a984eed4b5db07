"""Finds the accesses to shared arrays that cannot race, because barriers fence them off from all that could."""

from collections import defaultdict

from lanewise.core import ir
from lanewise.core.lift import form
from lanewise.core.lift.form import Meet, Program


def fenced_sites(program: Program) -> frozenset[int]:
    """A phase lies between barriers that every thread passes once. In one, an array may be only read or updated."""
    shared = {array.name for array in program.kernel.shared}
    accesses: dict[tuple[int, str], dict[int, ir.Access]] = defaultdict(dict)
    phase = 0
    for step in program.body:
        phase += isinstance(step, Meet) and isinstance(step.statement, ir.Barrier) and not step.mask
        for effect in form.effects((step,)):
            if isinstance(effect.statement, ir.Access) and effect.statement.array in shared:
                accesses[phase, effect.statement.array][effect.site] = effect.statement
    quiet = (sites for sites in accesses.values() if set(map(type, sites.values())) in ({ir.Load}, {ir.Atomic}))
    return frozenset(site for sites in quiet for site in sites)
