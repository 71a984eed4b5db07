import os
from pathlib import Path

import pytest
from runtime.mock_device import MockBackend

from lanewise.core.plugins import registry
from lanewise.core.plugins.contract import CONTRACT_VERSION, Plugin

_TESTS = Path(__file__).parents[1]


@pytest.fixture
def run_pytest(pytester, monkeypatch):
    """Runs pytest on the files in `pytester`, with this plugin and no other, whether or not it is installed.

    Each run is a process: within this one, pytester would unload whatever the run was first to import.
    """
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("PYTHONPATH", str(_TESTS), prepend=os.pathsep)
    return lambda *words: pytester.runpytest_subprocess("-p", "lanewise.pytest_plugin", "-v", "-rfE", *words)


@pytest.fixture
def mock():
    """The backend "mock", which refuses host tensors and holds its faults back, as a GPU's does."""
    with registry.registered(Plugin("backend", CONTRACT_VERSION, "mock", MockBackend)):
        yield registry.backend("mock")
