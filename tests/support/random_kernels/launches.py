"""Gives a kernel without races its launch: extents that bound its work, and arrays with odd strides."""

import functools
import math
import random

import ml_dtypes  # noqa: F401 (it gives NumPy the name "bfloat16")
import numpy as np
from support.random_kernels.cooperative import Cooperative
from support.random_kernels.expressions import Array, Axis
from support.random_kernels.statements import Free
from support.random_kernels.tree import Parameter, Program

_INPUTS = ("a", "b", "e", "f", "g", "h", "mixed", "reals", "line")
_MOST_WORK = 150_000
"""In characters of source that one batch of threads runs through."""
_BATCH = 1000


def random_program(seed, *, small=False, finite=False):
    """A `small` one is the same kernel on few threads, for slow backends. A `finite` one compares no NaN."""
    choices = random.Random(f"launch {seed}")
    generator = choices.choice([Free, Free, Free, Cooperative, Cooperative])(seed, choices.choice([1, 1, 2, 2, 2, 3]))
    generator.finite = finite
    generator.write()
    grid, extents = _sizes(generator, choices, small)
    tensors = {name: array for name, array in generator.arrays.items() if array.is_tensor} | {
        "line": Array("int32", (Axis("length"),)),
        "tickets": Array("int32", (Axis(2), Axis(4))),
        "result": Array(generator.real_dtype, generator.axes),
        **dict.fromkeys(("before", "after"), Array("int32", generator.axes)),
    }
    offered = {
        name: Parameter(array.dtype, tuple(n.upper() if isinstance(n, str) else n for n, _ in array.axes))
        for name, array in tensors.items()
    }
    shapes = {name: [extents.get(n, n) for n, _ in array.axes] for name, array in tensors.items()}
    values = functools.partial(_values, seed, {name: (tensors[name].dtype, shapes[name]) for name in tensors})
    offered["s"] = Parameter("int32")
    return Program(seed, generator.tree(), offered, values, grid, generator.block, generator.exact_only)


def _sizes(generator, choices, small):
    """Round extents matter as much as ragged ones, since they let a compiler assume alignment."""

    def extent(most):
        return choices.choice([1, most // 4, most // 2, most, most, *(choices.randint(2, most) for _ in range(5))])

    rank = len(generator.axes)
    block = generator.block or (1,) * rank
    most = (32, 8, 4)[rank - 1] if small else (choices.choice([512, 4096, 1 << 17]), 256, 32)[rank - 1]
    counts = [-(-extent(max(most, side * (2 if small else 4))) // side) for side in block]
    depth = extent(8 if small else choices.choice([8, 32, 32, 128]))

    def batches():
        return math.prod(counts) if small and generator.block else math.prod([*counts, *block]) / _BATCH

    def work():
        return (1 + batches()) * sum(each * depth**power for power, each in generator.work.items()) + depth * batches()

    while work() > _MOST_WORK / (15 if small else 1) or batches() * depth > 1000:
        if max(counts) > 2 and (depth == 1 or batches() > 1 or (small and generator.block)) and choices.random() < 0.6:
            counts[counts.index(max(counts))] //= 2
        elif depth > 2:
            depth //= 2
        elif max(counts) <= 2 or batches() <= 1:
            break

    grid = tuple(count * side for count, side in zip(counts, block, strict=True))
    spare = [
        choices.randrange(min(size, max(side, 5))) * generator.ragged for size, side in zip(grid, block, strict=True)
    ]
    extents = {axis.extent: size - less for axis, size, less in zip(generator.axes, grid, spare, strict=True)}
    return grid, extents | {"depth": depth, "length": 8 * max(grid) + 64}


def _values(seed, tensors):
    rng = np.random.default_rng(seed)
    plain = rng.random() < 0.3

    def contents(name, dtype, shape):
        if name == "reals":
            special = rng.choice([np.inf, np.nan, 0, 1e-40, 6e4], shape)
            return np.where(rng.random(shape) < 0.002, special, rng.normal(size=shape)).astype(dtype)
        if name == "mixed" and dtype != "bool":
            return rng.integers(0, 1 << 64, shape, np.uint64).astype(dtype)
        if name == "line":
            return rng.integers(-99, 99, shape, np.int32)
        return rng.integers(-4, 9, shape, np.int8).astype(dtype)

    def tensor(name, dtype, shape):
        if plain:
            return contents(name, dtype, shape)
        order = rng.permutation(len(shape))
        steps = rng.choice([1, 1, 1, 1, 2, -1, *[0] * (name in _INPUTS and rng.random() < 0.5)], len(shape))
        whole = contents(name, dtype, [shape[axis] * abs(steps[axis]) or 1 for axis in order])
        view = whole.transpose(np.argsort(order))[tuple(slice(None, None, step or 1) for step in steps)]
        return view if steps.all() else np.broadcast_to(view, shape)

    values = {name: tensor(name, *described) for name, described in tensors.items()}
    shape = values["out"].shape
    match rng.choice(["same view", "same view", "interleaved", "apart"]):
        case "same view":
            values["before"] = values["after"]
        case "interleaved":
            together = contents("out", "int32", (*shape, 3))
            values["out"], values["before"], values["after"] = np.moveaxis(together, -1, 0)
    return values | {"s": int(rng.integers(0, 5))}
