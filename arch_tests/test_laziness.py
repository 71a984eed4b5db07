"""Nothing heavy is imported before it is needed. Each scan runs in a new interpreter."""

import subprocess
import sys

from source_tree import ROOT, is_within, sources_in

PROBE = """
import sys
before = set(sys.modules)
{code}
print(*set(sys.modules) - before)
"""


def loaded_by(code, root):
    """The modules outside the standard library that `code` loads from the checkout at `root`."""
    command = [sys.executable, "-c", PROBE.format(code=code)]
    modules = subprocess.run(command, cwd=root, stdout=subprocess.PIPE, text=True, check=True).stdout.split()
    assert "lanewise" in modules
    return {module for module in modules if module.partition(".")[0] not in sys.stdlib_module_names}


def loaded_with_the_package(root):
    return loaded_by("import lanewise", root) - {"lanewise"}


def libraries_loaded_with(modules, root):
    loaded = loaded_by(f"import {', '.join(modules)}", root)
    return {module.partition(".")[0] for module in loaded if not is_within(module, "lanewise")}


def test_importing_lanewise_loads_nothing_else():
    assert loaded_with_the_package(ROOT) == set()


def test_a_planted_eager_import_is_found(plant):
    plant("lanewise/driver.py", "")
    assert loaded_with_the_package(plant("lanewise/__init__.py", "import json, lanewise.driver")) == {"lanewise.driver"}


def test_importing_core_does_not_load_networkx():
    assert "networkx" not in libraries_loaded_with([source.module for source in sources_in("core")], ROOT)


def test_only_its_own_package_loads_pytorch():
    modules = [source.module for source in sources_in("lanewise") if source.module != "lanewise.__main__"]
    assert "torch" not in libraries_loaded_with(
        [each for each in modules if not is_within(each, "lanewise.torch")], ROOT
    )


def test_a_planted_eager_library_is_found(plant):
    plant("lanewise/__init__.py", "")
    assert "networkx" in libraries_loaded_with(["lanewise.effects"], plant("lanewise/effects.py", "import networkx"))
