"""The faults of other compilers that show only in the whole product."""

import os

import numpy as np

from harness.references import mismatch
from harness.steps import assert_all_right, refusal, run, save_inputs, write

LOOKUP = """kernel lookup(Table: f32[V, D], Rows: i64[T]) -> (Y: f32[T, D]) {
  Y[t, d] = Table[Rows[t], d]
}"""


def test_a_tensor_of_more_than_2_to_the_31_elements_travels_both_ways(hone):
    rows, columns = 2**15 + 1, 2**16 + 1
    source = """
    kernel fill(Seed: u8[]) -> (Y: u8[M, N]) { Y[i, j] = u8(3 * i + j) + Seed[] }
    kernel last_row(Y: u8[M, N]) -> (Last: u8[N]) { Last[j] = Y[M - 1, j] }"""
    flags = ["--kernel=fill", f"--dim=M={rows},N={columns}", *save_inputs({"Seed": np.uint8(7)})]
    hone.text("run", write("huge.hone", source), *flags, "--output=Y=huge.npy")
    huge = np.load("huge.npy", mmap_mode="r")
    assert huge.shape == (rows, columns)
    for row in (0, rows // 2, rows - 2, rows - 1):
        assert np.array_equal(huge[row], (3 * row + np.arange(columns) + 7) % 256)
    last = run(hone, {}, "Last", "huge.hone", "--kernel=last_row", "--input=Y=huge.npy")
    assert np.array_equal(last, huge[-1])


def test_a_lookup_tunes_and_its_bad_call_names_the_read(hone):
    source = write("lookup.hone", LOOKUP)
    assert_all_right(hone.json("tune", source, "--dim", "V=50,D=33,T=20", "--trials", 6))

    table = np.random.default_rng(3).random((50, 33), np.float32)
    rows = np.arange(49, 29, -1)
    assert np.array_equal(run(hone, {"Table": table, "Rows": rows}, "Y", source), table[rows])

    for bad in (50, -1, 2**32):
        rows[11] = bad
        inputs = save_inputs({"Table": table, "Rows": rows})
        assert "Table[Rows[t], d]" in refusal(hone, "run", source, *inputs, "--output=Y=y.npy")
        assert not os.path.exists("y.npy")


def test_supplied_inputs_are_the_ones_that_tuning_and_timing_use(hone):
    flags = [write("lookup.hone", LOOKUP), "--dim", "V=9,D=40"]
    valid = save_inputs({"Rows": np.array([8, 0, 3])})
    summary = hone.json("tune", *flags, *valid, "--trials", 2)
    assert summary["dims"] == {"V": 9, "D": 40, "T": 3}
    assert hone.json("bench", *flags, *valid)["source"] == "record"
    assert hone.json("export", *flags, "--dim", "T=3", "--name", "k")["source"] == "record"

    invalid = save_inputs({"Rows": np.array([8, 9, 3])})
    for command in ("tune", "bench"):
        assert "Table[Rows[t], d]" in refusal(hone, command, *flags, *invalid)


def test_requantising_rounds_as_the_reference_does(hone):
    source = write(
        "requantise.hone",
        """kernel requantise(Acc: i32[N]) -> (Y: i8[N]) {
          Y[i] = i8(round(f32(Acc[i]) * 0.001 + 3))
        }""",
    )
    sums = np.arange(-140_000, 140_000, 25, dtype=np.int32)
    assert_all_right(hone.json("tune", source, "--dim", f"N={sums.size}", "--trials", 6))
    scaled = sums.astype(np.float32) * np.float32(0.001) + np.float32(3)
    assert np.array_equal(run(hone, {"Acc": sums}, "Y", source), np.rint(scaled).clip(-128, 127))


def test_a_cosine_at_late_positions_matches_the_reference(hone):
    source = write(
        "rotary.hone",
        """kernel rotary(Position: i32[T], Rate: f32[D]) -> (Y: f32[T, D]) {
          Y[t, d] = cos(f32(Position[t]) * Rate[d])
        }""",
    )
    inputs = {
        "Position": np.arange(32_700, 32_800, dtype=np.int32),
        "Rate": np.geomspace(1, 1e-4, 64).astype(np.float32),
    }
    assert_all_right(hone.json("tune", source, *save_inputs(inputs), "--trials", 6))
    assert_all_right(hone.json("tune", source, "--dim", "T=100,D=64", "--trials", 6))
    angles = np.outer(inputs["Position"].astype(np.float32), inputs["Rate"])
    assert mismatch(run(hone, inputs, "Y", source), np.cos(angles.astype(np.float64))) is None
