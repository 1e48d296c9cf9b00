"""What an earlier version stored still opens, whole."""

import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from harness.onnx_graph import Graph, save
from harness.simulated import SimulatedWorker
from harness.steps import records

STORED = Path(__file__).with_name("stored")
WORKLOAD = [STORED / "kernel.hone", "--dim", "M=24,N=40,K=56", "--device=detached", "--threads=2"]


def restore(hone, dump):
    hone.data.mkdir()
    with closing(sqlite3.connect(hone.data / "hone.db")) as database:
        database.executescript(dump.read_text(encoding="utf-8"))


def rows(hone, table):
    with closing(sqlite3.connect(hone.data / "hone.db")) as database:
        database.row_factory = sqlite3.Row
        return [dict(row) for row in database.execute(f"SELECT * FROM {table}")]


@pytest.mark.parametrize("dump", sorted(STORED.glob("schema_*.sql")), ids=lambda path: path.stem)
def test_a_stored_record_is_found_and_exported(fresh, dump):
    restore(fresh, dump)
    before = {table: rows(fresh, table) for table in ("workloads", "jobs", "records", "schedules")}

    assert len(records(fresh, *WORKLOAD, "--cache=warm")) == 2
    assert fresh.json("export", *WORKLOAD, "--name", "k", "-o", "out")["source"] == "record"
    for flags in ([], ["--direct"]):
        shown = fresh.text("show", *WORKLOAD, "--as", "schedule", *flags)
        assert shown == (STORED / "best.steps").read_text()
    for table, stored in before.items():
        for old, new in zip(stored, rows(fresh, table), strict=True):
            assert old.items() <= new.items()


def test_a_stored_record_keeps_how_it_was_tuned(fresh):
    restore(fresh, STORED / "schema_2.sql")
    best = fresh.json("records", "best", *WORKLOAD, "--cache=cold", "--direct")
    assert (best["cache"], best["direct"]) == ("cold", True)
    assert best["elapsed_seconds"] > 0
    assert "elapsed_seconds" not in fresh.json("records", "best", *WORKLOAD)


def test_a_stored_farms_tokens_work_and_its_job_goes_on(farm):
    restore(farm.operator, STORED / "schema_3.sql")
    SimulatedWorker(farm.serve(), "new").start(0)
    trust = farm.token("worker").text[:-64]

    def watch(secret):
        variables = {"HONE_TOKEN": trust + secret}
        return farm.operator.attempt("jobs", "watch", "--server", farm.address, 3, env=variables)

    assert "3 trials" in watch(64 * "1").stdout
    assert "has been revoked" in watch(64 * "2").stderr


@pytest.mark.parametrize("file", sorted(STORED.glob("export_*.jsonl")), ids=lambda path: path.stem)
def test_a_stored_export_is_consulted_and_imported(fresh, file):
    exporting = ["export", *WORKLOAD, "--name", "k", "-o", "out"]
    assert fresh.json(*exporting, "--records", file)["source"] == "record"
    assert fresh.json("records", "import", file)["added"] == file.read_text().count('{"record"')
    assert fresh.json(*exporting)["source"] == "record"
    assert fresh.text("show", *WORKLOAD, "--as", "schedule") == (STORED / "best.steps").read_text()


def ranged_model():
    g = Graph()
    product = g("MatMul", g.input("x", "batch", 8), np.ones((8, 16), np.float32))
    return save(g.model(g("Softmax", product, output="y")), "ranged.onnx")


@pytest.mark.parametrize("file", ["ranges_5.sql", "ranges_1.jsonl"])
def test_stored_ranges_still_serve_a_kernel_and_a_model(fresh, file):
    if file.endswith(".sql"):
        restore(fresh, STORED / file)
    else:
        fresh.text("records", "import", STORED / file)
    kernel = [STORED / "kernel.hone", "--dim", "M=2..12,N=40,K=56", *WORKLOAD[3:]]
    model = [ranged_model(), "--dim", "batch=1..4", *WORKLOAD[3:]]
    for workload in (kernel, model):
        assert fresh.json("export", *workload, "--name", "k", "-o", "out")["source"] == "record"
    assert fresh.json("records", "best", *model)["ranges"] == {"batch": {"min": 1, "max": 4}}
    assert fresh.text("show", *kernel, "--as", "schedule") == (STORED / "ranges.steps").read_text()
