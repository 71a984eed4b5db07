"""Notebooks, run by a real Jupyter kernel."""

import html
import os
import re
from html.parser import HTMLParser
from pathlib import Path

import pytest

import lanewise

nbclient = pytest.importorskip("nbclient")
nbformat = pytest.importorskip("nbformat")
jupyter_client = pytest.importorskip("jupyter_client")

TOUR = Path(__file__).parents[2] / "examples" / "notebook" / "tour.ipynb"
SET_UP = """
import asyncio, pickle
import numpy as np
import lanewise
from lanewise import Index, Tensor, device, float32, gpu, int64, kernel
from lanewise.profiling import profile
from typing import TypeVar
V, T = Tensor[float32, int], TypeVar("T")
def first(each):
    y = np.zeros(2, "f")
    each.compile("simulator")(np.ones(2, "f"), y)
    return float(y[0])
"""


def client_for(notebook, folder):
    # Sockets in the folder, in place of ports.
    manager = jupyter_client.AsyncKernelManager(kernel_name="python3", transport="ipc", ip=str(folder / "socket"))
    return nbclient.NotebookClient(notebook, manager, timeout=300, resources={"metadata": {"path": folder}})


def settings_for(folder):
    return {"env": os.environ | {"IPYTHONDIR": str(folder)}, "cleanup_kc": True}


class Session:
    """`number` is the execution count of the latest cell."""

    def __init__(self, client, folder):
        self._client, self.folder = client, folder

    def outputs(self, source):
        cells = self._client.nb.cells
        cells.append(nbformat.v4.new_code_cell(source))
        cell = self._client.execute_cell(cells[-1], len(cells) - 1)
        self.number = cell.execution_count
        return cell.outputs

    def shown(self, source):
        outputs = self.outputs(source)
        assert [each.output_type for each in outputs if each.output_type != "stream"] == ["execute_result"], outputs
        return next(each.data for each in outputs if "data" in each)

    def value(self, source):
        return self.shown(source)["text/plain"]

    def run(self, source):
        outputs = self.outputs(source)
        assert all(each.output_type == "stream" for each in outputs), outputs
        return "".join(each.text for each in outputs)

    def error(self, source):
        (error,) = (each for each in self.outputs(source) if each.output_type == "error")
        return "\n".join(error.traceback)


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nb")
    client = client_for(nbformat.v4.new_notebook(), folder)
    client.allow_errors = True
    with client.setup_kernel(**settings_for(folder)):
        session = Session(client, folder)
        session.run(SET_UP)
        yield session


def defining(expression, indent=""):
    return f"{indent}@kernel\n{indent}def f(x: V, y: V, i: Index):\n{indent}    y[i] = {expression}\n"


class Tags(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.found = []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.found.append((tag, dict(attributes)))


def test_the_tour(tmp_path_factory):
    notebook, folder = nbformat.read(TOUR, 4), tmp_path_factory.mktemp("nb")
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert not any(cell.outputs or cell.execution_count for cell in cells)
    client_for(notebook, folder).execute(**settings_for(folder))
    ir, halved, whole, race, report = (output for cell in cells for output in cell.outputs)
    loaded = lanewise.parse("\n".join(cell.source for cell in cells[:3]), "python")
    assert ir.data["text/plain"] == str(loaded.smooth.ir)
    assert halved.data["text/plain"] == "[0.0, 2.0, 4.0, 2.0, 0.0]"
    assert whole.data["text/plain"] == "[0.0, 4.0, 0.0, 4.0, 0.0]"
    assert race.evalue.startswith("Cell In[6]:3:5: race")
    assert "out[i] = blend" in report.data["text/plain"] and "<iframe" in report.data["text/html"]


def test_a_kernel_shows_its_ir_as_text(session):
    shown = session.shown(defining("x[i]") + '    print("</pre><script>&amp;")\nf')
    assert shown["text/plain"] == session.run("print(f.ir, end='')") == session.value("f.ir")
    assert Tags(shown["text/html"]).found == [("pre", {})]
    assert html.unescape(shown["text/html"]) == f"<pre>{shown['text/plain']}</pre>"
    assert session.value("[f]") == "[<lanewise.Kernel f>]"


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("@kernel\ndef f(x: Tensor[T, int], i: Index): x[i] *= 2\nf", "is generic. This is .*'float32'.*store"),
        ("@kernel\ndef f(x: Tensor[T, int], i: Index): x[i] <<= 2\nf", "is generic. This is .*'int32'.*store"),
        (defining("gpu.meta('TILE')") + "f", r"takes \(x, y\).*ir_for\(meta=\{'TILE': ...\}\)"),
        (defining("not_yet") + "f", r"does not compile.*Cell In\[\d+\]:3:12: .*`not_yet` is not defined"),
        ("kernel(lambda x: None)", "does not compile.*cannot be marked"),
        ("@device\ndef g(v: float) -> float: return v\ng", "DeviceFunction g"),
    ],
    ids=["generic", "integers", "meta", "faulty", "lambda", "device"],
)
def test_a_kernel_with_no_single_ir_says_why(session, source, words):
    assert re.search(words, session.value(source), re.DOTALL)


