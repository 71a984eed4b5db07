"""Each folder imports only what the table allows."""

import ast
import sys

import pytest
from source_tree import FOLDERS, ROOT, is_within, plugin_packages, qualified_calls, violations

# Core's records are msgspec structs, so whoever uses core uses msgspec.
EVERYWHERE = {*sys.stdlib_module_names, "lanewise.core", "msgspec"}
# A module has the rows of all the folders that it is in.
MAY_IMPORT = {
    "core": {"networkx"},
    "frontends": {"lanewise.frontends", "tree_sitter", "tree_sitter_language_pack"},
    "simulator": {"lanewise.simulator", "numpy", "ml_dtypes", "tqdm"},
    "backends": {"lanewise.backends"},
    "backends/llvm.py": {"llvmlite"},
    "backends/metal": {"Metal", "objc"},
    "backends/mlir": {"llvmlite"},
    "backends/onnx": {"onnx", "onnxruntime", "numpy", "ml_dtypes"},
    "backends/ptx": {"llvmlite"},
    "backends/spirv": {"vulkan"},
    "backends/opencl": {"pyopencl"},
    "backends/triton": {"triton"},
    "backends/wgsl": {"wgpu"},
    "hosts": {"lanewise.hosts"},
    "lanewise": {"lanewise", "numpy", "ml_dtypes", "click"},
    "lanewise/pytest_plugin.py": {"pytest", "syrupy"},
    "lanewise/testing/snapshots.py": {"pytest", "syrupy"},
    "lanewise/torch": {"torch"},
}
ONLY_THROUGH_THE_REGISTRY = {"lanewise.frontends", "lanewise.simulator", "lanewise.backends", "lanewise.hosts"}
PLUGINS = plugin_packages()


def imports(source):
    """Each `(line, dotted name)` imported anywhere in a source. A relative name keeps its leading dots."""
    for node in source.nodes():
        if isinstance(node, ast.Import):
            yield from ((node.lineno, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            prefix = "." * node.level + (f"{node.module}." if node.module else "")
            yield from ((node.lineno, prefix + alias.name) for alias in node.names)
    for function, call in qualified_calls(source):
        if function in ("importlib.import_module", "__import__"):
            match call.args or [keyword.value for keyword in call.keywords if keyword.arg == "name"]:
                case [ast.Constant(str(name)), *_] | [ast.JoinedStr([ast.Constant(str(name)), *_]), *_]:
                    yield call.lineno, name.rstrip(".")


def forbidden_imports(source):
    rows = (row for folder, row in MAY_IMPORT.items() if f"{source.path}/".startswith(f"{folder}/"))
    allowed = EVERYWHERE.union(*rows)
    # Not even the code that is shared beside a plugin may reach into its folder.
    private = {plugin for plugin in PLUGINS if not is_within(source.module, plugin)}
    closed = private | (ONLY_THROUGH_THE_REGISTRY - allowed)
    for line, name in imports(source):
        if not any(is_within(name, each) for each in allowed) or any(is_within(name, each) for each in closed):
            yield line, f"imports {name}"


@pytest.mark.parametrize("folder", FOLDERS)
def test_imports_follow_the_table(folder):
    assert violations(forbidden_imports, folder) == []


def test_every_linked_folder_is_scanned():
    links = {path.name: path.resolve() for path in (ROOT / "lanewise").iterdir() if path.is_symlink()}
    assert links == {folder: (ROOT / folder).resolve() for folder in FOLDERS if folder != "lanewise"}


def test_a_scan_that_finds_no_source_fails(plant):
    with pytest.raises(AssertionError, match="found no source"):
        violations(forbidden_imports, "core", plant("core/notes.txt", ""))


@pytest.mark.parametrize(
    ("path", "text", "name"),
    [
        ("core/a.py", "import numpy as np", "numpy"),
        ("core/a.py", "import lanewise", "lanewise"),
        ("core/a.py", "import core.ops", "core.ops"),
        ("core/a.py", "import lanewise.core_extras", "lanewise.core_extras"),
        ("core/a.py", "from . import ops", ".ops"),
        ("core/a.pyi", "from lanewise import core, runtime", "lanewise.runtime"),
        ("core/deep/er/a.py", "def f(): import lanewise.backends.names", "lanewise.backends.names"),
        ("core/a.py", "if TYPE_CHECKING: import torch", "torch"),
        ("core/a.py", "import importlib; importlib.import_module('numpy')", "numpy"),
        ("core/a.py", "from importlib import import_module as get; get(name='numpy')", "numpy"),
        ("core/a.py", "__import__('numpy')", "numpy"),
        ("frontends/a.py", "import networkx", "networkx"),
        ("frontends/python/a.py", "import lanewise.frontends.typescript", "lanewise.frontends.typescript"),
        ("simulator/a.py", "from lanewise.backends import names", "lanewise.backends.names"),
        ("backends/a.py", "import triton", "triton"),
        ("backends/a.py", "from lanewise.backends import triton", "lanewise.backends.triton"),
        ("backends/other/a.py", "import lanewise.backends.triton.tiling", "lanewise.backends.triton.tiling"),
        ("backends/triton/a.py", "import lanewise.simulator", "lanewise.simulator"),
        ("hosts/python/a.py", "import lanewise.runtime", "lanewise.runtime"),
        ("lanewise/a.py", "from lanewise import simulator", "lanewise.simulator"),
        ("lanewise/a.py", "import lanewise.frontends.syntax", "lanewise.frontends.syntax"),
        ("lanewise/a.py", "import importlib; importlib.import_module(f'lanewise.hosts.{id}')", "lanewise.hosts"),
        ("lanewise/runtime/a.py", "import torch", "torch"),
        ("lanewise/torch_tracing.py", "import torch", "torch"),
    ],
)
def test_a_planted_import_is_found(plant, path, text, name):
    root = plant(path, f"import os, msgspec, lanewise.core.ops\n{text}\n")
    assert violations(forbidden_imports, path.partition("/")[0], root) == [f"{path}:2: imports {name}"]
