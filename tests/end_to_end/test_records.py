"""Listing, comparing, moving and pruning records."""

import csv
import io
import itertools
import json
import os
import random
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from harness.command import serving
from harness.steps import matmul, records, refusal, write

SMALL, WIDE = matmul(24, 24, 24).workload, matmul(24, 48, 24).workload
# Not UTF-8, as an old editor saves it.
ROWS = b"# Gr\xf6\xdfe\r\nkernel rows(X: f32[9, N]) -> (Y: f32[9]) { Y[i] = sum[j < N](X[i, j]) }"


@pytest.fixture(scope="module")
def tuned(hone, tmp_path_factory):
    """Jobs 1 and 2 are SMALL's, 3 is WIDE's with a cold cache, and 4 is of ROWS."""
    rows = tmp_path_factory.mktemp("kernels") / "rows.hone"
    rows.write_bytes(ROWS)
    for workload in (SMALL, SMALL, [*WIDE, "--cache=cold"], [rows, "--dim=N=48"]):
        hone.text("tune", *workload, "--trials", 5)
    return hone


@pytest.fixture
def lines(tuned):
    tuned.text("records", "export", "-o", "all.jsonl")
    return [json.loads(line) for line in Path("all.jsonl").read_text().splitlines()]


def save(name, lines):
    return write(name, "".join(json.dumps(line) + "\n" for line in lines))


def ids(hone, *flags):
    return [record["id"] for record in records(hone, *flags)]


def best(hone, *workload):
    return hone.json("records", "best", *workload)


def winner_of(lines, number=-1):
    won = [line["winner"] for line in lines if "winner" in line][number]
    return next(each["record"] for each in lines if won.items() <= each.get("record", {}).items())


def test_each_filter_narrows_the_list(tuned):
    everything = records(tuned)
    for flags, wanted in {
        ("--kernel=rows",): lambda each: each["job"] == "4",
        ("--dim=N=48",): lambda each: each["job"] in "34",
        ("--dim=N=48,M=24", "--device=cpu"): lambda each: each["job"] == "3",
        ("--dim=N=4",): lambda each: False,
        ("--job=2",): lambda each: each["job"] == "2",
        ("--outcome=ok", "--cache=warm"): lambda each: (
            each["outcome"] == "ok" and each["job"] != "3"
        ),
        ("--newer-than=1h",): lambda each: True,
        ("--older-than=2d",): lambda each: False,
        ("--kernel=' OR 1 --",): lambda each: False,
    }.items():
        assert records(tuned, *flags) == list(filter(wanted, everything)), flags


def test_sorted_pages_make_up_the_whole(tuned):
    fastest = records(tuned, "--sort=fastest")
    assert [each["seconds"] for each in fastest] == sorted(each["seconds"] for each in fastest)
    assert records(tuned, "--sort=slowest") == fastest[::-1]
    assert ids(tuned, "--sort=oldest") == sorted(ids(tuned), key=int) == ids(tuned)[::-1]
    pages = [records(tuned, "--sort=fastest", "--limit=7", "--page", page) for page in range(1, 5)]
    assert [record for page in pages for record in page] == fastest


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        (["list", "--outcome=fine"], "no outcome 'fine'; they are ok slow"),
        (["list", "--job=99"], "no job '99'"),
        (["list", "--older-than=soon"], "--older-than"),
        (["list", "--page=2"], "--limit"),
        (["list", "--limit=2", "--page=0"], "--page starts from 1"),
        (["prune"], "--keep"),
        (["prune", "--keep=-1"], "at least 0"),
        (["diff", "1", "999"], "no record '999'"),
        (["import", "absent.jsonl"], "cannot read absent.jsonl"),
        (["import", "."], "cannot read ."),
        (["import", "/dev/null"], "is empty"),
    ],
)
def test_a_bad_request_is_refused(tuned, flags, reason):
    assert reason in refusal(tuned, "records", *flags)


def test_an_export_cannot_replace_the_database(tuned):
    assert "own database" in refusal(tuned, "records", "export", "-o", tuned.data / "hone.db")


def test_csv_has_the_values_and_no_formula(fresh, lines):
    winner_of(lines)["message"] = '=HYPERLINK("x")\n,"'
    fresh.text("records", "import", save("odd.jsonl", lines))
    table = list(csv.DictReader(io.StringIO(fresh.text("records", "list", "--csv"))))
    assert [(row["id"], float(row["seconds"]), row["schedule"]) for row in table] == [
        (each["id"], each["seconds"], each["schedule"]) for each in records(fresh)
    ]
    assert {row["message"] for row in table} == {"", '\'=HYPERLINK("x")\n,"'}


