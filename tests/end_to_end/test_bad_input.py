"""Bad input exits with 2 within a second and names the cause; the server and its records stay."""

import os
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

from harness.command import Hone
from harness.references import pose
from harness.steps import MATMUL, matmul, records, refusal, save_inputs, servers, write

SIZES = "matmul.hone --dim M=4,N=4,K=4"
FILES = "matmul.hone --input A=A.npy --input B=B.npy"


@pytest.fixture(scope="module")
def before(hone):
    hone.text("tune", *matmul(4, 4, 4).workload, "--trials", 2)
    return servers(hone), records(hone)


@pytest.fixture(autouse=True)
def _nothing_is_lost(hone, before):
    yield
    assert (servers(hone), records(hone)) == before


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("", "Usage"),
        ("records", "list"),
        ("tunes matmul.hone", "tunes"),
        ("tune", "FILE"),
        ("tune absent.hone", "absent.hone: No such file"),
        ("tune .", "Is a directory"),
        ("tune /dev/zero", "limit"),
        ("tune resnet.onnx", "resnet.onnx: No such file"),
        (f"tune {SIZES} --bugdet 1s", "--bugdet"),
        (f"tune {SIZES} --budget soon", "--budget soon"),
        (f"tune {SIZES} --budget 0s", "above zero"),
        (f"tune {SIZES} --budget=-1s", "above zero"),
        (f"tune {SIZES} --budget inf", "--budget inf"),
        (f"tune {SIZES} --trials 0", "trial"),
        (f"tune {SIZES} --trials many", "--trials"),
        (f"tune {SIZES} --trials 0x10", "--trials"),
        (f"tune {SIZES} --threads 0", "thread"),
        (f"tune {SIZES} --threads 99999999999", "--threads"),
        (f"tune {SIZES} --kernel other", "other"),
        (f"tune {SIZES} --device cuda:9", "cuda:9"),
        ("tune matmul.hone --dim M=4,N=4", "K"),
        ("tune matmul.hone --dim M=4,N=0,K=4", "N"),
        ("tune matmul.hone --dim M=4,N=-4,K=4", "N"),
        (f"tune {SIZES},Q=4", "Q"),
        (f"tune {SIZES},M=5", "M is already 4"),
        (f"tune {SIZES},Q", "NAME=SIZE"),
        ("tune matmul.hone --dim M=1.5", "whole number"),
        ("tune matmul.hone --dim M=99999999999999999999", "64 bits"),
        ("tune matmul.hone --dim M=1..,N=4,K=4", "a whole number at each end"),
        ("tune matmul.hone --dim M=1..2..3,N=4,K=4", "a whole number at each end"),
        ("tune matmul.hone --dim M=9..2,N=4,K=4", "the range of M is empty"),
        ("tune matmul.hone --dim M=1..4294967297,N=4,K=4", "within 0..1073741824"),
        ("tune matmul.hone --dim M=1..8,N=4,K=4 --dim M=4", "M is already 1..8"),
        ("tune matmul.hone --dim M=3000000,N=3000000,K=1", "memory"),
        ("bench matmul.hone --dim M=3000000,N=3000000,K=1", "memory"),
        ("run matmul.hone --input A=A.npy --dim N=4 --output C=c.npy", "B"),
        (f"run {FILES} --dim M=5 --output C=c.npy", "A"),
        (f"run {FILES} --input A=B.npy --output C=c.npy", "A twice"),
        (f"run {FILES} --input Stray=A.npy --output C=c.npy", "Stray"),
        (f"run {FILES} --output Stray=c.npy", "Stray"),
        (f"run {FILES} --output c.npy", "X=x.npy"),
        (f"run {FILES} --output C=c.npy --output D=./c.npy", "c.npy twice"),
        (f"run {FILES} --output C=absent/c.npy", "cannot write absent/c.npy"),
        (f"run {FILES} --output C=.", "Is a directory"),
        (f"run {FILES} --output C=c.npy --schedule absent", "absent: No such file"),
        ("run matmul.hone --input A=absent.npy", "absent.npy: No such file"),
        (f"export {SIZES}", "--name"),
        (f"export {SIZES} --name ../escape -o out", "C identifier"),
        (f"export {SIZES} --name k -o A.npy/out", "Not a directory"),
        (f"export {SIZES} --name k --target pdp-11", "x86-64-v3"),
        (f"export {SIZES} --name k --target x86-64-v3 --device cpu", "--device"),
        (f"show {SIZES} --as poem", "loops"),
        ("records list --limit 0", "limit"),
        ("records show 987654", "987654"),
        ("""records show "1' OR '1'='1" """, "OR"),
    ],
)
def test_a_bad_command_is_refused_and_writes_nothing(hone, command, cause):
    shutil.copy(MATMUL, "matmul.hone")
    save_inputs(pose(matmul(4, 4, 4)).inputs)
    assert cause in refusal(hone, *shlex.split(command))
    assert sorted(os.listdir()) == ["A.npy", "B.npy", "matmul.hone"]


