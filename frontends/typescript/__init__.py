"""The TypeScript frontend."""

from lanewise.core.plugins.contract import CONTRACT_VERSION, Plugin


def _build() -> object:
    from lanewise.frontends.frontend import TreeFrontend
    from lanewise.frontends.typescript.imports import candidates
    from lanewise.frontends.typescript.module import bind_names
    from lanewise.frontends.typescript.spellings import DIALECT

    return TreeFrontend(DIALECT, bind_names, candidates)


plugin = Plugin(
    "frontend", CONTRACT_VERSION, "typescript", _build, "Kernels written in TypeScript", (".ts", ".mts", ".cts")
)
