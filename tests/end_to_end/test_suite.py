"""Every case of the kernel suite against NumPy. Skipped where there is no suite."""

from harness.cases import load_cases
from harness.references import mismatch, pose
from harness.steps import assert_all_right, call_from_c, run


def pytest_generate_tests(metafunc):
    path = metafunc.config.getoption("--cases")
    cases = load_cases(path.absolute()) if path.exists() else []
    metafunc.parametrize("case", cases, ids=[case.name for case in cases])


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
