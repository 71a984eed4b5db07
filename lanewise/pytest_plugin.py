"""The pytest plugin: `--lanewise-backend`, and the fixtures `backend`, `lanewise_backend` and `lanewise_snapshot`.

pytest loads this wherever Lanewise is installed. So it imports the rest only for a test that asks for it, and it gives
way to any other use of the name `backend`.
"""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from types import ModuleType
from typing import TYPE_CHECKING, Any

import pytest

import lanewise

if TYPE_CHECKING:
    from syrupy.assertion import SnapshotAssertion

    from lanewise.testing import Backend

_DEFAULT_BACKEND = "simulator"


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("lanewise").addoption(
        "--lanewise-backend",
        action="append",
        metavar="B[,B...]",
        help=f"Run the tests that take the `backend` fixture on these backends. The default is {_DEFAULT_BACKEND}.",
    )
    parser.addini("lanewise_backend", "The backends for a run without --lanewise-backend.", type="args")


def _asked_for(config: pytest.Config) -> list[str]:
    lists = config.getoption("lanewise_backend") or config.getini("lanewise_backend")
    # An empty setting is kept, and then refused as unknown: it may be a variable that CI failed to set.
    return list(dict.fromkeys(name for each in lists for name in each.replace(",", " ").split() or [""]))


def _chosen(config: pytest.Config) -> list[str]:
    return _asked_for(config) or [_DEFAULT_BACKEND]


@pytest.hookimpl(trylast=True)  # after pytest has gathered the fixtures of the plugins
def pytest_sessionstart(session: pytest.Session) -> None:
    for name in _asked_for(session.config):
        from lanewise.core.plugins import registry

        try:
            registry.backend(name)
        except lanewise.Error as error:
            raise pytest.UsageError(f"lanewise: {error}") from None
    _offer_the_short_name(session)


def pytest_report_header(config: pytest.Config) -> list[str]:
    return [f"lanewise backends: {', '.join(names)}"] if (names := _asked_for(config)) else []


@pytest.fixture(scope="session")
def lanewise_backend(request: pytest.FixtureRequest) -> Backend:
    """Each backend that --lanewise-backend names. Its `run(kernel, ...)` launches with NumPy arrays."""
    return _opened(request)


def _opened(request: pytest.FixtureRequest) -> Backend:
    from lanewise.testing import Backend

    name, *others = [request.param] if hasattr(request, "param") else _chosen(request.config)
    if others:
        pytest.fail(f"to run on several backends, take `{request.fixturename}` as an argument", pytrace=False)
    try:
        return Backend(name)
    except lanewise.Error as error:
        reason = f"the backend `{name}` cannot run here: {error}"
    pytest.fail(reason, pytrace=False)


def _offer_the_short_name(session: pytest.Session) -> None:
    """Takes the name `backend` only if it is free. Between two plugins, the order of loading would decide."""

    @pytest.fixture(scope="session")
    def backend(request: pytest.FixtureRequest) -> Backend:
        """The same as `lanewise_backend`."""
        return _opened(request)

    takes_node = tuple(map(int, pytest.__version__.split(".")[:2])) >= (8, 1)
    everywhere: Any = session if takes_node else session.nodeid
    if not session._fixturemanager.getfixturedefs("backend", everywhere):
        holder = ModuleType("lanewise-backend")
        vars(holder).update(backend=backend)
        session.config.pluginmanager.register(holder)


def _ours(definitions: Mapping[str, Sequence[Any]]) -> list[str]:
    """The names under which a test reaches this plugin's backend. A fixture may build on the one that it hides."""

    def is_reached(name: str) -> bool:
        for definition in reversed(definitions.get(name, ())):
            if definition.func.__module__ == __name__:
                return True
            if name not in definition.argnames or definition.params is not None:
                break
        return False

    return [name for name in ("backend", "lanewise_backend") if is_reached(name)]


@pytest.hookimpl(trylast=True)  # after the project's marks and hooks, which may give these names values of their own
def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    # pytest 7 keeps direct values apart.
    taken = {name for call in metafunc._calls for name in (*call.params, *getattr(call, "funcargs", ()))}
    if names := [name for name in _ours(metafunc._arg2fixturedefs) if name not in taken]:
        chosen = _chosen(metafunc.config)
        metafunc.parametrize(names, [[each] * len(names) for each in chosen], indirect=True, ids=chosen)


def _takes_backend(item: pytest.Item) -> bool:
    return isinstance(item, pytest.Function) and bool(_ours(item._fixtureinfo.name2fixturedefs))


def pytest_runtest_setup(item: pytest.Item) -> None:
    """A device keeps a fault until it is asked, and a test that takes no backend is never made to ask."""
    if _takes_backend(item):
        try:
            lanewise.synchronize()
        except lanewise.KernelFault as fault:
            with warnings.catch_warnings(action="always"):  # as an error, it would fail the wrong test
                warnings.warn(f"a fault was left on a device before this test began: {fault}", stacklevel=1)


def _raise_what_was_left(item: pytest.Item) -> None:
    if _takes_backend(item):
        try:
            lanewise.synchronize()
        except lanewise.KernelFault as fault:
            fault.add_note("The test did not wait for this launch.")
            raise


@pytest.hookimpl(trylast=True)
def pytest_runtest_call(item: pytest.Item) -> None:
    """This follows a test that has passed so far."""
    _raise_what_was_left(item)


@pytest.hookimpl(trylast=True)
def pytest_runtest_teardown(item: pytest.Item) -> None:
    """This follows any test, and its fixtures."""
    _raise_what_was_left(item)


@pytest.fixture
def lanewise_snapshot(request: pytest.FixtureRequest) -> SnapshotAssertion:
    """syrupy's `snapshot`, which also equals a kernel, a module, IR, a diagnostic or an error."""
    if not find_spec("syrupy"):
        pytest.fail("snapshots need the package syrupy: install lanewise[testing]", pytrace=False)
    from lanewise.testing.snapshots import SnapshotExtension

    snapshot: SnapshotAssertion = request.getfixturevalue("snapshot")
    return snapshot.use_extension(SnapshotExtension)
