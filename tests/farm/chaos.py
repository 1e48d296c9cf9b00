"""Tunes on a farm while its workers, its server and its network fail at random."""

import argparse
import json
import random
import signal
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from harness.command import DEFAULT_PROGRAM, TIMEOUT_SECONDS
from harness.farm import Farm, assert_sound, query
from harness.steps import matmul, records

WORKERS = 3
USERS = ("first", "second")
LEASE_SECONDS = 2


class Chaos:
    def __init__(self, farm: Farm, seed: int, longest_fault: float) -> None:
        self.farm = farm.serve("--lease", LEASE_SECONDS)
        self.random = random.Random(seed)
        self.longest_fault = longest_fault
        # The last is the clients'.
        self.relays = [farm.relay() for _ in range(WORKERS + 1)]
        self.workers = [
            farm.add_worker(f"w{n}", address=self.relays[n].address) for n in range(WORKERS)
        ]
        self.seed = seed
        self.jobs: list[tuple[subprocess.Popen[str], int]] = []
        self.running: dict[str, subprocess.Popen[str]] = {}
        self.repairs: dict[object, tuple[float, Callable[[], object]]] = {}  # By what is broken.
        self.acknowledged: set[tuple[int, int, str]] = set()
        self.faults: Counter[str] = Counter()

    def run(self, seconds: float) -> dict[str, object]:
        faults = [self.kill_worker, self.freeze_worker, self.cut_network, self.kill_server]
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            for fault in self.random.sample(faults, len(faults)):
                self.keep_busy()
                time.sleep(self.random.uniform(0, self.longest_fault / 2))
                self.repair(time.monotonic())
                fault()
        self.repair(float("inf"))
        return self.check()

    def keep_busy(self) -> None:
        """Each user always has a job, with sizes that no other has."""
        for user in USERS:
            if user in self.running and self.running[user].poll() is None:
                continue
            draw = random.Random(f"{self.seed} {len(self.jobs)}")
            case = matmul(16 + len(self.jobs), draw.randint(24, 96), draw.randint(24, 96))
            trials = draw.randint(20, 80)
            client = self.farm.client("user", user, self.relays[-1].address)
            words = ["tune", *case.workload, "--threads", 1, "--trials", trials, "--json"]
            self.running[user] = self.farm.enter_context(client.start(*words))
            self.farm.callback(self.running[user].kill)
            self.jobs.append((self.running[user], trials))

    def repair(self, now: float) -> None:
        for broken, (due, action) in list(self.repairs.items()):
            if due <= now:
                del self.repairs[broken]
                action()

    def damage(
        self, fault: str, what: object, harm: Callable[[], object], repair: Callable[[], object]
    ) -> None:
        if what in self.repairs:
            self.repairs.pop(what)[1]()
        harm()
        self.faults[fault] += 1
        self.repairs[what] = (time.monotonic() + self.random.uniform(0, self.longest_fault), repair)

    def kill_worker(self) -> None:
        n = self.random.randrange(WORKERS)

        def restart() -> None:
            self.workers[n] = self.farm.start_worker(f"w{n}", address=self.relays[n].address)

        self.damage("workers killed", n, lambda: self.workers[n].kill(), restart)

    def freeze_worker(self) -> None:
        n = self.random.randrange(WORKERS)

        def send(number: int) -> None:
            self.workers[n].process.send_signal(number)

        self.damage("workers frozen", n, lambda: send(signal.SIGSTOP), lambda: send(signal.SIGCONT))

    def cut_network(self) -> None:
        relay = self.random.choice(self.relays)
        self.damage("cuts", relay, relay.cut, self.random.choice([relay.mend, relay.drop]))

    def kill_server(self) -> None:
        for record in records(self.farm.operator, "--limit", 300):
            self.acknowledged.add((int(record["id"]), int(record["job"]), record["code_hash"]))
        self.farm.server.kill()
        self.faults["servers killed"] += 1
        self.farm.serve_again()

    def check(self) -> dict[str, object]:
        ends: Counter[str] = Counter()
        for command, trials in self.jobs:
            output, errors = command.communicate(timeout=TIMEOUT_SECONDS)
            if command.returncode == 0:
                summary = json.loads(output)
                assert summary["trials"] == trials or summary["stopped_by"] == "exhausted", summary
                ends["done"] += 1
            elif "gave up after losing 3 workers" in errors:
                ends["failed"] += 1
            else:
                assert "has no worker" in errors or "cannot reach" in errors, errors
                ends["refused"] += 1
        database = self.farm.data / "hone.db"
        # So none is still running, and none was started twice.
        states = Counter(state for (state,) in query(database, "SELECT state FROM jobs"))
        assert states == ends - Counter(refused=ends["refused"]), (states, ends)
        assert ends["done"] > 0
        stored = set(query(database, "SELECT id, job, code_hash FROM records"))
        assert self.acknowledged <= stored, self.acknowledged - stored
        assert_sound(database)
        assert all(worker.process.poll() is None for worker in self.workers)
        counts = {"records": len(stored), "seen before a kill": len(self.acknowledged)}
        return {"faults": dict(self.faults), "jobs": dict(ends), **counts}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hone", type=Path, default=DEFAULT_PROGRAM)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--seed", type=int, default=0, help="decides the faults and the jobs")
    arguments = parser.parse_args()
    folder = Path(tempfile.mkdtemp(prefix="hone-chaos-"))
    print(f"The logs and the database are in {folder}.", flush=True)
    with Farm(arguments.hone.absolute(), folder / "farm") as farm:
        print(Chaos(farm, arguments.seed, longest_fault=4 * LEASE_SECONDS).run(arguments.seconds))


if __name__ == "__main__":
    main()
