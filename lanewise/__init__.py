"""Lanewise compiles GPU kernels: write what one thread does, in TypeScript or Python.

Each name is imported on first use, so that `import lanewise` costs almost nothing.

PYTEST_DONT_REWRITE: or pytest, which has a plugin here, would warn if a program imported this before starting it.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.5.1"

__all__ = [
    "CompileError",
    "Error",
    "Index",
    "Kernel",
    "KernelFault",
    "LaunchError",
    "Module",
    "PluginError",
    "Resident",
    "Tensor",
    "bfloat16",
    "bool",
    "device",
    "float16",
    "float32",
    "float64",
    "gpu",
    "int8",
    "int16",
    "int32",
    "int64",
    "kernel",
    "load",
    "parse",
    "synchronize",
    "to_device",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
]

if TYPE_CHECKING:
    from lanewise import gpu
    from lanewise.annotations import (
        Index,
        Tensor,
        bfloat16,
        bool,
        float16,
        float32,
        float64,
        int8,
        int16,
        int32,
        int64,
        uint8,
        uint16,
        uint32,
        uint64,
    )
    from lanewise.core.errors import CompileError, Error, KernelFault, LaunchError, PluginError
    from lanewise.driver.kernels import Kernel
    from lanewise.driver.markers import device, kernel
    from lanewise.driver.modules import Module, load, parse
    from lanewise.runtime import Resident, synchronize, to_device
else:
    _HOMES = {
        **dict.fromkeys(__all__, "annotations"),
        **dict.fromkeys(["CompileError", "Error", "KernelFault", "LaunchError", "PluginError"], "core.errors"),
        **dict.fromkeys(["Module", "load", "parse"], "driver.modules"),
        **dict.fromkeys(["device", "kernel"], "driver.markers"),
        **dict.fromkeys(["Resident", "synchronize", "to_device"], "runtime"),
        "Kernel": "driver.kernels",
        "gpu": "gpu",
    }

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module 'lanewise' has no attribute {name!r}")
        home = import_module(f"lanewise.{_HOMES[name]}")
        globals()[name] = value = home if name == "gpu" else getattr(home, name)
        return value

    def __dir__():
        return [*__all__, "__version__"]
