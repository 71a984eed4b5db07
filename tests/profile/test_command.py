"""`lanewise profile`: its table, its JSON and its page."""

import json
import re
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from support.examples import EXAMPLES

from lanewise.cli import cli

TRANSPOSE = """from lanewise import *
from helpers import boosted

@kernel(block=(32, 4))
def transpose[N](x: Tensor[float32, N, N], y: Tensor[float32, N, N], total: Tensor[float32, 1]):
    gpu.launch(len(x), len(x) // 8)
    tile = gpu.shared(float32, (32, 32))
    t, left, top = gpu.local_id(0), gpu.block_id(0) * 32, gpu.block_id(1) * 32
    for k in range(gpu.local_id(1), 32, 4):
        tile[k, t] = boosted(x[top + k, left + t], t)
    gpu.barrier()
    for k in range(gpu.local_id(1), 32, 4):
        y[top + t, left + k] = tile[t, k]  # é, 転置
        gpu.atomic_add(total, 0, 1.0)
"""
HELPERS = """import { device, type float32, type int32 } from "lanewise";

export const boosted = device(function boosted(v: float32, lane: int32): float32 {
  if (lane % 2 === 0) v = Math.exp(v) * 2;
  return v;
});
"""
SMALL = "from lanewise import *\n@kernel\ndef fill(x: Tensor[float32, int], i: Index):\n    x[i] = 1\n"


@pytest.fixture(autouse=True)
def sources(command, monkeypatch):
    monkeypatch.setenv("COLUMNS", "120")
    typescript = 'boosted = load("helpers.ts").boosted'
    Path("k.py").write_text(TRANSPOSE.replace("from helpers import boosted", typescript), encoding="utf-8")
    Path("helpers.ts").write_text(HELPERS)
    Path("small.py").write_text(SMALL)


def document(*words):
    result = CliRunner().invoke(cli, ["profile", *words, "--format", "json"])
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = [], [], ""
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data


def test_the_table(command, snapshot):
    assert command("profile k.py") == snapshot


@pytest.mark.parametrize("width", [80, 100, 160])
def test_the_table_fits_the_terminal(command, monkeypatch, width):
    monkeypatch.setenv("COLUMNS", str(width))
    output = command("profile k.py --size N=1024")
    assert max(len(line) + line.count("転") + line.count("置") for line in output.splitlines()) <= width
    assert "tile[k, t] = boosted(" in output


def test_json_has_each_files_lines():
    found = document("k.py", "--size", "N=64")
    lines = {(line["file"], line["number"]): line for line in found["lines"]}
    assert (found["version"], found["sampled"], found["block"]) == (1, False, [32, 4, 1])
    assert (lines["helpers.ts", 4]["float_operations"], lines["helpers.ts", 4]["divergence"]) == (64 * 64, 1)
    assert [number for file, number in lines if file == "k.py"] == list(range(5, 15))
    assert (lines["k.py", 13]["bank_ways"], lines["k.py", 13]["coalescing"]) == (32, 1 / 8)
    assert {(each["kind"], each["span"]["line"]) for each in found["findings"]} >= {
        ("bank-conflicts", 13),
        ("coalescing", 13),
        ("atomics", 14),
    }


def test_it_takes_the_arguments_of_run():
    np.save("x.npy", np.asfortranarray(np.ones((64, 64), np.float32)))
    found = document("k.py", "x=x.npy", "--save", "total=total.npy", "--backend", "simulator")
    assert np.load("total.npy").tolist() == [64 * 64]
    assert next(line["coalescing"] for line in found["lines"] if line["number"] == 10) == 1 / 8


def test_a_trace_is_printed_and_not_counted(command):
    assert "    i = 3\n" in command("profile small.py --trace 3")
    assert document("k.py", "--trace", "3") == document("k.py")


def test_both_languages_count_alike():
    python, typescript = (document(str(EXAMPLES / f"tiled_matmul.{suffix}")) for suffix in ("py", "ts"))
    assert (python["total"], python["roofline"]) == (typescript["total"], typescript["roofline"])


def test_a_source_saved_another_way_gives_the_same_profile():
    clean = document("k.py")
    for name in ("k.py", "helpers.ts"):
        Path(name).write_text(Path(name).read_text(encoding="utf-8"), encoding="utf-8-sig", newline="\r\n")
    assert document("k.py") == clean


def test_peaks():
    def gpu(*words):
        return list(document("small.py", *words)["roofline"]["gpu"].values())[:3]

    assert gpu("--gpu", "T4") == ["T4", 320, 8.1]
    assert gpu("--peak-tflops", "2.5", "--peak-gbps", "100") == ["your GPU", 100, 2.5]
    assert gpu("--gpu", "h100", "--peak-gbps", "3000") == ["H100 SXM, adjusted", 3000, 67]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--gpu voodoo", "The choices are h100"),
        ("--peak-gbps 5", "give both"),
        ("--peak-gbps 0 --peak-tflops 1", "cannot be 0"),
        ("--gpu t4 --peak-gbps nan", "cannot be nan"),
        ("--backend triton", "`triton` cannot profile"),
        ("--html small.py", "would replace small.py"),
        ("--html link.html", "would replace link.html"),
        ("x=x.html --html x.html", "would replace x.html"),
        ("--html empty.py", "would replace empty.py"),
        ("--html .", "not a writable file"),
        ("--html missing/page.html", "No such file"),
        ("--html out --save x=out", "each need a file of their own"),
    ],
)
def test_misuse_changes_no_file(command, words, message):
    Path("link.html").symlink_to("small.py")
    Path("empty.py").touch()
    with open("x.html", "wb") as stream:
        np.save(stream, np.zeros(4, np.float32))
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert message in command(f"profile small.py {words}", status=2)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_fault_leaves_the_last_page(command):
    command("profile small.py --html page.html")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert "out-of-bounds" in command("profile small.py --grid 2000 --html page.html", status=1)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
    command("profile k.py --html page.html")
    assert "transpose" in Page("page.html").text


def test_the_page_stands_alone(command):
    assert "Wrote the profile of transpose to page.html." in command("profile k.py --html page.html")
    page = Page("page.html")
    assert (page.tags.count("figure"), page.tags.count("svg")) == (5, 6)
    assert all(line in page.text for line in [*TRANSPOSE.splitlines()[4:], *HELPERS.splitlines()[2:4]])
    links = {value for name, value in page.attributes if name in ("href", "src")}
    assert links
    assert links <= {f"#{value}" for name, value in page.attributes if name == "id"}
    assert not re.search(r"url\(|@import|https?:|<script", Path("page.html").read_text(encoding="utf-8"))


def test_users_text_stays_text(command):
    name, comment = "<i>a&b\"'.py", '</code><b onclick="x">&amp; \x1b[2J \u202e'
    Path(name).write_text(SMALL.replace("= 1", f"= 1\t# {comment}"), encoding="utf-8")
    shown = comment.replace("\x1b", r"\x1b").replace("\u202e", r"\u202e")
    assert shown in CliRunner().invoke(cli, ["profile", name]).output
    CliRunner().invoke(cli, ["profile", name, "--html", "page.html"])
    page = Page("page.html")
    assert name in page.text
    assert shown in page.text
    assert "i" not in page.tags
    assert "onclick" not in dict(page.attributes)
