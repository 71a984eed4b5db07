"""A verified kernel together with its analyses, each made on first use."""

from functools import cached_property

from lanewise.core import ir
from lanewise.core.effects import Effects, effects_of
from lanewise.core.launch.plan import Plan, plan_of
from lanewise.core.lift.form import Program
from lanewise.core.lift.pipeline import lift


class CheckedKernel:
    def __init__(self, kernel: ir.Kernel) -> None:
        self.ir = kernel
        self._programs: dict[bool, Program] = {}

    @cached_property
    def effects(self) -> Effects:
        return effects_of(self.ir)

    @cached_property
    def plan(self) -> Plan:
        return plan_of(self.ir, self.effects)

    def lifted(self, *, exact: bool) -> Program:
        if exact not in self._programs:
            self._programs[exact] = lift(self.ir, exact=exact)
        return self._programs[exact]
