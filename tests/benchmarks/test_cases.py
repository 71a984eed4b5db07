"""The GPU benchmark's cases are launches that Lanewise accepts, and its check tells wrong results from right."""

import cases
import cooperative
import fresh
import numpy as np
import pytest
import unseen
from case import Array, WrongResult
from click.testing import CliRunner

from lanewise.cli import cli


def test_every_kernel_passes_the_check_for_triton():
    sources = sorted({str(case.source) for case in (*cases.CASES, *fresh.CASES, *cooperative.cases(8, 256))})
    outcome = CliRunner().invoke(cli, ["check", *sources, "--backend", "triton"])
    assert outcome.exit_code == 0, outcome.output


@pytest.mark.parametrize("suite", [cases, fresh, unseen])
def test_titles_differ_and_every_kernel_has_a_tiny_case_in_each_layout(suite):
    def kind(case):
        return case.name, case.remark, tuple(array.transposed for array in case.arrays.values())

    assert len({case.title for case in suite.CASES}) == len(suite.CASES)
    assert set(map(kind, suite.CASES)) == set(map(kind, suite.TINY))


@pytest.mark.parametrize("transposed", [False, True])
def test_strides_are_those_of_numpy(transposed):
    expected = np.empty((2, 5, 3), np.int8).swapaxes(1, 2) if transposed else np.empty((2, 3, 5), np.int8)
    assert Array("float32", (2, 3, 5), transposed=transposed).strides == expected.strides


def test_offsets_share_out_all_the_entries_unevenly():
    starts = cases.csr_matvec(1000, 8).on_host()["starts"]
    assert (starts[0], starts[-1], np.diff(starts).min()) == (0, 8000, 0)
    assert np.diff(starts).max() >= 15


@pytest.mark.parametrize(("case", "wrong"), [(cases.gelu(1), 1.001), (cases.gelu(1), np.nan), (cases.histogram(1), 2)])
def test_one_wrong_element_in_a_million_fails_the_check(case, wrong):
    expected, result = np.ones(1 << 20), np.ones(1 << 20)
    case.check(result, expected)
    result[12345] = wrong
    with pytest.raises(WrongResult, match="the error is"):
        case.check(result, expected)


def test_an_output_that_was_not_written_fails_the_check():
    for case in (*cases.TINY, *fresh.TINY, *unseen.TINY):
        before, after = case.on_host(), case.on_host()
        case.kernel.compile("simulator", meta=case.meta)(**after)
        unwritten, expected = (case.written(each[case.output]).astype(np.float64) for each in (before, after))
        case.check(expected, expected)
        with pytest.raises(WrongResult, match="the error is"):
            case.check(unwritten, expected)
