"""The files of a generated package."""

import json
from collections.abc import Mapping, Sequence
from importlib.metadata import version

from lanewise.core.errors import PluginError
from lanewise.core.plugins import registry
from lanewise.core.plugins.contract import Executor, Export
from lanewise.core.serialise import dump_ir
from lanewise.hosts.names import ascii_name, file_stems
from lanewise.hosts.python.names import package_name
from lanewise.hosts.python.wrappers import DATA_FOLDER, IR_SUFFIX, launcher_module, wrapper_module
from lanewise.hosts.wording import DESCRIPTION

_PYPROJECT = """\
[build-system]
requires = ["setuptools>=77"]
build-backend = "setuptools.build_meta"

[project]
name = "{distribution}"
version = "0.1.0"
description = "{description}"
requires-python = ">=3.11"
dependencies = {dependencies}

[tool.setuptools]
packages = ["{package}"]
include-package-data = false

[tool.setuptools.package-data]
"*" = ["py.typed", "{data}/*"]
"""


class PythonHost:
    def package(self, name: str, exports: Sequence[Export]) -> Mapping[str, bytes]:
        for backend in {export.artifacts.backend for export in exports}:
            if not isinstance(registry.backend(backend), Executor):
                raise PluginError(f"a Python package cannot run {backend} kernels: that backend only generates code")
        requirements = sorted({each for export in exports for each in export.artifacts.dependencies})
        package = package_name(name, requirements)
        stems = dict(zip(file_stems(export.kernel.ir.name for export in exports), exports, strict=True))
        project = _PYPROJECT.format(
            distribution=ascii_name(package),
            description=DESCRIPTION,
            package=package,
            dependencies=json.dumps([f"lanewise=={version('lanewise')}", *requirements]),
            data=DATA_FOLDER,
        )
        files = {
            "pyproject.toml": project.encode(),
            f"{package}/py.typed": b"",
            f"{package}/__init__.py": wrapper_module(stems).encode(),
            f"{package}/_launcher.py": launcher_module(stems).encode(),
        }
        for stem, export in stems.items():
            path = f"{package}/{DATA_FOLDER}/{stem}"
            files[path + IR_SUFFIX] = dump_ir(export.kernel.ir)
            for number, module in enumerate(export.artifacts.modules):
                label = f".{export.artifacts.backend}{f'-{number}' if number else ''}"
                files[path + label * (label != module.suffix) + module.suffix] = module.content
        return files
