"""A farm on this machine: its server, workers and clients as real processes, over loopback."""

import os
import shlex
import shutil
import sqlite3
import subprocess
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from harness.command import Hone
from harness.relay import Relay
from harness.steps import wait_until


@dataclass(frozen=True)
class Token:
    id: str
    text: str
    file: Path


@dataclass(frozen=True)
class Daemon:
    """A server or a worker."""

    process: subprocess.Popen[bytes]
    log: Path

    def events(self, name: str) -> list[dict[str, str]]:
        lines = self.log.read_text().split("\n")[:-1]
        chosen = [shlex.split(line) for line in lines if f" event={name} " in f"{line} "]
        return [dict(word.split("=", 1) for word in words) for words in chosen]

    def await_event(self, name: str) -> dict[str, str]:
        wait_until(lambda: self.events(name) or self.process.poll() is not None)
        assert self.events(name), self.log.read_text()
        return self.events(name)[0]

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


class Farm(ExitStack):
    """Keeps its files in `folder`, and ends all its processes on the way out."""

    server: Daemon

    def __init__(self, program: Path, folder: Path) -> None:
        super().__init__()
        folder.mkdir(parents=True)
        self.program = program
        self.folder = folder
        self.data = folder / "data"
        self.address = "127.0.0.1:0"
        self._tokens: dict[tuple[str, str], Token] = {}
        self._serving: list[object] = []
        self._started = 0

    @property
    def operator(self) -> Hone:
        """Commands on the server's own machine."""
        return Hone(self.program, self.data)

    def serve(self, *flags: object, under: Sequence[object] = ()) -> Self:
        self._serving = [*under, self.program, "serve", "--data", self.data, *flags]
        self.serve_again()
        return self

    def serve_again(self) -> None:
        self.server = self._start("server", [*self._serving, "--listen", self.address])
        self.address = self.server.await_event("serving")["address"]

    def token(self, role: str, name: str = "") -> Token:
        """The same one for the same arguments."""
        if (role, name) not in self._tokens:
            made = self.operator.json("token", "create", "--role", role, "--name", name or role)
            file = self.folder / f"{made['id']}.token"
            file.write_text(made["token"] + "\n")
            self._tokens[role, name] = Token(made["id"], made["token"], file)
        return self._tokens[role, name]

    def client(self, role: str = "user", name: str = "", address: str = "") -> Hone:
        file = self.token(role, name).file
        flags = ("--server", address or self.address, "--token-file", str(file))
        return Hone(self.program, self.folder / "unused", flags)

    def start_worker(
        self, name: str, *flags: object, address: str = "", command: Sequence[object] = ()
    ) -> Daemon:
        """`command` stands for `hone worker`. Unless `flags` say, it offers only the processor."""
        words = [*(command or (self.program, "worker")), "--server", address or self.address]
        words += ["--name", name, *flags, *(() if "--devices" in flags else ("--devices", "cpu"))]
        return self._start(name, words, HONE_TOKEN=self.token("worker").text)

    def add_worker(self, name: str, *flags: object, **options: Any) -> Daemon:
        """As start_worker, but returns once it has joined."""
        worker = self.start_worker(name, *flags, **options)
        wait_until(lambda: name in self.workers() or worker.process.poll() is not None)
        assert worker.process.poll() is None, worker.log.read_text()
        return worker

    def workers(self) -> dict[str, Any]:
        devices = self.operator.json("devices")["devices"]
        return {worker["name"]: worker for device in devices for worker in device["worker_list"]}

    def job(self, id: str) -> Any:
        return next(job for job in self.operator.json("jobs")["jobs"] if job["id"] == id)

    def relay(self) -> Relay:
        """Another way to the server, which can be cut."""
        return self.enter_context(closing(Relay(self.address)))

    def worker_without_builder(self) -> Path:
        """A hone-worker that has only the runner beside it."""
        folder = self.folder / "small"
        folder.mkdir()
        (folder / "hone-runner").symlink_to(self.program.with_name("hone-runner"))
        return Path(shutil.copy(self.program.with_name("hone-worker"), folder))

    def _start(self, name: str, words: Sequence[object], **variables: str) -> Daemon:
        self._started += 1
        log = self.folder / f"{self._started}-{name}.log"
        with log.open("wb") as file:
            process = subprocess.Popen(
                [str(word) for word in words], stdout=file, stderr=file, env=os.environ | variables
            )
        daemon = Daemon(process, log)
        self.callback(daemon.kill)
        return daemon


def query(database: Path, sql: str) -> list[Any]:
    with closing(sqlite3.connect(database)) as connection:
        return connection.execute(sql).fetchall()


def assert_sound(database: Path) -> None:
    """The file is whole, no job has a program twice, and each that is done has all its trials."""
    assert query(database, "PRAGMA integrity_check") == [("ok",)]
    assert query(database, "PRAGMA foreign_key_check") == []
    trials = "FROM records WHERE outcome != 'invalid'"
    doubled = f"SELECT job, code_hash {trials} GROUP BY job, code_hash HAVING count(*) > 1"
    assert query(database, doubled) == []
    stored = f"SELECT count(*) {trials} AND job = jobs.id"
    miscounted = f"SELECT id FROM jobs WHERE state = 'done' AND trials != ({stored})"
    assert query(database, miscounted) == []
