"""Running a farm: its limits, logs, metrics and backups."""

import http.client
import ssl
import stat
from pathlib import Path

import numpy as np
import pytest

from farm.benchmark import many_jobs, one_job
from harness import api
from harness.command import Hone, serving
from harness.farm import assert_sound
from harness.simulated import SimulatedWorker
from harness.steps import matmul, records, save_inputs, wait_until, write

SMALL = matmul(24, 24, 24)
ENDLESS = ["tune", *matmul(200, 200, 200).workload, "--budget", "1m", "--detach"]


def simulate(farm, *flags):
    SimulatedWorker(farm.serve(*flags), "only").start(0.01)
    wait_until(farm.workers)
    return farm.client()


def test_what_is_past_a_limit_is_refused_with_the_limit(farm):
    user = simulate(farm, "--max-budget", "1m", "--max-jobs", 1, "--max-tensors", "1KiB")
    square = np.zeros((24, 24), np.float32)
    inputs = save_inputs({"A": square, "B": square})
    for words, message in [
        (["tune", *SMALL.workload, "--budget", "61s"], "limit of 60 s"),
        (["tune", *SMALL.workload, *inputs], "limit of 1024"),
        (["run", *SMALL.workload, *inputs], "limit of 1024"),
        (["show", write("long.hone", (17 << 20) * " "), "--as", "ir"], "limit of 16 MiB"),
    ]:
        result = user.attempt(*words)
        assert (result.returncode, message in result.stderr) == (2, True), result.stderr
    assert user.json("jobs") == {"jobs": []}

    first = user.json(*ENDLESS)["job"]
    assert "limit on one user's jobs is 1" in user.attempt(*ENDLESS).stderr
    farm.client("user", "other").text(*ENDLESS)
    user.text("jobs", "cancel", first)
    user.text(*ENDLESS)


def test_a_repeated_request_starts_one_job(farm):
    simulate(farm)
    workload = {"source": SMALL.file.read_bytes(), "dims": SMALL.dims}
    start = {"workload": workload, "trials": 2, "detach": True, "request_id": "once"}
    connection = api.Connection(farm.address, farm.token("user").text)
    farm.callback(connection.close)
    for _ in range(2):
        (answer,) = connection.call("hone.v1.Hone/Tune", api.message("TuneRequest", start=start))
        assert answer.accepted.job == "1"


def test_a_backup_made_during_a_job_is_private_and_can_be_served(farm):
    user = simulate(farm)
    user.text(*ENDLESS)
    wait_until(lambda: records(user))
    before = {record["id"] for record in records(user)}
    copy = Path("restored/hone.db")
    copy.parent.mkdir()
    assert farm.client("admin").json("backup", copy)["bytes"] == copy.stat().st_size
    assert stat.S_IMODE(copy.stat().st_mode) == 0o600
    assert farm.job("1")["state"] == "running"
    assert_sound(copy)
    with serving(farm.program, copy.parent.absolute()) as restored:
        assert {record["id"] for record in records(restored)} >= before
    assert farm.operator.attempt("backup", farm.data / "hone.db").returncode == 2


def test_metrics_take_tls_and_a_token_that_may_read(farm):
    user = simulate(farm, "--metrics", "127.0.0.1:0")
    user.text("tune", *SMALL.workload, "--trials", 5)
    tls = ssl.create_default_context(cadata=api.root_of(farm.token("user").text))
    tls.check_hostname = False
    address = farm.server.await_event("serving_metrics")["address"]

    def scrape(token):
        connection = http.client.HTTPSConnection(address, context=tls, timeout=60)
        farm.callback(connection.close)
        connection.request("GET", "/metrics", headers={"Authorization": f"Bearer {token}"})
        return connection.getresponse()

    assert [scrape(text).status for text in ("", farm.token("worker").text)] == [401, 403]
    lines = scrape(farm.token("reader").text).read().decode().splitlines()
    assert {
        "hone_trials_total 5",
        'hone_jobs_ended_total{state="done"} 1',
        'hone_workers{device="simulated",state="idle"} 1',
    } <= set(lines)


def test_each_event_is_one_line_whatever_a_worker_says(farm):
    worker = SimulatedWorker(farm.serve("--lease", "2s"), "rude")
    worker.sync()
    job = farm.client().json(*ENDLESS)["job"]
    while not (work := worker.sync().work).lease:
        pass
    worker.sync(result={"lease": work.lease, "failure": {"message": '"\nevent=forged \x1b[2J'}})
    assert "\x1b" not in farm.client().attempt("jobs", "watch", job).stderr
    assert farm.server.await_event("job_ended")["message"] == '"\\nevent=forged ?[2J'
    assert all(line.startswith("time=") for line in farm.server.log.read_text().splitlines())
    assert farm.server.events("serving_metrics") == []


def test_serve_takes_over_from_an_idle_local_server_but_not_from_a_farms(farm):
    farm.token("user")
    assert farm.serve().client().json("jobs") == {"jobs": []}
    again = farm.operator.attempt("serve", "--listen", "127.0.0.1:0")
    assert (again.returncode, "has a server already" in again.stderr) == (1, True)
    same_port = Hone(farm.program, Path("other")).attempt("serve", "--listen", farm.address)
    assert (same_port.returncode, "the port is taken" in same_port.stderr) == (1, True)
    assert farm.operator.json("stop") == {"stopped": True}
    assert farm.server.process.wait(60) == 0


@pytest.mark.parametrize(
    "flags", [[], ["--listen", "7070"], ["--listen", "127.0.0.1:0", "--max-jobs", 0]]
)
def test_a_bad_flag_of_serve_is_named(farm, flags):
    result = farm.operator.attempt("serve", *flags)
    assert result.returncode == 2
    assert (flags[-2] if flags else "--listen") in result.stderr


def test_the_benchmark_runs(farm):
    simulate(farm)
    assert min(one_job(farm, SMALL, seconds=0.5)) > 0
    assert "1 workers and 2 jobs" in many_jobs(farm, jobs=2, seconds=0.1)
