"""An exported library as a contender."""

import ctypes
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from bench.race import Contender, new_output, writing_to
from harness.references import Array, Problem

CPU = 1
TYPE_CODES = {"i": 0, "u": 1, "f": 2}


class DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


def describe(arrays: Sequence[Array]) -> ctypes.Array[DLTensor]:
    tensors = [
        DLTensor(
            data=array.ctypes.data,
            device_type=CPU,
            ndim=array.ndim,
            code=TYPE_CODES[array.dtype.kind],
            bits=8 * array.itemsize,
            lanes=1,
            shape=(ctypes.c_int64 * array.ndim)(*array.shape),
        )
        for array in arrays
    ]
    return (DLTensor * len(tensors))(*tensors)


@contextmanager
def loaded(path: Path, name: str, problem: Problem) -> Iterator[Contender]:
    """Calls `name`_run from the same Python loop as the peers, with its arguments ready made."""
    library = ctypes.CDLL(str(path))
    create, run, destroy = (library[f"{name}_{verb}"] for verb in ("create", "run", "destroy"))
    create.restype = run.restype = ctypes.c_char_p

    output = new_output(problem)
    constants = describe([a for n, a in problem.inputs.items() if n in problem.constants])
    tensors = describe(
        [*(a for n, a in problem.inputs.items() if n not in problem.constants), output]
    )
    instance = ctypes.c_void_p()
    if error := create(constants, len(constants), None, ctypes.byref(instance)):
        raise RuntimeError(error.decode())
    try:
        yield writing_to(output, name, partial(run, instance, tensors, len(tensors)))
    finally:
        destroy(instance)
