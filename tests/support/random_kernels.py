"""Seeded random kernels that have no races, and whose every backend must agree exactly.

They work on integers, and on floats that hold small whole numbers, so that reordering a sum changes nothing.
"""

import random

import numpy as np

_HEADER = """\
from lanewise import Tensor, float16, float32, gpu, int32, int64, kernel, uint32, uint8

@kernel
def generated[M, N, K](
    a: Tensor[int32, M, K], b: Tensor[int32, K, N], f: Tensor[float16, M, K], g: Tensor[float16, K, N],
    out: Tensor[int32, M, N], rows: Tensor[int32, M, N, K], bins: Tensor[int32, 8], s: int32,
):
    i, j = gpu.global_id(0), gpu.global_id(1)
    m, n = out.shape
    depth = a.shape[1]
    x, y, z = 1, s, 0
"""
_VARIABLES = ("x", "y", "z")


class _Generator:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.lines = []
        self.counters = []
        self.loops = 0
        self.has_private = self.random.random() < 0.2
        self.reckless = self.random.random() < 0.15

    def pick(self, *choices):
        choice = self.random.choice(choices)
        return choice() if callable(choice) else choice

    def index(self, extent, own):
        if self.random.random() < 0.75:
            return own
        if self.reckless and self.random.random() < 0.2:
            return f"{own} + {self.pick('1', '-s', 's')}"
        return self.pick(
            lambda: f"({self.value(1)}) % {extent}",
            lambda: f"min(max({own} + {self.pick(-1, 1, 2)}, 0), {extent} - 1)",
            f"{extent} - 1 - {own}",
        )

    def k(self):
        return self.index("depth", self.pick(*self.counters[-2:]) if self.counters else "0")

    def value(self, depth=2):
        if depth <= 0:
            return self.pick("i", "j", "s", *_VARIABLES, *self.counters, lambda: str(self.random.randint(0, 9)))
        part = lambda: self.value(depth - 1)  # noqa: E731
        return self.pick(
            part,
            lambda: f"a[{self.index('m', 'i')}, {self.k()}]",
            lambda: f"b[{self.k()}, {self.index('n', 'j')}]",
            lambda: self.pick("out[i, j]", lambda: f"rows[i, j, {self.k()}]"),
            lambda: f"({part()} {self.pick('+', '-', '*', '^', '&', '|')} {part()})",
            lambda: f"(({part()} + i - 16) {self.pick('//', '%', '>>', '<<')} {self.pick(3, 8, '(s | 1)')})",
            lambda: f"{self.pick('min', 'max')}({part()}, {part()})",
            lambda: f"({part()} if {self.condition(depth - 1)} else {part()})",
            lambda: f"int32({self.pick('uint8', 'int64', 'uint32')}(i + {part()}))",
            lambda: f"private[({part()}) % 5]" if self.has_private else part(),
        )

    def condition(self, depth=1):
        compare = lambda: f"{self.value(depth)} {self.pick('<', '<=', '>', '!=', '==')} {self.value(0)} + s"  # noqa: E731
        return self.pick(
            compare,
            lambda: f"({compare()} {self.pick('and', 'or')} {compare()})",
            lambda: self.pick(
                "i < m and j < n", "0 < i < m - 1", "j % 2 == 0", "s > 1", "i + 1 < m and a[i + 1, 0] > 0"
            ),
        )

    def emit(self, indent, text):
        self.lines.append("    " * indent + text)

    def block(self, indent):
        for _ in range(self.random.randint(1, 3)):
            self.statement(indent)

    def statement(self, indent):
        kinds = [self.simple] * 4 + (
            [self.branch, self.counted, self.counted, self.product, self.bounded] if indent < 4 else []
        )
        self.random.choice(kinds)(indent)

    def simple(self, indent):
        variable = self.pick(*_VARIABLES)
        self.emit(
            indent,
            self.pick(
                lambda: f"{variable} {self.pick('=', '+=', '+=', '-=', '*=', '^=', '|=')} {self.value()}",
                lambda: f"{variable} += a[i, {self.k()}] * b[{self.k()}, j]",
                lambda: f"{variable} = {self.pick('min', 'max')}({variable}, {self.value()})",
                lambda: f"if a[i, {self.k()}] > {variable}: {variable} = a[i, {self.k()}]",
                lambda: f"out[i, j] {self.pick('=', '+=')} {self.value()}",
                lambda: f"rows[i, j, {self.k()}] {self.pick('=', '+=')} {self.value()}",
                lambda: f"gpu.atomic_add(bins, ({self.value(1)}) % 8, {self.value(1)})",
                lambda: f"private[({self.value(1)}) % 5] = {self.value()}" if self.has_private else "x, y = y, x",
            ),
        )

    def branch(self, indent):
        self.emit(indent, f"if {self.condition()}:")
        self.block(indent + 1)
        if self.random.random() < 0.3:
            self.emit(indent + 1, self.pick("break", "continue", "return") if self.counters else "return")
        if self.random.random() < 0.4:
            self.emit(indent, "else:")
            self.block(indent + 1)

    def counter(self):
        self.loops += 1
        return f"k{self.loops}"

    def counted(self, indent):
        counter, outer = self.counter(), self.pick("i", "j", "x", *self.counters)
        bounds = ("depth",) * 4 + ("1, depth", "depth - 1, -1, -1", "0, depth, 3", "min(s, depth)")
        self.emit(
            indent, f"for {counter} in range({self.pick(*bounds, f'{outer} % depth', f'{outer} % depth, depth')}):"
        )
        self.counters.append(counter)
        self.block(indent + 1)
        self.counters.pop()

    def product(self, indent):
        counter = self.counter()
        left = self.pick("f[i, {0}]", "f[i, {0}]", "(f[i, {0}] + 1.0)").format(counter)
        right = self.pick("g[{0}, j]", "g[{0}, j]", "(2.0 - g[{0}, j])").format(counter)
        self.emit(indent, f"sum_{counter} = 0.0")
        self.emit(indent, f"for {counter} in range({self.pick('depth', 'depth', '1, depth', 'i % depth')}):")
        self.emit(indent + 1, f"sum_{counter} += {self.pick(f'{left} * {right}', f'{right} * {left}')}")
        self.emit(indent, f"{self.pick(*_VARIABLES)} += int32(sum_{counter})")

    def bounded(self, indent):
        counter = self.counter()
        self.emit(indent, f"{counter} = 0")
        self.emit(indent, f"while {counter} + 1 < min(depth, 4) and {self.condition()}:")
        self.emit(indent + 1, f"{counter} += 1")
        self.counters.append(counter)
        self.block(indent + 1)
        self.counters.pop()


