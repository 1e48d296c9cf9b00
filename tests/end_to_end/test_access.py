"""Who may call a farm, and what becomes of their secrets."""

import copy
import os
import re
import stat
import subprocess
import time
from contextlib import closing
from pathlib import Path

import grpc
import pytest

from harness import api
from harness.command import Hone
from harness.farm import Farm
from harness.simulated import SimulatedWorker
from harness.steps import children, matmul, records, wait_until, write

SMALL = matmul(24, 24, 24)
ENDLESS = ["tune", *matmul(200, 200, 200).workload, "--budget", "10m"]

ADMINS = {"admin"}
USERS = ADMINS | {"user"}
READERS = USERS | {"reader"}
WORKERS = ADMINS | {"worker"}
ALL = READERS | WORKERS
REFLECTION = "grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"
ALLOWED = {
    "hone.v1.Hone/Tune": USERS,
    "hone.v1.Hone/WatchJob": READERS,
    "hone.v1.Hone/ListJobs": READERS,
    "hone.v1.Hone/CancelJob": USERS,
    "hone.v1.Hone/Run": USERS,
    "hone.v1.Hone/Bench": USERS,
    "hone.v1.Hone/Export": USERS,
    "hone.v1.Hone/Show": READERS,
    "hone.v1.Hone/ListRecords": READERS,
    "hone.v1.Hone/GetBestRecord": READERS,
    "hone.v1.Hone/GetRecord": READERS,
    "hone.v1.Hone/ExportRecords": READERS,
    "hone.v1.Hone/ImportRecords": ADMINS,
    "hone.v1.Hone/PruneRecords": ADMINS,
    "hone.v1.Hone/GetReport": READERS,
    "hone.v1.Hone/ListDevices": READERS,
    "hone.v1.Hone/GetServer": READERS,
    "hone.v1.Hone/Stop": ADMINS,
    "hone.v1.Hone/Backup": ADMINS,
    "hone.v1.Hone/CreateToken": ADMINS,
    "hone.v1.Hone/ListTokens": ADMINS,
    "hone.v1.Hone/RevokeToken": ADMINS,
    "hone.v1.Workers/Sync": WORKERS,
    "hone.v1.Workers/Survey": WORKERS,
    "hone.v1.Workers/Build": WORKERS,
    "hone.v1.Workers/Download": WORKERS,
    "hone.v1.Workers/Upload": WORKERS,
    "grpc.health.v1.Health/Check": ALL,
    "grpc.health.v1.Health/Watch": ALL,
    REFLECTION: ALL,
}
# The others are empty. These set `only_if_idle`, which a farm never is, and `list_services`.
REQUESTS = {"hone.v1.Hone/Stop": b"\x08\x01", REFLECTION: b"\x3a\x00"}
# What a method itself makes of such a request.
LET_IN = {"OK", "INVALID_ARGUMENT", "NOT_FOUND", "FAILED_PRECONDITION"}


@pytest.fixture(scope="module")
def shared(program, tmp_path_factory):
    with Farm(program, tmp_path_factory.mktemp("access") / "farm") as farm:
        yield farm.serve()


def connect(farm, secret=None):
    return closing(api.Connection(farm.address, farm.token("reader").text, secret))


def code_of(farm, path, secret):
    with connect(farm, secret) as connection:
        try:
            next(connection.stream(path, REQUESTS.get(path, b"")), None)
        except grpc.RpcError as error:
            return error.code().name
    return "OK"


def test_every_method_that_is_served_has_a_row(shared):
    assert {path for path in ALLOWED if path.startswith("hone.")} == set(api.methods())
    with connect(shared) as connection:
        listing = next(connection.stream(REFLECTION, REQUESTS[REFLECTION]))
    served = {name.decode() for name in re.findall(rb"\w+(?:\.\w+){2,}", listing)}
    assert served == {path.split("/")[0] for path in ALLOWED}


@pytest.mark.parametrize("path", ALLOWED)
def test_a_method_lets_in_only_its_roles(shared, path):
    revoked = shared.token("admin", "revoked")
    shared.operator.text("token", "revoke", revoked.id)
    for secret in ("", 64 * "0", revoked.text):
        assert code_of(shared, path, secret) == "UNAUTHENTICATED"
    for role in ALL:
        expected = LET_IN if role in ALLOWED[path] else {"PERMISSION_DENIED"}
        assert code_of(shared, path, shared.token(role).text) in expected, role


