"""`lanewise check`"""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import click
from msgspec import Struct
from msgspec.structs import asdict

from lanewise.cli import FAILED, annotating, examples, options
from lanewise.cli.discovery import sources_in
from lanewise.cli.markers import false_markers, nested_markers, passed_on_markers
from lanewise.cli.selection import counted, left_open, require_used, specialised
from lanewise.core.diagnostics import Diagnostic
from lanewise.core.dtypes import DType
from lanewise.core.errors import CompileError
from lanewise.core.plugins import registry
from lanewise.driver.definitions import Definition
from lanewise.driver.linker import Parsed
from lanewise.driver.modules import Program
from lanewise.driver.sources import in_order

_JSON_VERSION = 1


class _Report(Struct):
    files: int = 0
    kernels: list[Definition] = []
    diagnostics: list[Diagnostic] = []
    notes: list[str] = []


@click.command(
    epilog=examples(
        "lanewise check src",
        "lanewise check kernels.py kernels.ts --backend triton",
        "lanewise check . --format github",
    )
)
@click.argument("paths", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--backend", metavar="B", help="Also report what this backend lacks. It need not be able to run here.")
@options.exact
@options.dtypes
@options.meta
@options.format_option("text", "json", "github")
@click.option(
    "--changed", is_flag=True, help="For a commit's files: skip those without kernels, and allow unused settings."
)
def check(
    paths: tuple[Path, ...],
    backend: str | None,
    exact: bool,
    dtypes: dict[str, DType],
    meta: dict[str, int],
    output_format: str,
    changed: bool,
) -> None:
    """Report every mistake in the kernels of some files and folders."""
    if backend is not None:
        registry.backend(backend)
    report = _Report()
    parsed: Parsed = {}
    files = (file for path in paths for file in sources_in(path, sift=changed))
    for file in {os.path.realpath(file): file for file in files}.values():
        _check_file(file, parsed, report)
    if not (report.diagnostics or changed):
        require_used(report.kernels, dtypes, meta)
    for kernel in report.kernels:
        if not kernel.survey.diagnostics:
            _check_kernel(kernel, backend, exact, dtypes, meta, report)
    diagnostics = in_order(report.diagnostics)
    click.echo({"text": _as_text, "json": _as_json, "github": _as_annotations}[output_format](report, diagnostics))
    if diagnostics:
        raise click.exceptions.Exit(FAILED)


def _check_file(file: Path, parsed: Parsed, report: _Report) -> None:
    report.files += 1
    try:
        program = Program.read(file, parsed)
    except CompileError as error:
        report.diagnostics += error.diagnostics
        return
    report.diagnostics += [*program.linker.library.quoted(false_markers(program)), *program.diagnostics()]
    report.kernels += [each for each in program.definitions.values() if each.function.marker == "kernel"]
    report.notes += [*passed_on_markers(program, file), *nested_markers(program, file)]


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


def _summary(report: _Report, diagnostics: Sequence[Diagnostic]) -> str:
    outcome = counted(len(diagnostics), "error") if diagnostics else "no errors"
    return f"Checked {counted(len(report.kernels), 'kernel')} in {counted(report.files, 'file')}: {outcome}."


def _as_text(report: _Report, diagnostics: Sequence[Diagnostic]) -> str:
    notes = (f"note: {note}" for note in report.notes)
    return "\n\n".join([*map(str, diagnostics), *notes, _summary(report, diagnostics)])


def _as_annotations(report: _Report, diagnostics: Sequence[Diagnostic]) -> str:
    notes = map(annotating.notice, report.notes)
    return "\n".join([*map(annotating.error, diagnostics), *notes, _summary(report, diagnostics)])


def _as_json(report: _Report, diagnostics: Sequence[Diagnostic]) -> str:
    document = {
        "version": _JSON_VERSION,
        "files": report.files,
        "kernels": len(report.kernels),
        "diagnostics": [{**asdict(each), "span": asdict(each.span)} for each in diagnostics],
        "notes": report.notes,
    }
    return json.dumps(document, indent=2)
