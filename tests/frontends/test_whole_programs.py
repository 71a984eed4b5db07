"""The frontends with the checker and the simulator behind them."""

import numpy as np
import pytest
from support.frontends.mutation import mutants
from support.frontends.reading import codes, read
from support.frontends.samples import SAMPLES

import lanewise
from lanewise.core.serialise import dump_facts, load_facts


@pytest.mark.parametrize("language", SAMPLES)
def test_a_mutant_is_a_module_or_a_compile_error(language):
    outcomes = set()
    for text in mutants(SAMPLES[language], seed=7, count=500):
        module = read(language, text)
        assert load_facts(dump_facts(module)) == module, text
        try:
            outcomes.add(type(lanewise.parse(text, language=language)))
        except lanewise.CompileError as error:
            outcomes.add(type(error))
            assert all(1 <= each.span.line <= text.count("\n") + 1 for each in error.diagnostics), text
    assert outcomes == {lanewise.Module, lanewise.CompileError}


@pytest.mark.filterwarnings("ignore")
def test_no_mutant_that_cpython_accepts_is_called_malformed():
    accepted = 0
    for text in mutants(SAMPLES["python"].replace('"Tensor[int32, Literal[3]]"', "Vector"), seed=8, count=600):
        try:
            compile(text, "k", "exec", dont_inherit=True)
        except (SyntaxError, ValueError):
            continue
        accepted += 1
        assert "syntax" not in codes(read("python", text)), text
    assert accepted > 50


def test_a_kernel_written_for_tsonic(tmp_path):
    (tmp_path / "lanewise.toml").write_text(
        '[tensors."@acme/tensor"]\n'
        'Float32Tensor = { dtype = "float32", rank = 1 }\nMatrix = { dtype = "float32", rank = 2 }\n'
    )
    (tmp_path / "rows.ts").write_text("""
        import { kernel, gpu } from "@tsonic/gpu/lang.js";
        import type { Float32Tensor, Matrix } from "@acme/tensor";
        import type { int32 } from "@tsonic/core/types.js";

        export const rows = kernel(function rows<M extends int32, K extends int32>(
          a: Matrix<M, K>, out: Float32Tensor, n: int32,
        ) {
          const i = gpu.globalId(0);
          if (i < n) {
            let sum = 0.0;
            for (let k = 0; k < gpu.dim(a, 1); k++) sum += a.at(i, k);
            out[i] = gpu.sqrt(sum);
          }
        });""")
    out = np.zeros(3, np.float32)
    lanewise.load(tmp_path / "rows.ts").rows.compile("simulator")(np.float32([[1, 3], [4, 5], [9, 9]]), out, 2)
    assert out.tolist() == [2, 3, 0]


@pytest.mark.parametrize(
    ("imports", "callee"),
    [
        ("from helpers import *", "twice"),
        ("from . import helpers", "helpers.twice"),
        ("from app import helpers as h", "h.twice"),
        ("import app.helpers", "app.helpers.twice"),
        ("acts = load('index.ts')", "acts.double"),
        ("acts = load('twice.ts')", "acts.default"),
    ],
)
def test_ways_to_import_a_helper(tmp_path, imports, callee):
    files = {
        "helpers.py": "from lanewise import device\n@device\ndef twice(x: float): return 2 * x",
        "twice.ts": 'import { device } from "lanewise"; export default device((x: number) => 2 * x)',
        "index.ts": 'export { default as double } from "./twice.js"',
        "main.py": f"from lanewise import *\n{imports}\n@kernel\ndef k(t: Tensor[float, 1]): t[0] = {callee}(t[0])",
    }
    (tmp_path / "app").mkdir()
    for name, text in files.items():
        (tmp_path / "app" / name).write_text(text)
    t = np.float32([21])
    lanewise.load(tmp_path / "app" / "main.py").k.compile("simulator")(t)
    assert t[0] == 42


def test_javascripts_integer_idioms():
    source = """
        import { kernel, type Tensor, type int32, type int64 } from "lanewise";
        export const k = kernel((x: int32, out: Tensor<int64, [6]>) => {
          out[0] = Math.imul(x, 0x9e3779b1);
          out[1] = Math.clz32(x);
          out[2] = -x >>> 0;
          out[3] = (-x / 2) | 0;
          out[4] = ~~(x * 0.5);
          out[5] = 0x80000000 | 0;
        });"""
    out = np.zeros(6, np.int64)
    lanewise.parse(source, language="typescript").k.compile("simulator")(7, out)
    assert out.tolist() == [1401181143, 29, 4294967289, -3, 3, -2147483648]


def test_typescript_finds_the_element_before_the_value():
    source = """
        import { gpu, kernel, type Tensor, type int32 } from "lanewise";
        export const k = kernel((next: Tensor<int32, [1]>, out: Tensor<int32, [4]>) => {
          const index = 10;
          out[gpu.atomicAdd(next, 0, 1)] = index + gpu.atomicAdd(next, 0, 1);
          out.set(next[0], index + gpu.atomicAdd(next, 0, 1));
        });"""
    out = np.zeros(4, np.int32)
    lanewise.parse(source, language="typescript").k.compile("simulator")(np.zeros(1, np.int32), out)
    assert out.tolist() == [11, 0, 12, 0]
