"""Whole loops of the shapes that lifting looks for, in many spellings, and near misses of them."""

from support.random_kernels.expressions import Expressions


class Idioms(Expressions):
    def sweep(self, k, *bounds):
        header = f"for {k} in range({self.pick('depth', 'depth', 'depth', '1, depth', 'i % depth', *bounds)})"
        return self.under(header, long_loops=self.long_loops + 1, counters=(*self.counters, k))

    def short(self, wanted):
        """A loop of a few iterations, if it is wanted, and its counter."""
        k = self.fresh("tap") if wanted else "0"
        header = wanted and f"for {k} in range({self.pick('3', '2', 's', 'i % 3')})"
        return self.under(header, repeats=self.repeats * (4 if wanted else 1)), k

    def product(self):
        """Both factors are small and whole, so any order gives the same. Terms that are left out may be infinite."""
        k, total, names = self.fresh("k"), self.fresh("sum"), self.pick("fg", "fg", "eh")
        self.emit(f"{total} = {'0.0' if names == 'fg' else '0'}")
        inner, tap = self.short(self.chance(0.3))
        last = self.axes[-1].own

        def term(guard=None):
            def element(name, shift):
                def coordinate(axis):
                    return f"({axis.own} + {tap}) % {axis.extent}" if shift else axis.own

                return f"{name}[{', '.join(coordinate(x) if x.own else k for x in self.arrays[name].axes)}]"

            f, g = element(names[0], tap != "0"), element(names[1], self.chance(0.2))
            factors = [self.pick(f, f, f"({f} + 1)"), self.pick(g, g, f"(2 - {g})")]
            if guard and names == "fg" and self.chance(0.3):
                factors = [f"({factor} / (1.0 if {guard} else 0.0))" for factor in factors]
            self.random.shuffle(factors)
            with self.under(guard and f"if {guard}"):
                self.emit(f"{total} {self.pick('+=', '+=', '-=')} {' * '.join(factors)}")

        guards = (f"i + {tap} > {last}", f"{k} <= i", f"{k} != {last}", f"{k} + i > {last}", "a[i, 0] > 0", "s > 1")
        with self.sweep(k, f"min({last} + 1, depth)"), inner:
            for _ in range(self.pick(1, 1, 1, 2)):
                term(self.pick(*guards) if self.chance(0.5) else None)
        self.emit(f"{self.variable()} += int32({total})")

    def key(self, is_float):
        """It has many ties, and if it is a float, NaN and infinities too, unless it must be `finite`."""
        numerator, odd = f"{self.loaded()} % 4 - 1", " | 1" * self.finite
        return f"float32({numerator}) / float32(min({self.loaded()} & 7{odd}, 2))" if is_float else numerator

    def search(self):
        k, best, at, key = map(self.fresh, ("k", "best", "at", "key"))
        is_float, order = self.chance(0.6), self.pick("<", "<=", ">", ">=")
        self.emit(f"{best} = {self.key(is_float)}", f"{at} = -1")
        inner, tap = self.short(self.chance(0.2))
        with self.sweep(k, "depth - 1, -1, -1", "i % depth, depth"), inner:
            self.emit(f"{key} = {self.key(is_float)}{f' - {tap} % 2' * (tap != '0')}")
            test = self.pick(f"{key} {order} {best}", f"{best} {order} {key}")
            place = self.pick(k, k, f"3 * {k} + {tap}", self.loaded)
            take = f"{best}, {at} = {key}, {place}"
            self.emit(
                *self.pick(
                    *[[f"if {test}: {take}"]] * 3,
                    [f"if {self.condition(0)} and {test}: {take}"],
                    [f"if {test} and {self.loaded()} > 0: {take}"],
                    [f"if {test}: continue", take],
                    [f"if {self.pick(f'{at} < 0', f'{k} == 0')} or {test}: {take}"],
                    [f"{at} = {place} if {test} else {at}", f"{best} = {key} if {test} else {best}"],
                    [f"if {test}: {at} = {place}", f"{best} = {self.pick('min', 'max')}({best}, {key})"],
                    [f"if {self.pick(f'{at} < 0 and ', '')}{key} > 0: {take}"],
                )
            )
            if self.chance(0.25):
                self.accumulate()
        self.emit(f"{self.variable()} += 5 * {at} + int32({best} * 2)")

    def walk(self):
        """A second counter, which is read before and after it moves."""
        k, offset = self.fresh("k"), self.fresh("offset")
        self.emit(f"{offset} = {self.integer(0)}")
        with self.sweep(k), self.having(integers=(*self.integers, offset, offset)):
            self.emit(f"{self.variable()} ^= {offset} * {self.loaded()}")
            self.emit(f"{offset} {self.pick('+=', '-=')} {self.pick('1', '3', 's', 'i', 'depth', k)}")
            if self.chance(0.5):
                self.store()
        self.emit(f"{self.variable()} += {offset}")
