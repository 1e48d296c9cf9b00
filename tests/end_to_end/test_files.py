"""Files as people really save them, and files that are not what they claim."""

import io
import os
import stat
import subprocess
from pathlib import Path

import numpy as np
import pytest
from numpy.lib import format as npy

from harness.steps import MATMUL, matmul, refusal, run, save_inputs, write

TYPES = {"f16": "f2", "f32": "f4", "f64": "f8", "bool": "b1"}
TYPES |= {f"{kind}{8 * size}": f"{kind}{size}" for kind in "iu" for size in (1, 2, 4, 8)}
VALUES = np.arange(6, dtype=np.float32).reshape(2, 3)


def copy_kernel(type_name, rank):
    shape = f"{type_name}[{', '.join(f'D{axis}' for axis in range(rank))}]"
    index = ", ".join(f"i{axis}" for axis in range(rank))
    source = f"kernel copy(X: {shape}) -> (Y: {shape}) {{ Y[{index}] = X[{index}] }}"
    return write("copy.hone", source)


def saved(array, **options):
    file = io.BytesIO()
    npy.write_array(file, array, **options)
    return file.getvalue()


def with_header(text, data=b""):
    return b"\x93NUMPY\x01\x00" + len(text).to_bytes(2, "little") + text.encode() + data


def header(descr="'<f4'", order="False", shape="(2, 3)"):
    return f"{{'descr': {descr}, 'fortran_order': {order}, 'shape': {shape}, }}\n"


def copy_file(hone, content, type_name="f32", rank=2):
    Path("x.npy").write_bytes(content)
    hone.text("run", copy_kernel(type_name, rank), "--input=X=x.npy", "--output=Y=y.npy")
    return Path("y.npy").read_bytes()


def assert_holds(content, expected):
    array = np.load(io.BytesIO(content))
    assert (array.dtype, array.shape) == (expected.dtype, expected.shape)
    assert array.tobytes() == expected.tobytes()


@pytest.mark.parametrize(("type_name", "code"), TYPES.items())
def test_every_type_reads_alike_in_either_byte_order_and_layout(hone, type_name, code):
    array = np.random.default_rng(1).integers(-2, 120, (3, 5, 7)).astype(code)
    assert_holds(copy_file(hone, saved(array), type_name, 3), array)
    foreign = np.asfortranarray(array.astype(">" + code))
    assert_holds(copy_file(hone, saved(foreign), type_name, 3), array)


@pytest.mark.parametrize("shape", [(), (1,), (2, 1, 3, 1, 2, 2, 1, 5), (701, 3, 311)])
def test_any_rank_and_size_reads_in_fortran_order(hone, shape):
    array = np.random.default_rng(2).random(shape, np.float32)
    assert_holds(copy_file(hone, saved(array.copy("F")), "f32", len(shape)), array)


@pytest.mark.parametrize(
    "content",
    [
        saved(VALUES, version=(2, 0)),
        saved(VALUES, version=(3, 0)),
        with_header(header(shape="(2L, 3L)"), VALUES.tobytes()),
        with_header('{"shape":(2,3,),"fortran_order":False,"descr":"=f4"}', VALUES.tobytes()),
    ],
    ids=["version 2", "version 3", "Python 2", "another writer"],
)
def test_every_spelling_of_a_header_reads_alike(hone, content):
    assert_holds(copy_file(hone, content), VALUES)


@pytest.mark.parametrize("descr", ["'<V2'", "'|V2'"])
def test_bf16_travels_as_two_raw_bytes(hone, descr):
    upper_halves = VALUES.view(np.uint16)[:, 1::2].copy()
    content = with_header(header(descr), upper_halves.tobytes())
    assert_holds(copy_file(hone, content, "bf16"), upper_halves.view("V2"))


