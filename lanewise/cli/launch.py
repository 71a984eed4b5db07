"""The launch that `run` and `profile` are asked for: its options, its kernel and its arguments."""

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import click
import numpy as np

from lanewise.cli import options
from lanewise.cli.arguments import Shape, complete, shape, size_names
from lanewise.cli.arrays import Array, is_array_file, open_array, save_array
from lanewise.cli.selection import as_declared, kernels_in, one_of, require_known, require_used, specialised
from lanewise.cli.transaction import Transaction
from lanewise.core import ir
from lanewise.core.checked import CheckedKernel
from lanewise.core.dtypes import DType
from lanewise.core.launch.specialisation import Option
from lanewise.driver.compiling import dtypes_chosen
from lanewise.driver.definitions import Definition, checked_trace
from lanewise.runtime import CompiledKernel, run_from_host
from lanewise.runtime.variants import Wrapper

_AXES = "X[,Y[,Z]]"
_SIZE_HINT = " with extents from 0 to 2147483647"


def _axes(context: click.Context, parameter: click.Parameter, text: str | None) -> Shape | None:
    with suppress(ValueError):
        if (axes := None if text is None else shape(text)) is None or len(axes) <= ir.GRID_AXES:
            return axes
    raise click.UsageError(f"expected {parameter.opts[0]} {_AXES} with each from 0 to 2147483647, but got {text!r}")


_OPTIONS: tuple[Callable[[Any], Any], ...] = (
    options.source_file,
    click.argument("words", nargs=-1, metavar="[NAME=VALUE]..."),
    options.kernel_name,
    options.settings_option(
        "--size", "sizes", "NAME=N", shape, "Sets a dimension, or a shape as in x=4x8.", _SIZE_HINT
    ),
    click.option("--grid", metavar=_AXES, callback=_axes, help="The threads to launch, if not the default grid."),
    click.option("--blocks", metavar=_AXES, callback=_axes, help="The blocks to launch, in place of --grid."),
    click.option(
        "--trace", metavar=_AXES, callback=_axes, help="Lists the lines that one thread runs, and its values."
    ),
    options.settings_option("--save", "saves", "TENSOR=PATH", Path, "Writes a tensor to a .npy file after the run."),
    click.option("--seed", type=click.IntRange(min=0), default=0, help="The seed of the random inputs."),
    options.exact,
    options.dtypes,
    options.meta,
    options.backend_options,
)