def random_kernel(seed):
    generator = _Generator(seed)
    if generator.has_private:
        generator.emit(1, "private = gpu.local(int32, 5)")
        generator.emit(1, "for slot in range(5):\n        private[slot] = slot")
    generator.block(1)
    generator.block(1)
    return _HEADER + "\n".join([*generator.lines, "    out[i, j] += x + 3 * y + 7 * z\n"])


def random_arguments(seed, largest):
    """The same seed gives equal arrays, with the same odd strides."""
    rng = np.random.default_rng(seed)
    limits = (largest, largest, min(largest, 32))
    m, n, k = (int(rng.choice([1, limit // 2, limit, *rng.integers(2, limit, 4)])) for limit in limits)

    def tensor(dtype, *shape):
        order = rng.permutation(len(shape))
        steps = rng.choice([1, 1, 1, 2, -1], len(shape))
        whole = rng.integers(-4, 9, [shape[axis] * abs(steps[axis]) for axis in order]).astype(dtype)
        return whole.transpose(np.argsort(order))[tuple(slice(None, None, step) for step in steps)]

    inputs = [tensor(dtype, *shape) for dtype in (np.int32, np.float16) for shape in ((m, k), (k, n))]
    return [*inputs, tensor(np.int32, m, n), tensor(np.int32, m, n, k), tensor(np.int32, 8), int(rng.integers(0, 5))]
