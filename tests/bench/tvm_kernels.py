"""The kernels as TVM's operator library writes them: padding and reductions are stages."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tvm import te, topi

from harness.cases import Case
from harness.references import Dims, Problem


@dataclass(frozen=True)
class Function:
    """What TVM tunes as one task. Its parameters are tensors' names, with the output's last."""

    parameters: list[str]
    body: Any


class Graph:
    """A kernel's functions, in the order in which they run."""

    def __init__(self, problem: Problem) -> None:
        self.functions: list[Function] = []
        self._weights = {name for name in problem.constants if problem.inputs[name].ndim > 1}

    def apply(self, operator: Callable[..., Any], *inputs: Any) -> Any:
        """Adds a function, and returns a placeholder for its output."""
        output = operator(*inputs)
        names = [tensor.name for tensor in inputs]
        # This also replaces the library's own list, which frees a product's right operand even
        # when it is not constant.
        free = [place for place, name in enumerate(names) if name in self._weights]
        body = te.create_prim_func([*inputs, output]).with_attr("layout_free_buffers", free)
        result = te.placeholder(output.shape, output.dtype, f"result{len(self.functions)}")
        self.functions.append(Function([*names, result.name], body))
        return result


def _axis(extent: int, name: str = "k") -> Any:
    return te.reduce_axis((0, extent), name)


def _relu6(x: Any) -> Any:
    return topi.clip(x, 0.0, 6.0)


def matmul(g: Graph, d: Dims, a: Any, b: Any) -> None:
    g.apply(topi.nn.matmul, a, b)


def linear(g: Graph, d: Dims, x: Any, w: Any, bias: Any) -> None:
    g.apply(topi.nn.dense, x, w, bias)


def linear_gelu(g: Graph, d: Dims, x: Any, w: Any, bias: Any) -> None:
    def layer(x: Any, w: Any, bias: Any) -> Any:
        z = topi.nn.dense(x, w, bias)
        return te.compute(
            z.shape, lambda i, j: z[i, j] * (0.5 + 0.5 * te.erf(z[i, j] * math.sqrt(0.5))), "gelu"
        )

    g.apply(layer, x, w, bias)


def head_scores(g: Graph, d: Dims, q: Any, k: Any) -> None:
    def scores(q: Any, k: Any) -> Any:
        c = _axis(d["D"])
        shape = (d["H"], d["T"], d["T"])
        return te.compute(shape, lambda h, i, j: te.sum(q[i, h, c] * k[j, h, c], c), "scores")

    g.apply(scores, q, k)


def attention(g: Graph, d: Dims, q: Any, k: Any, v: Any) -> None:
    scores = g.apply(lambda q, k: topi.nn.batch_matmul(q, k) * d["D"] ** -0.5, q, k)
    weights = g.apply(topi.nn.softmax, scores)
    g.apply(lambda w, v: topi.nn.batch_matmul(w, v, transpose_b=False), weights, v)


def matmul_int8(g: Graph, d: Dims, a: Any, b: Any) -> None:
    g.apply(lambda a, b: topi.nn.matmul(a, b, out_dtype="int32"), a, b)


