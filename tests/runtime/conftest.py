import pytest
from runtime.mock_device import MockBackend

from lanewise.core.plugins import registry
from lanewise.core.plugins.contract import CONTRACT_VERSION, Plugin


@pytest.fixture
def mock():
    """The backend "mock", with two devices."""
    backend = MockBackend()
    with registry.registered(Plugin("backend", CONTRACT_VERSION, "mock", lambda: backend)):
        yield backend
    # Work that a test left queued points at arrays that are gone.
    for gpu in backend.gpus:
        gpu.streams.clear()
        gpu.recording.clear()