def kernel(body):
    header = "kernel bad(X: f32[N], I: i32[N]) -> (Y: f32[N]) {"
    return write("bad.hone", f"{header}\n  Y[i] = {body}\n}}\n")


@pytest.mark.parametrize(
    ("body", "causes"),
    [
        ("X[i] + * 2", ["bad.hone:2:17", "  Y[i] = X[i] + * 2\n", "^"]),
        ("X[i] + I[i]", ["bad.hone:2:", "f32", "i32"]),
        ("Missing[i]", ["bad.hone:2:10", "Missing"]),
        ("X[i + 1]", ["bad.hone:2:", "X[i + 1]"]),
        ("(" * 100_000 + "X[i]" + ")" * 100_000, ["bad.hone:2:", "deep"]),
        ("-" * 100_000 + "X[i]", ["bad.hone:2:", "deep"]),
    ],
    ids=["syntax", "types", "unknown", "bounds", "parentheses", "negations"],
)
def test_a_bad_kernel_is_refused_with_its_place(hone, body, causes):
    message = refusal(hone, "tune", kernel(body), "--dim", "N=8")
    assert [cause for cause in causes if cause not in message] == [], message
    assert len(message) < 2000


def test_a_file_that_is_not_text_is_refused(hone):
    save_inputs({"X": np.arange(1000.0)})
    assert "X.npy:1:" in refusal(hone, "tune", "X.npy")


def test_a_file_name_that_is_not_utf8_still_gets_its_error(hone):
    assert "caf" in refusal(hone, "tune", write(os.fsdecode(b"caf\xe9.hone"), "kernel ("))


@pytest.mark.parametrize(
    ("steps", "cause"),
    [("parallel C k", "`k`"), ("split C q 4", "`q`"), ("\ntwirl C i", "bad.schedule:2")],
)
def test_an_illegal_step_is_refused_by_name(hone, steps, cause):
    schedule = write("bad.schedule", steps)
    assert cause in refusal(hone, "bench", *matmul(4, 4, 4).workload, "--schedule", schedule)


@pytest.mark.parametrize(
    ("array", "causes"),
    [
        (np.ones((4, 4)), ["A", "f32", "f64"]),
        (np.ones(16, np.float32), ["A", "16"]),
        (np.ones((4, 5), np.float32), ["K", "5"]),
        (np.ones((0, 4), np.float32), ["M", "zero"]),
        (np.ones((2000, 3000)), ["A", "f64"]),
    ],
    ids=["type", "rank", "extent", "empty", "large"],
)
def test_an_array_that_does_not_fit_leaves_the_output_as_it_was(hone, array, causes):
    inputs = save_inputs({"A": array, "B": np.ones((4, 4), np.float32)})
    message = refusal(hone, "run", MATMUL, *inputs, "--output", "C=" + write("c.npy", "earlier"))
    assert [cause for cause in causes if cause not in message] == [], message
    assert Path("c.npy").read_text() == "earlier"


def test_a_data_directory_that_is_a_file_is_refused(program):
    assert "data directory" in refusal(Hone(program, Path(write("file", ""))), "devices")
