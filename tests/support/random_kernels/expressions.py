"""Well-typed expressions, whose values depend on neither the backend nor the order of the threads.

Integers may be anything, since they wrap. A `whole` is a float that holds a small whole number, so that sums of
them are exact in any order. A `real` is any float, and only programs that are run with `exact=True` have those.
"""

from typing import NamedTuple

from support.random_kernels.tree import DTYPES, FLOATS, INTEGERS
from support.random_kernels.writer import Writer

WIDE = ("uint32", "int64", "uint64")

# Compilers have mistaken these for runs of consecutive numbers. None exceeds 8 * n + 64, where 0 <= i < n.
_BROKEN_RUNS = (
    *("{n} - {i}", "{i} + {i}", "4 * {i} - {i}", "-{i} + {n}", "{i} << (s & 3)", "{i} if {i} % 3 else {i} + 16"),
    *("({i} - 16) % {n} + {i} % 32", "{i} % 64 % 16", "{i} // 2", "{i} ^ 1", "{i} + s", "{i} * s"),
)


class Axis(NamedTuple):
    """A dimension of an array. If it has an `own` coordinate, that is the one that belongs to this thread."""

    extent: str | int
    own: str | None = None


class Array(NamedTuple):
    dtype: str
    axes: tuple[Axis, ...]
    is_tensor: bool = True


