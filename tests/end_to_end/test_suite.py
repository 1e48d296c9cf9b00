"""The kernel suite against NumPy if it lies beside the checkout, else the benchmark's cases."""

import pytest

from harness.cases import load_cases
from harness.command import ROOT
from harness.references import mismatch, pose
from harness.steps import assert_all_right, call_from_c, run

SUITE = ROOT.parent / "shared/suite/cases.json"
OWN = ROOT / "tests/bench/cases.json"
CASES = load_cases(SUITE if SUITE.exists() else OWN)


@pytest.mark.parametrize("case", CASES, ids=[case.name for case in CASES])
def test_is_right_untuned_and_tuned_through_run_and_from_c(hone, cc, case, pytestconfig):
    problem = pose(case)

    def check(source):
        ran = run(hone, problem.inputs, problem.output_name, *case.workload)
        assert ran.dtype == problem.output_type
        assert mismatch(ran, problem.expected) is None, source
        exported = hone.json("export", *case.workload, "--name", "kernel", "-o", source)
        assert (exported["source"], exported["checked"]) == (source, True)
        called, _ = call_from_c(cc, source, problem)
        assert mismatch(called, problem.expected) is None, source

    check("default")
    budget = pytestconfig.getoption("--budget")
    limit = ("--budget", budget) if budget else ("--trials", 4)
    assert_all_right(hone.json("tune", *case.workload, *limit))
    check("record")
