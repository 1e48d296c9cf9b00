"""Tunes a case with Hone, and notes how its best time fell."""

import json
import os
import pty
import re
import time
from contextlib import suppress
from typing import Any

from bench.results import Search
from harness.command import CommandError, Hone

UNITS = {"ns": 1e-9, "µs": 1e-6, "ms": 1e-3, "s": 1.0}
ERASE_LINE = "\r\x1b[K"
BEST = re.compile(rf"best ([\d.]+) ({'|'.join(UNITS)})")


def tune(hone: Hone, *arguments: object) -> tuple[Any, Search]:
    """The summary of `hone tune`, and its search on the clock of the whole command."""
    # Only on a terminal does the command show every step of its progress.
    screen, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm"}
    shown = ""
    progress: list[list[float]] = []
    start = time.monotonic()
    with hone.start("tune", *arguments, "--json", stderr=terminal, env=environment) as command:
        os.close(terminal)
        with open(screen, "rb", buffering=0) as reader, suppress(OSError):  # EIO is the end.
            while text := reader.read(1 << 16).decode(errors="replace"):
                shown = (shown + text).rpartition(ERASE_LINE)[2]
                for number, unit in BEST.findall(text):
                    best = float(number) * UNITS[unit]
                    if not progress or best != progress[-1][1]:
                        progress.append([time.monotonic() - start, best])
        output, _ = command.communicate()
    seconds = time.monotonic() - start
    if command.returncode != 0:
        raise CommandError(f"{command.args!r} exited with {command.returncode}:\n{shown}")
    summary = json.loads(output)
    progress = progress or [[seconds, summary["best_seconds"]]]
    return summary, Search(seconds, summary["trials"], progress)