def test_a_diff_gives_back_both_schedules(tuned):
    listed = records(tuned, *SMALL)
    for first, second in zip(listed, [listed[0], *listed[:-1]], strict=True):
        diff = tuned.json("records", "diff", first["id"], second["id"])["lines"]
        for record, other in ((first, "+"), (second, "-")):
            assert [line[1:] for line in diff if line[0] != other] == record[
                "schedule"
            ].splitlines()
        if first is second:
            assert {line[0] for line in diff} == {" "}


def test_export_and_import_lose_nothing_and_can_be_repeated(tuned, fresh, lines):
    count = len(records(tuned))
    assert fresh.json("records", "import", "all.jsonl") == {"added": count, "present": 0}
    for hone in (fresh, tuned):
        assert hone.json("records", "import", "all.jsonl") == {"added": 0, "present": count}
        assert hone.text("records", "export", "-o", "/dev/stdout") == Path("all.jsonl").read_text()
    assert records(fresh) == records(tuned)
    assert best(fresh, *SMALL) == best(tuned, *SMALL)


def test_a_file_as_people_save_it_imports_the_same(tuned, fresh, lines):
    text = Path("all.jsonl").read_text()
    write("saved.jsonl", "\ufeff" + text.replace("\n", "\r\n\r\n") + "\ufeff" + text.strip())
    fresh.text("records", "import", "saved.jsonl")
    assert records(fresh) == records(tuned)


@pytest.mark.parametrize(
    ("kind", "change", "reason"),
    [
        ("record", {"seconds": "fast"}, "`seconds` is of the wrong type"),
        ("record", {"seconds": -1}, "`seconds` must be above 0"),
        ("record", {"steps": None}, "`steps` is missing"),
        ("record", {"outcome": "fine"}, "`outcome` is not an outcome"),
        ("record", {"worker": "\x1b[2J"}, "`worker` has a control character"),
        ("record", {"job": "other"}, "no earlier line has this record's job"),
        ("winner", {"number": 999}, "no earlier line has this winner's record"),
        ("job", {"device": "other"}, "no earlier line has this job's workload and device"),
        ("workload", {"dims": "N=49"}, "`hash` is not that of this source"),
        ("device", {"target": {}}, "makes no sense"),
    ],
)
def test_a_bad_line_is_named_and_nothing_is_imported(fresh, lines, kind, change, reason):
    index = max(n for n, line in enumerate(lines) if kind in line)
    lines[index][kind] |= change
    message = refusal(fresh, "records", "import", save("bad.jsonl", lines))
    assert f"bad.jsonl: line {index + 1}: " in message and reason in message
    assert (records(fresh), fresh.json("jobs")["jobs"]) == ([], [])


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ('{"hone_records":1}\n{"record":{"job', "line 2: it is not a JSON object"),
        ('{"hone_records":2}', "line 1: it is not of format 1"),
        ('{"i": ["TVM"]}', "line 1: it is not how"),
        ("[" * 100_000, "line 1: it is not a JSON object"),
    ],
    ids=["cut", "newer", "foreign", "nested"],
)
def test_another_kind_of_file_is_refused(tuned, text, reason):
    assert reason in refusal(tuned, "records", "import", write("other.jsonl", text))


def test_no_damage_to_a_file_harms_the_server(fresh, lines):
    whole, draw = Path("all.jsonl").read_bytes(), random.Random(1)
    for _ in range(40):
        at = draw.randrange(len(whole))
        Path("bad").write_bytes(whole[:at] + draw.randbytes(draw.randrange(3)) + whole[at + 2 :])
        assert fresh.attempt("records", "import", "bad").returncode in (0, 2)
    assert fresh.attempt("bench", *SMALL).returncode == 0


def test_an_illegal_schedule_is_never_used(fresh, lines):
    record = winner_of(lines, -3)  # SMALL has one winner or two.
    stage = record["steps"].split()[1]
    record["steps"] = f"parallel {stage} nothing\n"
    assert "steps are refused" in refusal(fresh, "records", "import", save("bad.jsonl", lines))
    record["compiler_version"] = "0"
    save("old.jsonl", lines)
    assert "old.jsonl: the best record" in refusal(fresh, "bench", *SMALL, "--records=old.jsonl")
    fresh.text("records", "import", "old.jsonl")
    assert fresh.json("bench", *SMALL)["source"] == "default"


def history(lines, name, *events):
    """An export of one job of SMALL. An event is a trial's time, or "won", or some changes."""
    job = next(line["job"] for line in lines if "job" in line) | {"id": name}
    result = [line for line in lines if line.keys() <= {"hone_records", "device", "workload"}]
    result.append({"job": job})
    for number, event in enumerate(events, 1):
        if event == "won":
            result.append({"winner": {"job": name, "number": number - 1}})
        else:
            own = {"job": name, "number": number, "outcome": "ok", "code_hash": f"{name}{number}"}
            changes = event if isinstance(event, dict) else {"seconds": event}
            result.append({"record": winner_of(lines, 0) | own | changes})
    return result


