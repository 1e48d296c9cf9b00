"""What the service itself costs: starting from nothing, and tuning a small product."""

import statistics
import time
from contextlib import chdir
from pathlib import Path

from harness.command import DEFAULT_PROGRAM, serving
from harness.references import pose
from harness.steps import MATMUL, matmul, peak_bytes, save_inputs, seconds_of

STARTS = 11


def report(budget: str, folder: Path) -> str:
    case = matmul(128, 128, 128)
    with chdir(folder), serving(DEFAULT_PROGRAM, folder / "service") as hone:
        arguments = ["run", MATMUL, *save_inputs(pose(case).inputs), "--output=C=c.npy"]
        starts = []
        for _ in range(STARTS):
            hone.text("stop")
            starts.append(seconds_of(lambda: hone.text(*arguments)))
        began = time.monotonic()
        peak = peak_bytes(hone, "tune", *case.workload, "--budget", budget)
        took = time.monotonic() - began
    return (
        f"On a 128³ product, an untuned `hone run` with no server running takes "
        f"{statistics.median(starts):.2f} s; `hone tune --budget {budget}` takes {took:.1f} s, "
        f"and the server and all its descendants peak at {peak / 1e6:.0f} MB."
    )
