"""Each command, what it prints, and the fields of its JSON."""

import os
import pty
import re
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from harness.command import serving
from harness.references import mismatch, pose
from harness.steps import MATMUL, assert_all_right, matmul, records, run, save_inputs, write

TUNED = matmul(24, 40, 32)
UNTUNED = matmul(9, 17, 5)
COMMANDS = ["", "tune", "run", "bench", "export", "show", "devices", "stop", "records"]
COMMANDS += ["records list", "records best", "records show"]


@pytest.fixture(scope="module")
def summary(hone):
    return hone.json("tune", *TUNED.workload, "--trials", 5, "--seed", 7)


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example_and_starts_no_server(fresh, command):
    assert f"Example:\n  hone {command}" in fresh.text(*command.split(), "--help")
    assert not fresh.data.exists()


def test_version_is_one_line(fresh):
    assert re.fullmatch(r"hone \d+\.\d+\.\d+\n", fresh.text("--version"))


def test_tune_reports_its_job(hone, summary):
    assert isinstance(summary["job"], str)
    assert summary["device"] == hone.json("devices")["devices"][0]["name"]
    assert summary["trials"] == 5
    assert summary["outcomes"]["ok"] + summary["outcomes"].get("slow", 0) == 5
    assert 0 < summary["best_seconds"] <= summary["default_seconds"] < summary["elapsed_seconds"]
    assert_all_right(summary)


def test_the_summary_compares_and_its_next_command_works_in_a_shell(program, tmp_path):
    source = shutil.copy(MATMUL, "Ada's $HOME; kernel.hone")
    with serving(program, tmp_path / "my data") as hone:
        result = hone.attempt("tune", source, "--dim=M=8,N=8,K=8", "--threads=1", "--trials=2")
        assert re.search(r"default +[\d.]+ .s +[\d.]+ G.*\n +best +[\d.]+ .s", result.stdout)
        assert "\r" not in result.stderr
        assert "\x1b" not in result.stderr
        command = result.stdout.splitlines()[-1]
        exported = subprocess.run(["sh", "-c", command], capture_output=True, text=True)
    assert "from the best record" in exported.stdout, exported.stderr
    assert sorted(os.listdir("out")) == ["libmatmul.so", "matmul.h"]


def test_progress_on_a_terminal_is_one_line_that_is_redrawn_and_erased(fresh):
    ours, theirs = pty.openpty()
    options = {"stderr": theirs, "env": os.environ | {"TERM": "xterm"}}
    shown = b""
    with fresh.start("tune", *matmul(64, 64, 64).workload, "--budget=1500ms", **options) as tuning:
        os.close(theirs)
        with suppress(OSError):  # How a terminal says that its other end has closed.
            while piece := os.read(ours, 4096):
                shown += piece
        os.close(ours)
        assert "best" in tuning.stdout.read()
    assert re.search(
        r"\d trials?, best [\d.]+ .s \([\d.]+ GFLOP/s\), [\d.]+ s left", shown.decode()
    )
    assert b"\n" not in shown
    assert shown.endswith(b"\r\x1b[K")


def test_run_takes_the_dimensions_from_its_inputs(hone):
    problem = pose(UNTUNED)
    assert mismatch(run(hone, problem.inputs, "C", MATMUL), problem.expected) is None


def test_run_writes_each_output_that_is_asked_for(hone):
    source = """kernel both(X: i32[N]) -> (Twice: i32[N], Unused: i32[N], Total: i32[]) {
      Twice[i] = 2 * X[i]
      Unused[i] = 0
      Total[] = sum[i < N](Twice[i])
    }"""
    inputs = save_inputs({"X": np.arange(5, dtype=np.int32)})
    outputs = ["--output", "Total=total", "--output", "Twice=a=b,c.npy"]
    assert hone.json("run", *outputs, write("both.hone", source), *inputs)["source"] == "default"
    assert np.load("total").tolist() == 20
    assert np.load("a=b,c.npy").tolist() == [0, 2, 4, 6, 8]


def test_bench_and_export_say_where_the_schedule_came_from(hone, summary):
    given = ["--schedule", write("plain.schedule", "parallel C i\n")]
    for source, arguments in {
        "default": UNTUNED.workload,
        "record": TUNED.workload,
        "schedule": TUNED.workload + given,
    }.items():
        timed = hone.json("bench", *arguments)
        assert timed["source"] == source
        assert 0 < timed["seconds"] < 1
        exported = hone.json("export", *arguments, "--name", source, "-o", "new/folder")
        assert exported["source"] == source
        assert exported["checked"] is True
        assert exported["library"] == f"new/folder/lib{source}.so"
        assert exported["header"] == f"new/folder/{source}.h"
    assert len(os.listdir("new/folder")) == 6


def test_require_tuned_fails_without_a_record(hone, summary):
    flags = ["--name", "product", "-o", "out", "--require-tuned"]
    refused = hone.attempt("export", *UNTUNED.workload, *flags)
    assert refused.returncode == 1
    assert "matmul" in refused.stderr
    assert not Path("out").exists()
    assert hone.json("export", *TUNED.workload, *flags)["source"] == "record"