class Expressions(Writer):
    """`uses` is what keeps threads from racing. It says of each array how every thread may use it at this point:

    "read" anywhere, read and write its "own" elements, or update anywhere by the atomic of that name.
    """

    finite = False

    def __init__(self, seed, rank):
        super().__init__(seed)
        self.axes = tuple(map(Axis, "mnp", "ijl"))[:rank]
        self.exact_only = self.chance(0.2)
        self.fault = self.pick(*[None] * 17, "out-of-bounds", "out-of-bounds", "division-by-zero")
        self.wide_dtype, self.real_dtype = self.pick(*WIDE), self.pick("float32", "float32", "float64")
        factors = self.pick("float16", "float16", *FLOATS)
        narrow = "int8" if seed % 3 else "uint8"
        first, last, depth = self.axes[0], self.axes[-1], Axis("depth")
        batch = self.axes[1:-1] if self.chance(0.5) else ()
        inputs = {
            "a": Array("int32", (first, depth)),
            "b": Array("int32", (depth, last)),
            "f": Array(factors, (*batch, first, depth)),
            "g": Array(factors, (*batch, depth, last)),
            "e": Array(narrow, (*batch, first, depth)),
            "h": Array(narrow, (*batch, depth, last)),
            "mixed": Array(self.pick(*INTEGERS, "bool"), self.axes),
        }
        outputs = {
            "out": Array("int32", self.axes),
            "rows": Array(self.pick(*["int32"] * 12, *INTEGERS), (*self.axes, depth)),
            "side": Array(self.pick(*DTYPES), self.axes),
        }
        bins = Array(self.pick("int32", "int32", "int32", *WIDE, "float32", "float64"), self.pick_bins())
        self.arrays = {**inputs, **outputs, "bins": bins, "reals": Array(self.pick(*FLOATS), (first, depth))}
        self.uses = dict.fromkeys(inputs, "read") | dict.fromkeys(outputs, "own") | {"bins": self.atomic_for(bins)}
        self.integers = ("x", "y", "z", "s", *(axis.own for axis in self.axes))
        self.counters = ()  # those of the enclosing loops that stay below `depth`
        self.inside = True  # whether the thread is known to lie within the tensors

    def pick_bins(self):
        return self.pick((Axis(8),), (Axis(1),), (Axis(3), Axis(5)), self.axes[:1], self.axes[-1:])

    def atomic_for(self, array):
        return self.pick("add", "add", "add", "min", "max", *(() if array.dtype in FLOATS else ("and", "or", "xor")))

    def usable(self, *uses):
        return [
            name for name, use in self.uses.items() if use in uses and (self.inside or not self.arrays[name].is_tensor)
        ]

    # Elements

    def near(self, extent, position):
        if self.fault == "out-of-bounds" and self.chance(0.15):
            return f"{position} + {self.pick('1', '-s', 's')}"
        if self.chance(0.75):
            return position
        return self.pick(
            lambda: f"{self.integer(1)} % {extent}",
            lambda: f"min(max({position} + {self.pick(-1, 1, 2)}, 0), {extent} - 1)",
            f"{extent} - 1 - {position}",
        )

    def coordinate(self, axis, use):
        if axis.own:
            return axis.own if use == "own" else self.near(*axis)
        if axis.extent == "depth":
            return self.near("depth", self.pick(*self.counters[-2:]) if self.counters else "0")
        return self.pick(lambda: f"{self.integer(1)} % {axis.extent}", lambda: str(self.random.randrange(axis.extent)))

    def index(self, name):
        return ", ".join(self.coordinate(axis, self.uses.get(name)) for axis in self.arrays[name].axes)

    def element(self, name):
        return f"{name}[{self.index(name)}]"

    def loaded(self, name=None):
        if not (names := [name] if name else self.usable("read", "own")):
            return self.integer(0)
        name = self.pick(*names)
        return self.element(name) if self.arrays[name].dtype == "int32" else f"int32({self.element(name)})"

    def broken_run(self):
        n, i = self.pick(*self.axes)
        return f"line[{self.pick(*_BROKEN_RUNS).format(n=n, i=i)}]" if self.inside else i

    # Values

    def value(self, dtype, depth=2):
        """Something that an element of this dtype can be given without a cast."""
        if dtype == "bool":
            return self.condition(depth - 1)
        if dtype in FLOATS:
            return self.whole()
        return self.wide(dtype, depth) if dtype in WIDE else self.integer(depth)

    def integer(self, depth=2):
        if depth <= 0:
            return self.pick(*self.integers, *self.counters, lambda: str(self.random.randint(0, 9)))

        def part():
            return self.integer(depth - 1)

        def varying():
            """Constants fold without wrapping, and one that does not fit is refused."""
            return f"({part()} + {self.pick(*self.axes).own} - 16)"

        return self.pick(
            part,
            *[self.loaded] * 4,
            self.broken_run,
            *[lambda: f"({part()} {self.pick(*'+-*+-^&|')} {part()})"] * 2,
            lambda: f"({varying()} {self.pick('//', '%', '>>', '<<')} {self.divisor()})",
            lambda: f"{self.pick('min', 'max')}({part()}, {part()})",
            lambda: f"({part()} if {self.condition(depth - 1)} else {part()})",
            lambda: f"int32({self.pick(*INTEGERS)}({varying()} * 37))",
            lambda: self.pick(
                lambda: f"remainder({varying()}, {self.divisor()})",
                lambda: f"int({varying()} / {self.divisor()})",
                lambda: f"shift_in_zeros({varying()}, {self.pick(1, 7, 31)})",
                lambda: f"{self.pick('-', '~', 'abs', 'gpu.popcount', 'gpu.clz')}({varying()})",
            ),
            lambda: self.pick(
                lambda: f"int32({self.wide(self.wide_dtype, depth)} >> {self.pick(1, 13, 29)})",
                lambda: f"{self.pick('round', 'round_half_up', 'math.floor', 'math.ceil')}({self.whole()} / 4.0)",
                lambda: f"int32({self.real(depth) if self.exact_only else 'w'})",
            ),
        )

    def divisor(self):
        if self.fault == "division-by-zero":
            return f"({self.pick(*self.axes).own} % 8 - s)"
        return self.pick(3, 8, "(s | 1)", "(s | 1)", "(-1 - s)", 33)

    def wide(self, dtype, depth):
        if depth <= 0 or self.chance(0.3):
            stored = ["mixed[" + ", ".join(axis.own for axis in self.axes) + "]"] * self.inside
            return f"{dtype}({self.pick('u', lambda: self.integer(depth - 1), *stored)})"
        part = self.wide(dtype, depth - 1)
        return self.pick(
            lambda: f"({part} {self.pick(*'+-*^&|')} {self.wide(dtype, depth - 1)})",
            lambda: f"({part} * 2654435761)",
            lambda: f"({part} {self.pick('//', '%', '>>', '<<')} {self.pick(3, 8, 37)})",
            lambda: f"{self.pick('min', 'max')}({part}, {self.wide(dtype, depth - 1)})",
        )

    def whole(self):
        computed = [lambda: f"float32({self.integer(1)} % 16 - 4)"]
        if not self.inside:
            return self.pick(*computed)
        return self.pick(
            *computed,
            lambda: self.element(self.pick("f", "g")),
            lambda: f"({self.element('f')} {self.pick(*'*+-')} {self.element('g')})",
        )

    def real(self, depth=2):
        """The sign of a zero is unspecified after `min` or `max`, so nothing divides by a zero or looks at bits."""
        if depth <= 0:
            stored = [lambda: self.element("reals")] * 2 * self.inside
            return self.pick("r", *stored, lambda: f"({self.real_dtype}({self.integer(0)}) * 0.1)")

        def part():
            return self.real(depth - 1)

        return self.pick(
            lambda: f"({part()} {self.pick(*'+-*')} {part()})",
            lambda: f"({part()} * {part()} + {part()})",
            lambda: f"({part()} / (abs({part()}) + 0.3))",
            lambda: f"math.sqrt(abs({part()}))",
            lambda: f"{self.pick('min', 'max')}({part()}, {part()})",
            lambda: f"float32({self.pick(*FLOATS)}({part()}))",
        )

    def condition(self, depth=1):
        def comparison():
            sign = self.pick("<", "<=", ">", ">=", "!=", "==")
            if self.exact_only and self.chance(0.3):
                return f"{self.real(0)} {sign} {self.real(0)}"
            return f"{self.integer(depth)} {sign} {self.integer(0)} + s"

        n, i = self.pick(*self.axes)
        guarded = ["(i + 1 < m and a[i + 1, 0] > 0)", "(i >= m or a[i, 0] < 3)"]
        return self.pick(
            comparison,
            comparison,
            lambda: f"({self.pick('', 'not ')}{comparison()} {self.pick('and', 'or')} {comparison()})",
            lambda: self.pick(f"{i} < {n}", f"0 < {i} < {n} - 1", f"{i} % 2 == 0", "s > 1", *guarded),
        )
