"""Builds TypeScript packages, and calls their kernels in Node on NumPy arrays."""

import base64
import contextlib
import itertools
import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from numpy.lib.array_utils import byte_bounds

import lanewise
from lanewise.cli import cli
from lanewise.core.checked import CheckedKernel
from lanewise.core.plugins import registry
from lanewise.core.plugins.contract import Export
from lanewise.core.plugins.negotiation import lowered, negotiate, specialisation_for
from lanewise.core.source import Span
from lanewise.hosts.typescript.names import identifier

ROOT = Path(__file__).parents[2]
FIXTURES = ROOT / "tests/hosts/typescript"

# A kernel then gives the grid that it would run, and needs no device.
_CHECKS_ALONE = """\
import { checkedCall } from "./checks.js";
export const launcher = (kernel) => (...given) => checkedCall(kernel, given).grid;
"""


def installed(package):
    """The folder of one of the project's npm packages."""
    folder = ROOT / "node_modules" / package
    if not folder.exists():
        pytest.skip(f"needs the npm package {package}: `make tsc` installs it")
    return folder


def build(source, out, *words):
    return CliRunner().invoke(
        cli, ["build", str(source), "--backend", "wgsl", "--host", "typescript", "--out", str(out), *words]
    )


def built(source, out, *words):
    result = build(source, out, *words)
    assert result.exit_code == 0, result.output
    return out


def run(*words, cwd):
    done = subprocess.run([*map(str, words)], cwd=cwd, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def result_of(script):
    """The `result` that a module defines. It may import the project's npm packages."""
    module = f"{script}\nconsole.log(JSON.stringify(result));"
    return json.loads(run("node", "--input-type=module", "--eval", module, cwd=ROOT))


def in_browser(folder, expression, page="index.html"):
    """The value of an expression, in which `page` is Playwright's handle on a page of the folder."""
    installed("playwright-core")
    arguments = json.dumps([shutil.which("chromium"), str(folder), page])
    return result_of(f"""
        import {{ browse }} from "{FIXTURES.as_uri()}/browsing.mjs";
        const result = await browse(...{arguments}, (page) => {expression});
    """)


def export_of(kernel, *, exact=False):
    backend = registry.backend("wgsl")
    if diagnostics := negotiate(kernel, "wgsl", backend.capabilities, exact=exact):
        raise lanewise.CompileError(diagnostics)
    checked, specialisation = CheckedKernel(kernel), specialisation_for("wgsl", backend.capabilities, False, {})
    return Export(checked, specialisation, lowered("wgsl", backend, checked, specialisation))


@contextlib.contextmanager
def started(folder):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["node", FIXTURES / "driver.mjs"], text=True, **pipes) as process:
        yield Node(process, folder)


class Node:
    def __init__(self, process, folder):
        self._process = process
        self._folders = (folder / str(number) for number in itertools.count())
        self._library = self._package([]) / "index.js"

    def compile(self, kernel, *, exact=False, checks_alone=False):
        """Takes IR, and gives a function like a compiled kernel's."""
        folder = self._package([export_of(kernel, exact=exact)])
        if checks_alone:
            (folder / "runtime/launch.js").write_text(_CHECKS_ALONE)
        request = {"module": str(folder / "index.js"), "name": identifier(kernel.name), "onDevice": not checks_alone}
        return lambda *arguments, **options: self._call(request, arguments, options)

    def complaint(self, source):
        """What Dawn finds wrong with some WGSL, or None."""
        return self._ask("validate", module=str(self._library), source=source)

    def _package(self, exports):
        folder = next(self._folders)
        (folder / "runtime").mkdir(parents=True)
        for path, content in registry.host("typescript").package("kernels", exports).items():
            (folder / path).write_bytes(content)
        return folder

    def _call(self, request, arguments, options):
        memories = _Memories()
        args = [memories.view(each) if isinstance(each, np.ndarray) else _scalar(each) for each in arguments]
        options = {name: _scalar(value) for name, value in options.items() if value is not None}
        answer = self._ask("call", **request, args=args, options=options, memories=memories.encoded())
        memories.update(answer["memories"])
        for line in answer["lines"]:
            print(line)
        if error := answer.get("error"):
            raise _exception(error)
        return answer.get("result")

    def _ask(self, action, **request):
        print(json.dumps({"action": action, **request}), file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline())


def _scalar(value):
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, tuple | list):
        return [*map(_scalar, value)]
    return {"integer": str(value)} if type(value) is int else {"float": repr(value)} if type(value) is float else value


def _exception(error):
    if error["name"] == "LaunchError":
        return lanewise.LaunchError(error["message"])
    if error["name"] == "KernelFault":
        span = Span(*(error["span"][name] for name in ("file", "line", "column", "endLine", "endColumn")))
        return lanewise.KernelFault(error["kind"], span, error["message"].removeprefix(f"{span}: {error['kind']}: "))
    return RuntimeError(error["stack"])


class _Memories:
    """Whole allocations, so that views keep their strides and their overlap."""

    def __init__(self):
        self._owners = {}
        self._copies = {}

    def view(self, array):
        if min(array.strides, default=0) < 0:  # a package takes no such stride
            array = self._copies.setdefault(id(array), (array, array.copy()))[1]
        owner = array
        while hasattr(getattr(owner, "base", None), "base"):
            owner = owner.base
        memory = owner.ravel(order="K").view(np.uint8)
        self._owners.setdefault(id(owner), memory)
        start, end = byte_bounds(array) if array.size else [memory.ctypes.data] * 2
        return {
            "dtype": array.dtype.name,
            "memory": list(self._owners).index(id(owner)),
            "offset": start - memory.ctypes.data,
            "length": (end - start) // array.itemsize,
            "shape": array.shape,
            "strides": [stride // array.itemsize for stride in array.strides],
        }

    def encoded(self):
        return [base64.b64encode(memory).decode() for memory in self._owners.values()]

    def update(self, encoded):
        for memory, text in zip(self._owners.values(), encoded, strict=True):
            if memory.flags.writeable:
                memory[:] = np.frombuffer(base64.b64decode(text), np.uint8)
        for array, copy in self._copies.values():
            if array.flags.writeable:
                array[...] = copy
