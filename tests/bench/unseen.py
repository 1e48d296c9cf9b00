"""Draws new sizes for the suite's kernels: realistic ones, and awkward ones."""

import itertools
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from harness.cases import Case

# A draw is kept if a rough model of two cores gives it a time in this range.
SECONDS = (30e-6, 8e-3)
OPERATIONS_A_SECOND = 150e9
BYTES_A_SECOND = 30e9

TOKENS = (7, 17, 32, 49, 64, 77, 100, 127, 197, 256, 331, 384, 577, 1000)
FEATURES = (96, 131, 192, 257, 320, 384, 500, 640, 769, 896, 1152, 1280, 1536, 2304, 3001, 4096)
CHANNELS = (16, 19, 24, 32, 40, 48, 61, 64, 80, 96, 128, 160, 192, 256, 320)
SIDES = (8, 10, 13, 17, 19, 20, 26, 32, 35, 38, 40, 52, 64, 75, 97, 128)
BATCHES = (1, 1, 1, 2, 3, 4, 8)
HEADS = (2, 3, 6, 8, 12, 16, 20)
HEAD_SIZES = (32, 40, 48, 64, 80, 96, 128)

Choose = Callable[[Sequence[int]], int]
Draw = tuple[dict[str, int], int, int]  # The dimensions, the operations and the bytes.


def _product(m: int, n: int, k: int) -> Draw:
    return {"M": m, "N": n, "K": k}, 2 * m * n * k, 4 * (m * k + k * n + m * n)


def _dense(pick: Choose, like: Case) -> Draw:
    skinny = like.dims["M"] < 16
    return _product(pick((1, 2, 3, 5, 8) if skinny else TOKENS), pick(FEATURES), pick(FEATURES))


def _heads(pick: Choose, like: Case) -> Draw:
    h, t, d = pick(HEADS), pick(TOKENS), pick(HEAD_SIZES)
    return {"H": h, "T": t, "D": d}, 3 * h * t * t * d, 4 * h * t * t


def _quantised(pick: Choose, like: Case) -> Draw:
    # The vendors' four-bit kernels take only whole blocks of rows and of columns.
    n, k = (pick((896, 1376, 1536, 2560, 3072, 4096, 4864, 8960)) for _ in range(2))
    return {"N": n, "K": k}, 4 * n * k, n * k // 2


def _points(pick: Choose, like: Case) -> Draw:
    m, n, d = pick((1000, 4099, 10000, 30000)), pick(TOKENS), pick((3, 8, 13, 32, 50, 128))
    return {"M": m, "N": n, "D": d}, 3 * m * n * d, 4 * m * d


def _convolution(pick: Choose, like: Case) -> Draw:
    """Keeps the kind: first layer, pointwise, depthwise, grouped, dilated or plain."""
    n, c, h, o = pick(BATCHES), pick(CHANNELS), pick(SIDES), pick(CHANNELS)
    r, s, groups = pick((3, 3, 3, 5)), pick((1, 1, 1, 2)), 1
    dilation = 1 if like.dims["L"] == 1 else pick((2, 3, 4, 6))
    if like.dims["C"] <= 4:
        c, h, r, s = pick((1, 3, 3, 4)), pick((96, 160, 227, 299, 320)), pick((3, 5, 7, 11)), 2
    elif like.dims["R"] == 1:
        r = 1
    elif like.dims["G"] == like.dims["C"]:
        o, groups, r = c, c, pick((3, 5, 7))
    elif like.dims["G"] > 1:
        groups = pick((2, 3, 8, 32))
        c, o = (groups * pick((4, 6, 8, 16, 24)) for _ in range(2))
    padding = pick((1, 1, 1, 0)) * dilation * (r // 2)
    side = max((h + 2 * padding - dilation * (r - 1) - 1) // s + 1, 0)
    dims = {"N": n, "C": c, "H": h, "O": o, "R": r, "S": s, "P": padding, "L": dilation}
    outputs = n * o * side**2
    traffic = 4 * (n * c * h * h + outputs) if outputs else 0
    return dims | {"G": groups}, 2 * outputs * c // groups * r * r, traffic


def _upsampling(pick: Choose, like: Case) -> Draw:
    n, c, h, o = pick(BATCHES), pick(CHANNELS), pick(SIDES), pick(CHANNELS)
    return {"N": n, "C": c, "H": h, "O": o}, 32 * n * c * o * h * h, 16 * n * o * h * h


def _volume(pick: Choose, like: Case) -> Draw:
    n, d, h = pick(BATCHES), pick((4, 5, 11, 16)), pick(SIDES)
    c, o = pick(CHANNELS), pick(CHANNELS)
    return {"N": n, "C": c, "D": d, "H": h, "O": o}, 54 * n * c * o * d * h * h, 0


def _block(pick: Choose, like: Case) -> Draw:
    c, h = pick(CHANNELS), pick(SIDES)
    e = c * pick((3, 4, 6))
    return {"C": c, "H": h, "E": e}, h * h * e * (4 * c + 18), 0


def _pooling(pick: Choose, like: Case) -> Draw:
    n, c, h = pick(BATCHES), pick(CHANNELS), pick(SIDES)
    return {"N": n, "C": c, "H": h}, 0, 5 * n * c * h * h


def _rows(pick: Choose, like: Case) -> Draw:
    m, n = pick((*TOKENS, 2048, 4099)), pick(FEATURES)
    return {"M": m, "N": n}, 0, 8 * m * n


def _picture(pick: Choose, like: Case) -> Draw:
    h, w = pick((375, 480, 601, 720, 1200, 1536)), pick((500, 640, 1021, 1280, 1600, 2048))
    return {"H": h, "W": w}, 0, 8 * h * w


DRAWS: dict[str, Callable[[Choose, Case], Draw]] = {
    **dict.fromkeys(("matmul", "linear", "linear_gelu", "matmul_int8"), _dense),
    **dict.fromkeys(("head_scores", "attention"), _heads),
    **dict.fromkeys(("softmax", "add_layer_norm", "norm", "transpose"), _rows),
    "gemv_q4": _quantised,
    "nearest": _points,
    "conv2d_relu": _convolution,
    "conv2d_transpose": _upsampling,
    "conv3d": _volume,
    "inverted_residual": _block,
    "max_pool": _pooling,
    "unsharp": _picture,
}


def _shuffled_again_and_again(suite: Sequence[Case], chance: random.Random) -> Iterator[Case]:
    while True:
        yield from chance.sample(suite, len(suite))


def draw(suite: Sequence[Case], count: int, seed: int) -> list[Case]:
    """Each of the suite's cases is the pattern for one new case before any is used again."""
    chance = random.Random(seed)
    patterns = list(itertools.islice(_shuffled_again_and_again(suite, chance), count))
    cases: list[Case] = []
    for number, like in enumerate(sorted(patterns, key=suite.index), 1):
        taken = [case.dims for case in (*suite, *cases) if case.kernel == like.kernel]
        while True:
            dims, operations, traffic = DRAWS[like.kernel](chance.choice, like)
            seconds = max(operations / OPERATIONS_A_SECOND, traffic / BYTES_A_SECOND)
            if SECONDS[0] <= seconds <= SECONDS[1] and dims not in taken:
                break
        cases.append(replace(like, name=f"unseen-{number}", dims=dims))
    return cases
