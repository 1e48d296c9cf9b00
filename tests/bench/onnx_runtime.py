"""The kernels as ONNX graphs, and ONNX Runtime as a contender."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

import onnx
from bench.race import THREADS, Contender, new_output, writing_to
from bench.results import ONNX_RUNTIME
from harness import onnx_graph
from harness.cases import Case
from harness.references import Array, Dims, Problem

VERSION: str = onnxruntime.__version__
OPSETS = {"": 20, "com.microsoft": 1}


class Graph(onnx_graph.Graph):
    def __init__(self, problem: Problem) -> None:
        super().__init__(OPSETS)
        self.problem = problem

    def __getitem__(self, constant: str) -> Array:
        return self.problem.inputs[constant]


def _f32(value: float) -> Array:
    return np.array(value, np.float32)


def _i64(*values: int) -> Array:
    return np.array(values, np.int64)


def matmul(g: Graph, d: Dims) -> str:
    return g("MatMul", "A", "B")


def linear(g: Graph, d: Dims) -> str:
    return g("Gemm", "X", g["W"], g["B"], transB=1)


def linear_gelu(g: Graph, d: Dims) -> str:
    return g("Gelu", linear(g, d))


def linear_gelu_as_exported(g: Graph, d: Dims) -> str:
    """The form that ONNX Runtime's optimiser makes of a transformer's layer."""
    return g("BiasGelu", g("MatMul", "X", g["W"].T), g["B"], domain="com.microsoft")


def head_scores(g: Graph, d: Dims) -> str:
    return g("MatMul", g("Transpose", "Q", perm=[1, 0, 2]), g("Transpose", "K", perm=[1, 2, 0]))


def attention(g: Graph, d: Dims) -> str:
    scores = g("MatMul", "Q", g("Transpose", "K", perm=[0, 2, 1]))
    return g("MatMul", g("Softmax", g("Mul", scores, _f32(d["D"] ** -0.5))), "V")


def matmul_int8(g: Graph, d: Dims) -> str:
    return g("MatMulInteger", "A", g["B"])


def matmul_int8_unsigned(g: Graph, d: Dims) -> str:
    """Without VNNI the signed form saturates, and this one does not."""
    weights = (g["B"].astype(np.int16) + 128).astype(np.uint8)
    return g("MatMulInteger", "A", weights, np.array(0, np.uint8), np.array(128, np.uint8))


def gemv_q4(g: Graph, d: Dims) -> str:
    sizes = {"K": d["K"], "N": d["N"], "bits": 4, "block_size": 32}
    row = g("Unsqueeze", "X", _i64(0))
    weights = g["W"].reshape(d["N"], -1, 16)
    product = g("MatMulNBits", row, weights, g["Scale"], domain="com.microsoft", **sizes)
    return g("Squeeze", product, _i64(0))


def nearest(g: Graph, d: Dims) -> str:
    centres = g["Centres"]
    partial_distances = g("Gemm", "P", centres, (centres**2).sum(axis=1), alpha=-2.0, transB=1)
    least = g("ReduceMin", partial_distances, _i64(1), keepdims=0)
    return g("Add", least, g("ReduceSumSquare", "P", _i64(1), keepdims=0))


def conv2d_relu(g: Graph, d: Dims) -> str:
    window = {"strides": [d["S"]] * 2, "pads": [d["P"]] * 4, "dilations": [d["L"]] * 2}
    return g("Relu", g("Conv", "X", g["W"], g["B"], group=d["G"], **window))


def conv2d_transpose(g: Graph, d: Dims) -> str:
    return g("ConvTranspose", "X", g["W"], strides=[2, 2], pads=[1] * 4)


def conv3d(g: Graph, d: Dims) -> str:
    return g("Conv", "X", g["W"], pads=[1] * 6)


def inverted_residual(g: Graph, d: Dims) -> str:
    image = g("Unsqueeze", "X", _i64(0))
    wide = g("Clip", g("Conv", image, g["Up"][..., None, None]), _f32(0), _f32(6))
    filtered = g("Conv", wide, g["Filter"][:, None], group=d["E"], pads=[1] * 4)
    narrow = g("Conv", g("Clip", filtered, _f32(0), _f32(6)), g["Down"][..., None, None])
    return g("Squeeze", g("Add", narrow, image), _i64(0))


def max_pool(g: Graph, d: Dims) -> str:
    return g("MaxPool", "X", kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)


def softmax(g: Graph, d: Dims) -> str:
    return g("Softmax", "X")


def add_layer_norm(g: Graph, d: Dims) -> str:
    return g("LayerNormalization", g("Add", "X", "Skip"), g["Gain"], g["Shift"], epsilon=1e-5)


def add_layer_norm_fused(g: Graph, d: Dims) -> str:
    operands = ("X", "Skip", g["Gain"], g["Shift"])
    return g("SkipLayerNormalization", *operands, epsilon=1e-5, domain="com.microsoft")


def norm(g: Graph, d: Dims) -> str:
    return g("ReduceL2", "X", keepdims=0)


def transpose(g: Graph, d: Dims) -> str:
    return g("Transpose", "X")


def unsharp(g: Graph, d: Dims) -> str:
    taps = np.full((1, 1, 3, 3), -1 / 9, np.float32)
    taps[..., 1, 1] += 2
    return g("Squeeze", g("Conv", g("Unsqueeze", "X", _i64(0, 1)), taps), _i64(0, 1))


def fir_filter(g: Graph, d: Dims) -> str:
    taps = np.tile(g["Taps"], (d["C"], 1, 1))
    return g("Squeeze", g("Conv", g("Unsqueeze", "X", _i64(0)), taps, group=d["C"]), _i64(0))


def warp(g: Graph, d: Dims) -> str:
    scale = 2 / np.array([d["W"] - 1, d["H"] - 1], np.float32)
    grid = g("Unsqueeze", g("Sub", g("Mul", "Map", scale), _f32(1)), _i64(0))
    sampled = g("GridSample", g("Unsqueeze", "X", _i64(0)), grid, align_corners=1)
    return g("Squeeze", sampled, _i64(0))


def gated_mlp(g: Graph, d: Dims) -> str:
    square = g("ReduceMean", g("Mul", "X", "X"), _i64(1))
    unit = g("Mul", g("Div", "X", g("Sqrt", g("Add", square, _f32(1e-6)))), g["Gain"])
    gate = g("MatMul", unit, g["Gate"].T)
    return g("Mul", g("Mul", gate, g("Sigmoid", gate)), g("MatMul", unit, g["Up"].T))


def causal_attention(g: Graph, d: Dims) -> str:
    queries = g("Reshape", "Q", _i64(d["G"], -1, d["D"]))
    scores = g("MatMul", queries, g("Transpose", "K", perm=[0, 2, 1]))
    mask = np.where(np.tri(d["T"]), _f32(0), _f32(-np.inf))
    scaled = g("Mul", scores, _f32(d["D"] ** -0.5))
    weights = g("Softmax", g("Add", scaled, np.tile(mask, (d["H"] // d["G"], 1))))
    return g("Reshape", g("MatMul", weights, "V"), _i64(d["H"], d["T"], d["D"]))


def half_linear(g: Graph, d: Dims) -> str:
    return g("MatMul", "X", g["W"].T)


# By kernel, for those that are natural as graphs. Where there are several graphs, all race.
GRAPHS: dict[str, tuple[Callable[[Graph, Dims], str], ...]] = {
    "matmul": (matmul,),
    "linear": (linear,),
    "linear_gelu": (linear_gelu, linear_gelu_as_exported),
    "head_scores": (head_scores,),
    "attention": (attention,),
    "matmul_int8": (matmul_int8, matmul_int8_unsigned),
    "gemv_q4": (gemv_q4,),
    "nearest": (nearest,),
    "conv2d_relu": (conv2d_relu,),
    "conv2d_transpose": (conv2d_transpose,),
    "conv3d": (conv3d,),
    "inverted_residual": (inverted_residual,),
    "max_pool": (max_pool,),
    "softmax": (softmax,),
    "add_layer_norm": (add_layer_norm, add_layer_norm_fused),
    "norm": (norm,),
    "transpose": (transpose,),
    "unsharp": (unsharp,),
    "fir_filter": (fir_filter,),
    "warp": (warp,),
    "gated_mlp": (gated_mlp,),
    "causal_attention": (causal_attention,),
    "half_linear": (half_linear,),
}


def open_session(model: bytes | Path) -> Any:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = THREADS
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def bound(name: str, session: Any, problem: Problem) -> Contender:
    """Calls `session` with its tensors bound beforehand."""
    binding = session.io_binding()
    for value in session.get_inputs():
        array = problem.inputs[value.name]
        binding.bind_input(value.name, "cpu", 0, array.dtype, array.shape, array.ctypes.data)
    (result,) = session.get_outputs()
    output = new_output(problem)
    binding.bind_output(result.name, "cpu", 0, output.dtype, output.shape, output.ctypes.data)
    return writing_to(output, name, partial(session.run_with_iobinding, binding))


def _contender(name: str, graph: Graph, result: str) -> Contender:
    problem = graph.problem
    for value, array in problem.inputs.items():
        if value not in problem.constants:
            graph.input(value, *array.shape, dtype=array.dtype)
    model = graph.model()
    output = onnx_graph.declare(result, problem.expected.shape, problem.output_type)
    model.graph.output.append(output)
    onnx.checker.check_model(model)
    return bound(name, open_session(model.SerializeToString()), problem)


def contenders(case: Case, problem: Problem) -> list[Contender]:
    found = []
    for build in GRAPHS.get(case.kernel, ()):
        graph = Graph(problem)
        found.append(
            _contender(f"{ONNX_RUNTIME} ({build.__name__})", graph, build(graph, case.dims))
        )
    return found
