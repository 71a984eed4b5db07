"""The part of a kernel that steers it: the values and arrays on which its indices, conditions and loops depend.

Counts depend on nothing else, so the rest need not be computed, and what may be left out of a sample follows from it.
"""

from lanewise.core import ir
from lanewise.simulator.dependence import Node, controls, sources


class Steering:
    """In an `entangled` kernel the threads steer each other through atomics, so none can be left out."""

    def __init__(self, kernel: ir.Kernel) -> None:
        statements = list(ir.walk(kernel.body))
        private = {array.name for array in kernel.allocated if array.space == "private"}
        self._nodes = sources(kernel, (operand for each in statements for operand in _decisions(each, private)))
        tensors = {tensor.name for tensor in kernel.tensors}
        self.entangled = any(isinstance(s, ir.Atomic) and s.array in tensors and s.result in self for s in statements)

    def __contains__(self, node: Node) -> bool:
        return node in self._nodes

    def needs(self, statement: ir.Statement) -> bool:
        """Whether it must really be carried out."""
        if isinstance(statement, ir.Store | ir.Atomic):
            return statement.array in self
        if isinstance(statement, ir.Allocate):
            return statement.array.name in self
        return isinstance(statement, ir.If | ir.Loop) or any(result in self for result in ir.results(statement))

    def may_skip_iterations(self, loop: ir.Loop) -> bool:
        return loop.until is None and self._nodes.isdisjoint([*loop.carried, *ir.written_arrays(loop.body)])


def _decisions(statement: ir.Statement, private: set[str]) -> tuple[ir.Operand, ...]:
    if isinstance(statement, ir.Access) and statement.array not in private:
        return statement.index
    return controls(statement)
