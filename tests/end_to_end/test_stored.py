"""What an earlier version stored still opens, whole."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

STORED = Path(__file__).with_name("stored")


@pytest.mark.parametrize("dump", sorted(STORED.glob("schema_*.sql")), ids=lambda path: path.stem)
def test_a_stored_record_is_found_and_exported(fresh, dump):
    fresh.data.mkdir()
    with closing(sqlite3.connect(fresh.data / "hone.db")) as database:
        database.executescript(dump.read_text(encoding="utf-8"))
    workload = [STORED / "kernel.hone", "--dim", "M=24,N=40,K=56"]
    workload += ["--device", "detached", "--threads", 2]

    assert len(fresh.json("records", "list", *workload)["records"]) == 2
    assert fresh.json("export", *workload, "--name", "k", "-o", "out")["source"] == "record"
    assert fresh.text("show", *workload, "--as", "schedule") == (STORED / "best.steps").read_text()
