"""`lanewise ir`"""

import json
from pathlib import Path

import click

from lanewise.cli import examples, options
from lanewise.cli.selection import kernels_in, one_of, require_known, require_used, specialised
from lanewise.core import facts
from lanewise.core.checked import CheckedKernel
from lanewise.core.dtypes import DType
from lanewise.core.effects import effects_of
from lanewise.core.errors import CompileError
from lanewise.core.ir import Kernel
from lanewise.core.launch.specialisation import Option
from lanewise.core.lift.pipeline import lift
from lanewise.core.passes.registry import Stage, stages
from lanewise.core.passes.targets import Request, outputs
from lanewise.core.plugins import registry
from lanewise.core.plugins.negotiation import negotiate, specialisation_for
from lanewise.core.serialise import dump_ir
from lanewise.driver.definitions import Definition

_CHECKED = "check"
_EVERY = "all"


@click.command(
    epilog=examples(
        "lanewise ir kernels.py",
        "lanewise ir kernels.py --explain",
        "lanewise ir kernels.ts --kernel matmul --backend triton --after all",
    )
)
@options.source_file
@options.kernel_name
@options.output_format
@click.option("--effects", is_flag=True, help="Add each tensor's role, and the order of its accesses.")
@click.option("--explain", is_flag=True, help="Say instead how each loop and atomic is lifted, or what stops that.")
@click.option("--backend", metavar="B", help="Print the kernel after this backend's passes.")
@click.option("--after", metavar="PASS", help=f"Stop after this pass of the backend's. `{_EVERY}` shows each in turn.")
@options.exact
@options.dtypes
@options.meta
@options.backend_options
def ir(
    file: Path,
    kernel_name: str | None,
    output_format: str,
    effects: bool,
    explain: bool,
    backend: str | None,
    after: str | None,
    exact: bool,
    dtypes: dict[str, DType],
    meta: dict[str, int],
    backend_options: dict[str, Option],
) -> None:
    """Print the checked IR, or what a backend's passes make of it. Text shows every kernel, and JSON one."""
    if explain and (effects or after is not None):
        raise click.UsageError(f"--explain does not go with {'--effects' if effects else '--after'}")
    if backend is None and not explain and (after is not None or exact):
        raise click.UsageError(f"{'--exact' if exact else '--after'} needs --backend, since each has its own passes")
    if backend is None and backend_options:
        raise click.UsageError("--option needs --backend, since each has its own options")
    kernels = kernels_in(file, kernel_name)
    if output_format == "json":
        kernels = [one_of(kernels)]
    require_used(kernels, dtypes, meta)
    parts: list[str] = []
    for definition in kernels:
        kernel = specialised(definition, dtypes, meta)
        if explain:
            parts.append(_explanation(definition, kernel, backend, exact, output_format))
            continue
        shown: list[tuple[str, Stage | str]] = (
            [(_CHECKED, kernel)]
            if backend is None
            else _chosen(definition, kernel, backend, after, exact, **backend_options)
        )
        if output_format == "json":
            click.echo(_as_json(kernel, [stage for _, stage in shown], effects))
            return
        parts += [f"# after {name}\n" * (after == _EVERY) + _as_text(stage) for name, stage in shown]
        parts += [str(effects_of(kernel)).rstrip("\n")] if effects else []
    click.echo("\n\n".join(parts))


def _chosen(
    definition: Definition, kernel: Kernel, backend: str, after: str | None, exact: bool, /, **settings: Option
) -> list[tuple[str, Stage | str]]:
    capabilities = registry.backend(backend).capabilities
    own = [row.name for row in capabilities.passes]
    specialisation = specialisation_for(backend, capabilities, exact, settings)
    if after is not None:
        require_known([after], dict.fromkeys([_CHECKED, *capabilities.pipeline, *own, _EVERY]), f"a pass of {backend}")
    if refusals := negotiate(kernel, backend, capabilities, exact=exact):
        raise CompileError(definition.linker.library.quoted(refusals))
    every: list[tuple[str, Stage | str]] = [(_CHECKED, kernel), *stages(kernel, capabilities.pipeline, exact=exact)]
    if after in (_EVERY, *own):
        request = Request(CheckedKernel(kernel), specialisation)
        rows = capabilities.passes if after == _EVERY else capabilities.passes[: own.index(after) + 1]
        shown = ((row, output) for row, output in outputs(rows, request) if after in (_EVERY, row.name))
        every += [(row.name, row.show(output).rstrip("\n")) for row, output in shown]
    return every if after == _EVERY else [(name, stage) for name, stage in every if after in (None, name)][-1:]


def _explanation(definition: Definition, kernel: Kernel, backend: str | None, exact: bool, output_format: str) -> str:
    from lanewise.cli import explaining
    from lanewise.core.lift.explain import explain

    program = lift(kernel, exact=exact) if backend is None else _chosen(definition, kernel, backend, None, exact)[0][1]
    if isinstance(program, Kernel | str):
        raise click.UsageError(f"{backend} does not lift kernels, so there is nothing to explain")
    statements = (each for function in definition.survey.functions for each in facts.statements_in(function.body))
    loops = (each.span for each in statements if isinstance(each, facts.ForRange | facts.While))
    findings = explain(program, loops, exact=exact)
    if output_format == "json":
        return explaining.as_json(kernel.name, findings).decode()
    return explaining.as_text(kernel.name, findings, definition.linker.library.line)


def _as_text(stage: Stage | str) -> str:
    if isinstance(stage, Kernel | str):
        return str(stage)
    from lanewise.core.lift.text import program_text

    return program_text(stage)


def _as_json(checked: Kernel, shown: list[Stage | str], with_effects: bool) -> bytes:
    kernel, *others = shown
    if others or not isinstance(kernel, Kernel):
        raise click.UsageError(
            "JSON holds one kernel, and not a lifted one or a backend's own form: choose an earlier pass with --after"
        )
    if not with_effects:
        return dump_ir(kernel)
    effects = effects_of(checked)
    summary = {"roles": dict(effects.roles), "text": str(effects)}
    return json.dumps({"ir": json.loads(dump_ir(kernel)), "effects": summary}).encode()
