import re
import tomllib
from pathlib import Path

import pytest

MOCKS = """
from runtime.mock_device import MockBackend
from lanewise.core.plugins import registry
from lanewise.core.plugins.contract import CONTRACT_VERSION, Plugin
from lanewise.testing import fake_backend

registry.register(Plugin("backend", CONTRACT_VERSION, "mock", MockBackend))
registry.register(Plugin("backend", CONTRACT_VERSION, "absent", lambda: MockBackend(count=0)))
registry.register(fake_backend)
"""
KERNEL = """
import numpy as np
import pytest
import lanewise
from lanewise import Index, Tensor, float32, kernel
from lanewise.testing import assert_backends_agree

@kernel
def double(x: Tensor[float32, int], out: Tensor[float32, int], i: Index):
    out[i] = 2 * x[i]

def fault_on(backend):
    double.compile(backend)(*(lanewise.to_device(np.ones(n, np.float32), backend) for n in (2, 3)))
"""
PORTABLE = f"""{KERNEL}
def test_views(backend):
    x = np.arange(6, dtype=np.float32)
    backend.run(double, x[::-2], out=x[::2])
    assert x.tolist() == [10, 1, 6, 3, 2, 5]

def test_fault(backend):
    with pytest.raises(lanewise.KernelFault, match="out-of-bounds"):
        backend.run(double, np.ones(2, np.float32), np.ones(3, np.float32))

def test_as_an_id(backend):
    x = lanewise.to_device(np.ones(2, np.float32), backend)
    double.compile(backend, exact=True)(x, x)
    assert x.numpy().tolist() == [2, 2]

def test_agreement(backend):
    assert_backends_agree(double, np.ones(9, np.float32), np.zeros(9, np.float32), backends=backend)
"""


def outcomes(result):
    """From each test's name to what happened to it, in order."""
    found = {}
    for name, outcome in re.findall(r"(?m)^\S+\.py::(\S+) ([A-Z]+) ", result.stdout.str()):
        found[name] = f"{found[name]} {outcome}" if name in found else outcome
    return found


def portable_on(*backends):
    tests = ("views", "fault", "as_an_id", "agreement")
    return {f"test_{name}[{backend}]": "PASSED" for name in tests for backend in backends}


def test_the_entry_point_names_the_plugin():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert project["entry-points"]["pytest11"] == {"lanewise": "lanewise.pytest_plugin"}


def test_a_run_that_does_not_use_it_imports_nothing_more(pytester, run_pytest):
    pytester.makepyfile("""
        import sys, pytest

        @pytest.mark.parametrize("backend", ["sqlite"])
        def test_first(backend): pass

        def test_modules():
            heavy = ("lanewise", "numpy", "msgspec", "syrupy", "click")
            assert {name for name in sys.modules if name.startswith(heavy)} == {"lanewise", "lanewise.pytest_plugin"}
    """)
    result = run_pytest()
    result.assert_outcomes(passed=2)
    result.stdout.no_fnmatch_line("lanewise backends*")


def test_the_same_tests_run_on_each_backend_and_one_that_cannot_run_is_an_error(pytester, run_pytest):
    pytester.makeconftest(MOCKS)
    pytester.makepyfile(PORTABLE)
    result = run_pytest("--lanewise-backend=simulator, mock", "--lanewise-backend=absent,mock,fake")
    assert outcomes(result) == portable_on("simulator", "mock") | dict.fromkeys(portable_on("absent", "fake"), "ERROR")
    assert result.ret == pytest.ExitCode.TESTS_FAILED
    result.stdout.fnmatch_lines(
        [
            "lanewise backends: simulator, mock, absent, fake",
            "the backend `absent` cannot run here: there is no device cuda:0",
            "the backend `fake` cannot run here: *only emits code*",
        ]
    )
    assert "During handling" not in result.stdout.str()


@pytest.mark.needs("opencl")
def test_the_same_tests_run_on_a_backend_that_uses_the_disk_cache(pytester, run_pytest):
    pytester.makepyfile(PORTABLE)
    assert outcomes(run_pytest("--lanewise-backend=opencl")) == portable_on("opencl")


@pytest.mark.gpu
@pytest.mark.needs("triton", "cuda")
def test_the_same_tests_run_on_a_gpu(pytester, run_pytest):
    pytester.makepyfile(PORTABLE)
    assert outcomes(run_pytest("--lanewise-backend=triton,cuda")) == portable_on("triton", "cuda")


@pytest.mark.parametrize(
    ("ini", "words", "expected"),
    [
        ("", [], ["simulator"]),
        ("lanewise_backend = mock simulator", [], ["mock", "simulator"]),
        ("lanewise_backend = nonesuch", ["--lanewise-backend", "mock"], ["mock"]),
    ],
)
def test_the_option_comes_before_the_setting_and_that_before_the_default(pytester, run_pytest, ini, words, expected):
    pytester.makeconftest(MOCKS)
    pytester.makeini(f"[pytest]\n{ini}")
    pytester.makepyfile("def test_id(backend, request): assert request.node.name == f'test_id[{backend}]'")
    assert outcomes(run_pytest(*words)) == {f"test_id[{name}]": "PASSED" for name in expected}


