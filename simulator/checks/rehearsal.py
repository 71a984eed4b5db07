"""Proves that every block does the same to its shared and private arrays, so that checking one checks them all."""

from collections.abc import Iterator

from lanewise.core import ir
from lanewise.simulator.dependence import controls, sources


def deciding_the_pattern(kernel: ir.Kernel) -> tuple[int, ...] | None:
    """The places among the scalars of those that decide, with the grid and the shapes, what each block does to them.

    None if it may also depend on which block it is, or on data. A thread of a free kernel is a block of its own.
    """
    allocated = {array.name for array in kernel.allocated}
    if not allocated:
        return None

    def deciding(block: ir.Block) -> Iterator[ir.Operand]:
        """Something for each access to them, each allocation and each barrier, even if it is only a constant."""
        for statement in block.statements:
            match statement:
                case ir.Load() | ir.Store() | ir.Atomic() if statement.array in allocated:
                    yield from statement.index
                case ir.Allocate() | ir.Barrier():
                    yield ir.TRUE
                case ir.If() | ir.Loop():
                    if inside := [operand for arm in ir.nested(statement) for operand in deciding(arm)]:
                        yield from (*inside, *controls(statement))

    found = sources(kernel, deciding(kernel.body))
    if any(_differs(statement) and not found.isdisjoint(ir.results(statement)) for statement in ir.walk(kernel.body)):
        return None
    return tuple(place for place, scalar in enumerate(kernel.scalars) if scalar.var in found)


def _differs(statement: ir.Statement) -> bool:
    """Whether its result may, from block to block or from launch to launch, though its operands do not."""
    if isinstance(statement, ir.Position):
        return statement.query in ("global_id", "block_id")
    return isinstance(statement, ir.Access)
