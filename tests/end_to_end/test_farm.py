"""Using a farm: its commands, and how its workers are shared."""

import json
import os
import signal
import subprocess

import numpy as np
import pytest

from harness.farm import Farm
from harness.references import mismatch, pose
from harness.simulated import SimulatedWorker
from harness.steps import (
    assert_all_right,
    call_from_c,
    children,
    matmul,
    matmul_over,
    records,
    run,
    wait_until,
    write,
)

SMALL = matmul(40, 40, 40)
ENDLESS = ["tune", *matmul(200, 200, 200).workload, "--budget", "10m"]


@pytest.fixture(scope="module")
def pair(program, tmp_path_factory):
    """Two like workers."""
    with Farm(program, tmp_path_factory.mktemp("pair") / "farm") as farm:
        farm.serve()
        for name in ("left", "right"):
            farm.add_worker(name, "--device-name", "rack")
        yield farm


def assert_runs_right(hone, case, *flags):
    problem = pose(case)
    ran = run(hone, problem.inputs, problem.output_name, *case.workload, *flags)
    assert mismatch(ran, problem.expected) is None


def test_like_workers_are_one_device(pair):
    (device,) = pair.client("reader").json("devices")["devices"]
    assert (device["name"], device["workers"], device["queue"]) == ("rack", 2, 0)
    assert [worker["name"] for worker in device["worker_list"]] == ["left", "right"]
    assert "network,programs,files" in pair.client("reader").text("devices")


def test_a_job_spreads_over_both_and_its_finalists_meet_on_one(pair, cc):
    user = pair.client()
    summary = user.json("tune", *SMALL.workload, "--trials", 40)
    assert summary["trials"] == 40
    assert_all_right(summary)
    found = [record for record in records(user, *SMALL.workload) if record["worker"]]
    assert {record["worker"] for record in found} == {"left", "right"}
    finalists = [record["worker"] for record in found if record["confirmed"]]
    assert len(finalists) > 1
    assert len(set(finalists)) == 1

    assert user.json("bench", *SMALL.workload)["source"] == "record"
    assert_runs_right(user, SMALL)
    assert user.json("export", *SMALL.workload, "--name", "kernel", "-o", "out")["checked"]
    problem = pose(SMALL)
    assert mismatch(call_from_c(cc, "out", problem)[0], problem.expected) is None


def test_a_range_is_tuned_by_both_and_then_serves_a_run(pair):
    user = pair.client()
    summary = user.json("tune", *matmul_over("1..40", 24, 16), "--trials", 24)
    assert_all_right(summary)
    found = records(user, "--job", summary["job"])
    assert {record["worker"] for record in found} - {""} == {"left", "right"}
    assert_runs_right(user, matmul(13, 24, 16))


def test_large_tensors_travel_both_ways(pair):
    source = write("twice.hone", "kernel twice(X: i32[N]) -> (Y: i32[N]) { Y[i] = 2 * X[i] }")
    values = np.arange(3_000_001, dtype=np.int32)
    assert np.array_equal(run(pair.client(), {"X": values}, "Y", source), 2 * values)


@pytest.mark.parametrize("where", ["farm", "local"])
def test_a_detached_job_is_listed_watched_and_cancelled(pair, fresh, where):
    user = pair.client() if where == "farm" else fresh
    short = user.json("tune", *matmul(8, 24, 24).workload, "--trials", 5, "--detach")["job"]
    summary = user.json("jobs", "watch", short)
    assert (summary["job"], summary["trials"]) == (short, 5)
    assert user.json("jobs", "watch", short) == summary

    long = user.json(*ENDLESS, "--detach")["job"]
    wait_until(lambda: user.json("jobs", "--limit", 1)["jobs"][0]["trials"] > 0)
    cancelled = user.json("jobs", "cancel", long)
    kept = [record for record in records(user) if record["job"] == long]
    assert cancelled["trials"] == sum(record["outcome"] != "invalid" for record in kept)
    listed = [(job["id"], job["state"]) for job in user.json("jobs", "list")["jobs"]]
    assert listed[:2] == [(long, "cancelled"), (short, "done")]
    assert "was cancelled by" in user.attempt("jobs", "watch", long).stderr
    assert user.attempt("jobs", "watch", 999).returncode == 2


def test_ctrl_c_cancels_a_farms_job(pair):
    with pair.client().start(*ENDLESS) as tuning:
        tuning.stderr.readline()
        tuning.send_signal(signal.SIGINT)
        assert "interrupted" in tuning.communicate()[1]
    wait_until(lambda: pair.operator.json("jobs")["jobs"][0]["state"] == "cancelled")


def test_a_short_job_ends_while_another_users_long_ones_go_on(farm):
    SimulatedWorker(farm.serve(), "only").start(0.02)
    wait_until(farm.workers)
    for _ in range(4):
        farm.client("user", "greedy").text(*ENDLESS, "--detach")
    summary = farm.client("user", "modest").json("tune", *SMALL.workload, "--trials", 30)
    assert summary["trials"] == 30
    assert [job["state"] for job in farm.operator.json("jobs")["jobs"]][1:] == 4 * ["running"]


