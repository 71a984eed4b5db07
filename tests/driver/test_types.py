"""The shipped types. `typed/` holds kernels that the type checkers must accept."""

import ast
import json
import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

import lanewise
from lanewise.core.dtypes import DType
from lanewise.core.intrinsics import COOPERATIVE, GPU

PACKAGE = Path(lanewise.__file__).parent
TYPED = Path(__file__).parent / "typed"


def test_the_python_stub_has_each_member_of_gpu():
    declared = {}
    for node in ast.parse((PACKAGE / "gpu.pyi").read_text()).body:
        if isinstance(node, ast.FunctionDef):
            count = len(node.args.posonlyargs)
            declared[node.name] = (count - len(node.args.defaults), None if node.args.vararg else count)
    assert declared == {name: arity for name, arity in GPU.items() if name != "assert"}


def test_the_typescript_declarations_have_each_member_of_gpu_and_each_dtype():
    text = (PACKAGE / "typescript/lanewise.d.ts").read_text()
    types, _, members = text.partition("const gpu: {")
    for name, parameters in re.findall(r"^(?:type|interface) (\w+) [={]\s+(\(.*\))(?::| =>)", types, re.MULTILINE):
        members = members.replace(f": {name};", f"{parameters}:")
    declared = {}
    for name, parameters in re.findall(r"^  (\w+)(?:<.*?>)?\((.*)\):", members, re.MULTILINE):
        required, optional = len(re.findall(r"(?:^|, )\w+:", parameters)), parameters.count("?:")
        snake = re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", name)
        declared[snake] = (required, None if "..." in parameters else required + optional)
    assert declared == GPU
    assert set(re.findall(r"export declare const (\w+): DType", text)) == set(DType) < set(lanewise.__all__)


def test_the_versions_agree():
    package = json.loads((PACKAGE / "typescript/package.json").read_text())
    assert package["version"] == lanewise.__version__ == version("lanewise")


@pytest.mark.parametrize("name", ["kernels.py", "kernels.ts", "checked_index.ts"])
def test_the_typed_kernels_compile(name):
    assert "matmul" in lanewise.load(TYPED / name).kernels


def test_every_block_and_warp_operation_gives_the_same_ir_in_both_languages():
    kernels = [lanewise.load(TYPED / name).cooperative for name in ("kernels.py", "kernels.ts")]
    first, second = (str(each.ir_for(dtypes={"T": "float16"})) for each in kernels)
    assert first == second
    assert set(re.findall(r"gpu\.(\w+)", (TYPED / "kernels.py").read_text())) > COOPERATIVE.keys()


def test_mypy_accepts_kernels_and_refuses_mistakes(tmp_path):
    pytest.importorskip("mypy")
    mistakes = tmp_path / "mistakes.py"
    mistakes.write_text(
        """from lanewise import Tensor, device, float32, gpu, kernel, float128
@device
def half(v: float32) -> float32: return v / 2
@kernel
def wrong(a: Tensor[float32, int, int]) -> None:
    a[0, 0] = a[1]
    a[0, 0] = a[0, 0, 0]
    a[0, 0] = a[a[0, 0], 0]
    a[0, 0] = half(a)
    a[0, 0] = gpu.globalId(0)
"""
    )
    # Following only the modules that a kernel's types come from keeps this quick.
    configuration = tmp_path / "mypy.ini"
    configuration.write_text(
        f"[mypy]\nstrict = True\ncache_dir = {tmp_path}\nfollow_imports = silent\nmypy_path = {TYPED.parents[2]}\n"
        "[mypy-lanewise.core.*,lanewise.runtime.*]\nfollow_imports = skip\n"
    )
    # In this process, mypy would leave its own recursion limit and collector's thresholds to every later test.
    words = [sys.executable, "-m", "mypy", "--config-file", configuration, TYPED / "kernels.py", mistakes]
    report = subprocess.run(words, stdout=subprocess.PIPE, text=True).stdout
    errors = set(re.findall(r"(\w+\.py):(\d+): error", report))
    assert errors == {("mistakes.py", str(line)) for line in (1, 6, 7, 8, 9, 10)}, report
