"""Guesses how far apart in memory the accesses of neighbouring lanes or iterations lie. Only speed rests on it."""

from lanewise.core import ir
from lanewise.core.launch.specialisation import Assumptions
from lanewise.core.lift import form
from lanewise.core.lift.form import Body, Program
from lanewise.core.lift.slopes import FAR, slopes_of

LINE = 128
"""The bytes of a cache line."""


class Reach:
    def __init__(self, program: Program, assumptions: Assumptions) -> None:
        self._slopes = slopes_of(program)
        self._strides: dict[str, list[float]] = {}
        for tensor, hints in zip(program.kernel.tensors, assumptions.tensors, strict=True):
            guessed = [FAR ** hints.order.index(each) for each in range(len(hints.order))]
            self._strides[tensor.name] = [stride * tensor.dtype.itemsize for stride in hints.strides or guessed]

    def of(self, access: ir.Access, axis: int) -> float:
        """In bytes. An array that is no tensor counts as near."""
        strides = self._strides.get(access.array, ())
        return sum(self._slopes.get(x, {}).get(axis, 0) * step for x, step in zip(access.index, strides, strict=False))

    def of_steps(self, body: Body, axis: int) -> float:
        return sum(min(self.of(access, axis), LINE) for access in form.accesses(body))
