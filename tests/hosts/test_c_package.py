"""What `lanewise build --host c` writes, and what compilers make of it."""

import json
import re
import struct

import pytest
from driver.samples import TYPESCRIPT, write
from support.c_host import building, calling
from support.c_host.building import ROOT
from support.c_host.calling import FIRST_DEVICE, View

from lanewise.backends.cuda import nvrtc
from lanewise.core.launch import log
from lanewise.hosts.c.spelling import prefix

pytestmark = pytest.mark.needs("cc", "cuda")

EXAMPLE = ROOT / "examples" / "c"

# Each kernel's name and its two parameters, and then the name of its function.
NAMES = {
    ("scale", "int", "template"): "static_scale",
    ("Scale", "errno", "EOF"): "static_Scale",
    ("assert", "options", "options_"): "static_assert__",
    ("assert_", "lw_run", "int64_t"): "static_assert_",
    ("größe", "$a", "u0024a"): "static_gru00f6u00dfe",
    ("release", "__LINE__", "_Bool"): "static_release_",
    ("last_error", "linux", "I"): "static_last_error_",
}
TEXT = '*/ /* %s %n ??/ ??= "\\ \t größe 🙂 {0} \x017'
AWKWARD = TYPESCRIPT + "".join(
    f"export const {name} = kernel(({y}: Tensor<int32, [number]>, {n}: int32, i: Index) => {{\n"
    f"  gpu.require({n} /* % ??/ é */ > 0);\n"
    f"  {y}[i] = {n};\n"
    f"  console.log({json.dumps(TEXT + chr(0) + 'x' * 5000, ensure_ascii=False)});\n"
    f"  gpu.assert({n} > 1, {json.dumps(TEXT + 'é' * 3000, ensure_ascii=False)});\n"
    "});\n"
    for name, y, n in NAMES
)


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    folder = tmp_path_factory.mktemp("awkward")
    return building.build(write(folder / "a %s ?? é.ts", AWKWARD), folder / "out", "--name", "static")


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_names_and_strings_stay_text(awkward):
    assert re.findall(r"^lw_status (\w+)\($", awkward.header.read_text("ascii"), re.MULTILINE) == [*NAMES.values()]
    calling.compile_caller(awkward, building.SANITIZED)
    view = View(FIRST_DEVICE, (1,), (1,))
    with calling.started(awkward) as caller:
        for name, _, n in NAMES:
            text, place = re.escape(f"gpu.require({n} /* % ??/ é */ > 0)"), re.escape("a %s ?? é.ts")
            expected = rf"{name}: the requirement `{text}` at {place}:\d+:3 does not hold \({re.escape(n)} is 0\)"
            assert re.fullmatch(expected, caller.launch(name, view, 0).message)
        address = caller.launch("scale", view, 1).launched[-1]
        kinds = [type(site).__name__ for site in awkward.manifest("scale").sites]
        head = [1, log.RECORD_HEADER, 0, 1, kinds.index("Check")]
        words = [*head, *[0] * (log.PRINT_RECORDS - len(head)), 1, kinds.index("Print")]
        caller.write(address, struct.pack(f"<{len(words)}Q", *words))
        reply = caller.ask("synchronize")
    assert reply.printed == f"{TEXT}\0{'x' * 5000}\n"
    assert re.search(rf": assertion: thread \(0,\): {re.escape(TEXT)}é{{1000,}}\.{{3,4}}$", reply.message)


@pytest.mark.parametrize("compiler", [pytest.param(name, marks=pytest.mark.needs(name)) for name in ("gcc", "clang")])
def test_the_source_compiles_cleanly_when_optimised_and_exports_only_its_functions(awkward, tmp_path, compiler):
    words = "-O2", "-S", "-o", tmp_path / "out.s", awkward.source
    assert building.attempt_compile([awkward], *words, compiler=compiler).stderr == ""
    exported = set(re.findall(r"\.globa?l\s+(?!__)(\w+)", (tmp_path / "out.s").read_text()))
    assert exported == {*NAMES.values(), "static_synchronize", "static_release", "static_last_error"}


@pytest.mark.parametrize("compiler", [pytest.param(name, marks=pytest.mark.needs(name)) for name in ("gcc", "clang")])
@pytest.mark.parametrize(("suffix", "standard"), [("c", "gnu17"), ("cpp", "c++11"), ("cpp", "gnu++20")])
def test_the_header_compiles_after_others(awkward, tmp_path, compiler, suffix, standard):
    headers = ["assert.h", "complex.h", "errno.h", "stdio.h", "static.h", "static.h"]
    main = write(tmp_path / f"main.{suffix}", "".join(f"#include <{name}>\n" for name in headers))
    assert building.attempt_compile([awkward], "-fsyntax-only", main, compiler=compiler, standard=standard).stderr == ""