def launch_options(command: options.F) -> options.F:
    """The command hands these to `Launch`, along with a backend."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


class Launch:
    def __init__(
        self,
        file: Path,
        words: tuple[str, ...],
        backend: str,
        kernel_name: str | None,
        sizes: dict[str, Shape],
        grid: Shape | None,
        blocks: Shape | None,
        trace: Shape | None,
        saves: dict[str, Path],
        seed: int,
        exact: bool,
        dtypes: dict[str, DType],
        meta: dict[str, int],
        backend_options: dict[str, Option],
    ) -> None:
        if grid and blocks:
            raise click.UsageError("give --grid in threads or --blocks in blocks, but not both")
        self.backend, self.exact, self.backend_options = backend, exact, backend_options
        self._grid, self._blocks, self._seed, self._meta = grid, blocks, seed, meta
        self.definition = definition = one_of(kernels_in(file, kernel_name))
        dtypes = as_declared(dtypes, definition.dtype_variables)
        require_used([definition], dtypes, meta)
        texts = as_declared(options.settings(words, str, "NAME=VALUE"), definition.survey.parameters)
        self.saves = saves = as_declared(saves, definition.survey.parameters)
        # In `--size M=2 x=3`, the second size arrives as a word. Only the kernel's IR tells it from a scalar.
        unsure = {name for name, text in texts.items() if sizes and _is_shape(text)}
        parameters = [name for name in texts if name in definition.survey.parameters]
        self._given = {name: _value(name, texts[name]) for name in parameters if name not in unsure}
        self._dtypes, self._notes = _settle_dtypes(definition, self._given, dtypes)
        self.checked = CheckedKernel(specialised(definition, self._dtypes, meta, checked_trace(trace)))

        kernel = self.checked.ir
        texts, sizes = as_declared(texts, size_names(kernel)), as_declared(sizes, size_names(kernel))
        require_known(texts, list(dict.fromkeys([*definition.survey.parameters, *size_names(kernel)])), "a parameter")
        scalars = unsure.intersection(parameters).difference(tensor.name for tensor in kernel.tensors)
        self._given |= {name: _value(name, texts[name]) for name in sorted(scalars)}
        more_sizes = [f"{name}={text}" for name, text in texts.items() if name not in self._given]
        if twice := sizes.keys() & (texts.keys() - self._given.keys()):
            raise click.UsageError(f"{min(twice)} is given twice")
        self._sizes = sizes | options.settings(more_sizes, shape, f"NAME=N{_SIZE_HINT}")
        require_known(self._sizes, size_names(kernel), "a dimension or a tensor")
        _require_kinds(kernel, self._given)
        self.targets = _save_targets(kernel, saves)

    def untraced(self) -> CheckedKernel:
        if self.checked.ir.traced is None:
            return self.checked
        return CheckedKernel(specialised(self.definition, self._dtypes, self._meta))

    def run(self, changes: Transaction, wrap: Wrapper | None = None) -> dict[str, Array]:
        """Says what it makes up, and gives the tensors as the kernel left them."""
        with self.definition.linker.library.quoting():
            compiled = CompiledKernel(
                self.checked, self.backend, exact=self.exact, options=self.backend_options, wrap=wrap
            )
        streams = {name: changes.create(path) for name, path in self.targets.items()}
        arguments, made_up = complete(self.checked.ir, self._given, self._sizes, self._seed)
        for note in self._notes + made_up:
            click.echo(note)
        run_from_host(compiled, arguments, self._grid, self._blocks)
        arrays = {name: value for name, value in arguments.items() if isinstance(value, np.ndarray)}
        for name, stream in streams.items():
            with stream:
                save_array(arrays[name], stream)
        return arrays

    def announce_saves(self) -> None:
        for name, path in self.saves.items():
            click.echo(f"Saved {name} to {path}.")


def _is_shape(text: str) -> bool:
    try:
        shape(text)
    except ValueError:
        return False
    return True


def _value(name: str, text: str) -> Array | float:
    value = options.literal(text)
    if not isinstance(value, str):
        return value
    array = open_array(name, Path(text).expanduser())
    return array if array.ndim else array[()]


def _require_kinds(kernel: ir.Kernel, given: Mapping[str, Array | float]) -> None:
    for parameter in kernel.parameters:
        is_tensor = isinstance(parameter, ir.Array)
        if parameter.name in given and isinstance(given[parameter.name], np.ndarray) != is_tensor:
            needs = "a tensor, so it needs a .npy file or --size" if is_tensor else "a scalar, so it needs a number"
            raise click.UsageError(f"{parameter.name} is {needs}")


def _settle_dtypes(
    definition: Definition, given: Mapping[str, Array | float], asked: Mapping[str, DType]
) -> tuple[dict[str, DType], list[str]]:
    """An option decides, then the given arrays. An array that disagrees is left for the launch to refuse."""
    arrays = {name: value for name, value in given.items() if isinstance(value, np.ndarray | np.generic)}
    chosen = dtypes_chosen(definition, arrays) | dict(asked)
    defaulted = [name for name in definition.dtype_variables if name not in chosen]
    notes = [f"{name}: not given, so float32 (see --dtype)" for name in defaulted]
    return chosen | dict.fromkeys(defaulted, DType.FLOAT32), notes


def _save_targets(kernel: ir.Kernel, saves: Mapping[str, Path]) -> dict[str, Path]:
    require_known(saves, [tensor.name for tensor in kernel.tensors], "a tensor")
    targets = {name: Path(os.path.realpath(path.expanduser())) for name, path in saves.items()}
    for name, path in targets.items():
        if os.path.lexists(path) and not (path.is_file() and os.access(path, os.W_OK)):
            raise click.UsageError(f"cannot save {name}: {saves[name]} is not a writable file")
        if path.exists() and not is_array_file(path):
            raise click.UsageError(f"cannot save {name}: that would replace {saves[name]}, which is not a .npy file")
    if len(set(targets.values())) < len(targets):
        raise click.UsageError("each --save needs a file of its own")
    return targets
