"""Estimates a schedule's time: the slowest of issuing instructions, the caches, contended atomics and waiting."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from lanewise.backends.simt.freedom import Freedom
from lanewise.backends.simt.planning.workload import Region, Touch, Workload
from lanewise.backends.simt.reach import LINE
from lanewise.backends.simt.schedule import Schedule
from lanewise.core import ir
from lanewise.core.lift.form import Axes

_SECTOR = 32
_CORES, _REGISTERS, _RESIDENT_THREADS, _RESIDENT_BLOCKS = 132, 65536, 2048, 32
_BASE_REGISTERS, _MOST_REGISTERS = 20, 255
_RESIDENT_BYTES = 64 * 1024  # a core fetches so small a tensor once, for all its blocks


class Prices(NamedTuple):
    """In cycles of one core of an H100, but for `overlap`, which says how nearly the slowest part hides the rest."""

    instruction: float = 0.15
    line: float = 0.83
    sector: float = 0.51
    stored_sector: float = 1.1
    partial_sector: float = 1.6
    split_sector: float = 1.1
    unaligned_run: float = 3.2
    stored_piece: float = 0.14
    piece: float = 0.46
    cached_bytes: float = 5e7
    byte: float = 0.00058
    launch: float = 7000
    contention: float = 0.97
    block: float = 54
    warp: float = 1.9
    wait: float = 920
    loop_wait: float = 82
    step: float = 2.1
    line_wait: float = 2.4
    masked: float = 6
    imbalance: float = 0.021
    lopsided: float = 0.026
    stall: float = 0.081
    slot: float = 0.0085
    guarded_slot: float = 0.061
    idle_lane: float = 0.019
    dispatch: float = 11
    large_block: float = 0.052
    divergence: float = 0.0052
    join: float = 7.3
    barrier: float = 94
    staged_read: float = 0.37
    binned_update: float = 0.84
    overlap: float = 2.3
    held_register: float = 0.79
    loaded_register: float = 1
    guard_register: float = 1.6
    occupancy: float = 11


@dataclass
class _Tally:
    """`sectors` and the bytes that it has `reread` are a block's, `collisions` the launch's, and the rest a warp's."""

    instructions: float = 0
    lines: float = 0
    sectors: float = 0
    collisions: float = 0
    latency: float = 0
    registers: float = 0
    reread: float = 0


