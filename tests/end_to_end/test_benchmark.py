"""What the benchmark does without its peers. Nothing here is timed."""

import subprocess
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest

from bench import chart, report, tuning, unseen
from bench.models import report as model_report
from bench.models import scaling
from bench.results import TUNED, TVM, Result, Results, Search
from harness.cases import load_cases
from harness.command import ROOT, CommandError
from harness.references import mismatch, pose
from harness.steps import matmul, run, write

SUITE = load_cases(ROOT / "tests/bench/cases.json")
FIELDS = load_cases(ROOT / "tests/bench/fields.json")
# For the dimensions above 12; the smaller ones are strides, groups and the like.
SMALL = {"C": 8, "D": 7, "E": 20, "G": 8, "H": 12, "K": 64, "M": 5, "N": 19, "O": 8, "R": 5}
SMALL |= {"T": 21, "W": 17}
PAGE = f"Before.\n{report.BEGIN}\nStale.\n{report.END}\nAfter.\n"


def result_for(case, tuned, tvm, vendor):
    """Each tuner halves its time once."""
    seconds = {"untuned": 2 * tuned, TUNED: tuned, TVM: tvm}
    seconds |= {"PyTorch (eager)": 3 * vendor, "PyTorch (frozen)": vendor}
    searches = {
        TUNED: Search(10, 300, [[0.1, 8], [2, 4]]),
        TVM: Search(200, 256, [[20, 6], [90, 3]]),
    }
    wrong = {"ONNX Runtime (matmul)": "1 of 4 elements are wrong"}
    return Result(case.kernel, case.dims, "A machine", 1e8, 2e11, seconds, wrong, searches)


def two_results():
    first, second = SUITE[:2]
    return {
        first.name: result_for(first, 1e-3, 2e-3, 4e-3),
        second.name: result_for(second, 1e-3, 8e-3, 1e-3),
    }


def benchmark(*arguments):
    words = [sys.executable, "-B", "-m", "bench", "--results=results.json", "--page=page.md"]
    environment = {"PYTHONPATH": str(ROOT / "tests")}
    return subprocess.run([*words, *arguments], env=environment, capture_output=True, text=True)


@pytest.mark.parametrize(
    "case", {c.kernel: c for c in SUITE + FIELDS}.values(), ids=lambda c: c.kernel
)
def test_each_kernel_agrees_with_its_reference(hone, case):
    case = replace(
        case, dims={d: size if size <= 12 else SMALL[d] for d, size in case.dims.items()}
    )
    problem = pose(case)
    ran = run(hone, problem.inputs, problem.output_name, *case.workload)
    assert ran.dtype == problem.output_type
    assert mismatch(ran, problem.expected) is None


def test_a_seed_always_draws_the_same_shapes_and_another_draws_others():
    assert unseen.draw(SUITE, 30, 1) == unseen.draw(SUITE, 30, 1) != unseen.draw(SUITE, 30, 2)


def test_drawn_shapes_are_new_and_in_the_suites_proportions():
    drawn = unseen.draw(SUITE, 2 * len(SUITE), 3)
    assert Counter(case.kernel for case in drawn) == Counter(case.kernel for case in 2 * SUITE)
    shapes = {(case.kernel, *sorted(case.dims.items())) for case in SUITE + drawn}
    assert len(shapes) == 3 * len(SUITE)


def test_drawn_shapes_are_valid_workloads(hone):
    for case in unseen.draw(SUITE, 30, 0):
        assert hone.text("show", *case.workload, "--as", "ir")


def test_the_report_rewrites_only_the_marked_part_of_the_page():
    Results(two_results(), {"norm": [10e-6, 11e-6]}).save(Path("results.json"))
    write("page.md", PAGE)
    assert benchmark("--report").returncode == 0

    page = Path("page.md").read_text(encoding="utf-8")
    assert page.startswith("Before.\n") and page.endswith("After.\n") and "Stale" not in page
    assert "| Tuned against TVM | 2 of 27 | 4.00× | 2.00×, matmul-128 |" in page
    assert "| Tuned against the faster vendor | 2 of 27 | 2.00× | 1.00×, matmul-1024 |" in page
    assert "| Untuned against the faster vendor | 2 of 27 | 1.00× | 0.50×, matmul-1024 |" in page
    assert "| 1,000 | 2,000 | 2,000 | wrong | 4,000 | 2.00× | 4.00× | 2.00× | 50% |" in page
    assert "| norm | 10.0, 11.0 | 10.0% |" in page
    assert "(page.svg)" in page
    assert {"Hone 2.00×", "TVM 0.50×"} <= set(ElementTree.parse("page.svg").getroot().itertext())


def test_a_result_for_other_sizes_is_not_reported():
    resized = replace(SUITE[0], dims={"M": 1, "N": 2, "K": 3})
    assert list(Results(two_results()).of([resized, SUITE[1]])) == [SUITE[1].name]


def test_a_curve_ends_at_the_speed_in_the_race():
    moments, speeds = zip(*chart.curve(list(two_results().values()), TVM), strict=True)
    assert moments == (20, 90, 200)
    assert speeds == pytest.approx((0.25, 0.5, 0.5))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["matmul-129"], "there is no case matmul-129"),
        (["--seeds"], "needs the name of a case"),
        (["--report"], "holds no results"),
        (["--cases", "absent.json"], "absent.json"),
        (["--page", ROOT / "README.md"], "lacks the lines"),
    ],
)
def test_bad_arguments_are_refused_before_any_work(arguments, cause):
    write("page.md", PAGE)
    refused = benchmark(*arguments)
    assert refused.returncode == 2
    assert cause in refused.stderr
    assert Path("page.md").read_text() == PAGE


def test_models_are_reported_with_their_geometric_means_and_no_skipped_part():
    def measured(title, untuned):
        seconds = {"untuned": untuned, "ONNX Runtime": 4e-3}
        return model_report.ModelResult(title, 2, errors={"untuned": 3e-6}, seconds=seconds)

    text = model_report.markdown([measured("First", 1e-3), measured("Second", 4e-3)])
    assert "| First | 4.00 | 1.00 | 4.00× | 2.0 | 3.0e-06 |" in text
    assert "| Geometric mean |  |  | 2.00× |  |  |" in text
    assert "Tuned" not in text and "memory" not in text


def test_a_model_that_gives_nan_does_not_agree():
    assert not model_report.ModelResult("Any", errors={"untuned": float("nan")}).agrees


def test_every_shape_of_generated_model_is_exported(program):
    assert list(scaling.measure(program, [12])) == ["layers", "chain", "branches"]


def test_a_search_is_followed_through_the_commands_progress(fresh):
    summary, search = tuning.tune(fresh, *matmul(16, 16, 16).workload, "--trials", 6)
    assert search.trials == summary["trials"]
    assert 0 < search.progress[0][0] < search.seconds
    assert 0.01 < search.progress[-1][1] / summary["best_seconds"] < 100


def test_a_search_that_fails_says_why(fresh):
    with pytest.raises(CommandError, match=r"exited with 2:\n.*absent"):
        tuning.tune(fresh, "absent.hone")
