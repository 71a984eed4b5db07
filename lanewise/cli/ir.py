"""`lanewise ir`"""

import json
from pathlib import Path

import click

from lanewise.cli import options
from lanewise.cli.selection import kernels_in, one_of, require_used, specialised
from lanewise.core.dtypes import DType
from lanewise.core.effects import effects_of
from lanewise.core.ir import Kernel
from lanewise.core.serialise import dump_ir


@click.command()
@options.source_file
@options.kernel_name
@options.output_format
@click.option("--effects", is_flag=True, help="Add each tensor's role, and the order of its accesses.")
@options.dtypes
@options.meta
def ir(
    file: Path,
    kernel_name: str | None,
    output_format: str,
    effects: bool,
    dtypes: dict[str, DType],
    meta: dict[str, int],
) -> None:
    """Print the checked IR. Text shows every kernel, and JSON one."""
    kernels = kernels_in(file, kernel_name)
    if output_format == "json":
        kernels = [one_of(kernels)]
    require_used(kernels, dtypes, meta)
    checked = [specialised(kernel, dtypes, meta) for kernel in kernels]
    if output_format == "json":
        click.echo(_as_json(checked[0], effects))
    else:
        parts = [part for kernel in checked for part in ([kernel, effects_of(kernel)] if effects else [kernel])]
        click.echo("\n\n".join(str(part).rstrip("\n") for part in parts))


def _as_json(kernel: Kernel, with_effects: bool) -> bytes:
    if not with_effects:
        return dump_ir(kernel)
    effects = effects_of(kernel)
    summary = {"roles": dict(effects.roles), "text": str(effects)}
    return json.dumps({"ir": json.loads(dump_ir(kernel)), "effects": summary}).encode()
