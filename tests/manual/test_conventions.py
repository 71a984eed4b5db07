"""A page that is wrong fails, and no block escapes being run."""

import pytest
from manual import pages
from manual.reader import Reader
from manual.test_links import is_broken


def block(language, text):
    return f"```{language}\n{text}\n```\n\n"


def follow(folder, text):
    (folder / "page.md").write_text(text)
    Reader(folder).follow(pages.samples(folder / "page.md"))


WRONG = {
    "unknown language": (block("py", "1"), "nothing runs a `py` block"),
    "output of nothing": (block("", "1"), "no sample prints this"),
    "output of a block that is not run": (
        block("sh", "echo 1") + "<!-- not run: slow -->\n" + block("sh", "echo 1") + block("text", "1"),
        "no sample prints this",
    ),
    "indented": ("    print(1)\n", "must be fenced"),
    "pre": ("<pre>print(1)</pre>\n", "must be fenced"),
    "stray comment": ("<!-- not run: slow -->\n\nText.\n\n" + block("sh", "true"), "directly above"),
    "no reason": ("<!-- not run: -->\n" + block("sh", "false"), "exit status 1"),
    "in a list": ("- Run:\n\n  ```sh\n  false\n  ```\n", "page.md:3: exit status 1"),
    "hidden": ("<!--\n" + block("sh", "false") + "-->\n", "exit status 1"),
    "early command": (block("sh", "false | cat\ntrue"), "exit status 1"),
    "silent failure": (block("console", "$ false\n..."), "exit status 1"),
    "failure after the output": (block("console", "$ echo done; false\ndone\n..."), "exit status 1"),
    "failure in a pipe": (block("console", "$ false | echo done\ndone"), "exit status 1"),
    "other output": (block("console", "$ echo 12\n1"), "the sample prints\n12"),
    "no prompt": (block("console", "echo 1"), "starts with"),
    "exception": (block("python", "x = 0") + block("python", "1 / x"), "ZeroDivisionError"),
    "exception behind dots": (block("python", "1 / 0") + block("text", "..."), "ZeroDivisionError"),
    "exit": (block("python", "raise SystemExit"), "interpreter ended"),
    "other print": (block("python", "print(2)") + block("text", "1"), "the sample prints\n2"),
    "script": (block("python", "# a.py\n1 / 0"), "ZeroDivisionError"),
    "script named within another name": (block("python", "# a.py\n1 / 0") + block("sh", "touch data.py"), "Zero"),
}


@pytest.mark.parametrize(("text", "complaint"), WRONG.values(), ids=WRONG)
def test_a_wrong_page_fails(text, complaint, tmp_path):
    with pytest.raises(pages.PageError, match=complaint):
        follow(tmp_path, text)


def test_a_page_does_not_see_the_settings_of_whoever_runs_it(tmp_path, monkeypatch):
    for name, value in {"COLUMNS": "40", "PYTHONOPTIMIZE": "1", "GITHUB_WORKSPACE": "/", "FORCE_COLOR": "1"}.items():
        monkeypatch.setenv(name, value)
    python = block("python", "import shutil\nprint(shutil.get_terminal_size((7, 7)).columns, __debug__)")
    shell = block("console", '$ echo "[$GITHUB_WORKSPACE$FORCE_COLOR]"\n[]')
    follow(tmp_path, python + block("text", "7 True") + shell)


def test_a_link_needs_its_file_and_its_heading(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# A `b`'s c\n\n# A `b`'s c\n\n```sh\n# comment\n```\n")
    links = ["page.md", "#a-bs-c", "page.md#a-bs-c-1", "#a-bs-c-2", "#comment", "other.md"]
    assert [link for link in links if is_broken(link, page)] == ["#a-bs-c-2", "#comment", "other.md"]
