"""Seeded random kernels against the reference engine.

Few of the shared generator's lift whole, so most come from one here, which mixes indices, masks, loops and writes.
"""

import functools
import itertools
import random
from collections import Counter

import numpy as np
import pytest
from support.random_kernels import kernel_of, require_none, seeds
from support.random_kernels.agreement import disagreement
from support.random_kernels.launches import random_program
from support.sources import python_kernel, refusals

import lanewise
from lanewise.backends.onnx import chunks

pytestmark = pytest.mark.needs("onnx")

COUNT = 150
SHAPES = {"a": "MK", "b": "KN", "v": "K", "t": "MNK", "rows": "MNK", "out": "MN", "bins": "K", "sums": "MK"}
EXTENTS = {"M": "a.shape[0]", "N": "b.shape[1]", "K": "len(v)"}


class Writer:
    """Values are small whole numbers, so that every order of a sum gives the same."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick, self.names = self.random.choice, itertools.count()
        self.dtype = self.pick(["int32", "float32", "int64", "float64"])
        self.strays = self.random.random() < 0.25

    def kernel(self):
        scope = {"i": "M", "j": "N"}
        lines = [*self.statements(scope, values := [], 0), self.pick(["", f"if {self.condition(scope)}: "])]
        lines[-1] += f"out[i, j] {self.pick(['=', '=', '+='])} {' + '.join([self.value(scope, values), *values])}"
        tensors = (f"{name}: Tensor[{self.dtype}, {', '.join(shape)}]" for name, shape in SHAPES.items())
        self.source = "\n".join(lines)
        return python_kernel(f"i: Index, j: Index, s: int, p: Tensor[int32, M], {', '.join(tensors)}", self.source)

    def access(self, name, scope):
        """The index, and what keeps it in bounds."""
        indices, bounds = [], []
        for dimension in SHAPES[name]:
            extent, own = EXTENTS[dimension], [each for each in scope if scope[each] == dimension]
            x, y = self.pick([*scope]), self.pick([*scope])
            if own and self.random.random() < 0.65:
                indices.append(self.pick(own))
                continue
            forms = [x, f"{x} + 1", f"{x} - s", f"{x} + {y}", f"2 * {x}", f"{extent} - 1 - {x}", "p[i]", "s", "0"]
            indices.append(index := self.pick([*forms, f"int64({x}) - 1", f"min({x}, {extent} - 1)"]))
            bounds += [] if self.strays and self.random.random() < 0.3 else [f"0 <= {index} < {extent}"]
        return ", ".join(indices), " and ".join(bounds)

    def load(self, scope):
        index, bounds = self.access(name := self.pick("abvt"), scope)
        return f"({name}[{index}] if {bounds} else {self.pick([0, 1])})" if bounds else f"{name}[{index}]"

    def value(self, scope, values):
        x, y = self.load(scope), self.pick([self.load(scope), self.load(scope), *scope, *values])
        return f"{self.dtype}({self.pick([x, f'{x} * {y}', f'{x} * {y}', f'{x} - {y}', f'max({x}, {y})'])})"

    def condition(self, scope):
        x, y = self.pick([*scope]), self.pick([*scope])
        return self.pick([f"{x} <= {y} + s", f"{x} % 2 == 0", "s > 0", f"{self.load(scope)} > 0"])

    def statements(self, scope, values, depth):
        for _ in range(self.pick([1, 1, 2]) if depth else self.pick([1, 2])):
            yield from self.loop(scope, values, depth) if self.random.random() < 0.85 else self.atomic(scope, values)

    def atomic(self, scope, values):
        name = self.pick(["bins", "sums"])
        index, bounds = self.access(name, scope)
        op, index = ("add", f"({index})") if name == "sums" else ("max", index)
        yield f"if {bounds or self.condition(scope)}: gpu.atomic_{op}({name}, {index}, {self.value(scope, values)})"

    def loop(self, outer, values, depth):
        k, total = (f"{stem}{next(self.names)}" for stem in "kr")
        span = self.pick(["len(v)"] * 4 + ["1, len(v)", "len(v) - 1, -1, -2", "min(i, len(v))", "min(s, len(v))"])
        scope, inner = {**outer, k: "K"}, list(values)
        body = list(self.statements(scope, inner, depth + 1)) if depth < 2 and self.random.random() < 0.25 else []
        value, guard = self.value(scope, inner), self.pick(["", "", f"if {self.condition(scope)}: "])
        choice = f"if e {self.pick(['<', '<=', '>', '>='])} {total}: {total}, at{k} = e, {k} + j"
        updates = [[f"{guard}{total} += {value}"]] * 3 + [[f"{guard}{total} = min({total}, {value})"]]
        updates += [[f"e = {value}", choice], list(self.atomic(scope, inner))]
        updates += [[f"{guard}rows[i, j, {k}] = {value}"]] * (2 * (depth == 0))
        yield f"{total}, at{k} = {self.dtype}(1), -1"
        yield f"for {k} in range({span}):"
        yield from (f"    {line}" for line in body + self.pick(updates))
        values += [f"{self.dtype}(int64({total}) % 7)", f"at{k}"]


def outcome(kernel, writer, seed, backend, **options):
    rng = np.random.default_rng(seed)
    sizes = dict(zip("MNK", rng.choice([1, 2, 3, 5, 7], 3), strict=True))
    sizes["K"] *= rng.random() > 0.15
    tensors = {
        name: rng.integers(-3, 4, [sizes[x] for x in shape]).astype(writer.dtype) for name, shape in SHAPES.items()
    }
    grid = (sizes["M"], sizes["N"], 1) if seed % 3 else (*(rng.integers(1, sizes[x] + 1) for x in "MN"), 1)
    try:
        run = kernel.compile(backend, **options)
        run(int(rng.integers(-1, 4)), rng.integers(-1, 6, sizes["M"], np.int32), **tensors, grid=grid)
    except lanewise.KernelFault as fault:
        return fault.kind
    return {name: tensor.tolist() for name, tensor in tensors.items()}


def is_claimed(kernel, exact=False):
    return not refusals(kernel.ir, "onnx", exact=exact)


@functools.cache
def checking_session():
    import onnx

    from lanewise.backends.onnx.connection import onnxruntime

    class Session(onnxruntime.InferenceSession):
        def __init__(self, model, *options, **named):
            onnx.checker.check_model(model, full_check=True)
            super().__init__(model, *options, **named)

    return Session


def written(seed):
    writers = (Writer(seed + (turn << 20)) for turn in itertools.count())
    return next((kernel, writer) for writer in writers if is_claimed(kernel := writer.kernel()))


@pytest.mark.parametrize("seed", seeds(COUNT))
def test_a_kernel_that_lifts_whole(seed, monkeypatch):
    monkeypatch.setattr(chunks, "LANES", [1, 40, 1 << 18, 90][seed % 4])
    if seed % 5 == 0:
        monkeypatch.setattr("lanewise.backends.onnx.connection._outgrows", lambda *_: True)
    kernel, writer = written(seed)
    print(writer.source)
    monkeypatch.setattr("lanewise.backends.onnx.connection.onnxruntime.InferenceSession", checking_session())
    assert outcome(kernel, writer, seed, "onnx") == outcome(kernel, writer, seed, "simulator", reference=True)


def test_most_of_those_run_to_the_end():
    outcomes = (outcome(*written(seed), seed, "simulator", reference=True) for seed in range(60))
    counts = Counter(each if isinstance(each, str) else "none" for each in outcomes)
    assert counts["none"] > 40
    assert counts["out-of-bounds"] > 1


@pytest.mark.parametrize("seed", seeds(8))
def test_a_kernel_of_the_shared_generator(seed):
    programs = (random_program(seed + (turn << 20), small=True) for turn in itertools.count())
    program = next(x for x in programs if not x.block and is_claimed(kernel_of(x), x.exact_only))
    require_none(functools.partial(disagreement, backend="onnx", exact=False), program)
