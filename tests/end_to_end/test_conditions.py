"""--direct and --cache, and the records that each finds."""

import numpy as np
import pytest

from harness.steps import assert_all_right, matmul, records, refusal, write

PRODUCT = matmul(24, 40, 32).workload
CONVOLUTION = """
kernel blur(X: f32[C, H, H], W: const f32[C, C, 3, 3]) -> (Y: f32[C, H, H]) {
  Y[o, y, x] = sum[c < C, r < 3, s < 3](pad(X[c, y + r - 1, x + s - 1], 0) * W[o, c, r, s])
}"""


@pytest.fixture
def convolution():
    return [write("blur.hone", CONVOLUTION), "--dim", "C=64,H=16"]


@pytest.mark.parametrize("flag", ["--direct", "--cache=cold"])
def test_a_job_with_the_flag_keeps_a_best_of_its_own(fresh, flag):
    def best(*flags):
        return fresh.json("records", "best", *PRODUCT, *flags)["id"]

    usual = fresh.json("tune", *PRODUCT, "--trials", 3)["record"]
    assert best(flag) == usual
    own = fresh.json("tune", *PRODUCT, "--trials", 3, flag)["record"]
    assert own != usual
    assert (best(), best(flag)) == (usual, own)
    fresh.json("tune", *PRODUCT, "--trials", 3)
    assert best(flag) == own


def test_the_cache_state_is_reported_and_narrows_a_list(fresh):
    text = fresh.text("tune", *PRODUCT, "--trials", 2, "--cache", "cold", "--direct")
    assert "cold cache" in text
    assert "--cache cold --direct" in text.splitlines()[-1]
    assert fresh.json("tune", *PRODUCT, "--trials", 2)["cache"] == "warm"
    assert fresh.json("bench", *PRODUCT, "--cache", "cold")["cache"] == "cold"
    cold, warm = (records(fresh, "--cache", cache) for cache in ("cold", "warm"))
    assert {(record["cache"], record["direct"]) for record in cold} == {("cold", True)}
    assert {(record["cache"], record["direct"]) for record in warm} == {("warm", False)}
    assert records(fresh) == warm + cold


def test_an_unknown_cache_state_is_refused(hone):
    assert "--cache" in refusal(hone, "bench", *PRODUCT, "--cache", "tepid")


def test_direct_leaves_out_winograd_wherever_a_schedule_comes_from(fresh, convolution):
    def shown(*flags):
        return fresh.text("show", *convolution, "--as", "schedule", *flags)

    assert "winograd" in shown()
    assert "winograd" not in shown("--direct")
    steps = write("winograd.steps", shown())
    message = refusal(fresh, "bench", *convolution, "--schedule", steps, "--direct")
    assert "`winograd`" in message
    assert "--direct" in message

    fresh.json("tune", *convolution, "--trials", 1)
    assert fresh.json("bench", *convolution)["source"] == "record"
    assert fresh.json("bench", *convolution, "--direct")["source"] == "default"
    assert records(fresh, "--direct") == []

    summary = fresh.json("tune", *convolution, "--trials", 6, "--direct")
    assert_all_right(summary)
    own = [record for record in records(fresh) if record["job"] == summary["job"]]
    assert own == records(fresh, "--direct")
    assert not any("winograd" in record["schedule"] for record in own)
    assert "winograd" in shown()


def test_a_supplied_input_that_is_not_finite_implies_direct(fresh, convolution):
    data = np.ones((64, 16, 16), np.float32)
    data[3, 5, 7] = np.inf
    np.save("x.npy", data)
    assert fresh.json("bench", *convolution, "--input", "X=x.npy")["seconds"] > 0
    assert_all_right(fresh.json("tune", *convolution, "--input", "X=x.npy", "--trials", 3))
    assert all(record["direct"] for record in records(fresh))
