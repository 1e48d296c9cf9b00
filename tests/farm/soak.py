"""Runs many real trials on a farm, whose memory, descriptors and files must stay flat."""

import argparse
import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

from farm.usage import descriptors, megabytes
from harness.command import DEFAULT_PROGRAM
from harness.farm import Farm, assert_sound
from harness.steps import children, matmul

ROUNDS = 8
# A connection may not have closed yet, and the allocator keeps what a larger job took.
SPARE_DESCRIPTORS = 8
SPARE_MEGABYTES = 60


@dataclass(frozen=True)
class Usage:
    megabytes: float
    descriptors: int
    files: list[str]


def soak(farm: Farm, trials: int) -> list[Usage]:
    """What the server, the worker and its children use after each round."""
    temporary = farm.folder / "temporary"
    temporary.mkdir()
    under = ["env", f"TMPDIR={temporary}"]
    farm.serve(under=under)
    worker = farm.add_worker("only", command=[*under, farm.program, "worker"]).process.pid
    rounds = []
    done = jobs = 0
    for number in range(1, ROUNDS + 1):
        while left := trials * number // ROUNDS - done:
            jobs += 1
            case = matmul(40 + jobs, 48, 32)
            words = ["tune", *case.workload, "--threads", 1, "--trials", left]
            done += farm.client().json(*words)["trials"]
        family = [farm.server.process.pid, worker, *children(worker)]
        files = sorted(os.listdir(farm.data) + os.listdir(temporary))
        rounds.append(Usage(sum(map(megabytes, family)), sum(map(descriptors, family)), files))
    settled, last = rounds[1], rounds[-1]
    assert last.files == settled.files, rounds
    assert last.descriptors <= settled.descriptors + SPARE_DESCRIPTORS, rounds
    assert last.megabytes <= settled.megabytes + SPARE_MEGABYTES, rounds
    assert_sound(farm.data / "hone.db")
    return rounds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hone", type=Path, default=DEFAULT_PROGRAM)
    parser.add_argument("--trials", type=int, default=20_000)
    arguments = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        Farm(arguments.hone.absolute(), Path(folder, "farm")) as farm,
    ):
        for usage in soak(farm, arguments.trials):
            print(f"{usage.megabytes:.0f} MB, {usage.descriptors} descriptors,", *usage.files)


if __name__ == "__main__":
    main()
