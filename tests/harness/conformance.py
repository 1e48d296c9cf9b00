"""Runs ONNX's own tests of single nodes through `hone run`, and counts what comes of them.

usage: PYTHONPATH=tests /usr/bin/python3 -m harness.conformance [PATTERN]
"""

import argparse
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

import onnx
from harness.command import DEFAULT_PROGRAM, Hone, serving
from harness.references import Array
from onnx import numpy_helper

NODE_TESTS = Path("/usr/share/libonnx-testdata/data/node")
PASSED, REFUSED, WRONG, CRASHED = "passed", "refused", "wrong", "crashed"
RELATIVE, ABSOLUTE = 1e-3, 1e-7  # ONNX's own tolerances.
BFLOAT16_RELATIVE = 2**-7  # Its tests truncate where its specification rounds.


def _load(value: Any, path: Path) -> Array | None:
    """None for what no .npy file holds, such as a sequence or text."""
    element = value.type.tensor_type.elem_type
    if element in (onnx.TensorProto.UNDEFINED, onnx.TensorProto.STRING):
        return None
    array: Array = numpy_helper.to_array(onnx.load_tensor(str(path)))
    return array.view("V2") if element == onnx.TensorProto.BFLOAT16 else array


def _difference(actual: Array, expected: Array) -> str | None:
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"{actual.dtype}{actual.shape}, not {expected.dtype}{expected.shape}"
    relative = RELATIVE
    if expected.dtype.kind == "V":
        relative = BFLOAT16_RELATIVE
        actual, expected = (
            (each.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
            for each in (actual, expected)
        )
    if expected.dtype.kind == "f":
        wrong = ~np.isclose(actual, expected, relative, ABSOLUTE, equal_nan=True)
    else:
        wrong = actual != expected
    return f"{actual[wrong][:4]}, not {expected[wrong][:4]}" if wrong.any() else None


def judge(hone: Hone, test: Path, scratch: Path) -> tuple[str, str]:
    """The verdict, and for any but PASSED the reason."""
    graph = onnx.load(str(test / "model.onnx")).graph
    data = test / "test_data_set_0"
    flags = []
    for index, value in enumerate(graph.input):
        if (array := _load(value, data / f"input_{index}.pb")) is not None:
            np.save(scratch / f"input{index}.npy", array)
            flags.append(f"--input={value.name}={scratch}/input{index}.npy")
    flags += [f"--output={v.name}={scratch}/output{i}.npy" for i, v in enumerate(graph.output)]

    ran = hone.attempt("run", test / "model.onnx", *flags)
    if ran.returncode != 0:
        return REFUSED if ran.returncode == 2 else CRASHED, ran.stderr.strip()
    for index, value in enumerate(graph.output):
        expected = _load(value, data / f"output_{index}.pb")
        actual = np.load(scratch / f"output{index}.npy")
        if why := "it is no tensor" if expected is None else _difference(actual, expected):
            return WRONG, f"{value.name}: {why}"
    return PASSED, ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pattern", nargs="?", default="*", help="such as 'test_conv*'")
    parser.add_argument("--hone", type=Path, default=DEFAULT_PROGRAM, help="the program to test")
    options = parser.parse_args()
    if not (tests := sorted(NODE_TESTS.glob(options.pattern))):
        parser.error(f"nothing in {NODE_TESTS} matches; the tests are in libonnx-testdata")
    counts: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as folder, serving(options.hone, Path(folder)) as hone:
        for test in tests:
            verdict, reason = judge(hone, test, Path(folder))
            counts[verdict] += 1
            if verdict != PASSED:
                print(f"{verdict} {test.name}: {' '.join(reason.split())}", flush=True)
    print(", ".join(f"{counts[each]} {each}" for each in (PASSED, REFUSED, WRONG, CRASHED)))
    sys.exit(counts[WRONG] + counts[CRASHED] > 0)


if __name__ == "__main__":
    main()
