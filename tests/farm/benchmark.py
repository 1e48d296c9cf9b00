"""Measures a farm's server, with simulated devices that speak the real protocol."""

import argparse
import statistics
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from farm.usage import cpu_seconds, megabytes
from harness.cases import Case, load_cases
from harness.command import DEFAULT_PROGRAM, ROOT
from harness.farm import Farm
from harness.simulated import SimulatedWorker
from harness.steps import matmul, seconds_of, wait_until

JOBS_PER_USER = 5


@contextmanager
def simulated_farm(program: Path, workers: int, trial_seconds: float) -> Iterator[Farm]:
    with tempfile.TemporaryDirectory() as folder, Farm(program, Path(folder, "farm")) as farm:
        farm.serve()
        for n in range(workers):
            SimulatedWorker(farm, f"w{n}").start(trial_seconds)
        wait_until(lambda: len(farm.workers()) == workers)
        yield farm


def one_job(farm: Farm, case: Case, seconds: float) -> tuple[float, float]:
    """Trials a second, and the server's CPU seconds for each."""
    client = farm.client()
    before = cpu_seconds(farm.server.process.pid)
    summary = client.json("tune", *case.workload, "--budget", seconds)
    spent = cpu_seconds(farm.server.process.pid) - before
    return summary["trials"] / summary["elapsed_seconds"], spent / summary["trials"]


def many_jobs(farm: Farm, jobs: int, seconds: float) -> str:
    for n in range(jobs):
        client = farm.client("user", f"user{n // JOBS_PER_USER}")
        client.text("tune", *matmul(200 + n, 256, 256).workload, "--budget", "1h", "--detach")
    reader = farm.client("reader")
    answers = []
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        answers.append(1e3 * seconds_of(lambda: reader.text("devices")))
        time.sleep(0.2)
    listed = reader.json("jobs", "--limit", jobs)["jobs"]
    assert [job["state"] for job in listed] == jobs * ["running"], listed
    trials = [job["trials"] for job in listed]
    return (
        f"{len(farm.workers())} workers and {jobs} jobs, of {min(trials)} to {max(trials)} trials: "
        f"at most {megabytes(farm.server.process.pid, 'VmHWM'):.0f} MB; `hone devices` takes "
        f"{statistics.median(answers):.0f} ms, and at worst {max(answers):.0f} ms of {len(answers)}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hone", type=Path, default=DEFAULT_PROGRAM)
    cases = {case.name: case for case in load_cases(ROOT / "tests/bench/cases.json")}
    parser.add_argument("--case", choices=cases, default="matmul-128", metavar="NAME")
    parser.add_argument("--trial-seconds", type=float, default=0.025, help="on a device")
    parser.add_argument("--seconds", type=float, default=10, help="of each job")
    parser.add_argument("--workers", type=int, nargs="*", default=[1, 2, 4, 6, 8, 16, 32])
    parser.add_argument("--load", type=int, nargs=2, default=[200, 50], metavar=("WORKERS", "JOBS"))
    arguments = parser.parse_args()
    program = arguments.hone.absolute()

    print("| Workers | Trials a second | Of linear | Server's CPU a trial | Server's cores busy |")
    each = 0.0
    for workers in arguments.workers:
        with simulated_farm(program, workers, arguments.trial_seconds) as farm:
            rate, cost = one_job(farm, cases[arguments.case], arguments.seconds)
        each = each or rate / workers
        print(
            f"| {workers} | {rate:.0f} | {rate / workers / each:.2f} | {1e3 * cost:.1f} ms "
            f"| {rate * cost:.2f} |",
            flush=True,
        )
    workers, jobs = arguments.load
    if jobs > 0:
        with simulated_farm(program, workers, arguments.trial_seconds) as farm:
            print(many_jobs(farm, jobs, 3 * arguments.seconds))


if __name__ == "__main__":
    main()
