"""docs/language.md describes the whole language. tests/manual runs its samples."""

import re
from pathlib import Path

from lanewise.core.intrinsics import GPU

PAGE = (Path(__file__).parents[2] / "docs/language.md").read_text(encoding="utf-8")


def test_each_member_of_gpu_is_described():
    described = set(re.findall(r"`(?:gpu\.)?(\w+)[`(]", PAGE))
    assert GPU.keys() <= described
