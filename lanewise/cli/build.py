"""`lanewise build`"""

import hashlib
import json
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath

import click
import msgspec
from msgspec.structs import replace

from lanewise.cli import examples, options
from lanewise.cli.selection import counted, kernels_in, require_used, specialised
from lanewise.cli.transaction import transaction
from lanewise.core import ir
from lanewise.core.checked import CheckedKernel
from lanewise.core.diagnostics import Diagnostic
from lanewise.core.dtypes import DType
from lanewise.core.errors import CompileError, PluginError
from lanewise.core.launch.specialisation import Option
from lanewise.core.plugins import registry
from lanewise.core.plugins.contract import Export
from lanewise.core.plugins.negotiation import lowered, negotiate, specialisation_for
from lanewise.core.source import Span
from lanewise.driver.sources import in_order
from lanewise.driver.spans import with_spans

MANIFEST = ".lanewise-build.json"
"""The digest of each file that the last build wrote, which is how the next one knows what it may replace."""


@click.command(
    epilog=examples(
        "lanewise build kernels.py --backend triton --host python --out dist/kernels",
        "lanewise build kernels.ts --backend wgsl --host typescript --out web",
        "lanewise build kernels.ts --backend cuda --host c --out gen",
    )
)
@options.source_file
@options.backend
@click.option("--host", "host_id", required=True, metavar="H", help="The language that will call the kernels.")
@click.option("--out", required=True, type=click.Path(file_okay=False, path_type=Path), help="The package's folder.")
@click.option("--name", metavar="NAME", help="The package's name. The default is the file's.")
@options.kernel_name
@options.exact
@options.dtypes
@options.meta
@options.backend_options
def build(
    file: Path,
    backend: str,
    host_id: str,
    out: Path,
    name: str | None,
    kernel_name: str | None,
    exact: bool,
    dtypes: dict[str, DType],
    meta: dict[str, int],
    backend_options: dict[str, Option],
) -> None:
    """Write a file's kernels as a package for a host language. It needs no GPU."""
    host, target = registry.host(host_id), registry.backend(backend)
    specialisation = specialisation_for(backend, target.capabilities, exact, backend_options)
    definitions = kernels_in(file, kernel_name)
    require_used(definitions, dtypes, meta)
    kernels: list[CheckedKernel] = []
    diagnostics: list[Diagnostic] = []
    for definition in definitions:
        try:
            kernel = specialised(definition, dtypes, meta)
        except CompileError as error:
            diagnostics += error.diagnostics
            continue
        diagnostics += definition.linker.library.quoted(negotiate(kernel, backend, target.capabilities, exact=exact))
        kernels.append(CheckedKernel(_portable(replace(kernel, name=definition.name), file)))
    if diagnostics:
        raise CompileError(in_order(diagnostics))
    exports = [Export(kernel, specialisation, lowered(backend, target, kernel, specialisation)) for kernel in kernels]
    files = host.package(name or file.stem, exports)
    if not isinstance(files, Mapping) or any((type(path), type(files[path])) != (str, bytes) for path in files):
        raise PluginError(f"the host {host_id} must give a mapping from each path, as a str, to its bytes")
    if outside := [path for path in files if not _is_inside(path)]:
        raise PluginError(f"the host {host_id} asked to write {outside[0]}, which is outside the package")
    _write(files, out)
    click.echo(f"Built {counted(len(exports), 'kernel')} for {backend} in {out}:")
    click.echo("\n".join(f"  {path}" for path in sorted(files)))


def _portable(kernel: ir.Kernel, file: Path) -> ir.Kernel:
    """Names files relative to the source, so that a package does not depend on where it was built."""
    folder, names = file.resolve().parent, {str(file): file.name}

    def move(span: Span) -> Span:
        if span.file not in names:
            names[span.file] = Path(os.path.relpath(os.path.realpath(span.file), folder)).as_posix()
        return replace(span, file=names[span.file])

    return with_spans(kernel, move)


def _write(files: Mapping[str, bytes], out: Path) -> None:
    ours = _written_before(out)
    if foreign := [name for name in sorted(files) if os.path.lexists(out / name) and name not in ours]:
        raise click.UsageError(
            f"{out / foreign[0]} was not written by lanewise build, or has been edited since; "
            "move it, or choose another --out"
        )
    manifest = json.dumps({name: _digest(content) for name, content in files.items()}, indent=2, sort_keys=True)
    with transaction() as changes:
        for name, content in {**files, MANIFEST: f"{manifest}\n".encode()}.items():
            changes.make_folder((out / name).parent)
            with changes.create(out / name) as stream:
                stream.write(content)
        for name in ours - files.keys():
            changes.delete(out / name)
    for name in ours - files.keys():
        with suppress(OSError):  # at the first folder that still holds something
            for folder in PurePosixPath(name).parents[:-1]:
                (out / folder).rmdir()


def _written_before(out: Path) -> set[str]:
    """The files of an earlier build that are still as it left them."""
    if not os.path.lexists(out / MANIFEST):
        return set()
    try:
        digests = msgspec.json.decode((out / MANIFEST).read_bytes(), type=dict[str, str])
    except (msgspec.DecodeError, UnicodeError):
        raise click.UsageError(f"{out / MANIFEST} is damaged; empty the folder, or choose another --out") from None
    present = (name for name in digests if _is_inside(name) and (out / name).is_file())
    return {
        name
        for name in present
        if not (out / name).is_symlink() and _digest((out / name).read_bytes()) == digests[name]
    }


def _is_inside(name: str) -> bool:
    return not Path(name).anchor and ".." not in Path(name).parts


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
