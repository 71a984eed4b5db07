"""The options that several commands share."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar

import click

from lanewise.core.dtypes import DType
from lanewise.core.launch.specialisation import Option

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., object])


def settings(pairs: Iterable[str], convert: Callable[[str], T], form: str) -> dict[str, T]:
    """Reads NAME=VALUE words. `convert` refuses a value with a `ValueError`, and `form` then describes a good one."""
    found: dict[str, T] = {}
    for pair in pairs:
        name, _, value = pair.partition("=")
        if name in found:
            raise click.UsageError(f"{name} is given twice")
        try:
            if not name or not value:
                raise ValueError
            found[name] = convert(value)
        except ValueError:
            raise click.UsageError(f"expected {form}, but got {pair!r}") from None
    return found


def settings_option(
    flag: str, name: str, metavar: str, convert: Callable[[str], object], help: str, hint: str = ""
) -> Callable[[F], F]:
    """A repeatable NAME=VALUE option, which reaches the command as a dictionary."""

    def read(context: click.Context, parameter: click.Parameter, pairs: tuple[str, ...]) -> object:
        return settings(pairs, convert, f"{flag} {metavar}{hint}")

    return click.option(flag, name, multiple=True, metavar=metavar, callback=read, help=help)


def format_option(*formats: str) -> Callable[[F], F]:
    help = f"How to print the result. The default is {formats[0]}."
    return click.option("--format", "output_format", type=click.Choice(formats), default=formats[0], help=help)


def literal(text: str) -> Option:
    """A boolean or a number if the text spells one, else the text."""
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    readers: tuple[Callable[[str], Option], ...] = (int, lambda text: int(text, 0), float)
    for read in readers:
        try:
            return read(text)
        except ValueError:
            continue
    return text


source_file = click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
kernel_name = click.option("--kernel", "kernel_name", metavar="NAME", help="The kernel, if the file has several.")
backend = click.option("--backend", required=True, metavar="B", help="A backend; `lanewise backends` lists them.")
exact = click.option("--exact", is_flag=True, help="Never fuse or reorder float arithmetic.")
output_format = format_option("text", "json")
meta = settings_option("--meta", "meta", "NAME=INTEGER", int, "Sets a gpu.meta.")
dtypes = settings_option(
    "--dtype", "dtypes", "T=DTYPE", DType, "Chooses a generic kernel's dtype.", f" with one of {', '.join(DType)}"
)
backend_options = settings_option("--option", "backend_options", "NAME=VALUE", literal, "Sets a backend's option.")
