"""Does with a page's samples what a reader would. test_samples.py has the conventions."""

import contextlib
import doctest
import functools
import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

from manual.pages import ROOT, PageError
from support import needs, node
from support.c_host import building

from lanewise.core.plugins import registry

_SECONDS = 240
_NAMING = ("sh", "console", "html")
# Settings that change what a sample prints or checks. The rest may be needed to find tools and devices.
_PERSONAL = re.compile(
    r"COLUMNS|LINES|TERM|\w*COLOR\w*|LANG|LANGUAGE|LC_\w+|TZ|CI|BUILD_NUMBER|BASH_ENV|SHELLOPTS|NODE_OPTIONS"
    r"|(GITHUB|PYTEST|TQDM)_\w+|PYTHON(?!HOME|USERBASE|PYCACHEPREFIX|DONTWRITEBYTECODE)\w+"
)
# An error, a fault or a place in a source, which is how a command that fails says so.
_COMPLAINT = re.compile(r"\b([Ee]rror|failed|diagnostics)\b|:\d+:\d+: ")
_TSC = ["--ignoreConfig", "--strict", "--skipLibCheck", "--target", "es2022", "--module", "preserve"]
# Gives Node the WebGPU that a browser has.
_WEBGPU = """\
import { create, globals } from "webgpu";
Object.assign(globalThis, globals);
Object.defineProperty(globalThis, "navigator", { value: { gpu: create([]) } });
"""


def missing(sample):
    """Why this machine cannot run a sample, or None. The marker `gpu` sees to a GPU."""
    return next(filter(None, map(_missing, sorted(sample.needs - {"gpu"}))), None)


def _missing(name):
    if name in needs.PROGRAMS or name in {plugin.id for plugin in registry.plugins("backend")}:
        return needs.missing(name)
    return None if importlib.util.find_spec(name) else f"needs the Python package {name}"


