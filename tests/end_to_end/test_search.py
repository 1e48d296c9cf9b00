"""What tuning promises about time. A claim about a time has several attempts, against noise."""

import subprocess
import sys

import pytest

from harness.references import mismatch, pose
from harness.steps import (
    MATMUL,
    assert_all_right,
    call_from_c,
    least,
    matmul,
    run,
    write,
)

CASE = matmul(128, 128, 128)
NEIGHBOUR = """
import random, time
while True:
    end = time.monotonic() + random.uniform(0.01, 0.1)
    while time.monotonic() < end: pass
    time.sleep(random.uniform(0.01, 0.05))
"""


def test_a_kernel_with_one_element_ends_at_once(hone):
    source = write("one.hone", "kernel one(X: f32[]) -> (Y: f32[]) { Y[] = X[] + 1 }")
    summary = hone.json("tune", source, "--budget", "2m")
    assert (summary["trials"], summary["stopped_by"]) == (1, "exhausted")
    assert summary["elapsed_seconds"] < 20
    assert "stopped early: nothing was left to try" in hone.text("tune", source)


def test_cold_timing_evicts_inputs_and_packed_constants_and_does_not_time_that(hone):
    # Each read waits for the one before, so a miss cannot hide. The table fits in any cache.
    def bench(kind, size, cache):
        index = "Start[]"
        for step in range(64):
            index = f"(Table[{index} & 16383] * 1021 + {step * 4099})"
        source = f"kernel chase(Table: {kind} i32[N], Start: i32[]) -> (Y: i32[])"
        workload = [write("chase.hone", f"{source} {{ Y[] = {index} }}"), "--dim", f"N={size}"]
        return hone.json("bench", *workload, "--threads", 1, "--cache", cache)["seconds"]

    def warm_share(kind):
        return bench(kind, 1 << 14, "warm") / bench(kind, 1 << 14, "cold")

    assert least(lambda: warm_share(""), 0.5) < 0.5
    assert least(lambda: warm_share("const"), 0.5) < 0.5
    # Evicting a table 64 times as large takes 64 times as long.
    assert least(lambda: bench("", 1 << 20, "cold") / bench("", 1 << 14, "cold"), 8) < 8


@pytest.mark.parametrize("limit", [("--trials", "1"), ("--budget", "1ms")])
def test_the_smallest_limit_gives_a_working_result(fresh, limit):
    summary = fresh.json("tune", *CASE.workload, *limit)
    assert summary["trials"] == 1
    assert summary["best_seconds"] == summary["default_seconds"] > 0
    assert fresh.json("bench", *CASE.workload)["source"] == "record"
    problem = pose(CASE)
    assert mismatch(run(fresh, problem.inputs, "C", MATMUL), problem.expected) is None


def test_the_budget_is_kept(fresh):
    def excess():
        summary = fresh.json("tune", *CASE.workload, "--budget", "2s")
        assert_all_right(summary)
        early = summary["stopped_by"] == "exhausted" and summary["elapsed_seconds"] < 2
        return 0 if early else abs(summary["elapsed_seconds"] / 2 - 1)

    assert least(excess, 0.1) < 0.1


def test_a_noisy_neighbour_does_not_make_the_winner_slower_than_the_default(fresh):
    default = write("default.schedule", fresh.text("show", *CASE.workload, "--as=schedule"))

    def slowdown():
        with subprocess.Popen([sys.executable, "-c", NEIGHBOUR]) as neighbour:
            try:
                summary = fresh.json("tune", *CASE.workload, "--budget", "2s")
            finally:
                neighbour.kill()
        assert summary["best_seconds"] <= summary["default_seconds"]
        rounds = [
            [fresh.json("bench", *CASE.workload, *flags)["seconds"] for flags in both]
            for both in 3 * [([], ["--schedule", default])]
        ]
        winner, unchanged = map(min, zip(*rounds, strict=True))
        return winner / unchanged

    assert least(slowdown, 1.1) < 1.1


def test_another_program_sees_the_reported_time(fresh, cc):
    # One thread, since two on a shared machine wait for each other at random.
    workload = [*CASE.workload, "--threads", 1]
    problem = pose(CASE)

    def difference():
        reported = fresh.json("tune", *workload, "--trials", 4)["best_seconds"]
        fresh.text("export", *workload, "--name", "kernel", "-o", "out")
        _, seen = call_from_c(cc, "out", problem, timed=True)
        return abs(seen / reported - 1)

    assert least(difference, 0.1, attempts=20) < 0.1
