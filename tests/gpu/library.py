"""Calls an exported library on tensors that are on a GPU."""

import ctypes
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench.library import DLTensor, describe
from harness.references import Problem

CUDA = 2
OPENCL = 4


@dataclass(frozen=True)
class Where:
    device_type: int  # DLPack's.
    ordinal: int = 0
    stream: int | None = None


class Options(ctypes.Structure):
    _fields_ = (
        ("size", ctypes.c_uint32),
        ("threads", ctypes.c_int32),
        ("device", ctypes.c_int32),
        ("stream", ctypes.c_void_p),
    )


def _check(error: bytes | None) -> None:
    if error is not None:
        raise RuntimeError(error.decode())


@contextmanager
def loaded(
    path: Path, name: str, problem: Problem, addresses: Mapping[str, int], where: Where
) -> Iterator[Callable[[], None]]:
    """A function that queues one call. `addresses` has each input's, and the output's."""
    library = ctypes.CDLL(str(path))
    create, run, destroy = (library[f"{name}_{verb}"] for verb in ("create", "run", "destroy"))
    create.restype = run.restype = ctypes.c_char_p
    output = np.empty(problem.expected.shape, problem.output_type)
    arrays = problem.inputs | {problem.output_name: output}

    def on_device(constant: bool) -> ctypes.Array[DLTensor]:
        names = [each for each in arrays if (each in problem.constants) == constant]
        tensors = describe([arrays[each] for each in names])
        for tensor, each in zip(tensors, names, strict=True):
            tensor.data = addresses[each]
            tensor.device_type, tensor.device_id = where.device_type, where.ordinal
        return tensors

    constants, tensors = on_device(constant=True), on_device(constant=False)
    options = Options(ctypes.sizeof(Options), 0, where.ordinal, where.stream)
    instance = ctypes.c_void_p()
    _check(create(constants, len(constants), ctypes.byref(options), ctypes.byref(instance)))
    try:
        yield lambda: _check(run(instance, tensors, len(tensors)))
    finally:
        destroy(instance)
