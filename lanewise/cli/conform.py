"""`lanewise conform`"""

import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import click
import msgspec

from lanewise.cli import FAILED, examples, options
from lanewise.core.launch.specialisation import Option
from lanewise.testing.conformance import suite

_MOST_DEFAULT_JOBS = 16
"""Each process takes some hundreds of megabytes of a GPU's memory."""


def _default_jobs() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _MOST_DEFAULT_JOBS)


@click.command(
    epilog=examples(
        "lanewise conform --backend simulator --only op.add.float32",
        "lanewise conform --backend wgsl --no-run --only 'guard.*' --jobs 1",
    )
)
@options.backend
@click.option(
    "--only", multiple=True, metavar="PATTERN", help="Only the checks whose names hold this. `*` is any text."
)
@options.backend_options
@options.output_format
@click.option("--seed", type=click.IntRange(0), default=0, metavar="N", help="Chooses the random inputs.")
@click.option("--no-run", is_flag=True, help="Only lower the kernels, which needs no toolchain or device.")
@click.option(
    "--jobs", type=click.IntRange(1), default=_default_jobs, metavar="N", help="Processes. The default is one a core."
)
@click.option(
    "--timeout",
    type=click.IntRange(1, 86_400),
    default=suite.TIMEOUT,
    metavar="SECONDS",
    help=f"For compiling and running one kernel. The default is {suite.TIMEOUT}.",
)
def conform(
    backend: str,
    only: tuple[str, ...],
    backend_options: dict[str, Option],
    output_format: str,
    seed: int,
    no_run: bool,
    jobs: int,
    timeout: int,
) -> None:
    """Check that a backend gives the language's answers, and refuses what it does not claim."""
    with _progress_bar(backend) as progress:
        report = suite.conform(
            backend,
            only=only,
            options=backend_options,
            seed=seed,
            run=not no_run,
            jobs=jobs,
            timeout=timeout,
            progress=progress,
        )
    if output_format == "json":
        summary = {"passed": report.passed, "counts": report.counts}
        click.echo(json.dumps(summary | msgspec.to_builtins(report), indent=2))
    else:
        click.echo(report)
    if not report.passed:
        sys.exit(FAILED)


@contextmanager
def _progress_bar(label: str) -> Iterator[Callable[[int, int], None] | None]:
    """It is drawn only in a terminal, and only once the number of checks is known."""
    with ExitStack() as stack:
        bar = None

        def advance(done: int, total: int) -> None:
            nonlocal bar
            bar = bar or stack.enter_context(
                click.progressbar(length=total, label=label, show_pos=True, file=sys.stderr)
            )
            bar.update(done - bar.pos)

        yield advance if sys.stderr.isatty() else None
