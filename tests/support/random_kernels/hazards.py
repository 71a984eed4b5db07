"""Small kernels, each made of correct patterns and then given at most one slip.

Whether the slip does harm is for the oracle to say: many are near misses. No index or condition depends on `v`, the
only variable that holds what other threads wrote. `g` numbers a thread within the grid, which has `total` threads.
"""

import math

from support.random_kernels.writer import Writer


class FreeHazards(Writer):
    block = None

    def __init__(self, seed, rank, *, large, slip):
        """`slip` is the number of the place at which to go wrong. Places are counted whether or not one is chosen."""
        super().__init__(seed)
        self.slip, self.places, self.slipped = slip, [], None
        self.ids, self.large = "ijl"[:rank], large
        self.grid = self.choose_grid(rank)
        self.total = math.prod(self.grid)
        self.shapes = {}

    def choose_grid(self, rank):
        if self.large:
            return self.pick(*{1: [(66_000,), (70_001,)], 2: [(260, 260), (3, 22_000)], 3: [(41, 41, 41)]}[rank])
        return tuple(self.pick(*{1: (2, 5, 33, 64, 256, 257), 2: (2, 3, 8, 17), 3: (2, 3, 4)}[rank]) for _ in self.ids)

    def either(self, what, right, *wrong):
        """A place to slip."""
        wrong = self.random.choice(wrong)
        self.places.append(what)
        if len(self.places) - 1 != self.slip:
            return right
        self.slipped = what
        return wrong

    def tensor(self, *shape):
        self.shapes[name := self.fresh("data")] = shape
        return name

    def write(self):
        self.emit(*(f"{i} = gpu.global_id({axis})" for axis, i in enumerate(self.ids)))
        self.emit(f"g = {linear(self.ids, self.grid)}", "v = s")
        self.prologue()
        if self.large:
            self.pick(*self.distant_patterns())
        else:
            for _ in range(self.pick(1, 1, 2)):
                self.pick(*self.patterns())
        self.emit("out[g] = v")

    def prologue(self):
        if self.large and self.chance(0.8):
            # The oracle is slow, and what matters is that these threads are far apart.
            self.emit(f"if 300 <= g < {self.total - 300}: return")

    def patterns(self):
        own = [
            self.in_place,
            self.interleaved,
            self.rows,
            self.plane,
            self.folded,
            self.scatter,
            self.digits,
            self.digits,
        ]
        return [
            *own,
            self.counter,
            self.leader,
            self.hidden_reader,
            self.private,
            self.private,
            self.jumble,
            self.jumble,
        ]

    def distant_patterns(self):
        """Those in which threads far apart may race, while no neighbours do."""
        return [self.ends, self.ends, self.ends, self.scatter, self.interleaved, self.digits]

    def someone(self):
        return self.pick(0, 0, 1, self.total - 1, self.total - 1, self.total - 2)

    def in_place(self):
        n, data = self.total, self.tensor(self.total + 2)
        others = ("g + 1", "g + s", f"(g + 1) % {n}", f"{n - 1} - g", f"g % {n - 1}", "g ^ 1", "0")
        other = self.either("an index off by one", self.pick("g", "g + s - s", "max(g, 0)", f"g % {n}"), *others)
        lines = [f"{data}[g] {self.pick('=', '+=')} v", f"v += {data}[{other}]"]
        self.emit(*self.pick(lines, lines[::-1], [f"{data}[g] = {data}[{other}] + 1"]))

    def interleaved(self):
        n, data = self.total, self.tensor(2 * self.total + 2)
        first, second = self.pick(
            lambda: ("2 * g", self.either("an index off by one", "2 * g + 1", "2 * g + 2", "2 * g + s + 1", "g + 1")),
            lambda: ("g", self.either("the first and last thread", f"g + {n}", f"g + {n - 1}", f"g + {n} - s")),
            lambda: ("g", self.either("the first and last thread", f"{2 * n - 1} - g", f"{2 * n - 2} - g")),
        )
        self.emit(f"{data}[{first}] = 1", self.pick(f"{data}[{second}] = 1", f"v += {data}[{second}]"))

    def rows(self):
        n, data, k = self.total, self.tensor(3 * self.total + 3), self.fresh("k")
        bounds, index = self.pick(
            lambda: (self.either("a loop one too long", "3", "4", "3 + s", f"3 + (g + 2) // {n}"), f"3 * g + {k}"),
            lambda: (f"g, {3 * n}, {self.either('the first and last thread', n, n - 1)}", k),
            lambda: ("3", self.either("an index off by one", f"g + {n} * {k}", f"g + {k}", f"g + s * {k}")),
        )
        with self.under(f"for {k} in range({bounds})"):
            self.emit(f"{data}[{index}] {self.pick('=', '+=')} {self.pick('1', 'v', k)}")

    def plane(self):
        side, own = max(self.grid), list(self.ids)
        if side > 300 or self.chance(0.3):
            data, narrower = self.tensor(self.total), [extent - 1 for extent in self.grid]
            index = self.either("an axis left out", linear(own, self.grid), linear(own, narrower), " + ".join(own), "i")
            self.emit(f"{data}[{index}] = v")
            return
        data = self.tensor(*[side] * len(own))
        others = [*own[:-1], "0"], ["0", *own[1:]], own[::-1], ["i"] * len(own)
        other = ", ".join(self.either("an axis left out", own, *others))
        self.emit(*self.pick([f"{data}[{other}] = 1"], [f"{data}[{', '.join(own)}] = 1", f"v += {data}[{other}]"]))

    def coordinates(self):
        """Values that together tell the threads apart, and their extents."""
        return dict(zip(self.ids, self.grid, strict=True))

    def digits(self):
        """An index with a digit for each coordinate and counter, in any order and direction, and perhaps with gaps."""
        k, count = self.fresh("k"), self.pick(1, 1, 2, 3)
        digits = [*self.coordinates().items(), (k, count), ("{}", 2)]
        self.random.shuffle(digits)
        terms, guards, weight = [], [], 1
        for digit, extent in digits:
            if extent > 2 and digit != k and self.chance(0.3):
                extent -= 1
                guards.append(f"{digit} {self.either('a guard off by one', '<', '<=')} {extent}")
            factor = self.either("digits that overlap", weight, weight - 1, weight + 1, f"({weight} - s)", 2 * weight)
            terms.append(self.pick(f"{digit} * {factor}", f"{factor} * ({extent} - {digit})"))
            weight *= extent + (not self.large and self.chance(0.2))
        data, index = self.tensor(5 * weight + 9), " + ".join(terms)
        second = self.either("digits that overlap", self.pick(0, 1, "s"), 2, "s + 1")
        with self.under(f"for {k} in range({count})"), self.under(guards and f"if {' and '.join(guards)}"):
            self.emit(f"{data}[{weight} + {index.format(0)}] = v")
            self.emit(self.pick("v += {}", "{} = 1").format(f"{data}[{weight} + {index.format(f'({second})')}]"))

    def folded(self):
        n = self.total
        right = self.pick("g ^ 5", f"{n} - g", "g * 2", "g * (s + 1)", "int64(g) + s", f"(g + 3) % {n}")
        wrong = ("g // 2", "g | 1", "g * s", "uint8(g)", "g & 63", "abs(g - 1)", f"min(g, {n - 2})", "g - g")
        self.emit(f"{self.tensor(2 * n + 8)}[{self.either('two threads folded together', right, *wrong)}] = 7")

    def scatter(self):
        data, keys = self.tensor(self.total), self.either("a scatter", "distinct", "repeated")
        self.emit(self.pick(f"{data}[{keys}[g]] = 1", f"{data}[{keys}[g]] += v"))

    def counter(self):
        data = self.tensor(5)
        self.emit(f"{self.pick('', 'v += ')}gpu.atomic_{self.pick('add', 'max')}({data}, {self.pick('0', 'g % 4')}, 1)")
        plain = (f"v += {data}[0]", f"{data}[0] = 0", f"{data}[4 * s] += 1")
        right = self.pick(f"v += gpu.atomic_or({data}, 0, 0)", f"{data}[4] = 1", f"gpu.atomic_exchange({data}, 0, 1)")
        self.emit(f"if g == {self.someone()}: {self.either('plain against atomic', right, *plain)}")

    def leader(self):
        ends = (f"g == 0 or g == {self.total - 1}", f"g % {self.total - 1} == 0", "g <= s", "s >= 0", "i == 0")
        self.emit(f"if {self.either('equal values', f'g == {self.someone()}', *ends)}: {self.tensor(1)}[0] = 1")

    def ends(self):
        data, (one, other) = self.tensor(2), self.random.sample([0, self.total - 1], 2)
        write, read, atomic = f"{data}[{{}}] = 1", f"v += {data}[{{}}]", f"gpu.atomic_add({data}, {{}}, 1)"
        first, second = self.pick((write, write), (write, read), (read, write), (atomic, read), (write, atomic))
        self.emit(f"if g == {one}: {first.format(0)}")
        self.emit(f"if g == {other}: {second.format(self.either('the first and last thread', 1, 0, 0, 's'))}")

    def hidden_reader(self):
        """The writer is also the first and the latest reader, so a checker must remember one more."""
        data, writer = self.tensor(2), self.someone()
        readers = self.either("an earlier reader", f"g == {writer}", f"g == {self.someone()}", "g < 3", "g % 2 == 1")
        self.emit(f"if g == {writer}: v += {data}[0]", f"if {readers}: v += {data}[g - g]")
        self.emit(f"if g == {writer}: {data}[0] = v + {data}[s - s]")

    def private(self):
        name, k, turn = self.fresh("local"), self.fresh("k"), self.fresh("turn")
        turns = self.pick(1, 2)
        count = self.either(
            "a private element left unset", "4", "3", "3 + s", f"4 - g // {self.total - 1}", f"4 - {turn}"
        )
        with self.under(f"for {turn} in range({turns})"):
            self.emit(f"{name} = gpu.local(int32, 4)", f"for {k} in range({count}): {name}[{k}] = v")
            index = self.pick("3", "g % 4", "distinct[g] % 4", "g % 3")
            self.emit(self.pick(f"v += {name}[{index}]", f"{name}[{index}] += 1; v += {name}[0]"))

    def jumble(self):
        data = self.tensor(4)
        for _ in range(self.random.randint(2, 4)):
            self.stray(lambda index: f"{data}[{index}]", lambda index: f"{data}, {index}", "g", self.someone)

    def stray(self, element, operands, thread, someone):
        """An access to one of four elements by a few threads, with no plan."""
        k = self.fresh("k")
        index, header = self.pick(
            (self.pick("0", "1", "2", "s", f"{thread} % 4"), None),
            (self.pick("0", "1", "3", "distinct[g] % 4"), None),
            (self.pick(k, "0"), f"for {k} in range({self.pick('s', '2', f'{thread} % 2')})"),
        )
        read, write = f"v += {element(index)}", f"{element(index)} {self.pick('=', '=', '+=')} v"
        access = self.pick(read, read, write, write, f"gpu.atomic_add({operands(index)}, v)")
        guard = self.pick(*[lambda: f"{thread} == {someone()}"] * 4, f"{thread} < 2", f"{thread} < s")
        with self.under(header), self.under(f"if {guard}"):
            self.emit(access)


def linear(coordinates, extents):
    return " + ".join(f"{i} * {math.prod(extents[:n])}" if n else i for n, i in enumerate(coordinates))
