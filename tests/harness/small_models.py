"""Small models with seeded weights, and what NumPy gives for them in 64 bits."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from harness.onnx_graph import Graph, move_out, save
from harness.references import Array, Problem


def _weight(random: np.random.Generator, *shape: int) -> Array:
    return random.normal(0, math.prod(shape[1:]) ** -0.5, shape).astype(np.float32)


def _softmax(x: Array) -> Array:
    result: Array = np.exp(x) / np.exp(x).sum(-1, keepdims=True)
    return result


def _convolved(x: Array, weight: Array, bias: Array) -> Array:
    windows = sliding_window_view(np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)]), (3, 3), (2, 3))
    result: Array = np.einsum("nchwrs,ocrs->nohw", windows, weight) + bias[:, None, None]
    return result


def classifier(batch: int = 1) -> tuple[Any, Problem]:
    """A stem, two equal residual layers and a head. Its dimension is `batch`."""
    random = np.random.default_rng(1)
    g, problem = Graph(), Problem(output_name="logits")
    value, x = g.input("image", "batch", 3, 12, 12), problem.input("image", batch, 3, 12, 12)
    for layer, channels in enumerate((3, 16, 16)):
        weight, bias = _weight(random, 16, channels, 3, 3), _weight(random, 16)
        made = g("Conv", value, weight, bias, pads=[1] * 4, name=f"/layer{layer}/Conv")
        value = g("Relu", g("Add", made, value) if layer else made)
        x = np.maximum(_convolved(x, weight, bias) + (x if layer else 0), 0)
    head = _weight(random, 10, 16)
    pooled = g("Flatten", g("GlobalAveragePool", value))
    problem.expected = x.mean((2, 3)) @ head.T
    return g.model(g("Gemm", pooled, head, transB=1, output="logits", name="/head")), problem


def encoder(tokens: int = 7) -> tuple[Any, Problem]:
    """An embedding, masked attention and a layer norm. Its dimension is `tokens`."""
    random = np.random.default_rng(2)
    g, problem = Graph(), Problem(output_name="hidden")
    ids = problem.input("ids", tokens, dtype=np.int64).astype(int)
    mask = problem.input("mask", tokens)
    table, *projections = _weight(random, 256, 24), *(_weight(random, 24, 24) for _ in "qkv")
    embedded = g("Gather", table, g.input("ids", "tokens", dtype=np.int64))
    q, k, v = (g("MatMul", embedded, each) for each in projections)
    scores = g("Add", g("MatMul", q, g("Transpose", k)), g.input("mask", "tokens"))
    mixed = g("Add", g("MatMul", g("Softmax", scores), v), embedded)
    gain = _weight(random, 24)

    x = table[ids].astype(np.float64)
    queries, keys, values = (x @ each for each in projections)
    x += _softmax(queries @ keys.T + mask) @ values
    x -= x.mean(-1, keepdims=True)
    problem.expected = x / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * gain
    return g.model(g("LayerNormalization", mixed, gain, output="hidden")), problem


def save_apart(model: Any, path: Path, location: str) -> str:
    """Saves a model with all its initializers at `location`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    data = b""
    for tensor in model.graph.initializer:
        data += move_out(tensor, location, len(data))
    (path.parent / location).parent.mkdir(exist_ok=True)
    (path.parent / location).write_bytes(data)
    return save(model, path)


def pointing_at(location: str, path: Path) -> str:
    """Saves a model that adds the four floats at `location` to `x`, and writes no such file."""
    g = Graph()
    model = g.model(g("Add", g.input("x", 4), np.zeros(4, np.float32), output="y"))
    move_out(model.graph.initializer[0], location)
    return save(model, path)
