"""The commands on an OpenCL device, which in CI is PoCL's, and exports for CUDA with no GPU."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from gpu.cases import HALF
from harness.command import ROOT
from harness.references import mismatch, pose
from harness.steps import assert_all_right, children, matmul, records, refusal, run, servers, write

CASE = matmul(40, 24, 33)
WORKLOAD = [*CASE.workload, "--device", "opencl:0"]


@pytest.fixture(scope="module")
def summary(hone):
    return hone.json("tune", *WORKLOAD, "--trials", 3, "--threads", 3)


def test_a_gpu_is_listed_under_both_its_names(hone):
    devices = hone.json("devices")["devices"]
    (gpu,) = [device for device in devices if "opencl:0" in device["local_names"]]
    assert (gpu["kind"], gpu["workers"]) == ("opencl", len(gpu["local_names"]))
    assert re.search(rf"{gpu['name']} +opencl:0", hone.text("devices"))


def test_a_tune_serves_every_command_whatever_the_thread_count(hone, summary):
    assert_all_right(summary)
    assert (summary["trials"], summary["threads"]) == (3, 0)
    by_name = [*CASE.workload, "--device", summary["device"], "--threads", 7]
    assert hone.json("records", "best", *by_name)["id"] == summary["record"]
    assert len(records(hone, *by_name)) >= 3
    assert "kernel" in hone.text("show", *by_name, "--as", "source")

    problem = pose(CASE)
    assert mismatch(run(hone, problem.inputs, "C", *WORKLOAD), problem.expected) is None
    report = hone.text("bench", *WORKLOAD, "--cache", "cold")
    assert report.endswith(f"the best record, on {summary['device']} with a cold cache.\n")


def test_a_gpus_records_do_not_serve_the_processor(hone, summary):
    assert hone.json("show", *CASE.workload, "--as", "schedule")["source"] == "default"


def test_the_summary_speaks_of_no_threads_and_its_export_command_names_the_gpu(hone, summary):
    report = hone.text("tune", *WORKLOAD, "--trials", 1)
    assert f"on {summary['device']}.\n" in report
    assert "--device opencl:0" in report


def test_a_gpu_is_served_again_after_the_worker_dies(hone, summary):
    (worker,) = children(servers(hone)[0])
    os.kill(worker, signal.SIGKILL)
    assert hone.json("bench", *WORKLOAD)["seconds"] > 0


@pytest.mark.parametrize("name", ["opencl:99", "cuda:99", "cuda", "opencl:"])
def test_an_absent_gpu_is_refused_with_the_devices_that_there_are(hone, name):
    message = refusal(hone, "tune", *CASE.workload, "--device", name)
    assert f"no device '{name}'" in message
    assert "(cpu)" in message and "(opencl:0" in message


def test_a_machine_with_no_driver_says_so_and_still_serves_its_processor(fresh):
    hidden = os.environ | {"OCL_ICD_VENDORS": os.getcwd(), "CUDA_VISIBLE_DEVICES": ""}
    listed = fresh.json("devices", env=hidden)
    assert [device["kind"] for device in listed["devices"]] == ["cpu"]
    for kind in ("cuda", "opencl"):
        reason = listed["absences"][kind]
        assert reason in fresh.text("devices")
        assert f"'{kind}:0': {reason}" in refusal(
            fresh, "run", *CASE.workload, "--device", f"{kind}:0"
        )
    assert fresh.json("bench", *CASE.workload)["seconds"] > 0


def test_the_command_for_gpu_machines_passes_and_refuses_a_processor(program):
    def check(*arguments):
        words = [sys.executable, "-B", "-m", "gpu.check", "--hone", program, *arguments]
        return subprocess.run(words, cwd=ROOT / "tests", capture_output=True, text=True)

    result = check("--device", "opencl:0", "--trials", "2", "linear-skinny")
    assert result.stdout.endswith("2 of 2 passed.\n"), result.stdout + result.stderr
    assert check("--device", "cpu").returncode == 2


@pytest.mark.parametrize("target", ["sm_80", "sm_90"])
def test_a_cuda_library_is_exported_with_no_gpu(hone, target):
    workload = [*HALF[0].workload, "--target", target]
    assert "__global__" in hone.text("show", *workload, "--as", "source")
    shown = hone.attempt("show", *workload, "--as", "asm")
    if shown.returncode == 1 and "NVRTC" in shown.stderr and "CUDA toolkit" in shown.stderr:
        pytest.skip("needs the CUDA toolkit")
    assert f".target {target}" in shown.stdout, shown.stderr
    assert "mma." in shown.stdout

    exported = hone.json("export", *workload, "--name", "product")
    assert (exported["source"], exported["checked"]) == ("default", False)
    assert f".target {target}".encode() in Path("libproduct.so").read_bytes()
    assert "product_set_stream" in Path("product.h").read_text()


def test_every_candidate_is_built_and_found_wrong_on_a_cuda_driver_that_computes_nothing(fresh):
    stand_in = fresh.program.parents[1] / "tests/worker/gpu"
    if not (stand_in / "libcuda.so.1").exists():
        pytest.skip("needs the CUDA toolkit")
    devices = fresh.json("devices", env=os.environ | {"LD_LIBRARY_PATH": str(stand_in)})["devices"]
    (gpu,) = [device for device in devices if device["kind"] == "cuda"]
    assert (gpu["local_names"], gpu["instructions"]) == (["cuda:0", "cuda:1"], "sm_80")

    source = "kernel add(A: i32[N], B: i32[N]) -> (Y: i32[N]) { Y[i] = A[i] + B[i] }"
    workload = [write("add.hone", source), "--dim", "N=65536", "--device", "cuda:1"]
    result = fresh.attempt("tune", *workload, "--trials", 4)
    assert result.returncode == 1
    assert [record["outcome"] for record in records(fresh)] == 4 * ["wrong_result"], result.stderr
