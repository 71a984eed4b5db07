"""`lanewise run`"""

from typing import Any

import click

from lanewise.cli import examples, options
from lanewise.cli.arrays import described, summary
from lanewise.cli.launch import Launch, launch_options
from lanewise.cli.transaction import transaction


@click.command(
    epilog=examples(
        "lanewise run kernels.py --backend simulator --size M=256 K=128 N=64",
        "lanewise run kernels.py --backend simulator a=a.npy --save c=c.npy",
        "lanewise run kernels.ts --kernel matmul --backend simulator --trace 3,1",
    )
)
@options.backend
@launch_options
def run(**asked: Any) -> None:
    """Run a kernel once, and summarise its outputs.

    Give a tensor as a=a.npy and a scalar as n=5. Inputs that are not given are random, and outputs start as zeros.
    """
    launch = Launch(**asked)
    with transaction() as changes:
        arrays = launch.run(changes)
    click.echo(f"Ran {launch.definition.name} on {launch.backend}.")
    for name, array in arrays.items():
        if name in launch.checked.effects.written:
            click.echo(f"{name}: {described(array)}, {summary(array)}")
    launch.announce_saves()
