"""Seeded random filters give the reference engine's bits, and its faults."""

import random
import re
from collections import Counter

import numpy as np
import pytest
from support.sources import python_kernel

import lanewise
from lanewise.testing.conformance.comparing import same

pytestmark = pytest.mark.needs("faust")

PARAMETERS = (
    "i: Index, d: int, n: int, g: {0}, h: Tensor[{0}, int], x: Tensor[{0}, int], z: Tensor[{0}, int], "
    "a: Tensor[{0}, int], b: Tensor[{0}, int]"
)
COUNT = 36
EDGES = [0.0, -0.0, 1.0, np.inf, -np.inf, np.nan, 1e-40, 3e38, 16777216.0]


class Writer:
    """A `careless` one leaves out some guards."""

    def __init__(self, seed):
        self.chance = random.Random(seed)
        self.careless = seed % 3 == 0
        self.counters = []

    def filled(self, *templates, depth):
        makers = {"F": self.number, "I": self.integer, "C": self.condition}
        return re.sub(r"\b[FIC]\b", lambda found: makers[found[0]](depth - 1), self.chance.choice(templates))

    def number(self, depth):
        if depth <= 0:
            return self.chance.choice(["u", "v", "g", "x[i]", "a[i]", "h[1]", self.delayed(), self.delayed()])
        arithmetic = ["(F + F)", "(F - F)", "(F * F)", "(F / F)", "(F * 0.1)", "(F / 3)", "(F + 1)", "(F * 0)", "(-F)"]
        # The sign of a zero from min is open, and a quotient would show it.
        others = ["(min(F, F) + 0)", "abs(F)", "(F if C else F)", "(F + I)", "gpu.floor(F)", "(F % F)", "math.sqrt(F)"]
        return self.filled(*arithmetic, *others, depth=depth)

    def integer(self, depth):
        if depth <= 0:
            return self.chance.choice(["i", "d", "n", "m", "len(x)", "(i - 2)", *self.counters])
        divisor = "I" if self.careless else "(I | 1)"
        plain = ["(I + I)", "(I - I)", "(I * I)", "(I & I)", "(I ^ 5)", "(I >> I)", "(I << 29)", "max(I, I)", "int(F)"]
        return self.filled(*plain, f"(I // {divisor})", f"(I % {divisor})", "(I % 7)", "(I if C else 3)", depth=depth)

    def condition(self, depth):
        simple = ["F < F", "F >= 0", "I < I", "I % 3 == 0", f"i >= {self.chance.randrange(9)}", "i > d", "i < n"]
        return f"({self.filled(*simple, *['C and C', 'C or C', 'not C'] * (depth > 0), depth=depth)})"

    def delayed(self):
        tensor, constant = self.chance.choice("xz"), self.chance.choice([1, 2, 3, 17, 40])
        lags = [constant, "d", "(2 * d + 1)", "(m & 7)", "(i % 5)", "gpu.clamp(n, 0, 9)", *self.counters * 3]
        lags += ["int(min(abs(u), 9.5))", "math.floor(3 + 3 * gpu.clamp(v / 7, -1, 1))"]
        lag = self.chance.choice(lags)
        if self.careless and self.chance.random() < 0.1:
            return f"({tensor}[i - {lag}] if i >= 2 else g)"
        return self.chance.choice(
            [
                f"({tensor}[i - {lag}] if i >= {lag} else u)",
                f"(v if i - {lag} < 0 else {tensor}[i - {lag}])",
                f"{tensor}[max(i - {lag}, 0)]",
                f"{tensor}[i - {constant} if i >= {constant} else 0]",
                f"{tensor}[i // {constant} * {constant}]",
            ]
        )

    def block(self, depth):
        return [line for _ in range(self.chance.randint(1, 3)) for line in self.statement(depth)]

    def statement(self, depth):
        def nested(lines):
            return [f"    {line}" for line in lines]

        kind = self.chance.choice(["plain", "plain", *["if", "if", "for", "while"] * (depth > 0)])
        if kind == "if":
            first, second = self.block(depth - 1), self.block(depth - 1)
            first += self.chance.choice([[], [], ["return"], *[["break"], ["continue"]] * bool(self.counters)])
            return [f"if {self.condition(1)}:", *nested(first), "else:", *nested(second)]
        if kind == "for":
            counts = ["3", "d % 4", "min(i + 1, 3)", "4, 0, -3", "1, min(n, 4)", "0, len(h), 2"]
            self.counters.append(counter := f"k{depth}")
            body = self.block(depth - 1)
            self.counters.pop()
            return [f"for {counter} in range({self.chance.choice(counts)}):", *nested(body)]
        if kind == "while":
            self.counters.append(counter := f"w{depth}")
            test, body = self.condition(1), self.block(depth - 1)
            self.counters.pop()
            return [f"{counter} = 0", f"while {counter} < 3 and {test}:", *nested([f"{counter} += 1", *body])]
        return [self.filled("u = F", "v += F", "m = I", "a[i] = F", "b[i] = F", depth=3)]

    def body(self):
        start = ["gpu.require(0 <= d <= 20 and len(h) <= 5)", "u, v, m = x[i], z[i], d"]
        return "\n".join([*start, *self.block(2), *self.block(2), "b[i] += u + v + m"])


def arguments(seed, dtype, size):
    chance = np.random.default_rng([seed, size])

    def tensor(length):
        step = chance.choice([1, 1, -1, 2])
        values = chance.standard_normal(2 * length) * 4
        values[::13] = chance.choice(EDGES, len(values[::13]))
        return values.astype(dtype)[::step][:length]

    scalars = int(chance.integers(21)), int(chance.choice([-(2**31), -1, 2, 30, 2**31 - 1])), chance.standard_normal()
    short = size - (seed % 6 == 0) * chance.integers(2)
    return [*scalars, tensor(chance.integers(2, 6)), tensor(size), tensor(short), tensor(size), tensor(size)]


def outcome(run, given, grid):
    try:
        run(*given, grid=grid)
    except lanewise.KernelFault as fault:
        return str(fault)
    return None


def written(seed):
    dtype, body = "float64" if seed % 5 == 4 else "float32", Writer(seed).body()
    return python_kernel(PARAMETERS.format(dtype), body), dtype, body


@pytest.mark.parametrize("seed", range(COUNT))
def test_a_random_filter(seed):
    kernel, dtype, body = written(seed)
    ours, reference = kernel.compile("faust", exact=True), kernel.compile("simulator", reference=True, exact=True)
    for size in (1, 7, 50, 1300, 2500):
        found, expected = arguments(seed, dtype, size), arguments(seed, dtype, size)
        fault = outcome(ours, found, size)
        # The first thread to fault is the only one in a grid that ends with it.
        grid = int(re.search(r"thread \((\d+),\)", fault)[1]) + 1 if fault else size
        assert fault == outcome(reference, expected, grid), body
        assert fault or all(same(*pair).all() for pair in zip(found[3:], expected[3:], strict=True)), body


def test_most_of_those_run_to_the_end():
    """A launch that faults has no values to compare."""

    def ending(seed):
        kernel, dtype, _ = written(seed)
        fault = outcome(kernel.compile("simulator", reference=True, exact=True), arguments(seed, dtype, 50), 50)
        return fault.split(": ")[1] if fault else "no fault"

    counts = Counter(map(ending, range(COUNT)))
    assert counts.keys() == {"no fault", "out-of-bounds", "division-by-zero"}
    assert counts["no fault"] > 2 * COUNT / 3
