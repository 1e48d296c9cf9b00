"""Runs the `hone` program."""

import json
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
DEFAULT_PROGRAM = ROOT / "build/bin/hone"
TIMEOUT_SECONDS = 300


class CommandError(Exception):
    """A command that had to succeed did not."""


@dataclass(frozen=True)
class Hone:
    """The program, bound to one data directory. Arguments may be anything that prints."""

    program: Path
    data: Path
    flags: tuple[str, ...] = ()  # For every command.

    def start(self, *arguments: object, **options: Any) -> subprocess.Popen[str]:
        """Starts a command with its output piped, unless `options` for Popen say otherwise."""
        words = [str(word) for word in (self.program, "--data", self.data, *self.flags, *arguments)]
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        return subprocess.Popen(words, encoding="utf-8", errors="replace", **options)

    def attempt(self, *arguments: object, **options: Any) -> subprocess.CompletedProcess[str]:
        with self.start(*arguments, **options) as process:
            try:
                output, errors = process.communicate(timeout=TIMEOUT_SECONDS)
            finally:
                process.kill()
        return subprocess.CompletedProcess(process.args, process.returncode, output, errors)

    def text(self, *arguments: object, **options: Any) -> str:
        """The standard output of a command that must succeed."""
        result = self.attempt(*arguments, **options)
        if result.returncode != 0:
            raise CommandError(f"{result.args} exited with {result.returncode}:\n{result.stderr}")
        return result.stdout

    def json(self, *arguments: object, **options: Any) -> Any:
        return json.loads(self.text(*arguments, "--json", **options))


@contextmanager
def serving(program: Path, data: Path) -> Iterator[Hone]:
    """Stops the data directory's server on the way out."""
    hone = Hone(program, data)
    try:
        yield hone
    finally:
        hone.text("stop")