def gemv_q4(g: Graph, d: Dims, x: Any, w: Any, scale: Any) -> None:
    # The tuner does not inline a stage that decodes, and then cannot repack the weights.
    def product(x: Any, w: Any, scale: Any) -> Any:
        k = _axis(d["K"])

        def element(j: Any) -> Any:
            nibble = (w[j, k // 2].astype("int32") >> (k % 2 * 4).astype("int32")) & 15
            return te.sum(x[k] * ((nibble - 8).astype("float32") * scale[j, k // 32]), k)

        return te.compute((d["N"],), element, "product")

    g.apply(product, x, w, scale)


def nearest(g: Graph, d: Dims, points: Any, centres: Any) -> None:
    def search(points: Any, centres: Any) -> Any:
        k = _axis(d["D"])

        def distance(i: Any, j: Any) -> Any:
            return te.sum((points[i, k] - centres[j, k]) * (points[i, k] - centres[j, k]), k)

        return topi.min(te.compute((d["M"], d["N"]), distance, "distance"), axis=1)

    g.apply(search, points, centres)


def conv2d_relu(g: Graph, d: Dims, x: Any, w: Any, bias: Any) -> None:
    def layer(x: Any, w: Any, bias: Any) -> Any:
        if d["G"] == d["C"] == d["O"]:
            z = topi.nn.depthwise_conv2d_nchw(x, w, d["S"], d["P"], d["L"])
        else:
            z = topi.nn.group_conv2d_nchw(x, w, d["S"], d["P"], d["L"], d["G"])
        return te.compute(z.shape, lambda n, o, y, x: te.max(z[n, o, y, x] + bias[o], 0.0), "relu")

    g.apply(layer, x, w, bias)


def conv2d_transpose(g: Graph, d: Dims, x: Any, w: Any) -> None:
    # The library's operator fills the image with zeros and so multiplies four times as often. The
    # four phases are a stage of their own, since the tuner overflows on weights indexed with `%`.
    def layer(image: Any, w: Any) -> Any:
        padded = topi.nn.pad(image, [0, 0, 1, 1])
        c, r, s = _axis(d["C"], "c"), _axis(2, "r"), _axis(2, "s")

        def element(n: Any, o: Any, p: Any, q: Any, y: Any, x: Any) -> Any:
            pixel = padded[n, c, y + 2 - p - r, x + 2 - q - s]
            return te.sum(pixel * w[c, o, 2 * r + p, 2 * s + q], [c, r, s])

        phases = te.compute((d["N"], d["O"], 2, 2, d["H"], d["H"]), element, "phases")
        return te.compute(
            (d["N"], d["O"], 2 * d["H"], 2 * d["H"]),
            lambda n, o, y, x: phases[n, o, 1 - y % 2, 1 - x % 2, y // 2, x // 2],
            "doubled",
        )

    g.apply(layer, x, w)


def conv3d(g: Graph, d: Dims, x: Any, w: Any) -> None:
    g.apply(lambda x, w: topi.nn.conv3d_ncdhw(x, w, 1, 1, 1, 1), x, w)


def inverted_residual(g: Graph, d: Dims, x: Any, up: Any, filters: Any, down: Any) -> None:
    def pointwise(image: Any, w: Any) -> Any:
        c = _axis(w.shape[1])
        shape = (w.shape[0], d["H"], d["H"])
        return te.compute(shape, lambda o, y, x: te.sum(image[c, y, x] * w[o, c], c), "pointwise")

    def depthwise(image: Any, w: Any) -> Any:
        padded = topi.nn.pad(image, [0, 1, 1])
        r, s = _axis(3, "r"), _axis(3, "s")
        return te.compute(
            image.shape,
            lambda c, y, x: te.sum(padded[c, y + r, x + s] * w[c, r, s], [r, s]),
            "depthwise",
        )

    # TVM's graph fusion leaves one convolution in each function.
    wide = g.apply(lambda x, up: _relu6(pointwise(x, up)), x, up)
    mixed = g.apply(lambda wide, filters: _relu6(depthwise(wide, filters)), wide, filters)
    g.apply(lambda mixed, down, x: pointwise(mixed, down) + x, mixed, down, x)


def max_pool(g: Graph, d: Dims, x: Any) -> None:
    g.apply(lambda x: topi.nn.pool2d(x, [3, 3], [2, 2], [1, 1], [1, 1, 1, 1], "max"), x)


def softmax(g: Graph, d: Dims, x: Any) -> None:
    g.apply(topi.nn.softmax, x)


def add_layer_norm(g: Graph, d: Dims, x: Any, skip: Any, gain: Any, shift: Any) -> None:
    def layer(x: Any, skip: Any, gain: Any, shift: Any) -> Any:
        return topi.nn.layer_norm(x + skip, gain, shift, [1], 1e-5)

    g.apply(layer, x, skip, gain, shift)


def norm(g: Graph, d: Dims, x: Any) -> None:
    # With an axis left in the sum, the tuner can split the reduction among threads and lanes.
    def length(x: Any) -> Any:
        i, j = _axis(d["M"], "i"), _axis(d["N"], "j")
        return topi.sqrt(te.compute((1,), lambda _: te.sum(x[i, j] * x[i, j], [i, j]), "squares"))

    g.apply(length, x)


def transpose(g: Graph, d: Dims, x: Any) -> None:
    g.apply(topi.transpose, x)


def unsharp(g: Graph, d: Dims, x: Any) -> None:
    def sharpen(image: Any) -> Any:
        height, width = d["H"] - 2, d["W"] - 2
        across = te.compute(
            (d["H"], width),
            lambda y, x: (image[y, x] + image[y, x + 1] + image[y, x + 2]) * (1 / 3),
            "across",
        )
        blur = te.compute(
            (height, width),
            lambda y, x: (across[y, x] + across[y + 1, x] + across[y + 2, x]) * (1 / 3),
            "blur",
        )
        return te.compute(blur.shape, lambda y, x: 2 * image[y + 1, x + 1] - blur[y, x], "sharp")

    g.apply(sharpen, x)


DEFINITIONS: dict[str, Callable[..., None]] = {
    definition.__name__: definition
    for definition in (
        *(matmul, linear, linear_gelu, head_scores, attention, matmul_int8, gemv_q4, nearest),
        *(conv2d_relu, conv2d_transpose, conv3d, inverted_residual, max_pool),
        *(softmax, add_layer_norm, norm, transpose, unsharp),
    )
}


def functions(case: Case, problem: Problem) -> list[Function]:
    graph = Graph(problem)
    inputs = [te.placeholder(a.shape, a.dtype.name, name) for name, a in problem.inputs.items()]
    DEFINITIONS[case.kernel](graph, case.dims, *inputs)
    return graph.functions
