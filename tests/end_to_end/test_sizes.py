"""Kernels and models whose dimensions are ranges."""

import csv
import ctypes
import itertools
import re
import shlex
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from bench.library import describe
from harness.cases import Case
from harness.command import ROOT
from harness.onnx_graph import save
from harness.references import mismatch, pose
from harness.small_models import classifier, encoder
from harness.steps import assert_all_right, call_from_c, records, refusal, run, write

KERNELS = ROOT / "tests/bench/kernels"
LINEAR = Case("linear", KERNELS / "products.hone", "linear", {"N": 37, "K": 19})
SOFTMAX = Case("softmax", KERNELS / "passes.hone", "softmax", {"M": 3})
ATTENTION = Case("attention", KERNELS / "products.hone", "attention", {"H": 2, "D": 5})
OPEN = [*LINEAR.workload, "--dim", "M=1..512"]
RANGES = {"M": {"min": 1, "max": 512}}
# Elements after an output, which a call must leave alone.
MARGIN = 64


def at(case, **sizes):
    return pose(replace(case, dims=case.dims | sizes))


def export(hone, folder, *workload):
    exported = hone.json("export", *workload, "--name", "kernel", "-o", folder)
    assert exported["checked"]
    return exported


@contextmanager
def loaded(folder, problem):
    """One instance, as a function from tensors to its message, which is None if all is well."""
    library = ctypes.CDLL(str(Path(folder, "libkernel.so").absolute()))
    library.kernel_create.restype = library.kernel_run.restype = ctypes.c_char_p
    constants = describe([a for name, a in problem.inputs.items() if name in problem.constants])
    instance = ctypes.c_void_p()
    assert library.kernel_create(constants, len(constants), None, ctypes.byref(instance)) is None

    def call(*tensors):
        message = library.kernel_run(instance, describe(tensors), len(tensors))
        return message and message.decode()

    try:
        yield call
    finally:
        library.kernel_destroy(instance)


def assert_right_at(folder, problem_at, sizes):
    """In no order, so that nothing can lean on what the last call left behind."""
    with loaded(folder, problem_at(sizes[0])) as call:
        for size in np.random.default_rng(0).permutation(sizes).tolist():
            problem = problem_at(size)
            memory = np.full(problem.expected.size + MARGIN, np.nan, np.float32)
            output = memory[:-MARGIN].reshape(problem.expected.shape)
            inputs = [a for name, a in problem.inputs.items() if name not in problem.constants]
            assert call(*inputs, output) is None
            assert mismatch(output, problem.expected) is None, size
            assert np.isnan(memory[-MARGIN:]).all(), size


@pytest.fixture(scope="module")
def summary(hone):
    return hone.json("tune", *OPEN, "--trials", 14)


@pytest.fixture(scope="module")
def library(hone, summary, tmp_path_factory):
    folder = tmp_path_factory.mktemp("linear")
    assert export(hone, folder, *OPEN, "--require-tuned")["source"] == "record"
    return folder


def test_a_tune_gives_every_size_one_schedule(summary):
    assert_all_right(summary)
    assert (summary["dims"], summary["ranges"]) == (LINEAR.dims, RANGES)
    parts = [each["ranges"]["M"] for each in summary["kernels"]]
    assert len(parts) > 1
    assert [size for part in parts for size in range(part["min"], part["max"] + 1)] == [
        *range(1, 513)
    ]
    assert all(each["seconds"] > 0 for each in summary["kernels"])


def test_a_tuned_product_is_right_at_every_size(library):
    assert_right_at(library, lambda size: at(LINEAR, M=size), range(1, 513))


@pytest.mark.parametrize(("case", "name", "most"), [(SOFTMAX, "N", 4096), (ATTENTION, "T", 512)])
def test_a_reduction_is_right_at_every_length(hone, case, name, most):
    workload = [*case.workload, "--dim", f"{name}=1..{most}"]
    assert_all_right(hone.json("tune", *workload, "--trials", 8))
    export(hone, "out", *workload)
    assert_right_at("out", lambda size: at(case, **{name: size}), range(1, most + 1))


