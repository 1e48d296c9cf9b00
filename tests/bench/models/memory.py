"""The most memory that a process needs to load a model and call it.

Each contender gets a new interpreter that has imported the same modules, ONNX Runtime among them,
and holds the inputs. The figure is its peak resident size less its resident size at that moment. So
it counts mapped files and whatever loading frees again, but not the cost of importing ONNX Runtime.
"""

import multiprocessing
import re
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from bench import library, onnx_runtime
from harness.references import Array, Problem

CALLS = 3  # ONNX Runtime plans its memory in the first, and reserves it in the second.


def _status_bytes(field: str) -> int:
    (kibibytes,) = re.findall(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    return 1024 * int(kibibytes)


def _load_and_call(file: Path, inputs: dict[str, Array], output_shape: tuple[int, ...]) -> int:
    problem = Problem(inputs, expected=np.broadcast_to(np.float32(0), output_shape))
    before = _status_bytes("VmRSS")
    with ExitStack() as stack:
        if file.suffix == ".onnx":
            contender = onnx_runtime.bound(file.name, onnx_runtime.open_session(file), problem)
        else:
            name = file.stem.removeprefix("lib")
            contender = stack.enter_context(library.loaded(file, name, problem))
        for _ in range(CALLS):
            contender.call()
        return _status_bytes("VmHWM") - before


def peak_bytes(file: Path, inputs: dict[str, Array], output_shape: tuple[int, ...]) -> int:
    """`file` is an exported library, or a model for ONNX Runtime."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_load_and_call, file, inputs, output_shape).result()
