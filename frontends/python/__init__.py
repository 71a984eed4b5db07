"""The Python frontend."""

from lanewise.core.plugins.contract import CONTRACT_VERSION, Plugin


def _build() -> object:
    from lanewise.frontends.frontend import TreeFrontend
    from lanewise.frontends.python.imports import candidates
    from lanewise.frontends.python.module import bind_names
    from lanewise.frontends.python.spellings import DIALECT

    return TreeFrontend(DIALECT, bind_names, candidates)


plugin = Plugin("frontend", CONTRACT_VERSION, "python", _build, "Kernels written in Python", (".py",))