@pytest.mark.parametrize(
    ("word", "message"),
    [("-olanewise_backend=tritn", "`tritn`. Available: * Did you mean `triton`?"), ("--lanewise-backend=", "``*")],
)
def test_an_unknown_backend_stops_the_run(pytester, run_pytest, word, message):
    pytester.makepyfile("def test_nothing(): pass")
    result = run_pytest(word)
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines([f"ERROR: lanewise: unknown backend {message}"])


def test_a_project_keeps_its_own_uses_of_the_name(pytester, run_pytest):
    pytester.makeconftest(MOCKS)
    pytester.makepyfile(
        test_own="""
            import pytest

            @pytest.fixture
            def backend(): return "sqlite"

            def test_own(backend): assert backend == "sqlite"
            def test_long_name(backend, lanewise_backend): assert backend == "sqlite" and lanewise_backend.run

            class TestParametrised:
                @pytest.fixture(params=["asyncio", "trio"])
                def backend(self, request): return request.param

                def test_it(self, backend): assert type(backend) is str
        """,
        test_direct="""
            import pytest

            def pytest_generate_tests(metafunc):
                if metafunc.function is test_hook:
                    metafunc.parametrize("backend", [7])

            def test_hook(backend): assert backend == 7

            @pytest.mark.parametrize("n, backend", [(1, "agg")])
            def test_mark(n, backend): assert type(backend) is str

            @pytest.mark.parametrize("backend", ["mock"], indirect=True)
            def test_indirect(backend): assert backend == "mock" and backend.run
        """,
        test_built_on="""
            import pytest

            @pytest.fixture(scope="module")
            def shared(lanewise_backend): return lanewise_backend

            def test_both(backend, shared): assert backend == shared

            def test_late(request): request.getfixturevalue("backend")

            class TestExtended:
                @pytest.fixture
                def backend(self, backend): return backend.upper()

                def test_it(self, backend): assert backend in ("MOCK", "SIMULATOR")
        """,
    )
    result = run_pytest("--lanewise-backend=simulator,mock")
    theirs = ["test_own", "TestParametrised::test_it[asyncio]", "TestParametrised::test_it[trio]", "test_hook[7]"]
    theirs += ["test_mark[1-agg]", "test_indirect[mock]"]
    ours = ["test_long_name", "test_both", "TestExtended::test_it"]
    passed = theirs + [f"{name}[{backend}]" for name in ours for backend in ("simulator", "mock")]
    assert outcomes(result) == dict.fromkeys(passed, "PASSED") | {"test_late": "FAILED"}
    result.stdout.fnmatch_lines(["to run on several backends, take `backend` as an argument"])


def test_another_plugins_fixture_wins_though_it_was_loaded_first(pytester, run_pytest, monkeypatch):
    pytester.makepyfile(
        theirs="import pytest\n@pytest.fixture(name='backend', params=['redis'])\ndef f(request): return request.param",
        test_it="def test_it(backend): assert backend == 'redis'",
    )
    monkeypatch.setenv("PYTEST_ADDOPTS", "-p theirs")
    assert outcomes(run_pytest()) == {"test_it[redis]": "PASSED"}


@pytest.mark.parametrize("name", ["mock", pytest.param("cuda", marks=[pytest.mark.gpu, pytest.mark.needs("cuda")])])
def test_a_fault_is_blamed_on_the_test_that_left_it(pytester, run_pytest, name):
    pytester.makeconftest(MOCKS)
    pytester.makepyfile(f"""{KERNEL}
@pytest.fixture
def untidy(backend):
    yield
    fault_on(backend)

def test_without_the_fixture(): fault_on("{name}")
def test_next_0(backend): lanewise.synchronize()
def test_passing(backend): fault_on(backend)
def test_next_1(backend): lanewise.synchronize()
def test_failing(backend): fault_on(backend); assert False
def test_next_2(backend): lanewise.synchronize()
def test_fixture(untidy): pass
def test_next_3(backend): lanewise.synchronize()
""")
    result = run_pytest(f"--lanewise-backend={name}", "-Werror::UserWarning")
    blamed = {"passing": "FAILED", "failing": "FAILED ERROR", "fixture": "PASSED ERROR"}
    expected = blamed | {f"next_{number}": "PASSED" for number in range(4)}
    expected = {f"test_{test}[{name}]": outcome for test, outcome in expected.items()}
    assert outcomes(result) == expected | {"test_without_the_fixture": "PASSED"}
    assert result.stdout.str().count("UserWarning: a fault was left on a device before this test began") == 1


def test_a_worker_of_xdist_gets_the_backends(pytester, run_pytest):
    pytest.importorskip("xdist")
    pytester.makeconftest(MOCKS)
    pytester.makepyfile(PORTABLE)
    result = run_pytest("-p", "xdist.plugin", "-n1", "--lanewise-backend=mock,simulator")
    assert set(re.findall(r"\[gw0\].* PASSED \S+::(\S+)", result.stdout.str())) == {*portable_on("mock", "simulator")}