def test_a_library_is_called_from_c_and_its_header_gives_the_range(library, cc):
    assert "M: 1..512" in (library / "kernel.h").read_text()
    problem = at(LINEAR, M=37)
    assert mismatch(call_from_c(cc, str(library), problem)[0], problem.expected) is None


@pytest.mark.parametrize(
    ("rows", "output_rows", "reason"),
    [
        (513, 513, r"\(X\): M is 513, outside its range 1\.\.512"),
        (0, 0, r"\(X\): M is 0, outside its range 1\.\.512"),
        (5, 6, r"\(Y\): M is 6 here and 5 in X"),
    ],
)
def test_a_library_refuses_bad_sizes_and_writes_nothing(library, rows, output_rows, reason):
    output = np.full((output_rows, 37), 7, np.float32)
    with loaded(library, at(LINEAR, M=1)) as call:
        assert re.search(reason, call(np.ones((rows, 19), np.float32), output))
    assert (output == 7).all()


def test_the_report_lists_the_parts_and_its_export_command_works(hone):
    report = hone.text("tune", *SOFTMAX.workload, "--dim", "N=5..40", "--trials", 1)
    assert "(M=3,N=5..40)" in report
    assert re.search(r"^N=\d+\.\.40 +[\d.]+ .s ", report, re.MULTILINE), report
    command = shlex.split(report.splitlines()[-1])
    assert "from the best record" in hone.text(*command[1 : command.index("--data")])


def test_run_uses_a_record_whose_range_covers_its_inputs(hone, summary):
    def source(rows, *flags):
        problem = at(LINEAR, M=rows)
        workload = [LINEAR.file, "--kernel", "linear", *flags]
        assert mismatch(run(hone, problem.inputs, "Y", *workload), problem.expected) is None
        inputs = [f"--input={name}={name}.npy" for name in problem.inputs]
        return hone.json("run", *workload, *inputs)["source"]

    assert source(37) == source(1) == source(512, "--dim", "M=1..512") == "record"
    assert source(513) == "default"
    inputs = [f"--input={name}={name}.npy" for name in "XWB"]
    assert re.search(r"513.*1\.\.512", refusal(hone, "run", *OPEN, *inputs))


def test_bench_times_one_size_or_gives_a_mean(hone, summary):
    one = hone.json("bench", *OPEN, "--at", "M=37")
    assert (one["source"], one["at"]) == ("record", {"M": 37})
    assert one["seconds"] > 0
    assert " at M=1 with " in hone.text("bench", *OPEN, "--at", "M=1", "--cache", "cold")
    assert "geometric mean" in hone.text("bench", *OPEN)


@pytest.mark.parametrize(
    ("sizes", "reason"),
    [("M=513", "1..512"), ("Q=3", "Q"), ("M=1..4", "one size"), ("M", "--at M=37")],
)
def test_bench_refuses_sizes_that_are_not_in_the_ranges(hone, sizes, reason):
    assert reason in refusal(hone, "bench", *OPEN, "--at", sizes)


def test_a_shown_schedule_builds_the_same_library(hone, library):
    steps = write("mine.steps", hone.text("show", *OPEN, "--as", "schedule"))
    assert export(hone, "out", *OPEN, "--schedule", steps)["source"] == "schedule"
    assert Path("out/libkernel.so").read_bytes() == (library / "libkernel.so").read_bytes()
    for form in ("ir", "loops"):
        assert re.search(r"\bM\b", hone.text("show", *OPEN, "--as", form))


