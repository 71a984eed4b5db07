"""`lanewise profile`"""

import os
import shutil
import sys
from collections.abc import Collection
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import click

from lanewise.cli import examples, options
from lanewise.cli.launch import Launch, launch_options
from lanewise.cli.transaction import transaction
from lanewise.profiling.launching import DEFAULT_BACKEND, Recorder
from lanewise.profiling.page import DOCTYPE
from lanewise.profiling.roofline import DEFAULT_GPU, GPUS, Gpu, gpu_named
from lanewise.profiling.text import document, text

_WIDTH_WITHOUT_TERMINAL = 120
_LEAST_WIDTH = 40


@click.command(
    epilog=examples(
        "lanewise profile kernels.py --size M=256 K=128 N=64",
        "lanewise profile kernels.py --html profile.html",
        "lanewise profile kernels.ts --kernel matmul --format json",
    )
)
@click.option("--backend", default=DEFAULT_BACKEND, metavar="B", hidden=True)
@launch_options
@options.output_format
@click.option("--html", "page", metavar="FILE", type=click.Path(path_type=Path), help="Writes a page with pictures.")
@click.option("--gpu", metavar="NAME", help=f"The roofline's GPU: {', '.join(GPUS)}. The default is {DEFAULT_GPU}.")
@click.option("--peak-tflops", type=float, metavar="N", help="Your own peak arithmetic, in TFLOP/s.")
@click.option("--peak-gbps", type=float, metavar="N", help="Your own peak bandwidth, in GB/s.")
@click.option("--no-sampling", is_flag=True, help="Counts every thread and iteration, however long that takes.")
def profile(
    output_format: str,
    page: Path | None,
    gpu: str | None,
    peak_tflops: float | None,
    peak_gbps: float | None,
    no_sampling: bool,
    **asked: Any,
) -> None:
    """Count a kernel's work by line, with no GPU.

    It runs on the simulator, with the arguments of `lanewise run`. The report has bytes moved, operations, coalescing,
    bank conflicts, divergence, atomic contention and a roofline.
    """
    peaks = _peaks(gpu, peak_tflops, peak_gbps)
    launch = Launch(**asked)
    recorder = Recorder(
        launch.untraced(), launch.backend, exact=launch.exact, sample=not no_sampling, options=launch.backend_options
    )
    target = page and _page_target(page, launch.targets.values())
    is_json = output_format == "json"
    # Notes, and what the kernel prints, would spoil the JSON.
    with redirect_stdout(sys.stderr if is_json else sys.stdout):
        with transaction() as changes:
            stream = target and changes.create(target)
            launch.run(changes, recorder.wrap)
            report = recorder.report(launch.definition, peaks)
            if stream:
                with stream:
                    stream.write(report.html().encode())
        launch.announce_saves()
        if page:
            click.echo(f"Wrote the profile of {report.kernel} to {page}.")
    if is_json:
        click.echo(document(report))
    elif not page:
        width = shutil.get_terminal_size((_WIDTH_WITHOUT_TERMINAL, 0)).columns
        click.echo(f"\n{text(report, max(width, _LEAST_WIDTH))}")


def _peaks(name: str | None, tflops: float | None, gbps: float | None) -> Gpu:
    if name is None and tflops is not None and gbps is not None:
        return Gpu("your GPU", gbps, tflops)
    if name is None and (tflops, gbps) != (None, None):
        raise click.UsageError("give both --peak-tflops and --peak-gbps, or a --gpu for the one that is left out")
    gpu = gpu_named(DEFAULT_GPU if name is None else name)
    if (tflops, gbps) == (None, None):
        return gpu
    rates = (gpu.float32, gpu.float64, gpu.matrix) if tflops is None else (tflops, None, None)
    return Gpu(f"{gpu.name}, adjusted", gpu.bandwidth if gbps is None else gbps, *rates)


def _page_target(page: Path, saved: Collection[Path]) -> Path:
    """Only another page may be replaced, which no source or array can be mistaken for, whatever its name."""
    target = Path(os.path.realpath(page.expanduser()))
    if target in saved:
        raise click.UsageError("--html and --save each need a file of their own")
    if os.path.lexists(target):
        if not (target.is_file() and os.access(target, os.W_OK)):
            raise click.UsageError(f"cannot write the page: {page} is not a writable file")
        with target.open("rb") as stream:
            start = stream.read(len(DOCTYPE))
        if not (start.lower() == DOCTYPE.encode() if start else target.suffix.lower() in (".html", ".htm")):
            raise click.UsageError(f"cannot write the page: that would replace {page}, which is not an HTML page")
    return target
