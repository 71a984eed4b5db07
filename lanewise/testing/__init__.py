"""For testing kernels: `Backend` runs one on NumPy arrays anywhere, and `assert_backends_agree` compares the results.

For plugin authors: the conformance kit, and two plugins that refuse most things.
Neither of those is registered. Use `with registry.registered(fake_backend): ...`.
"""

from lanewise.core.plugins.contract import CONTRACT_VERSION, Plugin
from lanewise.testing.agreement import assert_backends_agree
from lanewise.testing.backend import FakeBackend
from lanewise.testing.conformance.report import Report, Result
from lanewise.testing.conformance.suite import assert_conforms, conform
from lanewise.testing.host import FakeHost
from lanewise.testing.launching import Backend

__all__ = [
    "Backend",
    "FakeBackend",
    "FakeHost",
    "Report",
    "Result",
    "assert_backends_agree",
    "assert_conforms",
    "conform",
    "fake_backend",
    "fake_host",
]

fake_backend = Plugin("backend", CONTRACT_VERSION, FakeBackend.id, FakeBackend, "A listing of simple float32 kernels")
fake_host = Plugin("host", CONTRACT_VERSION, FakeHost.id, FakeHost, "The fake backend's listings, with an index")
