"""The server that commands start on demand, and the records that outlive it."""

import os
import re
import shutil
import signal
import stat
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

from harness.command import Hone, serving
from harness.references import pose
from harness.steps import (
    children,
    least,
    matmul,
    peak_bytes,
    records,
    save_inputs,
    seconds_of,
    servers,
    wait_until,
    write,
)

SMALL = matmul(16, 16, 16)
LARGE = matmul(200, 200, 200)


@contextmanager
def long_tuning(hone):
    """A tuning run that has stored some trials, and has far to go."""
    hone.text("devices")
    earlier = len(records(hone))
    with hone.start("tune", *LARGE.workload, "--budget", "2m") as tuning:
        try:
            wait_until(lambda: len(records(hone)) >= earlier + 3)
            yield tuning
        finally:
            tuning.kill()


def at_once(hone, commands):
    with ThreadPoolExecutor(len(commands)) as pool:
        return list(pool.map(lambda words: hone.json(*words), commands))


def is_running(pid):
    try:
        return bool(Path(f"/proc/{pid}/cmdline").read_bytes())
    except OSError:
        return False


@pytest.fixture
def other_build(program, fresh):
    """The same programs as if built at another time, on the same data directory."""
    for path in program.parent.glob("hone*"):
        if path.name in ("hone", "hone-server"):
            shutil.copy(path, path.name)
        else:
            os.symlink(path, path.name)
    return Hone(Path.cwd() / "hone", fresh.data)


def test_stop_starts_no_server(fresh):
    assert fresh.json("stop") == {"stopped": False}
    assert not fresh.data.exists()


def test_stop_returns_once_the_server_and_its_worker_have_gone(fresh):
    fresh.text("bench", *SMALL.workload)
    (server,) = servers(fresh)
    (worker,) = children(server)
    assert fresh.json("stop") == {"stopped": True}
    assert not is_running(worker)
    assert servers(fresh) == []
    assert fresh.json("stop") == {"stopped": False}


def test_eight_commands_at_once_share_one_new_server(fresh):
    commands = [["tune", *SMALL.workload, "--trials", 2], ["bench", *SMALL.workload]]
    commands += [["devices"], ["export", *SMALL.workload, "--name", "same"]]
    results = at_once(fresh, 2 * commands)
    assert results[0]["job"] != results[4]["job"]
    assert len(servers(fresh)) == 1


def test_the_server_is_private_and_keeps_nothing_of_the_command_that_started_it(fresh):
    reading, writing = os.pipe()
    fresh.text("devices", pass_fds=[writing])
    os.close(writing)
    os.set_blocking(reading, False)
    assert os.read(reading, 1) == b""
    os.close(reading)
    (server,) = servers(fresh)
    assert os.getsid(server) == server
    assert os.readlink(f"/proc/{server}/cwd") != os.getcwd()
    assert stat.S_IMODE(fresh.data.stat().st_mode) == 0o700


def test_a_long_relative_data_path_works(program):
    with serving(program, Path("déjà vu %41?" + "x" * 120, "y" * 120)) as hone:
        assert hone.json("tune", *SMALL.workload, "--trials", 1)["trials"] == 1


def test_proxy_variables_are_ignored(fresh):
    proxies = dict.fromkeys(["grpc_proxy", "https_proxy", "http_proxy"], "http://proxy.invalid")
    assert fresh.json("bench", *SMALL.workload, env=proxies)["seconds"] > 0


def test_a_command_that_meets_a_leaving_server_starts_another(fresh):
    fresh.text("devices")
    (old,) = servers(fresh)
    os.kill(old, signal.SIGSTOP)
    with fresh.start("bench", *SMALL.workload) as command:
        time.sleep(0.3)
        os.kill(old, signal.SIGKILL)
        _, errors = command.communicate()
    assert command.returncode == 0, errors


def test_an_idle_server_of_another_build_is_replaced_once(fresh, other_build):
    other_build.text("devices")
    (old,) = servers(fresh)
    at_once(fresh, 8 * [["bench", *SMALL.workload]])
    (new,) = servers(fresh)
    assert new != old


def test_a_busy_server_of_another_build_is_used_as_it_is(fresh, other_build):
    with long_tuning(other_build) as tuning:
        before = servers(fresh)
        assert records(fresh) != []
        assert servers(fresh) == before
        assert tuning.poll() is None


def test_a_server_that_cannot_start_says_why(fresh):
    fresh.data.mkdir()
    (fresh.data / "hone.db").write_text("not a database " * 100)
    result = fresh.attempt("devices")
    assert result.returncode == 1
    assert "hone.db" in result.stderr
    assert (fresh.data / "hone.db").read_text().startswith("not a database")