def test_any_byte_but_zero_is_true(hone):
    source = write("count.hone", "kernel count(X: bool[N]) -> (Y: i32[N]) { Y[i] = i32(X[i]) }")
    flags = np.array([0, 1, 2, 255], np.uint8).view(bool)
    assert run(hone, {"X": flags}, "Y", source).tolist() == [0, 1, 1, 1]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not a .npy file"),
        (b"1,2,3\n4,5,6\n", "not a .npy file"),
        (b"PK\x03\x04" + bytes(30), ".npz"),
        (saved(VALUES)[:40], "truncated"),
        (saved(VALUES)[:-1], "truncated: f32[2, 3] takes 24 bytes, and it holds 23"),
        (saved(VALUES) * 2, "longer than its header says"),
        (b"\x93NUMPY\x09\x00" + bytes(120), "version 9"),
        (b"\x93NUMPY\x02\x00\xff\xff\xff\xff", "the limit is"),
        (saved(VALUES.astype(np.complex64)), "'<c8'"),
        (saved(VALUES.astype(object)), "'|O'"),
        (saved(np.zeros(2, [("a", "f4")])), "fields"),
        (with_header("__import__('os')"), "not a dictionary"),
        (with_header("{'descr': '<f4', 'fortran_order': False}"), "no 'shape'"),
        (with_header(header()[:-2] + "'extra': 1}"), "key other than"),
        (with_header(header(order="1")), "'fortran_order'"),
        (with_header(header(shape="(-2, 3)")), "'shape'"),
        (with_header(header(shape="(" * 60_000)), "'shape'"),
        (with_header(header(shape=f"({2**64}, 3)")), "'shape'"),
        (with_header(header(shape=f"({2**32}, {2**32})")), "too large"),
        (with_header(header(order="True", shape=f"({2**25}, {2**25})")), "truncated"),
        (with_header(header(shape=str((1,) * 9)), bytes(4)), "9 axes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_file_is_refused_by_name(fresh, content, cause):
    Path("x.npy").write_bytes(content)
    message = refusal(fresh, "run", copy_kernel("f32", 2), "--input=X=x.npy", "--output=Y=y.npy")
    assert "input X: x.npy: " in message
    assert cause in message


def test_pipes_serve_as_input_and_output(hone):
    def through_pipes(content, *flags):
        words = [hone.program, "--data", hone.data, "run", copy_kernel("f32", 2)]
        words += ["--input=X=/dev/stdin", "--output=Y=/dev/stdout", *flags]
        return subprocess.run(words, input=content, capture_output=True)

    whole = through_pipes(saved(VALUES.copy("F")))
    assert_holds(whole.stdout, VALUES)
    assert whole.stdout.endswith(VALUES.tobytes())
    assert b"Wrote Y" in whole.stderr
    with_json = through_pipes(saved(VALUES), "--json")
    assert (with_json.returncode, with_json.stdout) == (2, b"")
    cut = through_pipes(saved(VALUES)[:-1])
    assert (cut.returncode, cut.stdout) == (2, b"")
    assert b"truncated" in cut.stderr


def test_an_output_replaces_its_own_input_through_a_link_and_keeps_its_mode(hone):
    source = write(
        "twice.hone", "kernel twice(X: f32[M, N]) -> (Y: f32[M, N]) { Y[i, j] = 2 * X[i, j] }"
    )
    inputs = save_inputs({"X": VALUES})
    os.chmod("X.npy", 0o660)
    os.symlink("X.npy", "link.npy")
    hone.text("run", source, *inputs, "--output=Y=link.npy", umask=0o077)
    assert_holds(Path("X.npy").read_bytes(), 2 * VALUES)
    assert stat.S_IMODE(os.stat("X.npy").st_mode) == 0o660
    assert sorted(os.listdir()) == ["X.npy", "link.npy", "twice.hone"]


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: ("# A comment.\n" + text).replace("\n", "\r"),
        lambda text: "\ufeff" + text,
        lambda text: text.replace(" ", "\t"),
        lambda text: "# Größe 行列\n\n" + text.rstrip("\n"),
    ],
    ids=["CRLF", "CR", "byte-order mark", "tabs", "comment and no last line end"],
)
def test_source_and_schedule_read_alike_however_they_were_saved(hone, resave):
    clean, *flags = matmul(12, 20, 8).workload
    schedule = hone.text("show", clean, *flags, "--as=schedule")
    source = write("resaved.hone", resave(MATMUL.read_text()))
    steps = write("resaved.schedule", resave(schedule))
    assert hone.text("show", source, *flags, "--as=loops", "--schedule", steps) == hone.text(
        "show", clean, *flags, "--as=loops"
    )
