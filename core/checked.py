"""A verified kernel together with its analyses, each made on first use."""

from functools import cached_property

from lanewise.core import ir
from lanewise.core.effects import Effects, effects_of
from lanewise.core.errors import PluginError
from lanewise.core.launch.plan import Plan, plan_of
from lanewise.core.lift.form import Program
from lanewise.core.lift.pipeline import lift
from lanewise.core.passes.registry import after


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

    def after(self, pipeline: tuple[str, ...]) -> ir.Kernel:
        """The IR after passes that do not lift it. The effects and the plan hold for that IR too."""
        kernel = after(self.ir, pipeline, exact=True)
        if not isinstance(kernel, ir.Kernel):
            raise PluginError("this pipeline lifts the kernel, so ask for `lifted` in place of `after`")
        return kernel

    def lifted(self, *, exact: bool) -> Program:
        if exact not in self._programs:
            self._programs[exact] = lift(self.ir, exact=exact)
        return self._programs[exact]