class Reader:
    """Works in `home/work`, with the running Python or with that of a virtual environment."""

    def __init__(self, home, environment=None):
        self._home, self._folder = home, home / "work"
        self._python = environment / "bin/python" if environment else Path(sys.executable)
        self._exits = contextlib.ExitStack()
        installed = home / "installed"
        for folder in (self._folder, installed):
            folder.mkdir(parents=True)
        scripts = [self._python.parent] if environment else [self._python.parent, sysconfig.get_path("scripts")]
        inherited = [] if environment else os.environ.get("PYTHONPATH", "").split(os.pathsep)
        self._variables = {name: value for name, value in os.environ.items() if not _PERSONAL.fullmatch(name)} | {
            "PATH": os.pathsep.join(map(str, [*scripts, os.environ["PATH"]])),
            "PYTHONPATH": os.pathsep.join([str(installed), *map(os.path.abspath, filter(None, inherited))]),
            "PYTHONUNBUFFERED": "1",
            "PYTHONUTF8": "1",
            "LC_ALL": "C.UTF-8",
            "PIP_TARGET": str(installed),
            "PIP_NO_INDEX": "1",
            "PIP_NO_DEPS": "1",
            "PIP_NO_BUILD_ISOLATION": "0",  # pip reads this one backwards
            "npm_config_offline": "true",
        }

    def follow(self, samples):
        """A sample whose needs this machine lacks is only saved."""
        self._furnish(samples)
        with self._exits:
            for number, sample in enumerate(samples):
                path = self._save(sample)
                later = "".join(each.text for each in samples[number + 1 :] if each.language in _NAMING)
                is_left_to_commands = sample.file in re.findall(r"\w[\w./-]*", later) and sample.output is None
                try:
                    if not missing(sample):
                        self._try(sample, path, is_left_to_commands)
                except PageError as error:
                    raise PageError(f"{sample.place}: {error}") from None

    def _furnish(self, samples):
        if any("examples/" in sample.text for sample in samples):
            shutil.copytree(ROOT / "examples", self._folder / "examples")
        if any("npm " in sample.text for sample in samples):
            (self._folder / "package.json").write_text("{}")  # or npm would install into a folder above

    def _save(self, sample):
        name = re.sub(r"\W", "_", sample.place)
        if sample.file:
            path = self._folder / sample.file
        elif sample.language in ("ts", "js", "c", "html"):
            path = self._folder / f"{name}.{sample.language}"
        else:
            path = self._home / f"{name}.{'py' if sample.language == 'python' else 'sh'}"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(sample.text, "utf-8")
        return path

    def _try(self, sample, path, is_left_to_commands):
        shown = sample.output
        match sample.language:
            case "python" if not sample.file:
                self._interpret(path, shown)
            case "python" if not is_left_to_commands:
                self._run(self._python, sample.file, shown=shown)
            case "sh":
                self._run("bash", "-e", "-o", "pipefail", path, shown=shown)
            case "console":
                self._converse(sample.text)
            case "ts" if path.name.endswith(".d.ts"):
                self._tsc("--noEmit", path)
            case "ts" if sample.has_kernels:
                if not is_left_to_commands:
                    self._run("lanewise", "check", path, shown=shown)
                self._tsc("--noEmit", path, *self._folder.rglob("[!.]*.d.ts"))
            case "ts":
                self._tsc(path)
                self._node(path.with_suffix(".js"), shown)
            case "js" if not is_left_to_commands:
                self._node(path, shown)
            case "c":
                self._variables["CPATH"] = str(building.cuda_headers())  # for later commands too
                headers = {header.parent for header in self._folder.rglob("*.h")}
                self._run(
                    "cc", "-fsyntax-only", *building.STRICT, *(f"-I{each}" for each in headers), path, shown=shown
                )
            case "html":
                text = 'page.waitForFunction("document.body.innerText.trim()").then((text) => text.jsonValue())'
                self._compare(
                    shown, node.in_browser(self._folder, text, page=path.relative_to(self._folder).as_posix())
                )

    def _run(self, *words, shown=None, may_fail=False, stderr=subprocess.PIPE):
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": stderr}
        done = subprocess.run(
            words, cwd=self._folder, env=self._variables, encoding="utf-8", timeout=_SECONDS, **streams
        )
        if done.returncode and not may_fail:
            raise PageError(f"exit status {done.returncode}\n{done.stdout}{done.stderr or ''}")
        self._compare(shown, done.stdout)

    def _converse(self, text):
        before, *parts = re.split(r"^\$ ((?:.*\\\n)*.*)\n", text, flags=re.MULTILINE)
        if before:
            raise PageError("a console block starts with `$ `")
        for command, shown in zip(parts[::2], parts[1::2], strict=True):
            may_fail = bool(_COMPLAINT.search(shown))
            self._run("bash", "-o", "pipefail", "-c", command, shown=shown, may_fail=may_fail, stderr=subprocess.STDOUT)

    @functools.cached_property
    def _interpreter(self):
        printed = self._home / "printed"
        printed.touch()
        words = [self._python, Path(__file__).with_name("interpreter.py"), printed]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        process = subprocess.Popen(words, cwd=self._folder, env=self._variables, text=True, **pipes)
        return self._exits.enter_context(process), self._exits.enter_context(printed.open(encoding="utf-8"))

    def _interpret(self, path, shown):
        process, printed = self._interpreter
        print(json.dumps(str(path)), file=process.stdin, flush=True)
        failure = json.loads(process.stdout.readline() or '"the interpreter ended"')
        if failure and not re.search(r"^\w*(Error|Fault): ", shown or "", re.MULTILINE):
            raise PageError(failure)
        self._compare(shown, printed.read())

    @functools.cached_property
    def _packages(self):
        """The project's npm packages, where Node and tsc find them from the page's folder."""
        folder = self._home / "node_modules"
        folder.mkdir()
        for name in ("lanewise", "typescript", "webgpu"):
            (folder / name).symlink_to(node.installed(name))
        (self._home / "package.json").write_text('{"type": "module"}')
        (self._home / "webgpu.js").write_text(_WEBGPU)
        return folder

    def _tsc(self, *words):
        self._run("node", self._packages / "typescript/bin/tsc", *_TSC, *words)

    def _node(self, path, shown):
        module = shutil.copy(path, path.with_suffix(".mjs"))
        self._run("node", "--import", self._packages.with_name("webgpu.js"), module, shown=shown)

    def _compare(self, shown, printed):
        printed, flags = printed.replace(f"{self._folder}/", ""), doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
        if shown is not None and not doctest.OutputChecker().check_output(shown, printed, flags):
            raise PageError(f"the page shows\n{shown}\nbut the sample prints\n{printed}")
