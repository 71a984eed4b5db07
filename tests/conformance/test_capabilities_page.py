import runpy
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def test_the_page_is_current():
    generated = runpy.run_path(str(DOCS / "capabilities.py"))["page"]()
    assert (DOCS / "capabilities.md").read_text(encoding="utf-8") == generated, "run `make docs`"