def test_a_device_must_be_named_among_several_and_must_have_a_worker(farm):
    user = farm.serve().client()
    assert "no `hone worker` has joined" in user.attempt("tune", *SMALL.workload).stderr
    assert user.json("export", *SMALL.workload, "--name", "k", "--target", "neoverse-n1")["library"]

    SimulatedWorker(farm, "stays", "here").start(0)
    leaver = farm.add_worker("leaves", "--device-name", "gone")
    wait_until(lambda: len(farm.workers()) == 2)
    leaver.process.terminate()
    assert leaver.process.wait(60) == 0
    for flags, status, message in [
        ([], 2, "name one with --device: gone, here"),
        (["--device", "abacus"], 2, "the devices are: gone, here"),
        (["--device", "gone"], 1, "has no worker; the devices that have workers are: here"),
    ]:
        result = user.attempt("tune", *SMALL.workload, *flags)
        assert (result.returncode, message in result.stderr) == (status, True), result.stderr
    assert not user.json("export", *SMALL.workload, "--name", "k", "--device", "gone")["checked"]


def test_sigterm_drains_a_worker_and_no_lease_is_lost(farm):
    leaver = farm.serve().add_worker("leaver")
    with farm.client().start("tune", *SMALL.workload, "--trials", 60, "--json") as tuning:
        wait_until(lambda: records(farm.operator))
        # Slurm signals all of its processes.
        subprocess.run(["pkill", "--parent", str(leaver.process.pid)], check=True)
        leaver.process.terminate()
        assert leaver.process.wait(60) == 0
        assert farm.workers() == {}
        farm.add_worker("heir")
        summary = json.loads(tuning.communicate()[0])
    assert_all_right(summary)
    assert (summary["trials"], farm.server.events("worker_lost")) == (60, [])


def test_a_worker_that_keeps_failing_is_set_aside_and_spoils_no_record(farm):
    broken = farm.worker_without_builder()
    broken.with_name("hone-builder").symlink_to("/bin/false")
    farm.serve().add_worker("broken", command=[broken])
    farm.add_worker("sound")
    farm.client().text(*ENDLESS, "--detach")
    wait_until(lambda: farm.workers()["broken"]["state"] == "set_aside")
    assert "hone-builder exited" in farm.workers()["broken"]["reason"]
    assert {record["worker"] for record in records(farm.operator)} - {""} == {"sound"}
    assert "set_aside" in farm.client().text("devices")


def test_a_run_only_worker_has_another_build_for_it(farm):
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) < 2:
        pytest.skip("needs two cores, to make two devices")
    small = farm.worker_without_builder()
    refused = farm.serve().start_worker("small", command=[small])
    assert refused.process.wait(60) == 1
    assert "add --run-only" in refused.log.read_text()

    flags = ["--run-only", "--cores", cores[0], "--device-name", "board"]
    board = farm.add_worker("small", *flags, command=[small]).process.pid
    assert {frozenset(os.sched_getaffinity(pid)) for pid in children(board)} == {
        frozenset(cores[:1])
    }
    farm.add_worker("large")
    # It is too large to interpret, so its plain schedule is built too.
    case = matmul(200, 200, 200)
    summary = farm.client().json("tune", *case.workload, "--device", "board", "--trials", 8)
    assert (summary["trials"], summary["threads"]) == (8, 1)
    assert_all_right(summary)
    assert {record["worker"] for record in records(farm.operator)} <= {"small", ""}
    assert_runs_right(farm.client(), case, "--device", "board")

    # So is each size of a range.
    ranged = [*matmul_over("190..200", 200, 200), "--device", "board"]
    assert_all_right(farm.client().json("tune", *ranged, "--trials", 3))
    assert farm.client().json("export", *ranged, "--name", "kernel")["checked"]


def test_a_gpu_is_a_device_of_the_farm(farm):
    farm.serve().add_worker("box", "--devices", "opencl:0")
    user = farm.client()
    (device,) = user.json("devices")["devices"]
    assert (device["kind"], device["worker_list"][0]["confinement"]) == ("opencl", ["network"])
    assert_all_right(user.json("tune", *SMALL.workload, "--trials", 2))
    assert_runs_right(user, SMALL)
    assert user.json("export", *SMALL.workload, "--name", "k")["source"] == "record"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--cores", "1-0"], "expected the cores' numbers"),
        (["--cores", "100000"], "may not use core 100000"),
        (["--device-name", "a b"], "letters, digits"),
        (["--devices", "cuda:99"], "has no 'cuda:99'"),
    ],
)
def test_a_workers_bad_flag_is_named(pair, flags, message):
    worker = pair.start_worker("bad", *flags)
    assert worker.process.wait(60) == 2
    assert message in worker.log.read_text()
