"""ONNX models through every command."""

import ctypes
import json
import platform
import random
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

from harness import conformance
from harness.onnx_graph import Graph, save
from harness.references import mismatch
from harness.small_models import classifier, encoder, save_apart
from harness.steps import assert_all_right, call_from_c, records, refusal, run, save_inputs, write

HOSTILE = '*/ " <img src=x> %s ??/ é \\'
UNPRINTABLE = "\x1b[2J\n#error"


def assert_right(hone, problem, *workload):
    ran = run(hone, problem.inputs, problem.output_name, *workload)
    assert mismatch(ran, problem.expected) is None


def single(hone, opset, operator, inputs, **attributes):
    g = Graph({"": opset})
    names = [g.input(name, *array.shape, dtype=array.dtype) for name, array in inputs.items()]
    return run(hone, inputs, "y", save(g.model(g(operator, *names, output="y", **attributes))))


@pytest.fixture
def workload():
    return [save(classifier()[0]), "--dim=batch=1"]


@pytest.mark.parametrize(("opset", "share"), [(11, 1 / 12), (13, 1 / 4)])
def test_softmaxs_default_axis_follows_the_opset(hone, opset, share):
    ran = single(hone, opset, "Softmax", {"x": np.zeros((2, 3, 4), np.float32)})
    assert mismatch(ran, np.full((2, 3, 4), share)) is None


def test_gather_counts_negative_indices_from_the_end(hone):
    inputs = {"x": np.float32([10, 20, 30, 40, 50]), "at": np.int64([-1, -5, 2])}
    assert single(hone, 13, "Gather", inputs).tolist() == [50, 10, 30]


def test_no_window_of_a_pool_starts_in_the_padding(hone):
    x = np.arange(17 * 17, dtype=np.float32).reshape(1, 1, 17, 17)
    window = {"kernel_shape": [2, 2], "strides": [2, 2], "pads": [1] * 4, "ceil_mode": 1}
    assert np.array_equal(single(hone, 13, "MaxPool", {"x": x}, **window), x[..., ::2, ::2])


def test_an_index_out_of_range_fails_the_run_and_names_its_node(hone):
    g = Graph()
    rows = g("Gather", np.eye(5, dtype=np.float32), g.input("at", 2, dtype=np.int64), name="lookup")
    failed = hone.attempt("run", save(g.model(rows)), *save_inputs({"at": np.int64([1, 5])}))
    assert failed.returncode == 2 and "lookup" in failed.stderr


def test_positions_that_are_counted_from_a_mask_need_no_inputs_to_be_timed(hone):
    g = Graph()
    positions = g("CumSum", g.input("mask", 8, dtype=np.int64), np.array(0))
    rows = g("Gather", np.eye(10, dtype=np.float32), positions)
    assert hone.json("bench", save(g.model(rows)))["seconds"] > 0


@pytest.mark.parametrize("device", ["cpu", "opencl:0"])
@pytest.mark.parametrize(("make", "size"), [(classifier, 2), (encoder, 19)])
def test_a_run_agrees_with_numpy_and_takes_its_dimensions_from_the_inputs(hone, make, size, device):
    model, problem = make(size)
    assert_right(hone, problem, save(model), "--device", device)


def test_outputs_come_by_name_in_any_order(hone):
    g, x = Graph(), np.float32([-1, 2])
    positive = g("Relu", g.input("x", 2), output="positive")
    model = save(g.model(positive, g("Neg", positive, output="negative")))
    outputs = ["--output=negative=n.npy", "--output=positive=p.npy"]
    hone.text("run", model, *save_inputs({"x": x}), *outputs)
    assert (np.load("p.npy").tolist(), np.load("n.npy").tolist()) == ([0, 2], [0, -2])


def test_a_tuned_model_finds_a_record_for_every_kernel(fresh, workload):
    export = ["export", *workload, "--name=net", "--require-tuned"]
    untuned = fresh.attempt(*export)
    assert untuned.returncode == 1 and "k0" in untuned.stderr

    summary = fresh.json("tune", *workload, "--trials", 12)
    assert_all_right(summary)
    assert summary["best_seconds"] > 0 and summary["default_seconds"] > 0
    exported = fresh.json(*export)
    assert (exported["source"], exported["checked"]) == ("record", True)
    kernels = fresh.json("bench", *workload, "--profile")["kernels"]
    assert {kernel["source"] for kernel in kernels} == {"record"}
    assert_right(fresh, classifier()[1], *workload)

    assert fresh.json("records", "best", *workload)["id"] == summary["record"]
    assert summary["record"] in [record["id"] for record in records(fresh, *workload)]
    fresh.text("report", *workload, "-o", "report.html")
    assert "/layer1/Conv" in Path("report.html").read_text()


def test_records_travel_in_a_file_and_serve_another_model(fresh, hone, workload):
    fresh.text("tune", *workload, "--budget=1ms")
    fresh.text("records", "export", "--best", "-o", "best.jsonl")
    shown = hone.json("show", *workload, "--as=schedule", "--records=best.jsonl")
    assert shown["source"] == "record"

    other = classifier()[0]
    other.graph.node[-1].op_type = "Concat"
    other.graph.node[-1].input[1:] = other.graph.node[-1].input[:1]
    other.graph.node[-1].attribute[0].name = "axis"
    assert fresh.json("bench", save(other), "--dim=batch=1")["source"] == "mixed"