@pytest.mark.parametrize(
    ("end", "message"),
    [
        (lambda hone, tuning: tuning.send_signal(signal.SIGINT), "interrupted"),
        (lambda hone, tuning: os.kill(servers(hone)[0], signal.SIGKILL), "server went away"),
        (lambda hone, tuning: hone.text("stop"), "server"),
    ],
    ids=["Ctrl-C", "server killed", "server stopped"],
)
def test_tuning_that_is_cut_short_ends_at_once_and_keeps_its_records(fresh, end, message):
    def cut_short():
        with long_tuning(fresh) as tuning:
            stored = {record["id"] for record in records(fresh)}
            start = time.monotonic()
            end(fresh, tuning)
            output, errors = tuning.communicate()
            seconds = time.monotonic() - start
        assert (tuning.returncode, output) == (1, "")
        assert message in errors.splitlines()[-1]
        kept = {record["id"] for record in records(fresh)}
        assert kept >= stored
        assert len(kept) >= max(map(int, re.findall(r"(\d+) trial", errors)), default=0)
        return seconds

    assert least(cut_short, 1) < 1
    assert fresh.json("bench", *LARGE.workload)["source"] == "record"

    # Of what was measured before, only the default is tried again.
    measured = {record["code_hash"] for record in records(fresh)}
    job = fresh.json("tune", *LARGE.workload, "--trials", 4)["job"]
    tried = {record["code_hash"] for record in records(fresh) if record["job"] == job}
    assert len(tried - measured) == 3


def test_ctrl_c_ends_a_run_that_waits_for_its_input_and_leaves_no_file(fresh):
    inputs = save_inputs(pose(SMALL).inputs)
    start_of_file = Path("B.npy").read_bytes()[:200]
    os.remove("B.npy")
    os.mkfifo("B.npy")
    with (
        fresh.start("run", *SMALL.workload, *inputs, "--output=C=c.npy") as command,
        open("B.npy", "wb", buffering=0) as pipe,
    ):
        pipe.write(start_of_file)
        wait_until(lambda: (fresh.data / "server.sock").exists())
        command.send_signal(signal.SIGINT)
        assert "interrupted" in command.communicate(timeout=30)[1]
    assert sorted(os.listdir()) == ["A.npy", "B.npy"]


def test_other_names_spacing_and_comments_find_the_same_records(fresh):
    fresh.text("tune", *SMALL.workload, "--trials", 3)
    fresh.text("stop")
    source = """kernel product(Left:f32[R,D],Right:f32[D,S])->(Out:f32[R,S]){  # Renamed.
        Out[row,column]=sum[depth<D]( (Left[row,depth]*Right[depth,column]) )}"""
    renamed = [write("renamed.hone", source), "--dim", "R=16,S=16,D=16"]
    assert [record["id"] for record in records(fresh, *renamed)] == [
        record["id"] for record in records(fresh, *SMALL.workload)
    ]
    assert fresh.json("bench", *renamed)["source"] == "record"


def test_records_of_another_thread_count_or_processor_are_never_the_best(fresh):
    cores = os.sched_getaffinity(0)
    if len(cores) < 2:
        pytest.skip("needs two cores")

    def source(*flags):
        return fresh.json("bench", *SMALL.workload, *flags)["source"]

    tuned = fresh.json("tune", *SMALL.workload, "--trials", 2, "--threads", 1)
    assert (source("--threads", 1), source("--threads", 2)) == ("record", "default")

    # A server that may use only one core sees another device.
    fresh.text("stop")
    fresh.text("devices", preexec_fn=lambda: os.sched_setaffinity(0, {min(cores)}))
    assert source("--threads", 1) == "default"
    assert fresh.attempt("records", "best", *SMALL.workload, "--threads", 1).returncode == 1

    absent = ["--device", tuned["device"], "--threads", 1]
    assert fresh.json("export", *SMALL.workload, *absent, "--name", "k")["source"] == "record"


def test_records_are_narrowed_without_a_file_and_numbers_are_decimal(fresh):
    assert fresh.json("tune", *SMALL.workload, "--trials", 1, "--threads", "010")["threads"] == 10
    assert len(records(fresh, "--threads", 10, "--device", "cpu")) == 1
    assert records(fresh, "--threads", 8) == []


def test_tuning_after_the_database_is_deleted_is_kept_in_a_new_one(fresh):
    fresh.text("tune", *SMALL.workload, "--trials", 3)
    (fresh.data / "hone.db").unlink()
    fresh.text("tune", *SMALL.workload, "--trials", 2)
    fresh.text("stop")
    assert len(records(fresh)) == 2


def test_stop_ends_a_server_that_is_compiling_a_huge_kernel(fresh):
    stages = "".join(f"let T{n + 1}[i < 64] = T{n}[i] + T{n}[63 - i]\n" for n in range(30000))
    source = f"kernel huge(T0: f32[64]) -> (Y: f32[64]) {{\n{stages}Y[i] = T30000[i] }}"
    fresh.text("devices")
    with fresh.start("show", write("huge.hone", source), "--as", "asm") as command:
        time.sleep(1)
        assert seconds_of(lambda: fresh.text("stop")) < 3
        assert servers(fresh) == []
        command.communicate()


def test_the_server_and_all_its_descendants_tune_in_under_400_mb(fresh):
    assert 0 < peak_bytes(fresh, "tune", *LARGE.workload, "--budget", "3s") < 400e6
