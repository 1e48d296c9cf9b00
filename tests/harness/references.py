"""Seeded inputs and float64 results of well-known kernels, from NumPy alone."""

import itertools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import DTypeLike, NDArray

from harness.cases import Case

Array = NDArray[Any]
Dims = Mapping[str, int]

TOLERANCES = {"float64": 1e-12, "float32": 1e-4, "float16": 4e-3}
YCBCR_MIX = ((66, 129, 25), (-38, -74, 112), (112, -94, -18))  # In 256ths.
YCBCR_OFFSET = (16, 128, 128)


def _scale(expected: Array) -> Array:
    scale: Array = np.abs(expected) + np.sqrt(np.mean(expected**2))
    return scale


def greatest_error(actual: Array, expected: Array) -> float:
    """As a share of |expected| + rms(expected), which is what the promised bound limits."""
    wide = expected.astype(np.float64)
    return float(np.max(np.abs(actual - wide) / _scale(wide)))


def mismatch(actual: Array, expected: Array) -> str | None:
    """How `actual` breaks the promised bound for its type, or None. Integers must be equal."""
    if actual.shape != expected.shape:
        return f"the shape is {actual.shape}, not {expected.shape}"
    wide = expected.astype(np.float64)
    bound = TOLERANCES.get(actual.dtype.name, 0) * _scale(wide)
    wrong = ~(np.abs(actual - wide) <= bound)
    if not wrong.any():
        return None
    first = np.unravel_index(wrong.argmax(), wrong.shape)
    return (
        f"{wrong.sum()} of {wrong.size} elements are wrong; "
        f"{[int(index) for index in first]} is {actual[first]}, not {expected[first]}"
    )


@dataclass
class Problem:
    """One kernel's inputs, in its signature's order, and the one output that they must give."""

    inputs: dict[str, Array] = field(default_factory=dict)
    constants: set[str] = field(default_factory=set)
    output_name: str = "Y"
    output_type: DTypeLike = np.float32
    real: DTypeLike = np.float32  # The type of an input that names none.
    expected: Array = field(default_factory=lambda: np.empty(0))

    def input(
        self,
        name: str,
        *shape: int,
        const: bool = False,
        dtype: DTypeLike | None = None,
        centre: float | Array = 0,
    ) -> Array:
        """Draws the next input, and returns it as float64. Floats lie within 1 of `centre`."""
        random = np.random.default_rng(len(self.inputs))
        dtype = self.real if dtype is None else dtype
        if np.issubdtype(dtype, np.integer):
            values: Array = random.integers(0, 256, shape).astype(dtype)
        else:
            values = (centre + random.uniform(-1, 1, shape)).astype(dtype)
        self.inputs[name] = values
        if const:
            self.constants.add(name)
        return values.astype(np.float64)


def _convolve(
    image: Array, weights: Array, stride: int = 1, padding: int = 0, dilation: int = 1
) -> Array:
    """[N, C, space...] with [O, C / groups, window...], in any number of dimensions."""
    space = tuple(range(2, image.ndim))
    padded = np.pad(image, [(0, 0)] * 2 + [(padding, padding)] * len(space))
    reach = [dilation * (size - 1) + 1 for size in weights.shape[2:]]
    steps = [1, 1] + [stride] * len(space) + [dilation] * len(space)
    windows = sliding_window_view(padded, reach, space)[tuple(slice(0, None, s) for s in steps)]
    groups = image.shape[1] // weights.shape[1]
    summed = ([1, *range(image.ndim, windows.ndim)], [1, *space])
    parts = zip(np.split(windows, groups, axis=1), np.split(weights, groups), strict=True)
    return np.moveaxis(np.concatenate([np.tensordot(x, w, summed) for x, w in parts], -1), -1, 1)


