"""Which outputs a kernel is sure to overwrite, so that they need not be filled first."""

from collections.abc import Hashable, Mapping

from lanewise.core import ir
from lanewise.core.checked import CheckedKernel
from lanewise.core.effects import Role
from lanewise.core.launch.plan import Dimension


def overwritten(kernel: CheckedKernel) -> set[str]:
    """The tensors that a launch with the default grid never reads, and of which it writes every element."""
    plan = kernel.plan
    if plan.grid is not None:
        return set()
    tensors = {tensor.name: tensor for tensor in plan.tensors}

    def extent(name: str, index: int) -> Hashable:
        """Equal values stand for equal extents."""
        dimension = tensors[name].dimensions[index]
        return (name, index) if dimension is None else dimension

    extents: dict[ir.Operand, Hashable] = {}
    axes: dict[ir.Operand, int] = {}
    for statement in ir.walk(kernel.ir.body):
        match statement:
            case ir.Extent(result, name, index):
                extents[result] = extent(name, index)
            case ir.Position(result, "global_id", axis):
                axes[result] = axis
    used_axes = {axis for axis, candidates in enumerate(plan.candidates) if candidates is not None}

    def is_whole(store: ir.Store, loops: Mapping[ir.Operand, Hashable]) -> bool:
        """Each axis and loop must sweep a dimension of its own. Any other might be empty, and skip the store."""
        swept: list[Hashable] = []
        for position, part in enumerate(store.index):
            if part in axes and Dimension(store.array, position) in (plan.candidates[axes[part]] or ()):
                swept.append(axes[part])
            elif part in loops and loops[part] == extent(store.array, position):
                swept.append(part)
            else:
                return False
        return len(swept) == len(set(swept)) and set(swept) == {*used_axes, *loops}

    def stored(block: ir.Block, loops: Mapping[ir.Operand, Hashable]) -> set[str]:
        """`loops` has the counter of each enclosing loop, with the extent that it counts to."""
        names = set()
        for statement in block.statements:
            match statement:
                case ir.Store(name) if name in tensors and is_whole(statement, loops):
                    names.add(name)
                case ir.Loop(counter=ir.Counter(index, ir.Const(value=0), stop, ir.Const(value=1)), until=None):
                    limit = stop.value if isinstance(stop, ir.Const) else extents.get(stop)
                    names |= stored(statement.body, {**loops, index: limit})
        return names

    return {name for name in stored(kernel.ir.body, {}) if tensors[name].role is Role.OUTPUT}
