"""`lanewise types`"""

from importlib.resources import files

import click

from lanewise.cli import examples


@click.command(epilog=examples("lanewise types", 'npm install --save-dev "$(lanewise types)"'))
def types() -> None:
    """Print the folder of the TypeScript declarations, which npm can install into a project."""
    click.echo(files("lanewise") / "typescript")
