"""Checks a GPU's results against NumPy: each case untuned and tuned, through `hone run` and through
its exported library. It also checks that a bad index fails the call and harms no later one."""

import argparse
import multiprocessing
import os
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir
from functools import partial
from pathlib import Path

import numpy as np

from gpu import library
from gpu.cases import HALF, SUITE, parse
from gpu.drivers import open_driver
from harness.cases import Case
from harness.command import CommandError, Hone, serving
from harness.references import Array, Problem, mismatch, pose
from harness.steps import run, save_inputs, write

CORES_FOR_A_CASE = 4
# A candidate may well be far slower than the best, above all while cases share the device.
HARMLESS = {"ok", "slow", "invalid", "timed_out"}
LOOKUP = "kernel lookup(Table: f32[N], Rows: i32[M]) -> (Y: f32[M]) { Y[i] = Table[Rows[i]] }"

# Takes the program and a local name. It returns a note on what it did, or raises.
Check = Callable[[Hone, str], str]


def _expect(what: str, actual: Array, expected: Array) -> None:
    if why := mismatch(actual, expected):
        raise AssertionError(f"{what}: {why}")


def call_library(path: Path, name: str, problem: Problem, device: str) -> Array:
    driver = open_driver(device)
    output = np.full(problem.expected.shape, 77, problem.output_type)
    arrays = problem.inputs | {problem.output_name: output}
    addresses = {each: driver.upload(array) for each, array in arrays.items()}
    with library.loaded(path, name, problem, addresses, driver.where) as call:
        call()
        driver.download(addresses[problem.output_name], output)
    return output


def check_case(case: Case, trials: int, hone: Hone, device: str) -> str:
    problem = pose(case)
    workload = [*case.workload, "--device", device]
    _expect("untuned", run(hone, problem.inputs, problem.output_name, *workload), problem.expected)

    outcomes = hone.json("tune", *workload, "--trials", trials)["outcomes"]
    if not outcomes.keys() <= HARMLESS:
        records = hone.json("records", "list", *workload)["records"]
        bad = next(record for record in records if record["outcome"] not in HARMLESS)
        raise AssertionError(f"{outcomes}: {bad['message']}\n{bad['schedule']}")
    _expect("tuned", run(hone, problem.inputs, problem.output_name, *workload), problem.expected)

    if not hone.json("export", *workload, "--require-tuned", "--name", "kernel")["checked"]:
        raise AssertionError("the export was not checked")
    called = call_library(Path.cwd() / "libkernel.so", "kernel", problem, device)
    _expect("exported", called, problem.expected)
    return ", ".join(f"{count} {outcome}" for outcome, count in sorted(outcomes.items()))


def check_bad_index(hone: Hone, device: str) -> str:
    workload = [write("lookup.hone", LOOKUP), "--device", device]
    table, rows = np.arange(100, dtype=np.float32), np.arange(1000, dtype=np.int32) % 100
    for bad in (100, -1):
        inputs = {"Table": table, "Rows": np.where(np.arange(1000) == 777, np.int32(bad), rows)}
        result = hone.attempt("run", *workload, *save_inputs(inputs))
        if result.returncode != 2 or "Table" not in result.stderr:
            raise AssertionError(f"row {bad} gave status {result.returncode}: {result.stderr}")
    _expect("afterwards", run(hone, {"Table": table, "Rows": rows}, "Y", *workload), table[rows])
    return "refused"


def _attempt(program: Path, device: str, name: str, check: Check) -> bool:
    """With a server and a folder of its own."""
    start = time.monotonic()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        try:
            with serving(program, Path(folder, "data")) as hone:
                passed, note = True, check(hone, device)
        except Exception as error:
            passed, note = False, f"{type(error).__name__}: {error}"
    seconds = time.monotonic() - start
    print(f"{'ok' if passed else 'FAILED':7}{name:20}{seconds:4.0f} s  {note}", flush=True)
    return passed


def _local_name(program: Path, device: str) -> str:
    with tempfile.TemporaryDirectory() as folder, serving(program, Path(folder)) as hone:
        for listed in hone.json("devices")["devices"]:
            names: list[str] = listed["local_names"]
            if listed["kind"] != "cpu" and device in (listed["name"], *names):
                print(f"Checking {listed['model']}.", flush=True)
                return device if device in names else names[0]
        raise CommandError(f"{device} is not a GPU of this machine:\n{hone.text('devices')}")


def main() -> int:
    parser = argparse.ArgumentParser(prog="hone-gpu-check", description=__doc__)
    parser.add_argument("--trials", type=int, default=8, help="for each case (default: 8)")
    parser.add_argument(
        "--jobs",
        type=int,
        default=max(1, len(os.sched_getaffinity(0)) // CORES_FOR_A_CASE),
        help=f"cases at once (default: one for every {CORES_FOR_A_CASE} cores)",
    )
    options = parse(parser, {"suite": SUITE, "f16": HALF})
    try:
        device = _local_name(options.hone, options.device)
    except CommandError as error:
        parser.exit(2, str(error))
    checks: dict[str, Check] = {"bad-index": check_bad_index}
    checks |= {case.name: partial(check_case, case, options.trials) for case in options.cases}

    # A process for each, since a fault spoils a driver's context for good.
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(options.jobs, context, max_tasks_per_child=1) as pool:
        passed = list(pool.map(partial(_attempt, options.hone, device), checks, checks.values()))
    print(f"{sum(passed)} of {len(passed)} passed.")
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
