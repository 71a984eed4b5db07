"""`lanewise check`"""

import json
import mmap
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import click
from msgspec.structs import asdict

from lanewise.cli import FAILED, options
from lanewise.cli.selection import counted, left_open, require_used, specialised
from lanewise.core.diagnostics import Diagnostic
from lanewise.core.dtypes import DType
from lanewise.core.errors import CompileError
from lanewise.core.plugins import registry
from lanewise.driver.definitions import Definition
from lanewise.driver.modules import Program
from lanewise.driver.sources import in_order

_JSON_VERSION = 1
# The marker is recognised by its import, so a file that names none of these modules holds no kernel.
_LANGUAGE_MODULES = re.compile(rb"lanewise|@tsonic/")


@dataclass
class _Report:
    files: int = 0
    kernels: list[Definition] = field(default_factory=list)
    diagnostics: list[Diagnostic] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@click.command()
@click.argument("paths", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--backend", metavar="B", help="Also report what this backend lacks. It need not be able to run here.")
@options.exact
@options.dtypes
@options.meta
@options.output_format
def check(
    paths: tuple[Path, ...],
    backend: str | None,
    exact: bool,
    dtypes: dict[str, DType],
    meta: dict[str, int],
    output_format: str,
) -> None:
    """Report every mistake in the kernels of some files and folders."""
    if backend is not None:
        registry.backend(backend)
    report = _Report()
    for file in {os.path.realpath(file): file for path in paths for file in _sources(path)}.values():
        _check_file(file, report)
    if not report.diagnostics:
        require_used(report.kernels, dtypes, meta)
    for kernel in report.kernels:
        if not kernel.survey.diagnostics:
            _check_kernel(kernel, backend, exact, dtypes, meta, report)
    diagnostics = in_order(report.diagnostics)
    click.echo((_as_json if output_format == "json" else _as_text)(report, diagnostics))
    if diagnostics:
        raise click.exceptions.Exit(FAILED)


def _sources(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        registry.frontend_for(path)
        yield path
        return
    suffixes = tuple(suffix for plugin in registry.plugins("frontend") for suffix in plugin.suffixes)
    for folder, folders, names in os.walk(path, onerror=_raise):
        folders[:] = sorted(name for name in folders if not _is_foreign(Path(folder, name)))
        files = (Path(folder, name) for name in sorted(names) if name.endswith(suffixes) and not name.startswith("."))
        yield from filter(_may_hold_kernels, filter(os.path.isfile, files))


def _raise(error: OSError) -> None:
    raise error


def _is_foreign(folder: Path) -> bool:
    is_environment = any(os.path.exists(folder / sign) for sign in ("pyvenv.cfg", "conda-meta"))
    return is_environment or folder.name.startswith(".") or folder.name in ("node_modules", "site-packages")


def _may_hold_kernels(file: Path) -> bool:
    try:
        with file.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content:
            return bool(_LANGUAGE_MODULES.search(content))
    except ValueError:  # it is empty
        return False
    except OSError:  # reading it will say why
        return True


def _check_file(file: Path, report: _Report) -> None:
    report.files += 1
    try:
        program = Program.read(file)
    except CompileError as error:
        report.diagnostics += error.diagnostics
        return
    if program.definitions or _may_hold_kernels(file):
        report.diagnostics += program.diagnostics()
        report.kernels += [each for each in program.definitions.values() if each.function.marker == "kernel"]


def _check_kernel(
    kernel: Definition,
    backend: str | None,
    exact: bool,
    dtypes: Mapping[str, DType],
    meta: Mapping[str, int],
    report: _Report,
) -> None:
    if needed := left_open(kernel, dtypes, meta):
        if backend is not None:
            report.notes.append(f"{kernel.name} needs {' and '.join(needed)} to be checked against {backend}")
        return
    try:
        checked = specialised(kernel, dtypes, meta)
    except CompileError as error:
        report.diagnostics += error.diagnostics
        return
    if backend is not None:
        from lanewise.core.plugins.negotiation import negotiate

        refusals = negotiate(checked, backend, registry.backend(backend).capabilities, exact=exact)
        report.diagnostics += kernel.linker.library.quoted(refusals)


def _as_text(report: _Report, diagnostics: tuple[Diagnostic, ...]) -> str:
    outcome = counted(len(diagnostics), "error") if diagnostics else "no errors"
    summary = f"Checked {counted(len(report.kernels), 'kernel')} in {counted(report.files, 'file')}: {outcome}."
    return "\n\n".join([*map(str, diagnostics), *(f"note: {note}" for note in report.notes), summary])


def _as_json(report: _Report, diagnostics: Iterable[Diagnostic]) -> str:
    document = {
        "version": _JSON_VERSION,
        "files": report.files,
        "kernels": len(report.kernels),
        "diagnostics": [{**asdict(each), "span": asdict(each.span)} for each in diagnostics],
        "notes": report.notes,
    }
    return json.dumps(document, indent=2)
