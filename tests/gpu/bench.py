"""Tunes each case on a CUDA device, checks every contender against NumPy, and races Hone against
PyTorch (cuBLAS and cuDNN) and Triton. It prints a row as each case ends."""

import argparse
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench.results import PYTORCH, TUNED
from gpu.cases import HALF, LARGE, SUITE, parse
from harness.cases import Case
from harness.command import CommandError, Hone, serving
from harness.references import pose

SHORTEST_BUDGET = 1
# What a case takes beyond its budget, until a small one has shown it.
GUESSED_OVERHEAD = 6
COLUMNS = (
    "Case", "Budget", "Trials", "Default", "Hone", "PyTorch", "Triton", "× PyTorch", "TFLOP/s",
    "Of the copy's bandwidth",
)  # fmt: skip


def _row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def _measure(hone: Hone, case: Case, device: str, budget: float, bandwidth: float) -> float | None:
    """Prints the case's row. Returns Hone's speed over PyTorch's, if both are right."""
    from gpu import peers

    workload = [*case.workload, "--device", device]
    with ThreadPoolExecutor() as pool:
        posed = pool.submit(pose, case)
        summary = hone.json("tune", *workload, "--budget", f"{budget:.1f}s")
    folder = hone.data.parent / case.name
    hone.text("export", *workload, "--require-tuned", "--name", TUNED, "-o", folder)
    seconds, left_out = peers.race(case, posed.result(), folder / f"lib{TUNED}.so", device)
    for name, why in left_out.items():
        print(f"{case.name}: {name} is left out: {why}", file=sys.stderr)
    if TUNED in left_out:
        raise RuntimeError(left_out[TUNED])

    ours = seconds[TUNED]
    ratio = seconds[PYTORCH] / ours if PYTORCH in seconds else None
    times = [summary.get("default_seconds"), ours, *map(seconds.get, (PYTORCH, peers.TRITON))]
    _row(
        *(case.name, f"{budget:.1f} s", summary["trials"]),
        *(f"{1e6 * each:.1f} µs" if each else "-" for each in times),
        f"{ratio:.2f}" if ratio else "-",
        f"{summary['operations'] / ours / 1e12:.1f}",
        f"{summary['bytes'] / ours / bandwidth:.0%}",
    )
    return ratio


def main() -> int:
    start = time.monotonic()
    parser = argparse.ArgumentParser(prog="hone-gpu-bench", description=__doc__)
    parser.add_argument("--budget", type=float, default=30, help="seconds a case (default: 30)")
    parser.add_argument(
        "--minutes",
        type=float,
        default=8.5,
        help="the small cases share what the large ones leave of this (default: 8.5)",
    )
    options = parse(parser, {"large": LARGE, "suite": SUITE, "f16": HALF})
    if not options.device.startswith("cuda:"):
        parser.error("--device must be cuda:N, since the peers need CUDA")
    from gpu import peers  # It takes seconds, and --help needs none of it.

    try:
        setting = peers.start(options.device)
    except RuntimeError as error:
        parser.exit(2, f"PyTorch cannot use {options.device}: {error}\n")
    bandwidth = peers.copy_bandwidth(options.device)
    print(f"{setting}. A copy moves {bandwidth / 1e9:.0f} GB/s.\n")
    _row(*COLUMNS)
    _row(*["---"] * len(COLUMNS))

    ratios: list[float] = []
    overheads: list[float] = []
    missed: list[str] = []
    for done, case in enumerate(options.cases):
        began = time.monotonic()
        left = start + 60 * options.minutes - began
        overhead = statistics.mean(overheads or [GUESSED_OVERHEAD])
        share = left if case in LARGE else left / (len(options.cases) - done)
        budget = min(options.budget, max(share - overhead, SHORTEST_BUDGET))
        try:
            if left < budget + overhead:
                raise TimeoutError("no time is left; raise --minutes, or name fewer cases")
            with (
                tempfile.TemporaryDirectory() as folder,
                serving(options.hone, Path(folder, "data")) as hone,
            ):
                ratio = _measure(hone, case, options.device, budget, bandwidth)
        except (CommandError, RuntimeError, TimeoutError) as error:
            print(f"{case.name} FAILED: {error}", file=sys.stderr)
            missed.append(case.name)
            continue
        if case not in LARGE:
            overheads.append(time.monotonic() - began - budget)
        if case in SUITE and ratio:
            ratios.append(ratio)
    if ratios:
        print(
            f"\nOver {len(ratios)} of the suite's {len(SUITE)} cases, the geometric mean is "
            f"{statistics.geometric_mean(ratios):.2f}× PyTorch's speed."
        )
    if missed:
        print(f"\nNot measured: {', '.join(missed)}.")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
