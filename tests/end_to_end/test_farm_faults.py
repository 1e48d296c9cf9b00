"""A farm whose workers, server, network or disk fail."""

import json
import os
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from farm.chaos import Chaos
from farm.soak import soak
from harness.farm import assert_sound, query
from harness.simulated import SimulatedWorker
from harness.steps import assert_all_right, children, matmul, records, save_inputs, wait_until

CASE = matmul(64, 64, 64)
TUNE = ["tune", *CASE.workload, "--threads", 1]


def stored(farm):
    return {(record["id"], record["code_hash"]) for record in records(farm.operator)}


def trials(farm):
    return sum(job["trials"] for job in farm.operator.json("jobs")["jobs"])


@pytest.mark.parametrize("fault", ["killed", "frozen", "cut off"])
def test_a_lost_workers_trials_move_and_it_comes_back(farm, fault):
    relay = farm.serve("--lease", "2s").relay()
    victim = farm.add_worker("victim", address=relay.address)
    harm, mend = {
        "killed": (victim.kill, lambda: farm.add_worker("victim")),
        "frozen": (
            lambda: victim.process.send_signal(signal.SIGSTOP),
            lambda: victim.process.send_signal(signal.SIGCONT),
        ),
        "cut off": (relay.cut, relay.mend),
    }[fault]
    with farm.client().start(*TUNE, "--trials", 60, "--json") as tuning:
        wait_until(lambda: trials(farm) > 0)
        harm()
        before = stored(farm)
        heir = farm.add_worker("heir")
        summary = json.loads(tuning.communicate(timeout=120)[0])
    assert summary["trials"] == 60
    assert_all_right(summary)
    wait_until(lambda: "victim" not in farm.workers())

    # It may now report on work that has been done.
    after = stored(farm)
    mend()
    wait_until(lambda: "victim" in farm.workers())
    heir.process.terminate()
    assert farm.client().json("bench", *TUNE[1:])["source"] == "record"
    assert before <= after == stored(farm)
    assert_sound(farm.data / "hone.db")


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM], ids=lambda how: how.name)
def test_a_job_with_its_inputs_its_client_and_its_watcher_outlive_the_server(farm, how):
    worker = farm.serve().add_worker("only").process
    inputs = save_inputs({"A": np.linspace(-1, 1, 64 * 64, dtype=np.float32).reshape(64, 64)})
    with farm.client().start(*TUNE, *inputs, "--trials", 100, "--json") as tuning:
        wait_until(lambda: trials(farm) > 0)
        worker.send_signal(signal.SIGSTOP)  # So that the job cannot end meanwhile.
        with farm.client("reader").start("jobs", "watch", 1, "--json") as watching:
            watching.stderr.readline()
            before = stored(farm)
            farm.server.process.send_signal(how)
            farm.server.process.wait()
            farm.serve_again()
            worker.send_signal(signal.SIGCONT)
            summaries = [
                json.loads(each.communicate(timeout=120)[0]) for each in (tuning, watching)
            ]
    assert farm.server.events("job_resumed")
    assert summaries[0] == summaries[1]
    assert summaries[0]["trials"] == 100
    assert before <= stored(farm)
    (timing,) = {record["timing"] for record in records(farm.operator)}
    assert timing.startswith("inputs=")
    assert_sound(farm.data / "hone.db")
    assert query(farm.data / "hone.db", "SELECT * FROM inputs") == []


def test_a_timeout_in_the_queue_names_the_phase_the_worker_and_the_limit(farm):
    worker = farm.serve("--lease", "1s", "--queue-timeout", "1s").add_worker("last")
    with farm.client().start(*TUNE, "--budget", "10m") as tuning:
        wait_until(lambda: trials(farm) > 0)
        worker.kill()
        message = tuning.communicate(timeout=60)[1].splitlines()[-1]
    assert "in the queue phase" in message
    assert "worker last left; the limit is 1 s" in message
    assert farm.job("1")["state"] == "failed"


def test_a_timeout_in_a_build_names_the_phase_the_worker_and_the_limit(farm):
    worker = farm.serve().add_worker("slow", "--cores", min(os.sched_getaffinity(0)))
    farm.client().text(*TUNE, "--budget", "10m", "--detach")
    wait_until(lambda: trials(farm) > 5)

    def timed_out():
        return query(farm.data / "hone.db", "SELECT message FROM records WHERE outcome='timed_out'")

    def freeze_a_build():
        for pid in children(worker.process.pid):
            with suppress(OSError):
                if os.readlink(f"/proc/{pid}/exe").endswith("hone-builder"):
                    os.kill(pid, signal.SIGSTOP)
                    wait_until(lambda pid=pid: pid not in children(worker.process.pid))
        before = trials(farm)
        wait_until(lambda: trials(farm) > before or timed_out())
        return timed_out()

    # It may be a yardstick's, which leaves no record.
    wait_until(freeze_a_build)
    assert timed_out()[0] == ("timed out in the build phase on worker slow: the limit is 3 s",)


def test_a_full_disk_fails_the_job_clearly_and_leaves_the_database_sound(farm):
    # The server gets a small disk of its own, which others see through /proc.
    under = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    under += ['mount -t tmpfs -o size=8m none "$0" && exec "$@"', farm.data]
    farm.data.mkdir()
    if subprocess.run([*under, "true"], capture_output=True).returncode != 0:
        pytest.skip("needs user namespaces")
    farm.serve(under=under)
    farm.data = Path(f"/proc/{farm.server.process.pid}/root{farm.data}")
    SimulatedWorker(farm, "only").start(0.005)
    wait_until(farm.workers)
    user, admin = farm.client(), farm.client("admin")
    with user.start(*TUNE, "--budget", "10m") as tuning:
        wait_until(lambda: trials(farm) > 0)
        before = stored(farm)
        with pytest.raises(OSError, match="No space"):
            (farm.data / "ballast").write_bytes(bytes(8 << 20))
        assert "disk is full" in tuning.communicate(timeout=60)[1]
    assert farm.job("1")["state"] == "failed"
    assert "disk is full" in admin.attempt("backup", "copy.db").stderr
    assert os.listdir() == []

    (farm.data / "ballast").unlink()
    assert user.json("tune", *matmul(8, 8, 8).workload, "--trials", 3)["trials"] == 3
    assert before <= stored(farm)
    farm.server.process.send_signal(signal.SIGSTOP)
    for path in farm.data.glob("hone.db*"):
        Path(path.name).write_bytes(path.read_bytes())
    assert_sound(Path("hone.db"))


def test_a_short_chaos_run(farm):
    report = Chaos(farm, seed=1, longest_fault=3).run(seconds=8)
    assert len(report["faults"]) == 4


def test_memory_descriptors_and_files_stay_flat(farm):
    assert soak(farm, trials=400)
