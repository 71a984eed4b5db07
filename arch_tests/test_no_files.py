"""Backends return artifacts and write no files: hosts decide where things go."""

import ast
import re

import pytest
from source_tree import qualified_calls, violations

WRITER = re.compile(
    r"""
    (tempfile|shutil)\.(?!which$).*
    | os\.(open|write|mkdir|makedirs|remove|rmdir|rename|replace|link|symlink|truncate)
    | numpy\.(save\w*|memmap)
    | .*\.(write_text|write_bytes|mkdir|unlink|symlink_to|tofile)
    """,
    re.VERBOSE,
)


def opens_for_writing(function, call):
    named = [keyword.value for keyword in call.keywords if keyword.arg == "mode"]
    if function in ("open", "io.open"):
        # A mode that is computed might be any.
        return any(not re.fullmatch("'[rbt]+'", ast.unparse(mode)) for mode in named + call.args[1:2])
    # Methods of this name need not be a path's, so only a literal mode counts.
    modes = named + call.args[:2] if function.endswith(".open") else []
    return any(re.fullmatch("'[rbt]*[wax+][bt+]*'", ast.unparse(mode)) for mode in modes)


def touches_a_file(function, call):
    """Memory is touched too. A path's method takes at most a mode and a flag."""
    return function.endswith(".touch") and all(isinstance(argument, ast.Constant) for argument in call.args)


def file_writes(source):
    for function, call in qualified_calls(source):
        if WRITER.fullmatch(function) or opens_for_writing(function, call) or touches_a_file(function, call):
            yield call.lineno, f"writes through {function}"


@pytest.mark.parametrize("folder", ["backends", "simulator"])
def test_backends_write_no_files(folder):
    assert violations(file_writes, folder) == []


@pytest.mark.parametrize(
    ("text", "function"),
    [
        ("open(path, 'w')", "open"),
        ("open(path, mode=mode)", "open"),
        ("path.open('r+b')", "path.open"),
        ("Path(name).write_text(source)", "Path(name).write_text"),
        ("monitor.touch(elements), path.touch(0o600)", "path.touch"),
        ("import os; os.makedirs(path)", "os.makedirs"),
        ("from tempfile import mkstemp as scratch; scratch()", "tempfile.mkstemp"),
        ("import numpy as np; np.savez(path)", "numpy.savez"),
    ],
)
def test_a_planted_write_is_found(plant, text, function):
    root = plant("backends/a.py", f"open(path), open(path, 'rb'), frame.open(axis), buffer.write(data)\n{text}\n")
    assert violations(file_writes, "backends", root) == [f"backends/a.py:2: writes through {function}"]