@pytest.mark.parametrize(
    ("tensor", "compiles"), [("int32_1d(0, 1)", True), ("uint32_1d(0, 1)", False), ("int32_2d(0, 1, 1)", False)]
)
def test_the_compiler_checks_dtypes_and_ranks(awkward, tmp_path, tensor, compiles):
    text = f'#include "static.h"\nint main(void) {{ return static_scale(lw_contiguous_{tensor}, 1, NULL); }}\n'
    done = building.attempt_compile([awkward], "-fsyntax-only", write(tmp_path / "main.c", text))
    assert (done.returncode == 0, "incompatible type" in done.stderr) == (compiles, not compiles)


@pytest.mark.needs("gcc")
def test_a_lone_kernel_compiles_cleanly_when_optimised(tmp_path):
    package = building.build(ROOT / "examples" / "splitmix.py", tmp_path)
    done = building.attempt_compile([package], "-O3", "-c", "-o", tmp_path / "out.o", package.source, compiler="gcc")
    assert done.stderr == ""


def test_fast_math_is_refused(awkward):
    assert "without -ffast-math" in building.attempt_compile([awkward], "-E", "-ffast-math", awkward.source).stderr


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("my-Ops", "my_Ops"),
        ("Math", "Math_kernels"),
        ("cuda", "cuda_kernels"),
        ("regex", "regex_kernels"),
        ("error", "error_kernels"),
        ("2d", "kernels_2d"),
        ("lw", "kernels_lw"),
    ],
)
def test_the_name_of_a_package(name, expected):
    assert prefix(name) == expected


def test_a_source_gives_the_same_package_however_and_wherever_it_is_saved(tmp_path):
    text = (ROOT / "examples" / "histogram.py").read_text().replace("gpu.launch((", "gpu.launch(\n        (")
    packages = []
    for number, saved in enumerate([text, "\ufeff" + text.replace("\n", "\r\n")]):
        (folder := tmp_path / str(number)).mkdir()
        (folder / "histogram.py").write_bytes(saved.encode())
        packages.append(contents(building.build(folder / "histogram.py", folder / "out", quick=False).folder))
    assert packages[0] == packages[1]
    assert sorted(packages[0]) == [".lanewise-build.json", "cuda/1-histogram.cu", "histogram.c", "histogram.h"]


def test_tabs_change_only_the_columns_that_errors_name(tmp_path):
    text, packages = (ROOT / "examples" / "tree_reduction.py").read_text(), []
    for number, saved in enumerate([text, text.replace("    ", "\t")]):
        (folder := tmp_path / str(number)).mkdir()
        files = contents(building.build(write(folder / "sums.py", saved), folder / "out").folder)
        del files[".lanewise-build.json"]
        packages.append({name: re.sub(rb"\.column = \d+|(?<=\.py:)(\d+):\d+", rb"\1", x) for name, x in files.items()})
    assert packages[0] == packages[1]


def test_another_backend_is_refused(tmp_path):
    result = building.invoke_build(EXAMPLE / "kernels.py", tmp_path / "out", backend="simulator")
    assert (result.exit_code, (tmp_path / "out").exists()) == (2, False)
    assert "cannot run simulator kernels; use --backend cuda" in result.output


def test_a_formula_that_the_host_cannot_compute_is_refused(tmp_path):
    source = (
        "from lanewise import *\n@kernel\ndef k(x: float):\n    gpu.require(gpu.bitcast(x, int32) > 0)\n    print(x)\n"
    )
    result = building.invoke_build(write(tmp_path / "bits.py", source), tmp_path / "out")
    assert (result.exit_code, (tmp_path / "out").exists()) == (2, False)
    assert "cannot compute `bitcast`, which `gpu.require(gpu.bitcast(x, int32) > 0)` at bits.py:4:5" in result.output


def test_the_last_image_is_the_ptx_of_the_newest_generation(tmp_path):
    artifacts = building.build(EXAMPLE / "kernels.py", tmp_path).export("saxpy").artifacts
    newest = nvrtc.architectures()[-1] // 10 * 10
    *machine_code, ptx = nvrtc.images(artifacts)
    assert ptx == nvrtc.compiled(artifacts, newest, virtual=True)
    assert len({*machine_code}) == len({each // 10 for each in nvrtc.architectures()})


def test_the_example_launches_with_real_images_and_leaks_nothing(tmp_path):
    package = building.build(EXAMPLE / "kernels.py", tmp_path / "out", quick=False)
    lines = building.output_of(building.program(tmp_path / "main", EXAMPLE / "main.c", [package], building.SANITIZED))
    assert [line.split()[0] for line in lines] == ["loaded", "launched", "y", "refused:"]
