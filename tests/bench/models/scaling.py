"""How the time of an untuned export grows with the number of nodes."""

import tempfile
from collections.abc import Callable, Sequence
from functools import partial, reduce
from pathlib import Path

import numpy as np

from harness.command import serving
from harness.onnx_graph import Graph, save
from harness.references import Array
from harness.steps import seconds_of

COUNTS = (1000, 2000, 5000, 10000, 20000)
WIDTH = 16


def _weight(g: Graph, *shape: int) -> Array:
    """No two are equal, so no two nodes are."""
    random = np.random.default_rng(len(g.initializers))
    return random.uniform(-1 / WIDTH, 1 / WIDTH, shape).astype(np.float32)


def layers(g: Graph, x: str, nodes: int) -> str:
    """Residual layers, each a kernel's worth."""
    while len(g.nodes) < nodes:
        product = g("MatMul", x, _weight(g, WIDTH, WIDTH))
        x = g("Tanh", g("Add", g("Add", product, _weight(g, WIDTH)), x))
    return x


def chain(g: Graph, x: str, nodes: int) -> str:
    """Element-wise nodes that could all be fused, each pair reading its input twice."""
    while len(g.nodes) < nodes:
        x = g("Add", g("Tanh", g("Mul", x, _weight(g, WIDTH))), x)
    return x


def branches(g: Graph, x: str, nodes: int) -> str:
    """Products of one input, which are added only once all are made."""
    ends = [g("Relu", g("MatMul", x, _weight(g, WIDTH, WIDTH))) for _ in range(nodes // 3)]
    return reduce(partial(g, "Add"), ends)


SHAPES: Sequence[Callable[[Graph, str, int], str]] = (layers, chain, branches)


def generate(shape: Callable[[Graph, str, int], str], nodes: int, path: Path) -> str:
    g = Graph()
    return save(g.model(shape(g, g.input("x", 4, WIDTH), nodes)), path)


def measure(program: Path, counts: Sequence[int]) -> dict[str, dict[int, float]]:
    """The seconds for each shape of graph and each count of nodes, with the server running."""
    seconds: dict[str, dict[int, float]] = {shape.__name__: {} for shape in SHAPES}
    with tempfile.TemporaryDirectory() as folder, serving(program, Path(folder)) as hone:
        hone.text("devices")
        for shape in SHAPES:
            for count in counts:
                file = generate(shape, count, Path(folder, "generated.onnx"))
                export = partial(hone.text, "export", file, "--name=generated", "-o", folder)
                seconds[shape.__name__][count] = seconds_of(export)
    return seconds
