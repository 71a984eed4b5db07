"""What all the parts of one lowering share."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from lanewise.backends.simt import code
from lanewise.backends.simt.arguments import Arguments
from lanewise.backends.simt.arrays import Array
from lanewise.backends.simt.builder import Builder
from lanewise.backends.simt.demands import demands_of
from lanewise.backends.simt.freedom import Freedom
from lanewise.backends.simt.reporting import Reporter
from lanewise.backends.simt.schedule import Schedule
from lanewise.backends.simt.teamwork import Teamwork
from lanewise.core import ir
from lanewise.core.dtypes import DType
from lanewise.core.ir import Var
from lanewise.core.launch.specialisation import Assumptions
from lanewise.core.lift import form
from lanewise.core.lift.assume import may_fault
from lanewise.core.sizes import rounded_up


class Frame:
    """`shared` gathers the shared memory that the code declares."""

    def __init__(self, b: Builder, freedom: Freedom, schedule: Schedule) -> None:
        self.b, self.freedom, self.schedule = b, freedom, schedule
        self.program, self.assumptions = freedom.program, freedom.assumptions
        self.may_fault = may_fault(self.program.body, self.assumptions)
        self.demands = demands_of(self.program)
        self.reads = Counter(x for step in form.walk(self.program.body) for x in form.reads(step))
        self.reads.update(x for term in freedom.terms.values() for x in term.reads)
        kernel = self.program.kernel
        self.threads = rounded_up(math.prod(kernel.team) if kernel.cooperative else schedule.threads, ir.WARP)
        self.arguments = Arguments(b, kernel, self.assumptions)
        is_wide = any(var.dtype.bits == 64 for var in freedom.definitions)
        self.teamwork = Teamwork(b, self.threads, wide=is_wide)
        self.arrays = self._arrays(kernel)
        self._tiles: dict[Var, code.Memory] = {}
        self.bins: dict[str, Array] = {}
        self.reporter = Reporter(b, self.arguments, lambda name: self.arrays[name].shape)
        self.shared: list[code.Memory] = [*(self.arrays[each.name].memory for each in kernel.shared)]
        self.shared.append(self.teamwork.scratch)
        for tensor in kernel.tensors:
            self.arguments.add_tensor(self.arrays[tensor.name].memory)

    @contextmanager
    def assuming(self, assumptions: Assumptions) -> Iterator[None]:
        """The code inside runs only in launches for which more holds."""
        self._assume(assumptions)
        yield
        self._assume(self.freedom.assumptions)

    @contextmanager
    def relying_on(self, assumptions: Assumptions) -> Iterator[None]:
        """For a part of the kernel, which may still follow a fault."""
        outer, self.assumptions = self.assumptions, assumptions
        yield
        self.assumptions = outer

    def _assume(self, assumptions: Assumptions) -> None:
        self.assumptions, self.arguments.hints = assumptions, assumptions.tensors
        self.may_fault = may_fault(self.program.body, assumptions)

    def tile(self, value: Var, dtype: DType, size: int) -> code.Memory:
        """The shared memory in which a value is staged."""
        if value not in self._tiles:
            self._tiles[value] = code.Memory("tile", dtype, "shared", size)
            self.shared.append(self._tiles[value])
        return self._tiles[value]

    def _arrays(self, kernel: ir.Kernel) -> dict[str, Array]:
        freedom, atomics = self.freedom, defaultdict[str, set[str]](set)
        for access in form.accesses(self.program.body):
            if isinstance(access, ir.Atomic):
                atomics[access.array].add(access.op)
        # Across a barrier, another thread's write must be seen, and must be kept in order with this thread's.
        is_ordered = kernel.cooperative or (self.schedule.team > 1 and freedom.needs_fences)

        def array(declared: ir.Array) -> Array:
            name = declared.name
            written = declared.space != "global" or name in freedom.written
            exclusive = not (freedom.aliased or (written and is_ordered))
            return Array(self.b, self.arguments, declared, atomics[name], written=written, exclusive=exclusive)

        return {each.name: array(each) for each in (*kernel.tensors, *kernel.allocated)}