def test_the_server_is_healthy_and_answers_nothing_without_tls(shared):
    with connect(shared) as connection:
        assert list(connection.stream("grpc.health.v1.Health/Check", b"")) == [b"\x08\x01"]
    headers = [("authorization", f"Bearer {shared.token('admin').text}")]
    with (
        grpc.insecure_channel(shared.address, [("grpc.enable_http_proxy", 0)]) as channel,
        pytest.raises(grpc.RpcError, match="UNAVAILABLE"),
    ):
        channel.unary_unary("/hone.v1.Hone/GetServer")(b"", metadata=headers, timeout=60)


def test_a_token_trusts_only_its_own_farm(shared, farm):
    result = farm.serve().client(address=shared.address).attempt("devices")
    assert result.returncode == 1
    assert "another farm's" in result.stderr


def test_a_token_works_as_people_save_it(shared):
    text = shared.token("reader").text
    bare = Hone(shared.program, Path("unused"))
    for saved in (text, f"{text}\r\n", f"\ufeff{text}\r\n\r\n", f"  {text}\n"):
        bare.text("jobs", "--server", shared.address, "--token-file", write("token", saved))
    variables = {"HONE_DATA": str(bare.data), "HONE_SERVER": shared.address, "HONE_TOKEN": text}
    assert b'"jobs"' in subprocess.check_output([bare.program, "jobs", "--json"], env=variables)
    assert not bare.data.exists()


def test_a_missing_or_broken_token_or_address_is_the_users_fault(shared):
    text = shared.token("reader").text
    server = ["--server", shared.address]
    for command in ("devices", "worker"):
        for flags, message in [
            (server, "a farm needs a token"),
            ([*server, "--token-file", "absent"], "cannot read absent"),
            ([*server, "--token-file", write("cut", text[:-1])], "cut does not hold a whole token"),
            ([*server, "--token-file", text], "takes a file's name"),
            (["--server", "nowhere"], "expected HOST:PORT"),
        ]:
            result = Hone(shared.program, Path("unused")).attempt(command, *flags, env={})
            assert result.returncode == 2, result.stderr
            assert message in result.stderr
            assert text[-60:-1] not in result.stderr


def test_a_role_that_is_too_low_is_named(shared):
    result = shared.client("reader").attempt("tune", *SMALL.workload)
    assert result.returncode == 1
    assert "the role user, and this one's is reader" in result.stderr
    words = ["worker", "--server", shared.address, "--token-file", shared.token("user").file]
    assert "the role worker, and this one's is user" in shared.operator.attempt(*words).stderr


def test_secrets_are_in_no_log_listing_or_child_and_their_files_are_private(farm):
    worker = farm.serve().add_worker("only")
    farm.client().text("tune", *SMALL.workload, "--trials", 2)
    with open("new.token", "w") as file:
        farm.client("admin").text("token", "create", "--role", "reader", stdout=file)
    tokens = [farm.token(role).text for role in ("user", "worker", "admin")]
    secrets = [text.strip().split(":")[3] for text in [*tokens, Path("new.token").read_text()]]

    kept = [path for path in farm.data.iterdir() if path.is_file()]
    for path in [Path("new.token"), farm.data, *kept]:
        assert stat.S_IMODE(path.stat().st_mode) & 0o77 == 0, path
    family = [worker.process.pid, *children(worker.process.pid)]
    seen = [Path(f"/proc/{pid}/{part}") for pid in family for part in ("environ", "cmdline")]
    text = b"".join(path.read_bytes() for path in [*kept, *seen, farm.server.log, worker.log])
    text += farm.operator.text("token", "list", "--json").encode()
    assert [secret for secret in secrets if secret.encode() in text] == []


