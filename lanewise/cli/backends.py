"""`lanewise backends`"""

from collections.abc import Iterator
from itertools import zip_longest

import click

from lanewise.cli import examples
from lanewise.core.dtypes import DType
from lanewise.core.errors import Error
from lanewise.core.launch.views import Device
from lanewise.core.ops import ATOMICS, OPS
from lanewise.core.passes.registry import PASSES, Pass
from lanewise.core.passes.targets import TargetPass
from lanewise.core.plugins import registry
from lanewise.core.plugins.capabilities import COOPERATION, FEATURES, IEEE_FLOATS, TRACE, atomic_id, dtype_id, op_id
from lanewise.core.plugins.contract import Backend, Executor, NamedConnection


@click.command(epilog=examples("lanewise backends", "lanewise backends --verbose"))
@click.option("--verbose", "-v", is_flag=True, help="Add the passes that each backend runs.")
def backends(verbose: bool) -> None:
    """List the backends, and say whether each can run here."""
    for plugin in registry.plugins("backend"):
        click.echo(f"{plugin.id}: {plugin.summary}" if plugin.summary else plugin.id)
        for label, text in _describe(plugin.id, verbose):
            click.echo(f"  {label:<9}{text}")
    for backend_id, error in registry.broken("backend").items():
        click.echo(f"{backend_id}\n  status   unavailable: {error}")


def _describe(backend_id: str, verbose: bool) -> Iterator[tuple[str, str]]:
    try:
        backend = registry.backend(backend_id)
    except Error as error:
        yield "status", f"unavailable: {error}"
        return
    capabilities = backend.capabilities
    yield from _status(backend)
    yield "tensors", capabilities.device
    if capabilities.options:
        yield "options", ", ".join(f"{name}={default}" for name, default in capabilities.options.items())
    if lacking := sorted({*FEATURES, *COOPERATION, TRACE, *map(dtype_id, DType)} - capabilities.ids):
        yield "lacks", ", ".join(lacking)
    for prefix, rows, id_of in (("ops", OPS, op_id), ("atomics", ATOMICS, atomic_id)):
        if absent := [row for row in rows if capabilities.ids.isdisjoint(id_of(row, dtype) for dtype in DType)]:
            yield "lacks", f"the {prefix} {', '.join(absent)}"
    if IEEE_FLOATS in lacking:
        yield "floats", "NaN, subnormals and rounding may differ from IEEE 754, so --exact is refused"
    if verbose:
        table: list[Pass | TargetPass] = [*(PASSES[name] for name in capabilities.pipeline), *capabilities.passes]
        passes = [f"{row.name:<11}{row.summary}" for row in table] or ["none"]
        yield from zip_longest(["passes"], passes, fillvalue="")


def _status(backend: Backend) -> list[tuple[str, str]]:
    if not isinstance(backend, Executor):
        return [("status", "generates code, but does not run it")]
    try:
        backend.require_toolchain()
        connection = backend.connect(Device(backend.capabilities.device))
        named = [("device", connection.model())] if isinstance(connection, NamedConnection) else []
    except Error as error:
        return [("status", f"cannot run here: {error}")]
    except Exception as error:  # one plugin's bug must not hide the others
        return [("status", f"cannot run here: {type(error).__name__}: {error}")]
    return [("status", "ready"), *named]
