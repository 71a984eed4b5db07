"""`import *` and `export *`: the name that the language would give, or a diagnostic."""

import numpy as np
import pytest

import lanewise

FILES = {
    "a.py": "from lanewise import *\nfrom math import pi\nA = SHARED = _HIDDEN = 1\n@device\ndef max(x, y): return 7\n"
    "sum = float = max",
    "b.py": "from c import *\nB = 20\nSHARED = 2\nif __name__ == '__main__':\n    A = min = 0",
    "c.py": "from b import *\nC = 300",
    "listed.py": "from c import *\n__all__ = ['_D', 'C']\n_D = 4000\nA = 5",
    "computed.py": "__all__ = ['E']\n__all__ += more()\nE = 6",
    "a.ts": "export const A = 1, SHARED = 1, OWN = 1; const B = 9; export default 5; export * from './index'",
    "b.ts": "const two = 20; export { two as B }; export const SHARED = 2",
    "index.ts": "export * from './a'; export * from './b'; export * from './listed.py'\n"
    "const A = 9; export const OWN = 3",
}


def value_of(folder, imports, expression):
    kernel = f"@kernel\ndef k(t: Tensor[int, 1]): t[0] = {expression}"
    for name, text in {**FILES, "main.py": f"from lanewise import Tensor, kernel, load\n{imports}\n{kernel}"}.items():
        (folder / name).write_text(text)
    t = np.int32([0])
    lanewise.load(folder / "main.py").k.compile("simulator")(t)
    return t[0]


@pytest.mark.parametrize(
    ("imports", "expression", "expected"),
    [
        ("from a import *\nfrom b import *\nfrom elsewhere import *", "min(A + B + C, 999) * bool(2)", 321),
        ("from a import *\nfrom listed import *", "A + C + _D", 4301),
        ("from a import *\nSHARED = 5", "SHARED", 5),
        ("from a import *", "max(1, 2) + sum(1, 2)", 14),
        ("from math import *\nfrom a import *", "floor(pi)", 3),
        ("from a import A\nfrom a import *", "A", 1),
        ("import b", "b.C", 300),
        ("m = load('index.ts')", "m.A + m.B + m.C + 1000 * m.OWN", 3321),
    ],
)
def test_a_name_with_one_meaning(tmp_path, imports, expression, expected):
    assert value_of(tmp_path, imports, expression) == expected


@pytest.mark.parametrize(
    ("imports", "expression", "words"),
    [
        ("from a import *", "float(1)", "is built in, but"),
        ("from a import *\nfrom b import *", "SHARED", "is bound both at"),
        ("A = 5\nfrom a import *", "A", "is bound both at"),
        ("from math import tau as A\nfrom a import *", "int(A)", "is bound both at"),
        ("from a import *", "_HIDDEN", "is not defined"),
        ("from listed import *", "B", "is not defined"),
        ("from computed import *", "E", "only running"),
        ("m = load('index.ts')", "m.SHARED", "is bound both at"),
        ("m = load('index.ts')", "m.default", "has no `default`"),
    ],
)
def test_a_name_with_two_meanings_or_none(tmp_path, imports, expression, words):
    with pytest.raises(lanewise.CompileError, match=words):
        value_of(tmp_path, imports, expression)
