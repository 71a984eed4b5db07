"""The patterns of cooperative kernels, and their slips. `t` numbers a thread within its block, and `b` the block."""

import contextlib
import functools
import math

from support.random_kernels.hazards import FreeHazards, linear

_BLOCKS = {
    1: ((2,), (5,), (8,), (32,), (33,), (48,), (64,), (70,)),
    2: ((2, 2), (3, 5), (8, 8), (4, 9), (1, 6), (12, 3)),
    3: ((2, 2, 2), (3, 2, 3), (4, 4, 3), (2, 1, 3)),
}


class BlockHazards(FreeHazards):
    def choose_grid(self, rank):
        self.block = self.pick(*_BLOCKS[rank])
        self.threads = math.prod(self.block)
        if self.large:
            self.counts = (math.ceil((66_000 / self.threads) ** (1 / rank)),) * rank
        else:
            self.counts = tuple(self.pick(*{1: (1, 2, 3, 4), 2: (1, 2, 2), 3: (1, 1, 2)}[rank]) for _ in range(rank))
        self.blocks = math.prod(self.counts)
        return tuple(side * count for side, count in zip(self.block, self.counts, strict=True))

    def prologue(self):
        axes, n = range(len(self.block)), self.threads
        self.emit(f"b = {linear([f'gpu.block_id({axis})' for axis in axes], self.counts)}")
        if self.large:
            self.emit(f"if 1 < b < {self.blocks - 2}: return")
        self.emit(f"t = {linear([f'gpu.local_id({axis})' for axis in axes], self.block)}")

        # Each block has a cell for each thread and three to spare, wherever they are kept.
        wrapped = f"b % {max(self.blocks - 1, 1)} * {n + 3} + ({{}})"
        self.cells, *self.spellings = self.pick(
            *[lambda: (self.shared(n + 3), "{}")] * 3,
            lambda: (self.shared((n // 3 + 2, 3)), "({0}) // 3, ({0}) % 3"),
            lambda: (self.tensor(self.blocks, n + 3), "b, {}", "b // 2, {}", "0, {}"),
            lambda: (self.tensor(self.blocks * (n + 3)), f"b * {n + 3} + ({{}})", f"b * {n - 1} + ({{}})", wrapped),
        )

    def shared(self, shape):
        self.emit(f"cells = gpu.shared(int32, {shape})")
        return "cells"

    @functools.cached_property
    def spelling(self):
        return self.either("between blocks", *self.spellings) if len(self.spellings) > 1 else self.spellings[0]

    def cell(self, index):
        return f"{self.cells}[{self.spelling.format(index)}]"

    def operands(self, index):
        return f"{self.cells}, ({self.spelling.format(index)})"

    def patterns(self):
        memory = [
            self.exchange,
            self.exchange,
            self.tree_sum,
            self.halo,
            self.halo,
            self.broadcast,
            self.tally,
            self.reread,
        ]
        control, free = [self.exits, self.exits, self.warps], self.random.choice(super().patterns())
        return [*memory, *control, self.handover, self.scramble, self.scramble, self.digits, free]

    def distant_patterns(self):
        return [self.handover, self.handover, self.ends, self.scatter, self.digits, self.exchange]

    def coordinates(self):
        places = {f"gpu.local_id({axis})": side for axis, side in enumerate(self.block)}
        places |= {f"gpu.block_id({axis})": count for axis, count in enumerate(self.counts)}
        return self.pick(places, {"t": self.threads, "b": self.blocks}, super().coordinates())

    def member(self):
        return self.pick(0, 0, 1, self.threads // 2, self.threads - 1, self.threads - 1)

    def barrier(self, what="a barrier dropped"):
        n, k, call = self.threads, self.fresh("k"), "gpu.barrier()"
        right = self.pick(
            *[[call]] * 8,
            [f"if {self.pick(f't < {n}', 'distinct[g] >= 0', 't - t == 0', f'i // {self.block[0]} >= 0')}: {call}"],
            [f"if b % 2 == 0: {call}", f"else: {call}"],
            [f"for {k} in range(1 + b % 3): {call}"],
            self.through_helper,
        )
        collective = self.pick("block_reduce_sum(v)", "block_scan_sum(v)", "warp_reduce_max(v)", "shuffle_xor(v, 1)")
        some_threads = self.pick(f"t < {n - 1}", "t < 32", "t >= s", f"g < {self.total - 1}", "repeated[g] != 0")
        slips = {
            what: ["v += 1"],
            "a collective in place of a barrier": [f"v += gpu.{collective}"],
            "a barrier in some blocks": self.pick([f"if b != 1: {call}"], [f"for {k} in range(b + s): {call}"]),
            "a barrier in some threads": self.pick(
                [f"if {some_threads}: {call}"], [f"if {some_threads}: {call}", f"else: {call}"]
            ),
            "a barrier moved": None,
        }
        name = self.pick(what, what, *slips)
        if lines := self.either(name, right, slips[name]):
            self.emit(*lines)
        else:
            self.emit(call)
            self.lines.insert(self.start_of_last_statement(), self.lines.pop())

    def start_of_last_statement(self):
        margin = "    " * self.indent
        starts = (
            n for n, line in enumerate(self.lines[:-1]) if not line.removeprefix(margin).startswith((" ", "else"))
        )
        return max(starts)

    def through_helper(self):
        self.helpers = ["def synchronise(): gpu.barrier()"]
        return ["synchronise()"]

    @contextlib.contextmanager
    def repeatedly(self):
        """Gives the number of the turn. Blocks may take different numbers of turns."""
        turn, looped = self.fresh("turn"), self.chance(0.6)
        with self.under(looped and f"for {turn} in range({self.pick('2', '1 + b % 2', '2 - s')})"):
            yield turn if looped else "s"

    def neighbour(self):
        n = self.threads
        others = (f"(t + 1) % {n}", f"{n - 1} - t", f"t % {n - 1}", f"(t + 32) % {n}", f"distinct[g] % {n}", "0")
        return self.pick(*others, f"min(t ^ 1, {n - 1})")

    def exchange(self):
        n = self.threads
        with self.repeatedly() as turn:
            # These go wrong only in some turns, blocks or launches.
            late = (
                f"max(t, {turn})",
                f"max(t, int32(b == {self.blocks - 1}))",
                "max(t, int32(repeated[g] == 1))",
                "t + s",
            )
            own = self.pick("t", "t", f"(t + {turn}) % {n}", f"(t + b) % {n}")
            own = self.either("an index off by one", own, f"min(t + 1, {n - 1})", f"t % {n - 1}", *late)
            steps = [f"{self.cell(own)} = {self.pick('v', '1')}", f"v += {self.cell(self.neighbour())}"]
            first, second = self.either(
                "a read before the write", steps, steps[::-1], ["v += 1", "; ".join(steps[::-1])]
            )
            self.emit(first)
            self.barrier()
            self.emit(second)
            self.barrier("the barrier that ends a loop")

    def tree_sum(self):
        n, k, half = self.threads, self.fresh("k"), self.fresh("half")
        levels = (n - 1).bit_length()
        self.emit(f"{self.cell('t')} = v")
        self.barrier()
        with self.under(f"for {k} in range({levels})"):
            self.emit(f"{half} = {1 << levels - 1} >> {k}")
            below, within = (self.either("an index off by one", "<", "<=") for _ in range(2))
            self.emit(
                f"if t {below} {half} and t + {half} {within} {n}: {self.cell('t')} += {self.cell(f't + {half}')}"
            )
            self.barrier("the barrier that ends a loop")
        self.emit(f"v += {self.cell('0')}")
        self.barrier()

    def halo(self):
        n = self.threads
        self.emit(f"{self.cell('t + 1')} = v", f"if t == {self.member()}: {self.cell('0')} = 0")
        edge = self.either("a shared element left unset", n + 1, n + 2, f"{n + 1} + s", f"{n + 1} + b % 2", n)
        self.emit(f"if t == {self.member()}: {self.cell(edge)} = 0")
        self.barrier()
        self.emit(f"v += {self.cell('t')} + {self.cell('t + 2')}")
        self.barrier()

    def broadcast(self):
        n, leader = self.threads, f"t == {self.member()}"
        with self.repeatedly():
            leaders = self.either("equal values", leader, f"t % {n - 1} == 0", "gpu.lane_id() == 0", "t <= s", "g == 0")
            self.emit(f"if {leaders}: {self.cell('0')} = 1")
            self.barrier()
            self.emit(f"if {self.pick('t >= 0', f't == {self.member()}')}: v += {self.cell('0')}")
            self.barrier("the barrier that ends a loop")

    def tally(self):
        self.emit(f"if t < {self.either('a shared element left unset', 2, 1, '2 - s', '2 - b')}: {self.cell('t')} = 0")
        self.barrier()
        index = self.pick("t % 2", "1", "distinct[g] % 2")
        self.emit(f"{self.pick('', 'v += ')}gpu.atomic_{self.pick('add', 'min')}({self.operands(index)}, 1)")
        plain = (f"{self.cell('1')} += 1", f"v += {self.cell('1')}", f"{self.cell('1')} = 0")
        extra = self.either("plain against atomic", f"v += gpu.atomic_add({self.operands('1')}, 0)", *plain)
        self.emit(f"if t == {self.member()}: {extra}")
        self.barrier()
        self.emit(f"v += {self.cell('1')}")
        self.barrier()

    def reread(self):
        """The writer is also the first and the latest reader, so a checker must remember one more."""
        writer = f"if t == {self.member()}"
        self.emit(f"{writer}: {self.cell('0')} = v")
        self.barrier()
        self.emit(f"{writer}: v += {self.cell('0')}")
        self.emit(f"if {self.pick('t >= 0', f't == {self.member()}')}: v += {self.cell('t - t')}")
        self.barrier("an earlier reader")
        self.emit(f"{writer}: {self.cell('0')} = v + {self.cell('s - s')}")
        self.barrier()

    def handover(self):
        """A barrier orders nothing between blocks, however many each has passed."""
        data, k, last = self.tensor(1), self.fresh("k"), self.blocks - 1
        first, second = self.pick((0, last), (last, 0), (0, min(1, last)))
        accesses = [f"{data}[0] = 1", self.pick(f"v += {data}[0]", f"{data}[0] = 1", f"gpu.atomic_add({data}, 0, 1)")]
        self.random.shuffle(accesses)
        self.emit(f"if b == {first} and t == {self.member()}: {accesses[0]}")
        self.emit(f"for {k} in range({self.pick('1', '1 + b % 3')}): gpu.barrier()")
        self.emit(f"if b == {self.either('between blocks', first, second)} and t == {self.member()}: {accesses[1]}")

    def exits(self):
        n, k = self.threads, self.fresh("k")
        some = (f"t == {n - 1}", "t >= 32", "t < s", "repeated[g] == 0", f"g == {self.total - 1}", "t % 2 == 1")
        none_or_all = self.pick("b == 1", "s == 1", f"t >= {n}", "distinct[g] < 0", f"i // {self.block[0]} == 1")
        leaves = f"{self.either('an exit by some threads', none_or_all, *some)} and {k} == {self.pick(0, 1, 2)}"
        count = self.either("a loop that some threads leave", self.pick("2", "2 + b % 2"), "2 + t % 2", "2 + t // 32")
        meeting = self.pick("gpu.barrier()", "gpu.barrier()", "v += gpu.block_reduce_max(v)", "v += gpu.shuffle(v, 0)")
        lines = [f"if {leaves}: {self.pick('break', 'continue', 'return')}", meeting]
        with self.under(f"for {k} in range({count})"):
            self.emit(*self.pick(lines, lines, lines[::-1]))

    def warps(self):
        whole = self.pick("t < 32", "t >= 32", "t // 32 == b", "t - gpu.lane_id() == 0")
        part = ("t < 16", "t <= 32", "t % 2 == 0", "gpu.lane_id() >= s", "i < 32")
        operations = ("shuffle_down(v, 1)", "warp_reduce_sum(v)", "warp_any(v > 0)", "ballot(v > 0)")
        operation = self.either("a block's meeting in one warp", self.pick(*operations), "block_reduce_sum(v)")
        self.emit(f"if {self.either('part of a warp', whole, *part)}: v += int32(gpu.{operation})")

    def scramble(self):
        k, count = self.fresh("k"), self.either("a shared element left unset", 4, 3, 1, 0, "4 * s", "4 - b % 2 * 4")
        with self.under(f"for {k} in range({count})"):
            self.emit(f"if t == {self.member()}: {self.cell(k)} = 0")
        self.emit("gpu.barrier()")
        with self.repeatedly():
            for _ in range(self.random.randint(2, 5)):
                self.stray(self.cell, self.operands, "t", self.member)
                if self.chance(0.4):
                    self.emit(self.pick("gpu.barrier()", "gpu.barrier()", "if b % 2 == 0: gpu.barrier()"))
        self.emit("gpu.barrier()")
