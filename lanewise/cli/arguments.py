"""A kernel's arguments for `lanewise run`: those that were given, and made-up ones for the rest."""

import math
from collections.abc import Mapping

import click
import numpy as np

from lanewise.cli.arrays import Array, described, random_array, require_memory
from lanewise.cli.selection import counted
from lanewise.core import ir
from lanewise.runtime.tensors.numpy_arrays import to_numpy

Shape = tuple[int, ...]

_EXTENT_LIMIT = 1 << 31
_DEFAULT_EXTENT_BY_RANK = {1: 1024, 2: 64, 3: 32, 4: 16, 5: 8, 6: 8}


def shape(text: str) -> Shape:
    """`256`, or `4x8`."""
    extents = tuple(int(part) for part in text.lower().replace(",", "x").split("x"))
    if not all(0 <= extent < _EXTENT_LIMIT for extent in extents):
        raise ValueError(text)
    return extents


def size_names(kernel: ir.Kernel) -> list[str]:
    """What --size can set: each named dimension, and the whole shape of each tensor."""
    dimensions = [each for tensor in kernel.tensors for each in tensor.dimensions if isinstance(each, str)]
    return list(dict.fromkeys([*dimensions, *(tensor.name for tensor in kernel.tensors)]))


def complete(
    kernel: ir.Kernel, given: Mapping[str, Array | float], sizes: Mapping[str, Shape], seed: int
) -> tuple[dict[str, Array | float], list[str]]:
    """Every argument, and a note on each thing that was made up."""
    shapes, notes = _shapes(kernel, given, sizes)
    require_memory(sum(math.prod(shapes[tensor.name]) * tensor.dtype.itemsize for tensor in kernel.tensors))
    shortest = min((extent for extents in shapes.values() for extent in extents), default=1)
    # A tensor that only atomics read is an accumulator, and starts from zero like any other output.
    loaded = {statement.array for statement in ir.walk(kernel.body) if isinstance(statement, ir.Load)}
    arguments: dict[str, Array | float] = {}
    for position, parameter in enumerate(kernel.parameters):
        name, random = parameter.name, np.random.default_rng([seed, position])
        if name in given:
            value = given[name]
            arguments[name] = value.copy("K") if isinstance(value, np.ndarray) else value
        elif isinstance(parameter, ir.Scalar):
            dtype = parameter.var.dtype
            number = round(random.uniform(0.1, 1), 2) if dtype.is_float else int(min(shortest, dtype.greatest))
            arguments[name] = number if dtype.is_float or dtype.is_integer else True
            notes.append(f"{name}: not given, so {str(arguments[name]).lower()}")
        elif name in loaded:
            array = arguments[name] = random_array(parameter.dtype, shapes[name], shortest, random)
            notes.append(f"{name}: not given, so random {described(array)} (seed {seed})")
        else:
            array = arguments[name] = np.zeros(shapes[name], to_numpy(parameter.dtype))
            notes.append(f"{name}: not given, so zeros {described(array)}")
    return arguments, notes


def _shapes(
    kernel: ir.Kernel, given: Mapping[str, Array | float], sizes: Mapping[str, Shape]
) -> tuple[dict[str, Shape], list[str]]:
    """Arrays that disagree with each other or with the kernel are left for the launch to refuse."""
    named = {each for tensor in kernel.tensors for each in tensor.dimensions if isinstance(each, str)}
    shapes = {tensor.name: np.shape(given[tensor.name]) for tensor in kernel.tensors if tensor.name in given}
    for tensor in kernel.tensors:
        if tensor.name in sizes.keys() - named:
            wanted = sizes[tensor.name]
            if shapes.setdefault(tensor.name, wanted) != wanted:
                raise click.UsageError(f"--size {tensor.name} disagrees with its array's shape {shapes[tensor.name]}")
            if len(wanted) != len(tensor.dimensions):
                raise click.UsageError(f"--size {tensor.name} needs {counted(len(tensor.dimensions), 'extent')}")

    extents: dict[str, int] = {}
    for name in sorted(named & sizes.keys()):
        if len(sizes[name]) != 1:
            raise click.UsageError(f"--size {name} needs one extent")
        extents[name] = sizes[name][0]
    for tensor in kernel.tensors:
        if len(shapes.get(tensor.name, ())) == len(tensor.dimensions):
            for dimension, extent in zip(tensor.dimensions, shapes[tensor.name], strict=True):
                if (
                    isinstance(dimension, str)
                    and extents.setdefault(dimension, extent) != extent
                    and dimension in sizes
                ):
                    raise click.UsageError(f"--size {dimension} disagrees with {tensor.name}, which makes it {extent}")

    default = _DEFAULT_EXTENT_BY_RANK[max((len(tensor.dimensions) for tensor in kernel.tensors), default=1)]
    defaulted = sorted(named - extents.keys())
    extents |= dict.fromkeys(defaulted, default)
    for tensor in kernel.tensors:
        if tensor.name not in shapes:
            # A dimension with no name most likely matches that of another tensor of the same rank.
            rank = len(tensor.dimensions)
            like = next((other for other in shapes.values() if len(other) == rank), (default,) * rank)
            shapes[tensor.name] = tuple(
                extents[each] if isinstance(each, str) else like[axis] if each is None else each
                for axis, each in enumerate(tensor.dimensions)
            )
    return shapes, [f"{', '.join(defaulted)}: not given, so {default} (see --size)"] if defaulted else []