def _normalised_exp(x: Array) -> Any:
    powers = np.exp(x - x.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


def _normal_distribution(x: Array) -> Any:
    return (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2


def matmul(p: Problem, d: Dims) -> Any:
    p.output_name = "C"
    return p.input("A", d["M"], d["K"]) @ p.input("B", d["K"], d["N"])


def linear(p: Problem, d: Dims) -> Any:
    x = p.input("X", d["M"], d["K"])
    return x @ p.input("W", d["N"], d["K"], const=True).T + p.input("B", d["N"], const=True)


def linear_gelu(p: Problem, d: Dims) -> Any:
    z = linear(p, d)
    return z * _normal_distribution(z)


def head_scores(p: Problem, d: Dims) -> Any:
    p.output_name = "S"
    q, k = (p.input(name, d["T"], d["H"], d["D"]) for name in "QK")
    return np.einsum("ihd,jhd->hij", q, k)


def attention(p: Problem, d: Dims) -> Any:
    p.output_name = "O"
    q, k, v = (p.input(name, d["H"], d["T"], d["D"]) for name in "QKV")
    return _normalised_exp(q @ k.swapaxes(1, 2) / math.sqrt(d["D"])) @ v


def matmul_int8(p: Problem, d: Dims) -> Any:
    p.output_name, p.output_type = "C", np.int32
    a = p.input("A", d["M"], d["K"], dtype=np.uint8)
    return a @ p.input("B", d["K"], d["N"], const=True, dtype=np.int8)


def gemv_q4(p: Problem, d: Dims) -> Any:
    x = p.input("X", d["K"])
    packed = p.input("W", d["N"], d["K"] // 2, const=True, dtype=np.uint8)
    scale = p.input("Scale", d["N"], d["K"] // 32, const=True)
    high, low = np.divmod(packed, 16)
    blocks = np.stack([low, high], axis=-1).reshape(d["N"], -1, 32) - 8
    return (blocks * scale[..., None]).reshape(d["N"], -1) @ x


def nearest(p: Problem, d: Dims) -> Any:
    points = p.input("P", d["M"], d["D"])
    centres = p.input("Centres", d["N"], d["D"], const=True)
    return np.min([((points - centre) ** 2).sum(axis=1) for centre in centres], axis=0)


def conv2d_relu(p: Problem, d: Dims) -> Any:
    x = p.input("X", d["N"], d["C"], d["H"], d["H"])
    w = p.input("W", d["O"], d["C"] // d["G"], d["R"], d["R"], const=True)
    bias = p.input("B", d["O"], const=True)
    return np.maximum(_convolve(x, w, d["S"], d["P"], d["L"]) + bias[:, None, None], 0)


def conv2d_transpose(p: Problem, d: Dims) -> Any:
    x = p.input("X", d["N"], d["C"], d["H"], d["H"])
    w = p.input("W", d["C"], d["O"], 4, 4, const=True)
    size = 2 * d["H"]
    full = np.zeros((d["N"], d["O"], size + 2, size + 2))
    for r, s in itertools.product(range(4), repeat=2):
        full[..., r : r + size : 2, s : s + size : 2] += np.einsum("ncyx,co->noyx", x, w[..., r, s])
    return full[..., 1:-1, 1:-1]


def conv3d(p: Problem, d: Dims) -> Any:
    x = p.input("X", d["N"], d["C"], d["D"], d["H"], d["H"])
    return _convolve(x, p.input("W", d["O"], d["C"], 3, 3, 3, const=True), padding=1)


def inverted_residual(p: Problem, d: Dims) -> Any:
    x = p.input("X", d["C"], d["H"], d["H"])
    up = p.input("Up", d["E"], d["C"], const=True)
    filters = p.input("Filter", d["E"], 3, 3, const=True)
    down = p.input("Down", d["C"], d["E"], const=True)
    wide = np.tensordot(up, x, 1).clip(0, 6)
    mixed = _convolve(wide[None], filters[:, None], padding=1)[0].clip(0, 6)
    return x + np.tensordot(down, mixed, 1)


def max_pool(p: Problem, d: Dims) -> Any:
    x = p.input("X", d["N"], d["C"], d["H"], d["H"])
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)], constant_values=-np.inf)
    return sliding_window_view(padded, (3, 3), (2, 3))[:, :, ::2, ::2].max(axis=(4, 5))


def softmax(p: Problem, d: Dims) -> Any:
    return _normalised_exp(p.input("X", d["M"], d["N"]))


def add_layer_norm(p: Problem, d: Dims) -> Any:
    z = p.input("X", d["M"], d["N"]) + p.input("Skip", d["M"], d["N"])
    unit = (z - z.mean(axis=1, keepdims=True)) / np.sqrt(z.var(axis=1, keepdims=True) + 1e-5)
    return unit * p.input("Gain", d["N"], const=True) + p.input("Shift", d["N"], const=True)


def norm(p: Problem, d: Dims) -> Any:
    return np.linalg.norm(p.input("X", d["M"], d["N"]))


def transpose(p: Problem, d: Dims) -> Any:
    return p.input("X", d["M"], d["N"]).T


def unsharp(p: Problem, d: Dims) -> Any:
    x = p.input("X", d["H"], d["W"])
    return 2 * x[1:-1, 1:-1] - sliding_window_view(x, (3, 3)).mean(axis=(2, 3))


def fir_filter(p: Problem, d: Dims) -> Any:
    x, taps = p.input("X", d["C"], d["T"]), p.input("Taps", d["R"], const=True)
    return [np.correlate(channel, taps) for channel in x]


def n_body(p: Problem, d: Dims) -> Any:
    position, mass = p.input("Position", d["N"], 3), p.input("Mass", d["N"], centre=1)
    gaps = position[None] - position[:, None]
    return np.einsum("ij,ijc->ic", mass * ((gaps**2).sum(axis=2) + 0.01) ** -1.5, gaps)


def min_plus(p: Problem, d: Dims) -> Any:
    a, b = (p.input(name, d["N"], d["N"], centre=1) for name in "AB")
    return [(row[:, None] + b).min(axis=0) for row in a]


def black_scholes(p: Problem, d: Dims) -> Any:
    spot, strike, years = (p.input(name, d["N"], centre=2) for name in ("Spot", "Strike", "Years"))
    rate, volatility = 0.02, 0.3
    width = volatility * np.sqrt(years)
    upper = (np.log(spot / strike) + (rate + volatility**2 / 2) * years) / width
    paid = strike * np.exp(-rate * years) * _normal_distribution(upper - width)
    return spot * _normal_distribution(upper) - paid


def rgb_to_ycbcr(p: Problem, d: Dims) -> Any:
    p.output_type = np.uint8
    x = p.input("X", d["H"], d["W"], 3, dtype=np.uint8)
    return (x @ np.array(YCBCR_MIX).T + 128) // 256 + YCBCR_OFFSET


def warp(p: Problem, d: Dims) -> Any:
    # A bright image: the peers take coordinates from -1 to 1, which costs them a few bits.
    x = p.input("X", d["C"], d["H"], d["W"], centre=2)
    # A turn of about 6 degrees about the first pixel, and noise.
    pixels = np.stack(np.meshgrid(range(d["W"]), range(d["H"])), axis=-1)
    places = p.input("Map", d["H"], d["W"], 2, centre=pixels @ [[0.995, -0.1], [0.1, 0.995]])
    result = np.zeros_like(x)
    for step in itertools.product(range(2), repeat=2):
        corner = np.floor(places).astype(int) + step
        inside = ((corner >= 0) & (corner < (d["W"], d["H"]))).all(axis=-1)
        weight = inside * (1 - np.abs(places - corner)).prod(axis=-1)
        result += weight * x[:, corner[..., 1] * inside, corner[..., 0] * inside]
    return result


def heat(p: Problem, d: Dims) -> Any:
    x = p.input("X", d["N"], d["N"], d["N"])
    around = sum(np.roll(x, step, axis) for step in (-1, 1) for axis in range(3))
    return (x + 0.1 * (around - 6 * x))[1:-1, 1:-1, 1:-1]


def gated_mlp(p: Problem, d: Dims) -> Any:
    x, gain = p.input("X", d["M"], d["K"]), p.input("Gain", d["K"], const=True)
    unit = x / np.sqrt((x**2).mean(axis=1, keepdims=True) + 1e-6) * gain
    gate, up = (unit @ p.input(name, d["N"], d["K"], const=True).T for name in ("Gate", "Up"))
    return gate / (1 + np.exp(-gate)) * up


def causal_attention(p: Problem, d: Dims) -> Any:
    q = p.input("Q", d["H"], d["T"], d["D"])
    k, v = (p.input(name, d["G"], d["T"], d["D"]).repeat(d["H"] // d["G"], 0) for name in "KV")
    logits = q @ k.swapaxes(1, 2) / math.sqrt(d["D"])
    return _normalised_exp(np.where(np.tri(d["T"], dtype=bool), logits, -np.inf)) @ v


def half_linear(p: Problem, d: Dims) -> Any:
    p.output_type = np.float16
    x = p.input("X", d["M"], d["K"], dtype=np.float16)
    return x @ p.input("W", d["N"], d["K"], const=True, dtype=np.float16).T


REFERENCES: dict[str, Callable[[Problem, Dims], Any]] = {
    reference.__name__: reference
    for reference in (
        *(matmul, linear, linear_gelu, head_scores, attention, matmul_int8, gemv_q4, nearest),
        *(conv2d_relu, conv2d_transpose, conv3d, inverted_residual, max_pool),
        *(softmax, add_layer_norm, norm, transpose, unsharp),
        *(fir_filter, n_body, min_plus, black_scholes, rgb_to_ycbcr, warp, heat),
        *(gated_mlp, causal_attention, half_linear),
    )
}


def pose(case: Case) -> Problem:
    """The case's kernel must be one of REFERENCES, by name and by meaning."""
    problem = Problem(output_type=case.real, real=case.real)
    problem.expected = np.asarray(REFERENCES[case.kernel](problem, case.dims))
    return problem
