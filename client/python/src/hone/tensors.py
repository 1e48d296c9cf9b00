"""NumPy's and PyTorch's tensors. PyTorch is used only if the caller has imported it."""

import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from hone.errors import InputError
from hone.sizes import Shape, evaluate
from hone.v1 import hone_pb2 as api

Tensor = Any  # Whatever has `__dlpack__`.

_PIECE_BYTES = 1 << 20
# The language's types, by the names that both libraries give them.
_TYPES = {"bool": "bool", "bf16": "bfloat16"} | {
    f"{kind[0]}{bits}": f"{kind}{bits}"
    for kind in ("float", "int", "uint")
    for bits in (8, 16, 32, 64)
}


@dataclass(frozen=True)
class Parameter:
    """One of a kernel's tensors."""

    name: str
    role: str  # "constant", "input" or "output".
    type: str  # Such as "f32".
    shape: Shape

    def in_numpy(self, sizes: Mapping[str, int]) -> Callable[[], Tensor]:
        if self.type == "bf16":
            raise InputError(f"NumPy has no bf16 for {self.name}: give PyTorch's tensors, or out=")
        return partial(np.empty, self._shape_at(sizes), np.dtype(_TYPES[self.type]))

    def in_torch(self, sizes: Mapping[str, int], device: str) -> Callable[[], Tensor]:
        torch = sys.modules["torch"]
        dtype = getattr(torch, _TYPES[self.type])
        return partial(torch.empty, self._shape_at(sizes), dtype=dtype, device=torch.device(device))

    def _shape_at(self, sizes: Mapping[str, int]) -> tuple[int, ...]:
        try:
            return tuple(evaluate(extent, sizes) for extent in self.shape)
        except KeyError as error:
            raise InputError(
                f"no input gives the size of {error.args[0]}, which {self.name} needs: give out="
            ) from None


def is_torch(tensor: Tensor) -> bool:
    return isinstance(tensor, getattr(sys.modules.get("torch"), "Tensor", ()))


def shared(tensors: tuple[Tensor, ...]) -> list[Tensor]:
    """PyTorch's own `__dlpack__` takes several microseconds, so its tensors become capsules."""
    torch = sys.modules["torch"]
    return [
        torch.to_dlpack(each.resolve_neg()) if isinstance(each, torch.Tensor) else each
        for each in tensors
    ]


def _on_host(name: str, tensor: Tensor) -> tuple[api.TensorHeader, memoryview]:
    if is_torch(tensor):
        tensor = tensor.detach().cpu().resolve_neg()
        if tensor.dtype == sys.modules["torch"].bfloat16:
            header, data = _on_host(name, tensor.view(sys.modules["torch"].int16))
            header.type = "bf16"
            return header, data
    array = np.asarray(tensor)
    types = [ours for ours, theirs in _TYPES.items() if theirs == array.dtype.name]
    if not types:
        raise InputError(f"{name} holds {array.dtype}, which no kernel takes")
    flat = np.ascontiguousarray(array, array.dtype.newbyteorder("<")).reshape(-1)
    return api.TensorHeader(name=name, type=types[0], shape=array.shape), flat.view(np.uint8).data


class Upload:
    """Tensors as the API sends them."""

    def __init__(self, tensors: Mapping[str, Tensor]) -> None:
        self._tensors = [_on_host(name, tensor) for name, tensor in tensors.items()]
        self.headers = [header for header, _ in self._tensors]

    def pieces(self) -> Iterator[bytes]:
        for _, data in self._tensors:
            for start in range(0, len(data), _PIECE_BYTES):
                yield bytes(data[start : start + _PIECE_BYTES])
