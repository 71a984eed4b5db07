"""A deliberately narrow backend. It lowers a kernel to a listing, and cannot run it."""

from lanewise.core.checked import CheckedKernel
from lanewise.core.dtypes import DType
from lanewise.core.launch.specialisation import Specialisation
from lanewise.core.plugins.capabilities import BRANCH, derive
from lanewise.core.plugins.contract import Artifact, Artifacts, Capabilities

_DTYPES = (DType.BOOL, DType.INT32, DType.FLOAT32)
_OPS = ("add", "sub", "mul", "eq", "ne", "lt", "le", "gt", "ge", "not", "and", "or", "select")


class FakeBackend:
    """It has three dtypes, basic arithmetic and branches: no loops, math, atomics or IEEE floats."""

    id = "fake"
    capabilities = Capabilities(derive(_DTYPES, _OPS) | {BRANCH}, options={"title": "listing"})

    def lower(self, kernel: CheckedKernel, specialisation: Specialisation) -> Artifacts:
        title = dict(specialisation.options)["title"]
        return Artifacts(self.id, (Artifact(".txt", f"{title!r}\n{kernel.ir}\n".encode()),))
