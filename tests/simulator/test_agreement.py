"""Random integer kernels: both engines must give what Python gives when it runs the same text thread by thread."""

import itertools
import random
from types import SimpleNamespace

import numpy as np
import pytest

from lanewise.simulator.lifted import tiling

SIZE = 7


class RandomKernel:
    """Race-free, in bounds, and small enough in its values that Python's integers agree with int32."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.fresh = itertools.count()

    def source(self):
        start = ["i, j = gpu.global_id(0), gpu.global_id(1)", "a, b, c = i, j, n", "held = gpu.local(int32, 7)"]
        start += ["for k in range(7):", "    held[k] = 0"]
        lines = [*start, *self.block(["i", "j", "n"], 3, in_loop=False), "out[i, j, 0] += a + 3 * b + 5 * c + held[1]"]
        parameters = "x: Tensor[int32, int, int], out: Tensor[int32, int, int, int], bins: Tensor[int32, int], n: int"
        return "\n    ".join([f"def drawn({parameters}):", *lines])

    def linear(self, names):
        a, b = self.rng.choices(names, k=2)
        return self.rng.choice([a, a, f"{a} + {b}", f"{a} - {b}", f"2 * {a} - 1", f"5 - {a}", f"max({a} - 1, 0)"])

    def value(self, names, depth=2):
        if depth == 0:
            return self.rng.choice([*names, "a", "b", "c", "2"])
        left, right = (self.value(names, self.rng.randrange(depth)) for _ in range(2))
        row, column = self.linear(names), self.linear(names)
        return self.rng.choice(
            [
                f"({left} {self.rng.choice('+-*^')} {right}) % 11",
                f"(x[{row}, {column}] if 0 <= {row} < {SIZE} and 0 <= {column} < {SIZE} else {left})",
                f"x[({left}) % {SIZE}, j]",
                f"x[i, ({row}) % {SIZE}]",
                f"min({left}, {right})",
                f"({row})",
                self.rng.choice([f"held[({left}) % {SIZE}]", f"out[i, j, ({left}) % {SIZE}] % 5", left]),
            ]
        )

    def condition(self, names):
        simple = [
            f"{self.linear(names)} {self.rng.choice(['<', '>=', '==', '!='])} {self.value(names, n)}" for n in (0, 1)
        ]
        return self.rng.choice([*simple, " and ".join(simple), " or ".join(simple)])

    def block(self, names, depth, in_loop):
        return [line for _ in range(self.rng.randint(1, 3)) for line in self.statement(names, depth, in_loop)]

    def nested(self, names, depth, in_loop):
        return [f"    {line}" for line in self.block(names, depth - 1, in_loop)]

    def statement(self, names, depth, in_loop):
        rng, value, k = self.rng, self.value(names), f"k{next(self.fresh)}"
        variable, place = rng.choice("abc"), f"({self.linear(names)}) % {SIZE}"
        match rng.randrange(11 if depth else 5):
            case 0:
                return [f"{variable} = ({value}) % 13"]
            case 1:
                return [f"{variable} += ({value}) % 3"]
            case 2:
                return [rng.choice([f"out[i, j, {place}] += {value}", f"held[{place}] = ({value}) % 9"])]
            case 3:
                return [f"gpu.atomic_add(bins, {rng.choice([place, 0])}, {value})"]
            case 4:
                leave = rng.choice(["break", "continue"]) if in_loop else "return"
                return [f"if {self.condition(names)}:", f"    {leave}"]
            case 5 | 6:
                then, otherwise = (self.nested(names, depth, in_loop) for _ in range(2))
                return [f"if {self.condition(names)}:", *then, *rng.choice([[], ["else:", *otherwise]])]
            case 7:
                term = rng.choice([self.value([*names, k]), f"x[i, {k}] * x[{k}, j]"])
                line = rng.choice([f"{variable} += ({term}) % 3", f"{variable} += x[i, {k}] * x[{k}, j]"])
                line = rng.choice([line, f"out[i, j, {k}] = {term}"])
                return [f"for {k} in range({rng.choice(['n', 'i', 'j + 1', SIZE])}):", f"    {line}"]
            case 8 | 9:
                bounds = rng.choice(["n", "3", "i", "j, n", "n, i, -2", f"({value}) % 4"])
                return [f"for {k} in range({bounds}):", *self.nested([*names, k], depth, True)]
            case _:
                body = self.nested([*names, k], depth, True)
                return [f"{k} = 0", f"while {k} < ({value}) % 5:", f"    {k} += 1", *body]


def run_in_python(source, grid, *arguments):
    def atomic_add(tensor, index, value):
        tensor[index] += value

    gpu = SimpleNamespace(local=lambda dtype, size: [0] * size, atomic_add=atomic_add)
    scope = {"gpu": gpu, "int32": None}
    exec(f"from __future__ import annotations\n{source}", scope)
    for thread in np.ndindex(grid):
        gpu.global_id = thread.__getitem__
        scope["drawn"](*arguments)


@pytest.mark.parametrize("seed", range(60))
def test_engines_agree_with_python(compiled, seed, monkeypatch):
    monkeypatch.setattr(tiling, "_MOST_LANES", [4, 24, 1 << 16][seed % 3])
    source, grid = RandomKernel(seed).source(), (SIZE, SIZE - 1)
    x = np.random.default_rng(seed).integers(-3, 9, (SIZE, SIZE), dtype=np.int32)
    x = x.T if seed % 2 else x
    out, bins = np.zeros((*grid, SIZE), np.int32, order="CF"[seed // 2 % 2]), np.zeros(SIZE, np.int32)
    expected_out, expected_bins = out.copy(), bins.copy()
    run_in_python(source, grid, x, expected_out, expected_bins, 4)
    compiled(source)(x, out, bins, 4, grid=grid)
    assert (out.tolist(), bins.tolist()) == (expected_out.tolist(), expected_bins.tolist()), source
