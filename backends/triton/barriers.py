"""Keeps each thread's accesses to memory in order.

Triton may give one lane of two tiles to different hardware threads, or to several at once. So where a program
touches an array twice and either touch writes, a barrier goes between.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from lanewise.backends.triton.writer import Writer
from lanewise.core import ir
from lanewise.core.lift import form
from lanewise.core.lift.accumulators import accumulators
from lanewise.core.lift.affine import AffineForms
from lanewise.core.lift.form import Body, Program, Repeat, Sweep

_Touch = tuple[str, bool]  # an array, and whether it is written


class Barriers:
    def __init__(self, writer: Writer, program: Program, *, aliased: bool) -> None:
        self._writer = writer
        self._memories = {tensor.name: "" if aliased else tensor.name for tensor in program.kernel.tensors}
        self._memories |= {
            array.name: array.name for array in program.kernel.shared if array.name not in writer.tiling.promoted
        }
        if writer.tiling.is_solo:
            self._memories = {}  # a hardware thread keeps its own accesses in order
        elif not aliased:
            self._memories = {name: name for name in self._memories.keys() - accumulators(program).keys()}
        self._pending: set[_Touch] = set()
        self._affine = AffineForms(form.definitions(program.body))

    def before(self, access: ir.Access) -> None:
        if access.array in self._memories:
            touch = self._touch(access)
            self._separate({touch})
            self._pending.add(touch)

    def fence(self) -> None:
        self._writer.line("tl.debug_barrier()")
        self._pending = set()

    @contextmanager
    def around(self, loop: Sweep | Repeat, *, unrolled: bool = False) -> Iterator[None]:
        # The next iteration need not wait for what the kernel's own barrier has already ordered.
        tail = _after_last_barrier(loop.body)
        touches = self._touches(tail)
        if tail is loop.body:
            self._separate(set(touches))
        earlier = set(self._pending)
        if isinstance(loop, Repeat):
            # An iteration follows the one before it. A lone access keeps its hardware thread, and so its order,
            # unless a sweep spreads it over many, or unrolling makes copies of it that may meet.
            swept = (x for step in form.walk(loop.body) if isinstance(step, Sweep) for x in self._touches(step.body))
            copied = self._revisiting(loop) if unrolled else []
            counts = Counter(memory for memory, _ in (*self._touches(loop.body), *swept, *copied))
            self._pending |= {touch for touch in touches if counts[touch[0]] > 1}
        yield
        self._pending |= earlier  # the loop may not have run

    def _accesses(self, body: Body) -> list[ir.Access]:
        return [access for access in form.accesses(body) if access.array in self._memories]

    def _touches(self, body: Body) -> list[_Touch]:
        return list(map(self._touch, self._accesses(body)))

    def _revisiting(self, loop: Repeat) -> list[_Touch]:
        """Of the accesses that may touch one element in two iterations."""
        inside = form.definitions((loop,)).keys() - {loop.index}
        return [
            self._touch(access)
            for access in self._accesses(loop.body)
            if not any(self._affine.separates([position], loop.index, inside) for position in access.index)
        ]

    def _touch(self, access: ir.Access) -> _Touch:
        return self._memories[access.array], not isinstance(access, ir.Load)

    def _separate(self, touches: set[_Touch]) -> None:
        if any(
            (memory, True) in self._pending or (writes and (memory, False) in self._pending)
            for memory, writes in touches
        ):
            self.fence()


def _after_last_barrier(body: Body) -> Body:
    places = [n for n, step in enumerate(body) if form.is_barrier(step)]
    return body[places[-1] + 1 :] if places else body
