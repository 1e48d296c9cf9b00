"""Triton's side of the large cases: plain kernels with one usual configuration each."""

from collections.abc import Callable
from typing import Any

import triton
import triton.language as tl

from harness.references import Dims

VERSION: str = triton.__version__

# Each takes the dimensions, then every input in its signature's order, then the output. The
# dimensions must be multiples of the tiles, and a row's length a power of two.
Launch = Callable[..., None]


@triton.jit
def _matmul(
    a: tl.tensor,
    b: tl.tensor,
    c: tl.tensor,
    n: tl.constexpr,
    k: tl.constexpr,
    rows: tl.constexpr,
    columns: tl.constexpr,
    terms: tl.constexpr,
):
    i = tl.program_id(0) * rows + tl.arange(0, rows)[:, None]
    j = tl.program_id(1) * columns + tl.arange(0, columns)[None, :]
    total = tl.zeros((rows, columns), tl.float32)
    for first in range(0, k, terms):
        term = first + tl.arange(0, terms)
        left, right = tl.load(a + i * k + term[None, :]), tl.load(b + term[:, None] * n + j)
        total = tl.dot(left, right, total, input_precision="ieee")
    tl.store(c + i * n + j, total.to(c.dtype.element_ty))


def matmul(d: Dims, a: Any, b: Any, c: Any) -> None:
    rows, columns, terms = (128, 256, 64) if a.element_size() == 2 else (128, 128, 16)
    grid = (d["M"] // rows, d["N"] // columns)
    _matmul[grid](a, b, c, d["N"], d["K"], rows, columns, terms, num_warps=8, num_stages=3)


@triton.jit
def _softmax(x: tl.tensor, y: tl.tensor, n: tl.constexpr):
    row = tl.program_id(0) * n + tl.arange(0, n)
    values = tl.load(x + row)
    powers = tl.exp(values - tl.max(values))
    tl.store(y + row, powers / tl.sum(powers))


def softmax(d: Dims, x: Any, y: Any) -> None:
    _softmax[(d["M"],)](x, y, d["N"], num_warps=8)


@triton.jit
def _add_layer_norm(
    x: tl.tensor, skip: tl.tensor, gain: tl.tensor, shift: tl.tensor, y: tl.tensor, n: tl.constexpr
):
    unit = tl.arange(0, n)
    row = tl.program_id(0) * n + unit
    joined = tl.load(x + row) + tl.load(skip + row)
    centred = joined - tl.sum(joined) / n
    scale = tl.rsqrt(tl.sum(centred * centred) / n + 1e-5)
    tl.store(y + row, centred * scale * tl.load(gain + unit) + tl.load(shift + unit))


def add_layer_norm(d: Dims, *tensors: Any) -> None:
    _add_layer_norm[(d["M"],)](*tensors, d["N"], num_warps=8)


@triton.jit
def _transpose(x: tl.tensor, y: tl.tensor, m: tl.constexpr, n: tl.constexpr, tile: tl.constexpr):
    i = tl.program_id(0) * tile + tl.arange(0, tile)[:, None]
    j = tl.program_id(1) * tile + tl.arange(0, tile)[None, :]
    tl.store(y + j * m + i, tl.load(x + i * n + j))


def transpose(d: Dims, x: Any, y: Any) -> None:
    _transpose[(d["M"] // 64, d["N"] // 64)](x, y, d["M"], d["N"], 64, num_warps=8)


LAUNCHES: dict[str, Launch] = {
    "matmul": matmul,
    "softmax": softmax,
    "add_layer_norm": add_layer_norm,
    "transpose": transpose,
}
