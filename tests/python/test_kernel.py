"""Loaded kernels."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import hone

LINEAR = """kernel linear(X: f32[M, K], W: const f32[N, K]) -> (Y: f32[M, N], Top: i64[M]) {
  Y[i, j] = sum[k < K](X[i, k] * W[j, k])
  Top[i] = argmax[j < N](Y[i, j])
}"""
DIMS = {"M": 5, "N": 7, "K": 9}
W = np.arange(63, dtype=np.float32).reshape(7, 9) % 11
X = np.arange(45, dtype=np.float32).reshape(5, 9) % 5 - 2


@pytest.fixture(scope="module")
def linear():
    return hone.load(LINEAR, dims=DIMS, constants={"W": W})


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch")


def test_new_outputs_have_their_own_types(linear):
    y, top = linear(X)
    np.testing.assert_array_equal(y, X @ W.T, strict=True)
    np.testing.assert_array_equal(top, (X @ W.T).argmax(axis=1), strict=True)


def test_given_outputs_are_written_in_place(linear):
    whole = np.zeros((3, 5, 7), np.float32)
    out = (whole[1], np.zeros(5, np.int64))
    read_only = np.frombuffer(X.tobytes(), np.float32).reshape(X.shape)
    assert linear(read_only, out=out)[0] is out[0]
    np.testing.assert_array_equal(whole, [0 * X @ W.T, X @ W.T, 0 * X @ W.T])


@pytest.mark.parametrize(
    ("inputs", "out", "reason"),
    [
        ((X, X), None, r"takes the inputs \(X\), and got 2"),
        ((X[:4],), None, r"\(X\): shape is \[4, 9\], expected \[5, 9\]"),
        ((X.astype(np.float64),), None, r"\(X\): type is f64, expected f32"),
        ((np.asfortranarray(X),), None, r"\(X\): strides .* are not compact"),
        ((X.astype(">f4"),), None, "X cannot be shared: .*byte order"),
        ((X.tolist(),), None, "X is a list, not a tensor"),
        ((None,), None, "X is a NoneType, not a tensor"),
        ((X,), X, "has 2 outputs, and out= 1"),
        ((X,), (X @ W.T, np.frombuffer(bytes(40), np.int64)), "Top is read-only"),
    ],
)
def test_a_bad_tensor_is_named_and_harms_no_later_call(linear, inputs, out, reason):
    with pytest.raises(hone.InputError, match=reason):
        linear(*inputs, out=out)
    np.testing.assert_array_equal(linear(X)[0], X @ W.T)


def test_constants_are_required_by_name_and_copied():
    with pytest.raises(hone.InputError, match=r"takes the constants \['W'\], not \['V'\]"):
        hone.load(LINEAR, dims=DIMS, constants={"V": W})
    weights = W.copy()
    kernel = hone.load(LINEAR, dims=DIMS, constants={"W": weights})
    weights[:] = 0
    np.testing.assert_array_equal(kernel(X)[0], X @ W.T)


def test_each_library_is_its_own_however_many_come_and_go():
    for number in range(4):
        assert hone.load(f"kernel k() -> (Y: i32[]) {{ Y[] = {number} }}")() == number


def test_an_index_out_of_range_fails_the_call():
    lookup = hone.load("kernel k(T: f32[4], I: i64[2]) -> (Y: f32[2]) { Y[i] = T[I[i]] }")
    with pytest.raises(hone.InputError, match=r"T\[I\[i\]\]"):
        lookup(np.ones(4, np.float32), np.array([1, 4]))


SLOW = """kernel k(X: f32[64, 4096]) -> (Y: f32[64]) {
  let E[i < 64, j < 4096] = sum[k < 64](sin(X[i, j] + f32(k)))
  Y[i] = max[j < 4096](E[i, j])
}"""


def test_threads_may_call_at_once():
    kernel = hone.load(SLOW, threads=1)
    inputs = np.random.default_rng(0).random((8, 64, 4096), np.float32)
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(list(pool.map(kernel, inputs)), list(map(kernel, inputs)))


def test_other_threads_run_during_a_call():
    kernel = hone.load(SLOW, threads=1)
    x, y = np.zeros((64, 4096), np.float32), np.zeros(64, np.float32)
    go, ran = threading.Event(), []
    other = threading.Thread(target=lambda: ran.append(go.wait()))
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # So only a thread that lets go of the lock loses it.
    try:
        other.start()
        go.set()
        assert any(kernel(x, out=y) is y and ran for _ in range(100))
    finally:
        sys.setswitchinterval(usual)
        other.join()


def test_an_opencl_library_is_refused_with_the_reason():
    with pytest.raises(hone.InputError, match="needs a command queue"):
        hone.load("kernel k() -> (Y: i32[]) { Y[] = 1 }", device="opencl:0")


def test_pytorch_tensors_give_pytorch_tensors(torch):
    weights = torch.nn.Parameter(torch.from_numpy(W))
    y, top = hone.load(LINEAR, dims=DIMS, constants={"W": weights})(torch.from_numpy(X))
    assert torch.equal(y, torch.from_numpy(X @ W.T))
    assert torch.equal(top, y.argmax(dim=1))


def test_bfloat16_needs_pytorch(torch):
    source = "kernel k(X: f32[3]) -> (Y: bf16[3]) { Y[i] = bf16(X[i]) }"
    x = torch.tensor([1.0, 3.3, -1e20])
    assert torch.equal(hone.load(source)(x), x.bfloat16())
    with pytest.raises(hone.InputError, match="NumPy has no bf16 for Y"):
        hone.load(source)(x.numpy())