class Estimate:
    def __init__(self, freedom: Freedom, workload: Workload, schedule: Schedule, prices: Prices) -> None:
        self._freedom, self._workload, self._schedule, self._prices = freedom, workload, schedule, prices
        self._threads, self._warps = schedule.threads, -(-schedule.threads // ir.WARP)
        self._sides = {side.axis: side for side in schedule.sides}
        self._lengths = {axis: min(side.length, workload.lengths[axis]) for axis, side in self._sides.items()}
        self._blocks = math.prod(-(-size // tile) for size, tile in zip(workload.lengths, schedule.tile, strict=True))
        self._warp = {
            side.axis: max(min(side.threads, ir.WARP // schedule.stride_of(side), self._lengths[side.axis]), 1)
            for side in schedule.sides
        }
        self._members_in_warp = max(min(schedule.team, ir.WARP // schedule.team_stride), 1)
        self._tally = _Tally()

    def cycles(self) -> float:
        prices, schedule, tally, workload = self._prices, self._schedule, self._tally, self._workload
        for region in workload.regions:
            self._add(region)
        first, warps = schedule.sides[0], self._warps
        rounds = min(schedule.rounds, -(-workload.lengths[first.axis] // first.length))
        bins = sum(self._freedom.bins[name] for name in schedule.binned)
        registers, turns = _BASE_REGISTERS + tally.registers, -(-self._blocks // _CORES)
        spilling = max(registers / min(_MOST_REGISTERS, _REGISTERS / self._threads), 1) ** 3
        room = min(_RESIDENT_THREADS, _REGISTERS / min(registers, _MOST_REGISTERS)) // (warps * ir.WARP)
        resident = min(max(room, 1), _RESIDENT_BLOCKS, turns)
        issuing = (rounds * tally.instructions * prices.instruction + prices.warp) * spilling
        waiting = tally.latency + tally.instructions * prices.step + tally.lines * prices.line_wait
        # Lanes that part ways wait for each other's loads in turn.
        waiting *= 1 + prices.stall * math.log2(math.prod(self._warp[axis] for axis in workload.uneven))
        # What a later loop reads again is still in a cache only if the blocks that run meanwhile are small.
        kept = min(prices.cached_bytes / max(min(resident * _CORES, self._blocks) * tally.reread, 1), 1) ** 2
        parts = (
            turns
            * (prices.block + warps * issuing + bins * prices.instruction)
            * (1 + prices.occupancy / (resident * warps)),
            turns * rounds * warps * tally.lines * prices.line,
            turns * rounds * tally.sectors,
            (workload.streamed + (1 - kept) * self._blocks * rounds * tally.reread) * prices.byte,
            tally.collisions * prices.contention,
            turns / resident * (prices.wait + rounds * waiting),
        )
        busy = float(sum(part**prices.overlap for part in parts) ** (1 / prices.overlap))
        return prices.launch + turns * prices.dispatch + busy * self._unevenness() * self._clumsiness()

    def _clumsiness(self) -> float:
        """Compilers do best on short code with few branches, and blocks of a few whole warps fill the cores best."""
        slots, prices = math.log2(self._slots(self._sides)) * (not self._schedule.depth), self._prices
        code = prices.slot * slots**2 + prices.guarded_slot * slots * self._workload.guarded
        idle = math.log2(self._warps * ir.WARP / self._threads)
        return 1 + code + prices.large_block * self._threads / 256 + prices.idle_lane * idle

    def _unevenness(self) -> float:
        """A warp takes as long as its slowest lane, and a block as its slowest warp. Near lanes are more alike."""
        if not (uneven := self._workload.uneven):
            return 1
        spread = math.log2(sum(self._warp[axis] for axis in uneven) / len(uneven))
        # Cores take blocks in turn, so they get equal shares if neighbouring blocks are alike.
        prices, is_lopsided = self._prices, self._schedule.sides[0].axis in uneven
        return (
            1 + prices.divergence * spread + prices.imbalance * math.log2(self._warps) + prices.lopsided * is_lopsided
        )

    def _slots(self, axes: Iterable[int]) -> int:
        return math.prod(self._sides[axis].slots for axis in axes)

    def _add(self, region: Region) -> None:
        prices, schedule, tally, sweep = self._prices, self._schedule, self._tally, region.sweep
        team = schedule.team if sweep and sweep.axis in schedule.shared_out else 1
        stage = self._freedom.stage_of(sweep, schedule) if sweep and schedule.depth else None
        turns = -(-region.count // team)
        held = sum(count * self._slots(axes) for axes, count in region.held.items())
        panels = {panel.axis for panel in stage.panels} if stage else set()

        def copies(axes: Axes) -> float:
            """How many times a thread does something for one iteration."""
            if len(own := axes & panels) == 1:
                return self._sides[min(own)].length / self._threads * max(schedule.depth / turns, 1)
            return self._slots(axes)

        tally.instructions += turns * sum(count * copies(axes) for axes, count in region.instructions.items())
        loaded = sum(
            min(copies(each.axes) * (schedule.depth if stage else 1), self._slots(each.axes))
            * (prices.loaded_register + each.keeps_guard * prices.guard_register)
            for each in region.touches
        )
        tally.registers = max(tally.registers, held * prices.held_register + loaded)
        for touch in region.touches:
            self._add_touch(touch, region, team, turns * copies(touch.axes), len(touch.axes & panels) == 1)
        if stage:
            reads = sum(len(panel.values) * (self._sides[panel.axis].slots + 2) for panel in stage.panels)
            tally.lines += turns * reads * prices.staged_read
            tally.latency += -(-turns // schedule.depth) * (prices.loop_wait + 2 * prices.barrier)
        else:
            is_looping = sweep or any(each.loops for each in region.touches)
            tally.latency += turns * region.waits * (prices.loop_wait if is_looping else prices.wait / 2)
        if team > 1:
            self._add_join(held, team * schedule.team_stride > ir.WARP, team)

    def _add_join(self, values: float, crosses_warps: bool, width: int) -> None:
        self._tally.instructions += values * (math.log2(width) + 4 * crosses_warps) * self._prices.join
        self._tally.latency += values * crosses_warps * 2 * self._prices.barrier

    def _add_touch(self, touch: Touch, region: Region, team: int, turns: float, is_staged: bool) -> None:
        prices, tally, access = self._prices, self._tally, touch.access
        times = turns * math.prod(count for _, count in touch.loops)
        own = [(region.sweep.axis, region.count)] if region.sweep else []
        # The threads of a warp lie a run apart.
        spans = [(axis, threads * self._sides[axis].run if threads > 1 else 1) for axis, threads in self._warp.items()]
        in_warp = [*spans, *((axis, self._members_in_warp) for axis, _ in own if team > 1)]
        pieces, run = (2, LINE) if is_staged else _runs(touch, in_warp, LINE)
        is_binned = access.array in self._schedule.binned
        tally.lines += times * (prices.binned_update if is_binned else pieces * max(run / LINE, 1))
        tally.instructions += times * touch.is_masked * prices.masked
        in_block = [*self._lengths.items(), *own, *touch.loops]
        if isinstance(access, ir.Load):
            pieces, run = _runs(touch, in_block, _SECTOR)
            fetching = pieces * (max(run / _SECTOR, 1) * prices.sector + prices.piece)
            if (size := self._workload.bytes[access.array]) <= _RESIDENT_BYTES:
                fetching = min(fetching, size / _SECTOR * prices.sector / -(-self._blocks // _CORES))
            tally.sectors += fetching
            tally.reread += pieces * run * touch.is_repeat
        elif is_binned:
            self._add_collisions(touch, self._blocks * self._freedom.bins[access.array])
        elif isinstance(access, ir.Atomic) and self._freedom.has_one_target(access) and not own and not touch.loops:
            self._add_join(1, True, self._threads)
            self._add_collisions(touch, self._blocks * self._schedule.rounds)
        else:
            pieces, run = _runs(touch, in_warp, _SECTOR)
            # The threads that write a short run soon fill its sector, but only others can finish an unaligned one.
            ends = self._short_run(touch) if run < _SECTOR else (not touch.is_aligned) * prices.unaligned_run
            price = max(run / _SECTOR, 1) * prices.stored_sector + ends
            tally.sectors += times * self._warps * pieces * price
            # A sector that two blocks each write part of may leave the cache in between.
            tally.sectors += _runs(touch, in_block, _SECTOR)[0] * (not touch.is_aligned) * prices.stored_piece
            if isinstance(access, ir.Atomic):
                joined = self._slots(axis for axis in touch.axes if not touch.reach[axis])
                self._add_collisions(touch, self._blocks * self._schedule.rounds * self._threads * times / joined)

    def _short_run(self, touch: Touch) -> float:
        """It costs less where the warp's next slots fill the sector at once."""
        whole = [axis for axis, threads in self._warp.items() if threads == self._sides[axis].threads]
        is_filled = touch.is_aligned and _runs(touch, ((x, self._lengths[x]) for x in whole), _SECTOR)[1] >= _SECTOR
        return self._prices.split_sector if is_filled else self._prices.partial_sector

    def _add_collisions(self, touch: Touch, updates: float) -> None:
        """Those to one line wait for each other."""
        self._tally.collisions += updates / max(self._workload.bytes[touch.access.array] / LINE, 1)


def _runs(touch: Touch, counts: Iterable[tuple[int, float]], unit: int) -> tuple[float, float]:
    """How many runs of bytes an access touches over some steps along axes, and how long. Gaps under a unit count."""
    run, pieces, covered = float(touch.size), 1.0, 0.0
    for reach, count in sorted((touch.reach[axis], count) for axis, count in counts if count > 1):
        if reach <= max(run, unit):
            run += reach * (count - 1)
        elif reach < covered:  # it moves along the same rows as the one before
            pieces *= 1 + reach * (count - 1) / covered
            covered += reach * (count - 1)
        else:
            pieces, covered = pieces * count, reach * count
    return pieces, run
