"""`lanewise types`"""

from importlib.resources import files

import click


@click.command()
def types() -> None:
    """Print the folder of the TypeScript declarations.

    To give them to a project: npm install --save-dev "$(lanewise types)"
    """
    click.echo(files("lanewise") / "typescript")