def test_records_and_jobs_show_their_ranges(hone, summary):
    text = "K=19,M=1..512,N=37"
    best = hone.json("records", "best", *OPEN)
    assert (best["id"], best["dims"], best["ranges"]) == (summary["record"], LINEAR.dims, RANGES)
    assert text in hone.text("records", "show", best["id"])
    assert text in hone.text("records", "list", *OPEN)
    assert text in hone.text("jobs")
    rows = csv.DictReader(hone.text("records", "list", *OPEN, "--csv").splitlines())
    assert text in {row["dims"] for row in rows}
    assert best["id"] in [each["id"] for each in records(hone, "--dim", "M=1..512")]
    assert records(hone, "--dim", "M=1..511") == []


def test_the_page_has_a_row_for_each_part(hone, summary):
    hone.text("report", summary["job"], "-o", "report.html")
    page = Path("report.html").read_text(encoding="utf-8")
    assert "K=19,M=1..512,N=37" in page
    assert page.count("<td>M=") == len(summary["kernels"])


def test_exported_records_build_the_same_library_elsewhere(hone, library, fresh):
    hone.text("records", "export", *OPEN, "--best", "-o", "best.jsonl")
    export(fresh, "consulted", *OPEN, "--require-tuned", "--records", "best.jsonl")
    assert fresh.json("records", "import", "best.jsonl")["added"] > 1
    export(fresh, "imported", *OPEN, "--require-tuned")
    for folder in ("consulted", "imported"):
        assert Path(folder, "libkernel.so").read_bytes() == (library / "libkernel.so").read_bytes()


def test_a_size_at_which_every_output_is_nan_does_not_fail_the_job(hone):
    source = """kernel variance(X: f32[M, N]) -> (Y: f32[M]) {
      let Mean[i < M] = sum[j < N](X[i, j]) / f32(N)
      Y[i] = sum[j < N]((X[i, j] - Mean[i]) * (X[i, j] - Mean[i])) / f32(N - 1)
    }"""
    workload = [write("variance.hone", source), "--dim", "M=3,N=1..20"]
    assert_all_right(hone.json("tune", *workload, "--trials", 4))
    export(hone, "out", *workload)

    source = "kernel nan(X: f32[N]) -> (Y: f32[N]) { Y[i] = sqrt(-1 - X[i] * X[i]) }"
    result = hone.attempt("tune", write("nan.hone", source), "--dim", "N=1..20", "--trials", 4)
    assert result.returncode == 2
    assert "every output is NaN" in result.stderr


def test_two_ranges_meet_at_every_pair_of_sizes(hone):
    case = replace(SOFTMAX, dims={"M": "1..4", "N": "5..40"})
    assert_all_right(hone.json("tune", *case.workload, "--trials", 8))
    export(hone, "out", *case.workload)
    pairs = [*itertools.product(range(1, 5), range(5, 41))]
    assert_right_at("out", lambda pair: at(case, M=pair[0], N=pair[1]), pairs)


@pytest.mark.parametrize(
    ("build", "name", "most"), [(encoder, "tokens", 12), (classifier, "batch", 3)]
)
def test_a_model_is_right_at_every_size(hone, build, name, most):
    workload = [save(build()[0]), "--dim", f"{name}=1..{most}"]
    summary = hone.json("tune", *workload, "--trials", 8)
    assert_all_right(summary)
    assert summary["ranges"] == {name: {"min": 1, "max": most}}
    export(hone, "out", *workload)
    assert_right_at("out", lambda size: build(size)[1], range(1, most + 1))

    problem = build(2)[1]
    ran = run(hone, problem.inputs, problem.output_name, workload[0])
    assert mismatch(ran, problem.expected) is None
    assert "OF MODEL" in hone.text("bench", *workload, "--at", f"{name}=2", "--profile")


def test_a_gpu_serves_a_range(hone):
    workload = [*LINEAR.workload, "--dim", "M=5..12", "--device", "opencl:0"]
    assert_all_right(hone.json("tune", *workload, "--trials", 2))
    assert export(hone, "out", *workload)["source"] == "record"
    for rows in (5, 11):
        problem = at(LINEAR, M=rows)
        assert mismatch(run(hone, problem.inputs, "Y", *workload), problem.expected) is None