def test_a_profile_shows_its_page_in_a_frame(session):
    session.run(defining('x[i]  # "></iframe><script>&lt;'))
    shown = session.shown("report = profile(f, np.ones(64, 'f'), np.ones(64, 'f'))\nreport")
    ((tag, attributes),) = Tags(shown["text/html"]).found
    assert (tag, attributes["sandbox"]) == ("iframe", "")
    page = session.run("print(report.html(), end='')")
    assert attributes["srcdoc"].replace('<base href="about:srcdoc">', "") == page


@pytest.mark.parametrize("head", ["", "\n\n", "%pwd\n", "%%time\n", "%%capture\n", "await asyncio.sleep(0)\n"])
def test_a_mistake_is_shown_by_cell_and_line(session, head):
    session.run(head + defining("x[i] * missing"))
    defined, line = session.number, 3 + head.count("\n")
    shown = session.error("\nf.compile('simulator')")
    call = f"Cell In[{session.number}], line 2\n    f.compile('simulator')"
    assert shown.startswith(f"{call}\n\nCompileError:\nCell In[{defined}]:{line}:19: ")
    assert f" {line} |     y[i] = x[i] * missing\n" in shown


def test_a_fault_is_shown_with_its_line_and_the_users_calls(session):
    session.run("%%time\n" + defining("x[i + 1]"))
    defined = session.number
    assert session.error("%%time\nfirst(f)").split("\n") == [
        f"Cell In[{session.number}], line 2",
        "    first(f)",
        "Cell In[1], line 11",
        '    each.compile("simulator")(np.ones(2, "f"), y)',
        "",
        f"KernelFault: Cell In[{defined}]:4:12: out-of-bounds: thread (1,) reads x[2], but x has shape (2,)",
        "    y[i] = x[i + 1]",
    ]
    assert session.error("f.compile('simulator')()").split("\n")[3].startswith("LaunchError: f: ")


@pytest.mark.parametrize("head", ["", "%%time\n", "%%capture\n", "%cd -q .\nawait asyncio.sleep(0)\n"])
def test_kernels_from_a_loop_keep_their_values(session, head):
    session.run(f"{head}made = []\nfor s in (7, 8):\n{defining('x[i] * s', '    ')}    made.append(f)")
    assert session.value("list(map(first, made))") == "[7.0, 8.0]"


def test_timeit_can_define_a_kernel(session):
    assert session.run(f"%%timeit -q -n1 -r1\ns = 3\n{defining('x[i] * s')}print(first(f))") == "3.0\n"


def test_factories_of_timed_cells_are_told_apart(session):
    for name, sign in [("plus", "+"), ("minus", "-")]:
        session.run(f"%%time\ndef {name}(s):\n{defining(f'x[i] {sign} s', '    ')}    return f")
    assert session.value("first(plus(5)), first(minus(5))") == "(6.0, -4.0)"


def test_each_compile_sees_the_latest_helpers_and_constants(session):
    helper = "@device\ndef helper(v: float) -> float:\n    return v {} AMOUNT\nfirst(f)"
    session.run("AMOUNT = 2\n" + defining("helper(x[i])"))
    cells = [helper.format("+"), "AMOUNT = 10\nfirst(f)", helper.format("-"), defining("-helper(x[i])") + "first(f)"]
    assert list(map(session.value, cells)) == ["3.0", "11.0", "-9.0", "9.0"]
    assert session.value("first(pickle.loads(pickle.dumps(f)))") == "9.0"


def test_an_imported_constant_keeps_its_dtype(session):
    (session.folder / "widths.py").write_text("from lanewise import int64\nWIDE: int64 = 4\n")
    session.run("from widths import WIDE")
    assert session.value(defining("float32((i + 2**30) * WIDE)") + "first(f)") == str(2.0**32)
    assert session.value("WIDE = 4\nfirst(f)") == "0.0"


@pytest.mark.parametrize("name", ["simulator", pytest.param("opencl", marks=pytest.mark.needs("opencl"))])
def test_printed_lines_reach_the_cell(session, name):
    session.run(defining("x[i]") + '    print(f"thread {i} has {x[i]}")')
    printed = session.run(f"f.compile({name!r})(np.ones(2, 'f'), np.ones(2, 'f'))")
    assert sorted(printed.splitlines()) == ["thread 0 has 1.0", "thread 1 has 1.0"]
