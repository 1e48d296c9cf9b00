"""Writes the fuzzers' first inputs. usage: python3 -m fuzz.seeds HONE FOLDER"""

import re
import sys
import tempfile
from pathlib import Path

import numpy as np

from harness.command import ROOT, serving
from harness.steps import records


def write_kernels(folder: Path) -> None:
    """The project's own kernels, one to a file, with a number for each dimension."""
    for file in [*ROOT.glob("docs/**/*.hone"), *ROOT.glob("tests/**/*.hone")]:
        for name, text in re.findall(r"(?ms)^kernel (\w+)(.*?^\})", file.read_text("utf-8")):
            sized = re.sub(r"\b[A-Z]\w*\b(?!\s*\[|: |\s*= )", "8", text)
            (folder / f"{name}.hone").write_text(f"kernel {name}{sized}", "utf-8")


def write_schedules(folder: Path, program: Path) -> None:
    """What a search tries on the processor, and the defaults of other targets."""
    kernel = Path(__file__).with_name("scheduled.hone")
    with tempfile.TemporaryDirectory() as data, serving(program, Path(data)) as hone:
        hone.text("tune", kernel, "--trials", 60)
        texts = [record["schedule"] for record in records(hone)]
        for target in ("sm_90", "opencl", "neoverse-v2", "sapphirerapids"):
            texts.append(hone.text("show", kernel, "--as", "schedule", "--target", target))
    for number, text in enumerate(texts):
        (folder / f"{number}.steps").write_text(text, "utf-8")


def write_arrays(folder: Path) -> None:
    for number, kind in enumerate(["<f4", ">f8", "<f2", "|b1", "|i1", ">u2", "<i8", "|V2"]):
        for shape in [(), (0, 2), (3, 2, 4)]:
            array = np.zeros(shape, kind, "F" if number % 2 else "C")
            with (folder / f"{number}-{len(shape)}.npy").open("wb") as file:
                np.lib.format.write_array(file, array, (1 + number % 3, 0))  # type: ignore[no-untyped-call,unused-ignore]


def write_models(folder: Path) -> None:
    """ONNX's own tests."""
    for model in Path("/usr/share/libonnx-testdata/data").glob("*/*/model.onnx"):
        (folder / f"{model.parent.name}.onnx").write_bytes(model.read_bytes())


def main(program: Path, root: Path) -> None:
    for name in ("kernel", "schedule", "npy", "onnx"):
        (root / name).mkdir(parents=True, exist_ok=True)
    write_kernels(root / "kernel")
    write_schedules(root / "schedule", program)
    write_arrays(root / "npy")
    write_models(root / "onnx")


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute(), Path(sys.argv[2]))