def test_the_fastest_best_is_the_best_in_any_order_and_however_files_are_joined(
    program, tmp_path, lines
):
    files = [
        history(lines, "x", 100, "won", 50),
        history(lines, "y", 200, "won"),
        history(lines, "z", 80, "won"),
    ]
    for number, order in enumerate(itertools.permutations(files)):
        with serving(program, tmp_path / str(number)) as hone:
            joined = save("joined", [line for file in order for line in file])
            assert best(hone, *SMALL, "--records", joined)["seconds"] == 50
            for file in order:
                hone.text("records", "import", save("one", file))
            assert best(hone, *SMALL)["seconds"] == 50


def test_an_earlier_compilers_winner_replaces_none(fresh, lines):
    older = history(lines, "old", {"seconds": 1, "compiler_version": "0"}, "won")
    fresh.text("records", "import", save("both", history(lines, "new", 2, "won") + older))
    assert best(fresh, *SMALL)["seconds"] == 2


@pytest.mark.parametrize("step", [1, -1])
def test_code_that_either_side_found_wrong_is_never_the_best(fresh, lines, step):
    wrong = {"outcome": "wrong_result", "seconds": None, "code_hash": "same"}
    right = {"seconds": 1, "code_hash": "same"}
    for file in [history(lines, "a", wrong, 5, "won"), history(lines, "b", right, "won")][::step]:
        fresh.text("records", "import", save("one", file))
    assert best(fresh, *SMALL)["seconds"] == 5


def test_a_data_directory_that_is_named_is_not_a_farm(tuned):
    farm = os.environ | {"HONE_SERVER": "127.0.0.1:1"}
    assert tuned.json("records", "list", env=farm)["records"] == records(tuned)


def test_a_target_cannot_use_files_of_records(tuned, lines):
    flags = ["--target=x86-64-v3", "--records=all.jsonl", "--name=k"]
    assert "--target has no records" in refusal(tuned, "export", *SMALL, *flags)


def test_files_of_best_records_build_the_same_library_with_no_device(tuned, fresh):
    assert tuned.json("records", "export", *SMALL, "--best", "-o", "best.jsonl")["records"] == 1
    device = best(tuned, *SMALL)["device"]
    theirs = [json.loads(line) for line in Path("best.jsonl").read_text().splitlines()]
    text = Path("best.jsonl").read_text().replace(theirs[1]["device"]["fingerprint"], "elsewhere")
    flags = ["--device", device, "--records", write("far.jsonl", text), "--require-tuned"]
    exported = fresh.json("export", *SMALL, *flags, "--name=k", "-o", "theirs")
    assert (exported["source"], exported["checked"]) == ("record", True)
    tuned.text("export", *SMALL, "--name=k", "-o", "ours")
    assert Path("theirs/libk.so").read_bytes() == Path("ours/libk.so").read_bytes()
    assert records(fresh) == []
    missed = fresh.attempt("export", *WIDE, *flags, "--name=k")
    assert missed.returncode == 1 and f"devices in far.jsonl are: {device}" in missed.stderr


def test_files_are_consulted_in_order_and_before_the_database(tuned, lines):
    for name, seconds in (("a", 5.0), ("b", 3.0)):
        for line in lines:
            line.get("record", {})["seconds"] = seconds
        save(name, lines)
    tuned.text("records", "export", *WIDE, "-o", "wide")
    assert best(tuned, *SMALL, "--records=wide", "--records=a", "--records=b")["seconds"] == 5
    assert best(tuned, *SMALL, "--records=wide") == best(tuned, *SMALL)


@pytest.mark.parametrize("keep", [0, 2])
def test_pruning_keeps_the_fastest_and_every_best(program, tmp_path, lines, keep):
    draw = random.Random(keep)
    for line in lines:  # So that winners are seldom the fastest, and later trials may beat them.
        line.get("record", {}).update(seconds=draw.uniform(1, 2), winograd=draw.random() < 0.5)
    askers = [SMALL, [*SMALL, "--direct"], WIDE, [*WIDE, "--cache=cold"]]
    with serving(program, tmp_path / "data") as hone:
        hone.text("records", "import", save("drawn.jsonl", lines))
        before = [hone.attempt("records", "best", *asker).stdout for asker in askers]
        fastest, others = ids(hone, *SMALL, "--sort=fastest"), ids(hone, "--job=4")
        dropped = hone.json("records", "prune", "--kernel=matmul", "--keep", keep)["dropped"]
        assert [hone.attempt("records", "best", *asker).stdout for asker in askers] == before
        left = ids(hone, *SMALL, "--sort=fastest")
        assert left[:keep] == fastest[:keep] and len(left) <= keep + 4 and dropped > 0
        assert ids(hone, "--job=4") == others
    with closing(sqlite3.connect(hone.data / "hone.db")) as database:
        assert database.execute("PRAGMA foreign_key_check").fetchall() == []