def test_revoking_ends_open_streams_jobs_and_workers_and_outlasts_the_server(farm):
    worker = farm.serve().add_worker("only")
    with farm.client().start(*ENDLESS) as tuning:
        wait_until(lambda: records(farm.operator))
        with farm.client("reader").start("jobs", "watch", 1) as watching:
            watching.stderr.readline()
            for role, command in [("reader", watching), ("user", tuning)]:
                assert farm.job("1")["state"] == "running"
                farm.operator.text("token", "revoke", farm.token(role).id)
                assert "has been revoked" in command.communicate(timeout=60)[1]
    wait_until(lambda: farm.job("1")["state"] == "cancelled")

    farm.operator.text("token", "revoke", farm.token("worker").id)
    assert farm.workers() == {}
    assert worker.process.wait(60) == 1
    assert "has been revoked" in worker.log.read_text()

    farm.server.kill()
    farm.serve_again()
    assert "has been revoked" in farm.client().attempt("devices").stderr
    assert all(token["revoked"] for token in farm.operator.json("token", "list")["tokens"])


def test_a_job_is_cancelled_only_by_its_user_or_an_admin(farm):
    SimulatedWorker(farm.serve(), "only").start(0.1)
    wait_until(farm.workers)
    owner = farm.client("user", "owner")
    first, second = (owner.json(*ENDLESS, "--detach")["job"] for _ in range(2))
    refused = farm.client("user", "other").attempt("jobs", "cancel", first)
    assert "only they or an admin" in refused.stderr
    assert farm.job(first)["state"] == "running"
    assert owner.json("jobs", "cancel", first)["state"] == "cancelled"
    assert farm.client("admin").json("jobs", "cancel", second)["state"] == "cancelled"


def test_a_worker_reports_only_on_its_own_lease(farm):
    holder = SimulatedWorker(farm.serve("--lease", "2s"), "holder")
    holder.sync()
    farm.client().text(*ENDLESS, "--detach")
    while not (work := holder.sync().work).lease:
        pass
    # It has another token, and all else the same.
    other = copy.copy(holder)
    other.connection = api.Connection(farm.address, farm.token("worker", "other").text)
    with closing(other.connection):
        other.sync(result=holder.answer(work))
        with pytest.raises(grpc.RpcError, match="another worker's"):
            other.connection.call(
                "hone.v1.Workers/Build", api.message("BuildRequest", lease=work.lease)
            )
    assert records(farm.operator) == []
    holder.sync(result=holder.answer(holder.sync().work))
    assert len(records(farm.operator)) == 1


def test_a_worker_of_another_version_is_told_so(shared):
    with pytest.raises(grpc.RpcError, match="is of version 'older' and the server of"):
        SimulatedWorker(shared, "old").sync(version="older")
    assert shared.workers() == {}


def make_certificate(name, *flags):
    words = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", f"/CN={name}"]
    words += ["-keyout", f"{name}.key", "-out", f"{name}.pem", *flags]
    subprocess.run(words, check=True, capture_output=True)
    return Path(f"{name}.pem").read_text()


def test_an_operators_own_certificate_is_served_and_must_fit_its_key(farm):
    root = make_certificate("root")
    issuer = ["-CA", "root.pem", "-CAkey", "root.key"]
    leaf = make_certificate("leaf", *issuer, "-addext", "subjectAltName=IP:127.0.0.1")
    chain = ["--certificate", write("chain.pem", leaf + root)]
    wrong = farm.operator.attempt("serve", "--listen", farm.address, *chain, "--key", "root.key")
    assert wrong.returncode == 2
    assert "root.key is not the key" in wrong.stderr

    farm.serve(*chain, "--key", "leaf.key")
    assert api.root_of(farm.token("user").text) == root
    assert farm.client().json("jobs") == {"jobs": []}
    assert "identity.pem" not in os.listdir(farm.data)


def test_no_token_passes_for_the_servers_own_machine(shared):
    result = shared.operator.attempt("token", "create", "--role", "user", "--name", "local")
    assert (result.returncode, result.stdout) == (2, "")


def test_a_farm_starts_whichever_of_serve_and_token_create_comes_first(program, tmp_path):
    for attempt in range(4):
        with Farm(program, tmp_path / str(attempt)) as farm:
            with farm.operator.start("token", "create", "--role", "reader") as creating:
                time.sleep(0.01 * attempt)
                farm.serve()
                token = write("early.token", creating.communicate()[0])
            flags = ("--server", farm.address, "--token-file", token)
            assert Hone(program, tmp_path, flags).json("jobs")["jobs"] == []