@pytest.mark.parametrize(("target", "machine"), [("x86-64-v3", 62), ("neoverse-n1", 183)])
def test_export_compiles_for_a_named_target(hone, target, machine):
    exported = hone.json("export", *UNTUNED.workload, "--name", "far", "--target", target)
    assert (exported["source"], exported["checked"]) == ("default", False)
    assert Path("libfar.so").read_bytes()[18] == machine


@pytest.mark.parametrize(
    ("form", "sign"),
    [
        ("ir", "sum"),
        ("schedule", "vectorize"),
        ("loops", "ramp"),
        ("source", "define"),
        ("asm", "ret"),
    ],
)
def test_show_prints_each_form(hone, form, sign):
    assert sign in hone.text("show", *UNTUNED.workload, "--as", form)


def test_a_schedule_survives_show_an_edit_and_use(hone, summary):
    def show(form, *flags):
        return hone.text("show", *TUNED.workload, "--as", form, *flags)

    write("same.schedule", show("schedule"))
    assert show("schedule", "--schedule", "same.schedule") == show("schedule")
    assert show("asm", "--schedule", "same.schedule") == show("asm")

    edited = re.sub(r"(?m)^(vectorize|unroll) .*\n", "", show("schedule"))
    write("edited.schedule", edited)
    assert show("asm", "--schedule", "edited.schedule") != show("asm")
    problem = pose(TUNED)
    result = run(hone, problem.inputs, "C", MATMUL, "--schedule", "edited.schedule")
    assert mismatch(result, problem.expected) is None


def test_records_are_listed_limited_and_shown(hone, summary):
    listed = records(hone, *TUNED.workload)
    assert len(listed) == sum(summary["outcomes"].values())
    assert records(hone, *TUNED.workload, "--limit", 2) == listed[:2]
    assert records(hone, *UNTUNED.workload) == []
    assert len(hone.text("records", "list").splitlines()) == 1 + len(records(hone))

    best = hone.json("records", "best", *TUNED.workload)
    assert best in listed
    assert isinstance(best["id"], str)
    assert (best["kernel"], best["dims"], best["outcome"]) == ("matmul", TUNED.dims, "ok")
    assert (best["device"], best["threads"]) == (summary["device"], summary["threads"])
    assert best["seconds"] == summary["best_seconds"]
    assert best["schedule"] in hone.text("show", *TUNED.workload, "--as", "schedule")
    assert hone.json("records", "show", best["id"]) == best
    assert best["schedule"] in hone.text("records", "show", best["id"])


def test_records_say_when_in_their_job_they_were_stored(hone, summary):
    times = [record["elapsed_seconds"] for record in reversed(records(hone, *TUNED.workload))]
    assert times == sorted(times)
    assert 0 < times[0] < times[-1] < summary["elapsed_seconds"]


def test_the_best_of_no_records_is_an_error(hone):
    result = hone.attempt("records", "best", *UNTUNED.workload, "--json")
    assert (result.returncode, result.stdout) == (1, "")
    assert "record" in result.stderr


def test_a_device_is_listed_and_can_be_named(hone):
    (device,) = [each for each in hone.json("devices")["devices"] if each["kind"] == "cpu"]
    assert (device["local_names"], device["workers"]) == (["cpu"], 1)
    assert device["name"] in hone.text("devices")
    for name in ("cpu", device["name"]):
        assert hone.json("bench", *UNTUNED.workload, "--device", name)["device"] == device["name"]


def test_flags_stand_before_or_after_the_subcommand(hone, summary):
    after = [hone.program, "records", "list", "--json", "--data", hone.data]
    assert subprocess.check_output(after, text=True) == hone.text("--json", "records", "list")
    spread = ["--dim", "K=32", MATMUL, "--dim", "M=24, N=40", "--dim=K=32"]
    assert records(hone, *spread) == records(hone, *TUNED.workload)


@pytest.mark.parametrize(
    ("variables", "chosen"),
    [
        (["HONE_DATA", "XDG_DATA_HOME", "HOME"], "HONE_DATA"),
        (["XDG_DATA_HOME", "HOME"], "XDG_DATA_HOME/hone"),
        (["HOME"], "HOME/.local/share/hone"),
    ],
)
def test_the_environment_names_the_data_directory(program, variables, chosen):
    environment = {name: str(Path.cwd() / name) for name in variables}
    with serving(program, Path.cwd() / chosen):
        subprocess.run([program, "devices"], env=environment, check=True)
        assert [str(path.parent) for path in Path().rglob("hone.db")] == [chosen]


def test_a_result_that_cannot_be_written_is_a_failure(hone):
    with open("/dev/full", "w") as full:
        result = hone.attempt("devices", stdout=full)
    assert result.returncode == 1
    assert "No space left" in result.stderr
