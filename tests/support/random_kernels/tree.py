"""A generated kernel: a tree that is in neither language yet, and the launch that goes with it.

The nodes are those of Python's `ast`, and mean what they do in a Python kernel. Three more functions stand for what
only TypeScript spells directly: `remainder` is its `%`, `shift_in_zeros` its `>>>` and `round_half_up` its rounding.
"""

import ast
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

INTEGERS = ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64")
FLOATS = ("float16", "bfloat16", "float32", "float64")
DTYPES = (*INTEGERS, *FLOATS, "bool")


class Parameter(NamedTuple):
    """A dimension is a name, a fixed extent, or None for any extent. A scalar has no dimensions."""

    dtype: str
    dimensions: tuple[str | int | None, ...] = ()


@dataclass(frozen=True)
class Program:
    """`tree` holds the device functions and then the kernel, which takes those of the `offered` that it uses.

    `values` makes every offered argument anew. A program that is `exact_only` has floats that reordering would change.
    """

    seed: int
    tree: ast.Module
    offered: dict[str, Parameter]
    values: Callable[[], dict]
    grid: tuple[int, ...]
    block: tuple[int, ...] | None = None
    exact_only: bool = False

    @property
    def parameters(self):
        used = names_in(self.tree.body[-1])
        return {name: parameter for name, parameter in self.offered.items() if name in used}

    def arguments(self):
        values = self.values()
        return [values[name] for name in self.parameters]


def names_in(tree):
    return {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
