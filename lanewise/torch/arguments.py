"""Checks numbers before PyTorch sees them, since it would truncate a NumPy float, and take a tensor for its value.

`torch.compile` traces these functions, and an `int` may then be a symbol.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from lanewise.core.dtypes import DType
from lanewise.core.errors import LaunchError
from lanewise.core.launch.plan import ScalarParameter
from lanewise.runtime.scalars import converter
from lanewise.torch.template import Template

_INTEGERS = (int, torch.SymInt, torch.SymBool)
_NUMBERS = (*_INTEGERS, float, torch.SymFloat)


def checker(template: Template, name: str) -> Callable[[Any], Any]:
    """For a scalar parameter. What it gives reaches the launch unchanged, and that makes the other checks."""
    parameter = template.parameters[name]
    assert isinstance(parameter, ScalarParameter)
    is_generic = name in template.generic
    dtype = DType.FLOAT64 if is_generic else parameter.var.dtype
    is_bool, convert = dtype is DType.BOOL, converter(name, dtype)
    kinds = _NUMBERS if dtype.is_float else _INTEGERS
    # Beyond these, PyTorch would make True of an integer, or refuse it without saying why.
    least, greatest = (0, 1) if is_bool else (-(2**63), 2**64 - 1 if is_generic else 2**63 - 1)

    def checked(value: Any) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if not isinstance(value, kinds):
            return convert(value)
        # While tracing, the comparison would tie the graph to a symbol's range.
        if type(value) is int and (is_bool or not torch.compiler.is_compiling()) and not least <= value <= greatest:
            return convert(value)
        return value

    return checked


def listed(what: str, sizes: Any) -> list[Any]:
    """A shape or a grid."""
    given = list(sizes) if isinstance(sizes, (tuple, list)) else [sizes]
    for size in given:
        if isinstance(size, bool) or not isinstance(size, (int, torch.SymInt, np.integer)):
            raise LaunchError(f"{what} takes integers, not {type(size).__name__}")
    return given
