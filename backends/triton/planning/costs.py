"""Estimates the cycles that a tiling takes, by billing what each scope of the program does."""

import math
from collections.abc import Iterable

from lanewise.backends.triton.parts import phases_of
from lanewise.backends.triton.planning.bill import Bill
from lanewise.backends.triton.planning.dots import bill_dot
from lanewise.backends.triton.planning.layouts import Dealer, Layout
from lanewise.backends.triton.planning.machine import PROCESSORS, Prices
from lanewise.backends.triton.planning.traffic import Context, Traffic
from lanewise.backends.triton.planning.workload import Scope, Workload
from lanewise.backends.triton.tiling import PARTS, Tiling
from lanewise.core.dtypes import DType
from lanewise.core.lift.form import THREADS, Axes

_EXPOSED_START = 0.25
_UNEVENNESS = 0.2  # how much longer an uneven loop runs for each doubling of the lanes
_LEAST_COPIED = 4  # bytes in a load that goes straight to shared memory, ahead of time


def cycles_of(workload: Workload, tiling: Tiling, prices: Prices) -> float:
    bill = _Estimator(workload, tiling, prices).bill
    # Threads that run alone keep the processor busy computing, so less hides the start of each program.
    starting = tiling.is_solo * bill.programs / PROCESSORS * prices.program * _EXPOSED_START
    return bill.cycles(phases_of(workload.program, tiling.shared_out)) + starting


