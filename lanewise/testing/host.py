"""A deliberately narrow host. It packages only the fake backend's artifacts."""

from collections.abc import Mapping, Sequence

from lanewise.core.errors import PluginError
from lanewise.core.plugins.contract import Export
from lanewise.testing.backend import FakeBackend


class FakeHost:
    id = "fake"

    def package(self, name: str, exports: Sequence[Export]) -> Mapping[str, bytes]:
        files, index = {}, [name]
        for number, export in enumerate(exports):
            if (backend := export.artifacts.backend) != FakeBackend.id:
                raise PluginError(f"the host `{self.id}` packages only the backend `{FakeBackend.id}`, not `{backend}`")
            (module,) = export.artifacts.modules
            # Numbered, because two kernels' names may differ only in case.
            path = f"kernels/{number}{module.suffix}"
            files[path] = module.content
            index.append(f"{export.kernel.ir.name}: {path}")
        return {"index.txt": "".join(f"{line}\n" for line in index).encode(), **files}
