"""What `lanewise build --host typescript` writes, and how npm, tsc and a bundler take it."""

import json
import re
import shutil

import pytest
from support import node as nodes

from lanewise.hosts.typescript.names import package_name

SOURCE = """\
import { gpu, kernel, type Index, type Tensor, type int32 } from "lanewise";

export const fill = kernel((y: Tensor<int32, [number]>, n: int32, i: Index) => {
    gpu.require(n > 0 &&
        y.length > 0);
    y[i] = n;
});
"""

# Each kernel's name and its two parameters, then how JavaScript spells the kernel.
NAMES = {
    ("new", "function", "function_"): "new__",
    ("new_", "options", "this"): "new_",
    ("then", "__proto__", "arguments"): "then_",
    ("größe", "核", "undefined"): "größe",
    ("launcher", "lanewise", "Promise"): "launcher",
    ("log", "y", "n"): "log",
    ("lanewise", "y", "n"): "lanewise",
    ("Promise", "y", "n"): "Promise",
    ("zeros", "y", "n"): "zeros",
    ("LaunchOptions", "y", "n"): "LaunchOptions",
}
TEXT = "</script><!-- `${x}` */ \\ \u2028 \U0001f600"


def contents(folder):
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def written(file, text):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(text.encode())
    return file


def tsc(*words, cwd):
    compiler = nodes.installed("typescript") / "bin/tsc"
    nodes.run("node", compiler, "--strict", "--target", "es2022", "--module", "nodenext", *words, cwd=cwd)


def project(folder, source):
    """A consumer that has the package `kernels`, and the package `webgpu`."""
    written(folder / "package.json", '{"type": "module"}')
    nodes.built(source, folder / "node_modules/kernels", "--name", "kernels")
    (folder / "node_modules/webgpu").symlink_to(nodes.installed("webgpu"))
    return folder


def test_a_source_gives_the_same_package_wherever_and_however_it_is_saved(tmp_path):
    def package(name, text):
        return contents(nodes.built(written(tmp_path / name / "fill.ts", text), tmp_path / name / "out"))

    plain = package("plain", SOURCE)
    assert package("windows", "\ufeff" + SOURCE.replace("\n", "\r\n")) == plain
    # A tab is one column, and messages quote columns.
    tabbed = package("tabs", SOURCE.replace("    ", "\t"))
    without_columns = (re.sub(rb'olumn": \d+', b"", each.pop("index.js")) for each in (plain, tabbed))
    assert len(set(without_columns)) == 1
    assert {name for name in plain if plain[name] != tabbed[name]} <= {".lanewise-build.json"}


@pytest.mark.parametrize(
    ("edit", "words", "message"),
    [
        ("n > 0", ["--backend", "simulator"], "runs on WebGPU, and not on simulator: use --backend wgsl"),
        ("gpu.erf(n / 2) > 0", [], "cannot compute `erf`, which `gpu.require(gpu.erf(n / 2) > 0"),
    ],
)
def test_a_refused_build_changes_nothing(edit, words, message, tmp_path):
    source, out = written(tmp_path / "fill.ts", SOURCE), tmp_path / "out"
    before = contents(nodes.built(source, out))
    result = nodes.build(written(source, SOURCE.replace("n > 0", edit)), out, *words)
    assert (result.exit_code, contents(out)) == (2, before)
    assert message in result.output


def test_a_tensor_that_its_provider_puts_on_another_device_is_refused(tmp_path):
    written(
        tmp_path / "lanewise.toml", '[tensors."@acme/tensor"]\nLine = { dtype = "int32", rank = 1, device = "cuda" }'
    )
    text = 'import type { Line } from "@acme/tensor";\n' + SOURCE.replace("Tensor<int32, [number]>", "Line")
    result = nodes.build(written(tmp_path / "fill.ts", text), tmp_path / "out")
    assert "the type of `y` puts it on cuda" in result.output
    assert not (tmp_path / "out").exists()


def test_a_project_of_the_users_own_is_not_overwritten(tmp_path):
    written(tmp_path / "out/package.json", '{"name": "mine"}')
    result = nodes.build(written(tmp_path / "fill.ts", SOURCE), tmp_path / "out")
    assert "package.json was not written by lanewise build" in result.output
    assert contents(tmp_path / "out") == {"package.json": b'{"name": "mine"}'}