class _Estimator:
    def __init__(self, workload: Workload, tiling: Tiling, prices: Prices) -> None:
        lengths, program = workload.lengths, workload.program
        tiles = math.prod([-(-lengths[axis] // tiling.span(axis)) for axis in program.grid])
        programs = min(tiles, tiling.most_programs or tiles)
        self._workload = workload
        self._tiling = tiling
        self._prices = prices
        self._dealer = Dealer(workload, tiling)
        self.bill = Bill(prices, programs * tiling.parts, tiling.warps)
        self.bill.shared = sum(x.allocated_bytes for x in program.kernel.shared if x.name not in tiling.promoted)
        self._shares = {
            axis: min(tiling.span(axis), length)
            if axis in program.grid
            else length / (tiling.parts if axis == tiling.shared_out else 1)
            for axis, length in lengths.items()
        }
        self._traffic = Traffic(workload, tiling, self._dealer, self.bill, self._shares)
        self._scope(workload.scopes[0], (tiles / programs,), 0)

    def _scope(self, scope: Scope, trips: tuple[float, ...], running: float) -> None:
        """`running` counts the registers that the loops around it keep their totals in."""
        bill, dealer, prices, tiling = self.bill, self._dealer, self._prices, self._tiling
        dots = [each for each in scope.contractions if each.result in tiling.dots]
        products = [each.left | each.right for each in scope.contractions if each.result not in tiling.dots]
        sums = [(each.left | each.right) - {each.depth} for each in dots]
        shapes = {*scope.arithmetic, *products, *sums}
        main = max(map(sorted, shapes), key=lambda shape: (dealer.elements(shape), shape), default=[])
        lead = dealer.lead(dealer.tiled.intersection(main))
        layout = dealer.layout(dealer.tiled.intersection(main), lead)
        held = {shape: dealer.held(shape, None if dots else layout) for shape in shapes}
        earlier, bill.instructions = bill.instructions, 0.0
        latency = self._traffic.add(Context(scope, trips, None if dots else layout, lead))

        goes_round = len(trips) > 1 and trips[-1] > trips[-2]
        ahead = copies = scope.unrolled or tiling.unrolled if goes_round and scope.around[-1] not in dealer.tiled else 1
        instructions = sum([count * held[shape] for shape, count in scope.arithmetic.items()])
        instructions += sum([held[shape] for shape in products]) + goes_round * prices.loop_instructions / ahead
        bill.instructions += trips[-1] * instructions
        bill.wait += trips[-1] * sum(scope.arithmetic.values()) * prices.step_wait
        bill.wait += trips[-1] * (scope.barriers * bill.barrier + scope.collectives * prices.collective_wait)
        for shape in set() if tiling.is_solo else set(scope.checks):
            self._fold(layout, shape, dealer.held(shape, layout), trips[-1])

        running += sum([held[shape] for shape in (*scope.folds, *products, *sums)])
        registers = running + sum([self._workload.words[shape] * each for shape, each in held.items()])
        if dots:
            can_copy = all(access.copied_bytes >= _LEAST_COPIED for access in scope.accesses)
            stages = tiling.stages if can_copy and trips[-1] > trips[0] else 1
            bill.wait += goes_round * trips[-2] * prices.stage_wait  # to fill the pipeline
            ahead, factors = max(2 * (stages - 1), 1), {x.axes for x in scope.accesses if stages > 1}
            registers -= sum([self._workload.words[shape] * held[shape] for shape in factors])
            registers += sum([bill_dot(bill, tiling, scope, dot, trips[-1], stages) for dot in dots])
        bill.wait += trips[-1] * scope.rounds * latency / ahead
        bill.code += copies * bill.instructions / trips[-1]
        bill.instructions += earlier
        bill.registers = max(bill.registers, registers)
        bill.held = max([bill.held, *held.values()])

        for shape in (*scope.folds, *products):
            self._fold(layout, scope.around[-1:], held[shape], trips[-2])
        if scope.around == (tiling.shared_out,):
            for shape in (*scope.folds, *products, *sums):
                self._combine(shape - {scope.around[0]})
        around = most = bill.shared  # loops that follow one another use the same shared memory
        for inner in scope.inner:
            self._scope(inner, (*trips, trips[-1] * self._trips(inner)), running)
            most, bill.shared = max(most, bill.shared), around
        bill.shared = most

    def _trips(self, scope: Scope) -> float:
        """A loop goes on until its last lane has finished."""
        tiling, axis = self._tiling, scope.around[-1]
        if tiling.is_solo:  # only a warp waits, and the closer its lanes lie, the more alike they are
            lanes = max(
                sum([self._dealer.layout(scope.uneven, None).lanes[each] for each in scope.uneven & THREADS]), 1
            )
        else:
            lanes = math.prod([tiling.span(each) for each in scope.uneven])
        longest = 1 + _UNEVENNESS * math.log2(lanes)
        tiles = self._shares[axis] * longest / tiling.sizes.get(axis, 1)
        return max(tiles + 0.5, 1) if scope.uneven else math.ceil(tiles)

    def _fold(self, layout: Layout, axes: Iterable[int], held: float, times: float) -> None:
        """A reduction along some axes: within each thread, then across the lanes of a warp, then across warps."""
        if not (axes := [axis for axis in axes if axis in layout.threads and axis in self._dealer.tiled]):
            return
        bill, prices = self.bill, self._prices
        lanes, threads = (math.prod([spread[axis] for axis in axes]) for spread in (layout.lanes, layout.threads))
        results = max(held * threads / self._dealer.elements(axes), 1)
        steps = math.log2(threads) + 3 * (threads > lanes)
        bill.instructions += times * (held + results * steps * prices.fold_instructions)
        bill.l1 += times * results * steps * bill.warps * prices.shuffle
        bill.wait += times * (steps * prices.shuffle_wait + 3 * (threads > lanes) * bill.barrier)

    def _combine(self, axes: Axes) -> None:
        """The partial results go through the L2 cache, and a program has to wait for all of them."""
        bill, prices, parts = self.bill, self._prices, self._tiling.parts
        size = DType.FLOAT32.itemsize * self._dealer.elements(axes)
        bill.l2 += size
        bill.wait += size * parts * prices.partial_byte + prices.cached_wait * parts / self._tiling.sizes[PARTS]
