"""Builds ONNX models. It needs no more of `onnx` than Debian's 1.12 has."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

import onnx
from harness.references import Array
from onnx import helper, numpy_helper

IR_VERSION = 9


def declare(name: str, shape: Sequence[int | str] | None, dtype: DTypeLike) -> Any:
    element = numpy_helper.from_array(np.zeros(0, dtype)).data_type
    return helper.make_tensor_value_info(name, element, shape)


class Graph:
    """Collects nodes. An operand is a value's name, or an array that becomes an initializer."""

    def __init__(self, opsets: Mapping[str, int] | None = None) -> None:
        self.opsets = opsets or {"": 17}
        self.inputs: list[Any] = []
        self.nodes: list[Any] = []
        self.initializers: list[Any] = []

    def input(self, name: str, *shape: int | str, dtype: DTypeLike = np.float32) -> str:
        self.inputs.append(declare(name, shape, dtype))
        return name

    def __call__(self, operator: str, *operands: str | Array, **attributes: Any) -> str:
        """The keywords `output` and `name` name the result and the node."""
        output: str = attributes.pop("output", f"value{len(self.nodes)}")
        names = [self._name(operand) for operand in operands]
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def model(self, *outputs: str, dtype: DTypeLike = np.float32) -> Any:
        """It leaves the outputs' shapes open."""
        declared = [declare(name, None, dtype) for name in outputs]
        graph = helper.make_graph(self.nodes, "graph", self.inputs, declared, self.initializers)
        opsets = [helper.make_opsetid(*opset) for opset in self.opsets.items()]
        return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)

    def _name(self, operand: str | Array) -> str:
        if isinstance(operand, str):
            return operand
        name = f"weight{len(self.initializers)}"
        self.initializers.append(numpy_helper.from_array(np.array(operand, order="C"), name))
        return name


def save(model: Any, path: str | Path = "model.onnx") -> str:
    Path(path).write_bytes(model.SerializeToString())
    return str(path)


def move_out(tensor: Any, location: str, offset: int = 0) -> bytes:
    """Makes a tensor's data external, and returns what its file must hold from `offset` on."""
    data: bytes = tensor.raw_data
    tensor.ClearField("raw_data")
    tensor.data_location = onnx.TensorProto.EXTERNAL
    for key, value in {"location": location, "offset": offset, "length": len(data)}.items():
        tensor.external_data.add(key=key, value=str(value))
    return data