def test_a_profile_accounts_for_the_whole_model(hone, workload):
    assert hone.json("bench", *workload)["kernels"] == []
    kernels = hone.json("bench", *workload, "--profile")["kernels"]
    totals = [kernel["calls"] * kernel["seconds"] for kernel in kernels]
    assert totals == sorted(totals, reverse=True) and totals[-1] > 0
    assert any("/layer0/Conv" in node for kernel in kernels for node in kernel["nodes"])

    table = hone.text("bench", *workload, "--profile")
    rows = re.findall(r"^(k\d+) +\d+ +[\d.]+ .s +([\d.]+)% +\d+% +\S", table, re.MULTILINE)
    assert {name for name, _ in rows} == {kernel["kernel"] for kernel in kernels}
    assert sum(float(share) for _, share in rows) == pytest.approx(100, abs=0.5)


@pytest.mark.parametrize("form", ["ir", "loops", "source", "asm"])
def test_every_form_is_shown(hone, workload, form):
    assert hone.text("show", *workload, "--as", form).count("\n") > 5


def test_a_shown_schedule_gives_the_same_loops_and_a_bad_line_is_named(hone, workload):
    steps = hone.text("show", *workload, "--as=schedule")
    loops = hone.json("show", *workload, "--as=loops", "--schedule", write("my.steps", steps))
    assert loops == {"text": hone.text("show", *workload, "--as=loops"), "source": "schedule"}
    assert_right(hone, classifier()[1], *workload, "--schedule=my.steps")

    bad = hone.attempt("bench", *workload, "--schedule", write("my.steps", steps + "shuffle x\n"))
    assert bad.returncode == 2 and f"my.steps:{len(steps.splitlines()) + 1}" in bad.stderr


def test_a_library_holds_its_weights_and_is_called_from_c(hone, cc):
    model, problem = encoder()
    path = save_apart(model, Path("net/encoder.onnx"), "weights.bin")
    assert hone.json("export", path, "--dim=tokens=7", "--name=kernel", "-o", "out")["checked"]
    Path("net/weights.bin").unlink()
    assert mismatch(call_from_c(cc, "out", problem)[0], problem.expected) is None
    dynamic = subprocess.check_output(["readelf", "-d", "out/libkernel.so"], text=True)
    assert set(re.findall(r"NEEDED.*\[(\w+)", dynamic)) <= {"libc", "libm"}


@pytest.mark.skipif(platform.machine() == "aarch64", reason="needs a cross compiler")
def test_a_library_for_arm_gives_the_same_result(hone, workload):
    export = ["export", *workload, "--name=kernel", "-o", "out", "--target=neoverse-n1"]
    assert not hone.json(*export)["checked"]
    qemu = ["qemu-aarch64", "-cpu", "neoverse-n1", "-L", "/usr/aarch64-linux-gnu"]
    problem = classifier()[1]
    ran, _ = call_from_c("aarch64-linux-gnu-gcc", "out", problem, under=qemu)
    assert mismatch(ran, problem.expected) is None


def test_a_board_that_cannot_compile_tunes_and_runs_a_model(farm):
    farm.serve().add_worker("builder")
    small = [farm.worker_without_builder()]
    farm.add_worker("small", "--run-only", "--device-name", "board", command=small)
    model, problem = encoder()
    path = save_apart(model, Path("encoder.onnx"), "weights.bin")
    user, workload = farm.client(), [path, "--dim=tokens=7", "--device=board"]
    assert_all_right(user.json("tune", *workload, "--trials", 4))
    assert user.json("export", *workload, "--name=net", "--require-tuned")["checked"]
    assert_right(user, problem, *workload)


def test_flags_take_the_names_that_exporters_write(hone):
    g = Graph()
    x = g.input("onnx::Add_0/input.1", "batch.size:0", "past + 1")
    model = save(g.model(g("Neg", x, output="/out/y:0")))
    np.save("x.npy", np.ones((2, 3), np.float32))
    flags = ["--dim", "batch.size:0=2,past + 1=3", "--input", f"{x}=x.npy"]
    told = hone.text("run", model, *flags, "--output", "/out/y:0=y.npy")
    assert "/out/y:0: f32[2, 3] to y.npy" in told and (np.load("y.npy") == -1).all()


def test_hostile_names_stay_text(fresh, cc):
    g = Graph()
    x = g.input(f"x{HOSTILE}", 4, 8)
    y = g(
        "MatMul", x, np.ones((8, 8), np.float32), output=f"y{HOSTILE}", name=HOSTILE + UNPRINTABLE
    )
    model = save(g.model(y), "a *<b>.onnx")
    printed = fresh.text("tune", model, "--trials", 1) + fresh.text("bench", model, "--profile")
    assert "\x1b" not in printed and "\n#error" not in printed

    fresh.text("export", model, "--name=kernel")
    subprocess.run([cc, "-Wall", "-Werror", "-fsyntax-only", "kernel.h"], check=True)
    describe = ctypes.CDLL(str(Path("libkernel.so").absolute())).kernel_describe
    describe.restype = ctypes.c_char_p
    assert [tensor["name"] for tensor in json.loads(describe())["tensors"]] == [x, y]

    page = fresh.text("report", "-o", "/dev/stdout")
    assert "&lt;img" in page and "<img" not in page and "<b>" not in page


def test_an_unprintable_input_name_is_refused(hone):
    g = Graph()
    message = refusal(hone, "bench", save(g.model(g("Neg", g.input(UNPRINTABLE, 2)))))
    assert "printable" in message and "\x1b" not in message


def test_a_sample_of_onnxs_own_tests_pass_or_are_refused(hone):
    tests = random.Random(0).sample(sorted(conformance.NODE_TESTS.iterdir()), 40)
    verdicts = {test.name: conformance.judge(hone, test, Path()) for test in tests}
    unpassed = {name: each for name, each in verdicts.items() if each[0] != conformance.PASSED}
    assert {verdict for verdict, _ in unpassed.values()} <= {conformance.REFUSED}, unpassed
    assert len(unpassed) < len(tests) / 2
