"""Choosing kernels from a file, and settling what they leave open."""

import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

import click

from lanewise.core import ir
from lanewise.core.diagnostics import did_you_mean
from lanewise.core.dtypes import DType
from lanewise.driver.definitions import Definition
from lanewise.driver.modules import Module, Program

T = TypeVar("T")

_USUAL_NAMES = ("kernel", "process", "main", "graph")


def kernels_in(file: Path, name: str | None) -> list[Definition]:
    """The kernel with this name, or else all of the file's kernels."""
    kernels = Module(Program.read(file)).kernels
    if not kernels:
        raise click.UsageError(f"{file} has no kernels; mark one with `kernel`, imported from lanewise")
    if name is not None:
        (name,) = as_declared({name: None}, kernels)
        require_known([name], kernels, f"a kernel of {file}")
    return [kernel.origin.resolve() for kernel in kernels.values() if name in (None, kernel.name)]


def one_of(kernels: Sequence[Definition]) -> Definition:
    by_name = {kernel.name: kernel for kernel in kernels}
    usual = [by_name[name] for name in _USUAL_NAMES if name in by_name]
    if len(kernels) > 1 and not usual:
        raise click.UsageError(f"choose a kernel with --kernel: {', '.join(by_name)}")
    return (usual or kernels)[0]


def as_declared(settings: Mapping[str, T], known: Collection[str]) -> dict[str, T]:
    """Python normalises its names, so a micro sign in the source declares a Greek mu."""
    normal = {name: unicodedata.normalize("NFKC", name) for name in settings if name not in known}
    return {normal[name] if normal.get(name) in known else name: value for name, value in settings.items()}


def require_known(names: Iterable[str], known: Collection[str], what: str) -> None:
    for name in names:
        if name not in known:
            choices = f"The choices are {', '.join(known)}." if known else "There are none."
            raise click.UsageError(
                " ".join(filter(None, [f"{name} is not {what}.", did_you_mean(name, known), choices]))
            )


def require_used(kernels: Sequence[Definition], dtypes: Mapping[str, DType], meta: Iterable[str]) -> None:
    """Each --dtype and --meta must mean something to at least one of the kernels."""
    variables = sorted({name for each in kernels for name in each.dtype_variables})
    require_known(as_declared(dtypes, variables), variables, "a dtype variable")
    require_known(meta, sorted({name for each in kernels for name in each.survey.meta}), "a gpu.meta")


def left_open(kernel: Definition, dtypes: Mapping[str, DType], meta: Collection[str]) -> list[str]:
    """The options that the kernel still needs before it has an IR."""
    dtypes = as_declared(dtypes, kernel.dtype_variables)
    return [f"--dtype {name}=DTYPE" for name in kernel.dtype_variables if name not in dtypes] + [
        f"--meta {name}=INTEGER" for name in kernel.unset_meta(meta)
    ]


def specialised(
    kernel: Definition, dtypes: Mapping[str, DType], meta: Mapping[str, int], traced: ir.Triple | None = None
) -> ir.Kernel:
    """The kernel's IR, under those of the settings that it uses."""
    if needed := left_open(kernel, dtypes, meta):
        raise click.UsageError(f"{kernel.name} needs {' and '.join(needed)}")
    dtypes = as_declared(dtypes, kernel.dtype_variables)
    return kernel.specialise(
        {name: dtypes[name] for name in kernel.dtype_variables},
        {name: value for name, value in meta.items() if name in kernel.survey.meta},
        traced,
    )


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
