"""Plugins that refuse most things: for testing refusals, and as the smallest examples for plugin authors.

Neither is registered. Use `with registry.registered(fake_backend): ...`.
"""

from lanewise.core.plugins.contract import CONTRACT_VERSION, Plugin
from lanewise.testing.backend import FakeBackend
from lanewise.testing.host import FakeHost

__all__ = ["FakeBackend", "FakeHost", "fake_backend", "fake_host"]

fake_backend = Plugin("backend", CONTRACT_VERSION, FakeBackend.id, FakeBackend, "A listing of simple float32 kernels")
fake_host = Plugin("host", CONTRACT_VERSION, FakeHost.id, FakeHost, "The fake backend's listings, with an index")
