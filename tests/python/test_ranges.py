"""Kernels and models whose dimensions are ranges."""

import numpy as np
import pytest

import hone
from harness.references import mismatch
from harness.small_models import encoder
from hone import kernel, sizes

LINEAR = """kernel linear(X: f32[M, K], W: const f32[N, K]) -> (Y: f32[M, N], Top: i64[M]) {
  Y[i, j] = sum[k < K](X[i, k] * W[j, k])
  Top[i] = argmax[j < N](Y[i, j])
}"""
DIMS = {"M": (1, 40), "N": 7, "K": 9}
W = np.arange(63, dtype=np.float32).reshape(7, 9) % 11
X = np.arange(41 * 9, dtype=np.float32).reshape(41, 9) % 5 - 2


@pytest.fixture(scope="module")
def linear():
    return hone.load(LINEAR, dims=DIMS, constants={"W": W})


def test_outputs_follow_the_inputs_shapes_however_few_are_remembered(linear, monkeypatch):
    assert (linear.ranges, linear.inputs[0].shape) == ({"M": (1, 40)}, ("M", 9))
    monkeypatch.setattr(kernel, "_MOST_REMEMBERED", 3)
    for rows in [*range(1, 41), 40, 1]:
        y, top = linear(X[:rows])
        np.testing.assert_array_equal(y, X[:rows] @ W.T, strict=True)
        np.testing.assert_array_equal(top, y.argmax(axis=1), strict=True)
    assert len(linear._makers) <= 3


def test_pytorchs_tensors_give_pytorchs_at_the_same_size(linear):
    torch = pytest.importorskip("torch")
    assert isinstance(linear(X[:6])[0], np.ndarray)
    assert torch.equal(linear(torch.from_numpy(X[:6]))[0], torch.from_numpy(X[:6] @ W.T))


@pytest.mark.parametrize(
    ("x", "out", "reason"),
    [
        (X, None, r"\(X\): M is 41, outside its range 1\.\.40"),
        (X[:0], None, r"\(X\): M is 0, outside its range"),
        (np.broadcast_to(X[0], (2**40, 9)), None, "outside its range"),
        (X[0], None, r"\(X\): ndim is 1, expected shape \[M, 9\]"),
        (X.tolist(), None, "X is a list, not a tensor"),
        (X[:5], (np.empty((6, 7), np.float32), np.empty(5, np.int64)), "M is 6 here and 5 in X"),
    ],
)
def test_a_bad_size_gets_the_librarys_message(linear, x, out, reason):
    with pytest.raises(hone.InputError, match=reason):
        linear(x, out=out)


def test_sizes_are_read_from_expressions_and_outputs_computed_from_them():
    source = """kernel pairs(X: f32[2 * N + 1], Z: f32[N + T]) -> (Y: f32[(N + T) / 2]) {
      Y[i] = X[0] + Z[2 * i]
    }"""
    pairs = hone.load(source, dims={"N": "1..6", "T": (1, 3)})
    x = np.arange(1, 14, dtype=np.float32)
    for n, t in [(1, 1), (4, 1), (6, 3)]:
        expected = 1 + x[: (n + t) // 2 * 2 : 2]
        np.testing.assert_array_equal(pairs(x[: 2 * n + 1], x[: n + t]), expected, strict=True)
    with pytest.raises(hone.InputError, match=r"\(X\): shape is \[4\]"):
        pairs(x[:4], x[:3])


def test_a_size_that_only_an_output_gives_needs_out():
    source = "kernel ramp(X: f32[1]) -> (Y: f32[N]) { Y[i] = X[0] * f32(i) }"
    ramp, x = hone.load(source, dims={"N": (1, 9)}), np.ones(1, np.float32)
    assert ramp(x, out=np.empty(3, np.float32)).tolist() == [0, 1, 2]
    with pytest.raises(hone.InputError, match=r"no input gives the size of N.*out="):
        ramp(x)


def test_division_rounds_down_and_gives_0_for_a_divisor_of_0():
    extents = [(sign, ("-", "N", 10), divisor) for divisor in (2, 0) for sign in "/%"]
    assert [sizes.evaluate(each, {"N": 3}) for each in extents] == [-4, 1, 0, 0]


@pytest.mark.parametrize("bad", [range(1, 41), "1..", "40", (1, 2, 3), (1.5, 4), (1, 2**40), None])
def test_a_range_that_is_not_two_whole_numbers_is_refused(bad):
    with pytest.raises(hone.InputError, match=r"dims: M is .*\(1, 512\)"):
        hone.load(LINEAR, dims=DIMS | {"M": bad}, constants={"W": W})


def test_a_tuned_range_is_found_again_in_either_form():
    summary = hone.tune(LINEAR, dims=DIMS | {"M": (2, 12)}, trials=3)
    assert (summary.ranges["M"].min, summary.ranges["M"].max) == (2, 12)
    dims = DIMS | {"M": "2..12"}
    assert hone.load(LINEAR, dims=dims, constants={"W": W}, require_tuned=True).source == "record"
    with hone.Client() as client:
        assert client.best(LINEAR, dims=dims).id == summary.record
        assert summary.record in [each.id for each in client.records(dims={"M": (2, 12)})]


def test_a_model_takes_any_size_in_its_range():
    net = hone.load(encoder()[0].SerializeToString(), dims={"tokens": (1, 12)})
    for tokens in (12, 1, 7):
        problem = encoder(tokens)[1]
        assert mismatch(net(**problem.inputs), problem.expected) is None