@pytest.mark.needs("node", "npm")
def test_npm_installs_and_packs_it_and_it_builds_again(tmp_path):
    def npm(*words, cwd):
        return nodes.run("npm", *words, "--offline", "--no-audit", "--cache", tmp_path / "cache", cwd=cwd)

    source = written(tmp_path / "fill.ts", SOURCE)
    out = nodes.built(source, tmp_path / "out", "--name", "@Acme/My kernels")
    npm("install", cwd=out)
    archive = out / npm("pack", cwd=out).strip()
    for name, origin in {"linked": out, "packed": archive}.items():
        consumer = written(tmp_path / name / "package.json", "{}").parent
        npm("install", origin, cwd=consumer)
        script = 'import { fill } from "@acme/my-kernels"; fill().catch((error) => console.log(error.message))'
        said = nodes.run("node", "--input-type=module", "--eval", script, cwd=consumer)
        assert said == "fill: missing `y`, `n`; the parameters are (y, n)\n"

    foreign = {file: file.read_bytes() for file in (archive, out / "package-lock.json")}
    nodes.built(written(source, SOURCE.replace("fill", "refill")), out)
    assert "refill" in (out / "index.d.ts").read_text()
    assert {file: file.read_bytes() for file in foreign} == foreign


@pytest.mark.needs("node")
def test_the_library_passes_tsc():
    folder = nodes.ROOT / "hosts/typescript/support"
    tsc("--noEmit", "--allowJs", "--checkJs", "--noUnusedLocals", *sorted(folder.iterdir()), cwd=folder)


@pytest.mark.needs("node")
def test_the_types_accept_and_reject(tmp_path):
    shutil.copy(nodes.FIXTURES / "consumer.ts", project(tmp_path, nodes.FIXTURES / "kernels.ts"))
    tsc("--noEmit", "--exactOptionalPropertyTypes", "--noUncheckedIndexedAccess", "consumer.ts", cwd=tmp_path)
    # With no declarations of WebGPU, and with a `Float16Array`.
    written(tmp_path / "console.d.ts", "declare const console: { log(line: string): void };")
    tsc("--noEmit", "--lib", "esnext", "consumer.ts", "console.d.ts", cwd=tmp_path)


@pytest.mark.needs("node", "wgsl")
def test_names_and_strings_stay_text(tmp_path):
    kernels = (
        f"@kernel\ndef {name}({y}: Tensor[int32, int], {n}: int32, i: Index):\n    {y}[i] = {n} + {number}\n"
        for number, (name, y, n) in enumerate(NAMES)
    )
    saying = f"@kernel\ndef say(n: int32):\n    print({TEXT!r})\n    assert n, {TEXT!r}\n"
    imports = "from lanewise import Index, Tensor, int32, kernel\n"
    project(tmp_path, written(tmp_path / "`${x}`*.py", "\n".join([imports, *kernels, saying])))
    assert not re.search("</|<!", (tmp_path / "node_modules/kernels/index.js").read_text("utf-8"))
    calls = "".join(f"await kernels.{function}(y, 10);\nresults.push(y[0]);\n" for function in NAMES.values())
    script = f"""
        import {{ zeros }} from "kernels/runtime";
        const kernels = await import("kernels");
        const y = new Int32Array(1), results: unknown[] = [];
        {calls}
        await kernels.say(0, {{ grid: 1, print: (line) => results.push(line) }}).catch((x) => results.push(x.message));
        results.push((await zeros("int8", [3])).shape[0]);
        console.log(JSON.stringify(results));
    """
    *numbers, line, fault, length = json.loads(run_typescript(script, tmp_path))
    assert (numbers, line, length) == ([10 + number for number in range(len(NAMES))], TEXT, 3)
    assert fault.startswith("`${x}`*.py:")
    assert fault.endswith(TEXT)


def run_typescript(script, folder):
    """Checks a module, and runs it once the package has connected."""
    prelude = 'import { create } from "webgpu"; import { connect } from "kernels"; await connect(create([]));'
    written(folder / "prelude.js", prelude)
    tsc(written(folder / "main.ts", script).name, cwd=folder)
    return nodes.run("node", "--import", "./prelude.js", "main.js", cwd=folder)


@pytest.mark.needs("node", "chromium")
def test_a_bundle_runs_and_holds_only_the_kernels_that_it_imports(tmp_path):
    project(tmp_path, nodes.FIXTURES / "kernels.ts")
    script = """
        import { add } from "kernels";
        const x = new Float32Array([1, 2]);
        add(x, x, x).then(() => (document.title = x.join()));
    """
    bundler = nodes.installed("esbuild").parent / ".bin/esbuild"
    bundle = nodes.run(bundler, written(tmp_path / "main.js", script), "--bundle", "--minify", cwd=tmp_path)
    assert "hoard" not in bundle
    written(tmp_path / "index.html", f"<!doctype html><script>{bundle}</script>")
    assert nodes.in_browser(tmp_path, 'page.waitForFunction("document.title").then(() => page.title())') == "2,4"


@pytest.mark.parametrize(
    ("given", "name"),
    [
        ("My_Kernels", "my-kernels"),
        ("fs", "fs-kernels"),
        ("核", "u6838"),
        ("../a/b", "a-b"),
        ("@/", "@kernels/kernels"),
    ],
)
def test_any_name_gives_a_package_name(given, name):
    assert package_name(given) == name
