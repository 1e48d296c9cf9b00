"""The calls, on a local server and on a farm."""

import json
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack

import numpy as np
import pytest

import hone
from harness.command import ROOT
from harness.onnx_graph import save
from harness.small_models import encoder

MATMUL = ROOT / "docs/examples/matmul.hone"
DIMS = {"M": 24, "N": 40, "K": 16}


def command(*words):
    return subprocess.run(["hone", *words], check=True, capture_output=True, text=True).stdout


def until(condition):
    for _ in range(600):
        if result := condition():
            return result
        time.sleep(0.05)
    pytest.fail("it never happened")


def test_the_manuals_examples_run(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    shutil.copy(MATMUL, tmp_path)
    save(encoder()[0], "encoder.onnx")
    manual = (ROOT / "docs/python.md").read_text(encoding="utf-8")
    blocks = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    names = {}
    exec("".join(blocks).replace("budget=10", "budget=0.3"), names)
    np.testing.assert_allclose(names["c"], names["a"] @ names["b"], rtol=1e-4)
    assert names["matmul"].source == "record"


def test_a_tune_leaves_the_records_that_the_command_line_sees(capsys):
    with hone.Client() as client:
        summary = client.tune(MATMUL, dims=DIMS, trials=3, progress=True)
        assert "100%" in capsys.readouterr().err
        best = client.best(MATMUL.read_text(), dims=DIMS)
        assert (summary.trials, summary.record) == (3, best.id)
        assert client.record(best.id).schedule == best.schedule
        assert len(client.records(MATMUL, dims=DIMS, limit=2)) == 2
        assert client.jobs(1)[0].state == "done"
    listed = command("records", "best", MATMUL, "--dim", "M=24,N=40,K=16", "--json")
    assert json.loads(listed)["id"] == best.id


def test_supplied_inputs_give_the_dimensions_in_any_order_of_bytes():
    a = np.arange(6.0).reshape(2, 3).astype("<f4")
    with hone.Client() as client:
        for given in (a, np.asfortranarray(a).astype(">f4")):
            summary = client.tune(MATMUL, dims={"N": 4}, trials=1, inputs={"A": given})
            assert dict(summary.dims) == {"M": 2, "K": 3, "N": 4}
        assert (
            len({each.timing for each in client.records(MATMUL, dims={"M": 2, "K": 3, "N": 4})})
            == 1
        )


def test_a_file_with_a_byte_order_mark_and_crlf_loads(tmp_path):
    path = tmp_path / "{odd}.hone"
    path.write_bytes(b"\xef\xbb\xbfkernel k() -> (Y: i32[]) {\r\n\tY[] = 7\r\n}\r\n")
    assert hone.load(str(path))() == 7


@pytest.mark.parametrize(
    ("source", "options", "error", "reason"),
    [
        ("absent.hone", {}, hone.InputError, "cannot read absent.hone: No such file"),
        ("kernel k() -> (Y: i8[]) { Y[] = }", {}, hone.InputError, "<source>:1:"),
        (MATMUL, {"dims": {"M": 1, "N": 1}}, hone.InputError, r"\bK\b"),
        (MATMUL, {"dims": DIMS, "device": "abacus"}, hone.InputError, "abacus"),
        (MATMUL, {"dims": DIMS, "cache": "tepid"}, hone.InputError, "not 'tepid'"),
        (MATMUL, {"dims": DIMS | {"M": 3}, "require_tuned": True}, hone.HoneError, "record"),
        (MATMUL, {"dim": DIMS}, TypeError, "dim= is not one of dims, "),
    ],
)
def test_errors_name_their_cause(source, options, error, reason):
    with pytest.raises(error, match=reason):
        hone.load(source, **options)


def test_a_client_outlasts_its_server():
    with hone.Client() as client:
        before = client.devices()
        command("stop")
        assert client.devices()[0].name == before[0].name


def test_without_the_program_it_says_so(monkeypatch):
    monkeypatch.setenv("PATH", "/nowhere")
    with pytest.raises(hone.HoneError, match="no `hone` on the PATH"):
        hone.Client().devices()


class Farm:
    def __init__(self, folder, stack):
        self._data, self._stack = ["--data", folder], stack
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.address = f"127.0.0.1:{free.getsockname()[1]}"
        self.serve()
        (folder / "worker.token").write_text(self.token("worker"))
        self._start("worker", "--server", self.address, "--token-file", folder / "worker.token")
        self.user = self.token("user")
        self.client = stack.enter_context(hone.Client(self.address, self.user))
        until(lambda: any(device.workers for device in self.client.devices()))

    def _start(self, *words):
        process = self._stack.enter_context(subprocess.Popen(["hone", *words]))
        self._stack.callback(process.kill)
        return process

    def _listens(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", int(self.address.split(":")[1]))) == 0

    def serve(self):
        self.server = self._start(*self._data, "serve", "--listen", self.address, "--max-model=1M")
        until(self._listens)

    def token(self, role):
        return command(*self._data, "token", "create", "--role", role)


@pytest.fixture(scope="module")
def farm(tmp_path_factory):
    with ExitStack() as stack:
        yield Farm(tmp_path_factory.mktemp("farm"), stack)


def test_a_farm_refuses_a_model_past_its_limit(farm):
    with pytest.raises(hone.InputError, match=r"<model> has 2000000 bytes .* farm's limit"):
        farm.client.load(bytes(2_000_000))


def test_a_farm_tunes_and_gives_a_library(farm, monkeypatch):
    monkeypatch.setenv("HONE_SERVER", farm.address)
    monkeypatch.setenv("HONE_TOKEN", f"\ufeff{farm.user.strip()}\r\n")
    job = hone.tune(MATMUL, dims=DIMS, trials=2).job
    assert farm.client.jobs(1)[0].id == job
    matmul = hone.load(MATMUL, dims=DIMS, require_tuned=True)
    assert (matmul(np.ones((24, 16), np.float32), np.ones((16, 40), np.float32)) == 16).all()


def test_a_job_is_followed_through_a_restart_of_the_server(farm):
    job = farm.client.submit(MATMUL, dims=DIMS | {"K": 17}, budget=1.5)
    farm.server.kill()
    farm.server.wait()
    farm.serve()
    assert farm.client.watch(job).job == job


def test_an_interrupt_cancels_the_job(farm):
    script = "import hone, sys; hone.Client(sys.argv[1], input()).tune(sys.argv[2], budget=100)"
    source = "kernel k(X: f32[99, 77]) -> (Y: f32[99]) { Y[i] = sum[j < 77](X[i, j]) }"
    with subprocess.Popen(
        [sys.executable, "-c", script, farm.address, source], stdin=subprocess.PIPE, text=True
    ) as process:
        process.stdin.write(farm.user)
        process.stdin.close()
        until(lambda: [job for job in farm.client.jobs() if job.state == "running" and job.trials])
        process.send_signal(signal.SIGINT)
    assert farm.client.jobs(1)[0].state == "cancelled"


def test_a_token_must_be_whole_and_have_the_role(farm):
    with pytest.raises(hone.InputError, match="not a whole token"):
        hone.Client(farm.address, farm.user[:-9])
    with pytest.raises(hone.HoneError, match="reader"):
        hone.Client(farm.address, farm.token("reader")).tune(MATMUL, dims=DIMS)
