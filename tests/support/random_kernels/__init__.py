"""Seeded random kernels. docs/random-kernels.md says what they cover and how to run them."""

import os

from support.random_kernels.printing import source
from support.random_kernels.shrinking import shrink

import lanewise

LANGUAGES = ("python", "typescript")


def kernel_of(program, language="python"):
    return lanewise.parse(source(program, language), language=language).generated


def launch_of(program):
    """The tensors' shapes, the grid and the scalars."""
    arguments = program.arguments()
    shapes = [each.shape for each in arguments if not isinstance(each, int)]
    return shapes, program.grid, [each for each in arguments if isinstance(each, int)]


def seeds(count):
    """The first `count`, unless LANEWISE_RANDOM_KERNELS=FIRST:STOP asks for others."""
    return range(*map(int, os.environ.get("LANEWISE_RANDOM_KERNELS", f"0:{count}").split(":")))


def require_none(complaint, program):
    """Fails, and shows the program, if `complaint` has one about it or raises an error."""
    try:
        found = complaint(program)
        assert not found, found
    except Exception:
        print(described(program))
        if os.environ.get("LANEWISE_SHRINK"):
            print("\nShrunk:", described(shrink(program, complaint)))
        raise


def described(program):
    """All that is needed to run a program again by hand."""

    def argument(value):
        if isinstance(value, int):
            return value
        return f"shape {value.shape}, strides {tuple(stride // value.itemsize for stride in value.strides)}"

    arguments = zip(program.parameters, map(argument, program.arguments()), strict=True)
    lines = [f"seed {program.seed}, grid {program.grid}", *(f"{name}: {value}" for name, value in arguments)]
    for language in LANGUAGES:
        lines += ["", *(f"{n:3} {line}" for n, line in enumerate(source(program, language).splitlines(), 1))]
    return "\n".join(lines)
