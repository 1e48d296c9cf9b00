"""Tunes each case on an empty database, races its library, and prints a Markdown table."""

import argparse
import statistics
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench import library, onnx_runtime, pytorch, service
from bench.race import THREADS, aligned, fma_peak, race
from harness.cases import Case, load_cases
from harness.command import DEFAULT_PROGRAM, CommandError, serving
from harness.references import REFERENCES, mismatch, pose

PEERS = (onnx_runtime.NAME, pytorch.NAME)
COLUMNS = (
    *("Case", "Untuned, µs", "Tuned, µs", *(f"{peer}, µs" for peer in PEERS)),
    *("Speed against the faster peer", "GFLOP/s", "Of peak", "Trials", "Trials/s", "Tuning, s"),
)


@dataclass(frozen=True)
class Result:
    case: Case
    tuning: Any  # What `hone tune --json` printed.
    seconds: dict[str, float]  # Of each contender that was right.
    wrong: dict[str, str]  # How each other one was not.

    def fastest(self, *families: str) -> float | None:
        times = [time for name, time in self.seconds.items() if name.startswith(families)]
        return min(times, default=None)

    @property
    def ratio(self) -> float | None:
        peer = self.fastest(*PEERS)
        return None if peer is None else peer / self.seconds["tuned"]


def measure(case: Case, budget: str, folder: Path) -> Result:
    workload = [*case.workload, "--threads", THREADS]
    with serving(DEFAULT_PROGRAM, folder / "data") as hone:
        hone.text("export", *workload, "--name", "untuned", "-o", folder)
        tuning = hone.json("tune", *workload, "--budget", budget)
        hone.text("export", *workload, "--name", "tuned", "-o", folder, "--require-tuned")

    problem = pose(case)
    problem.inputs = {name: aligned(array) for name, array in problem.inputs.items()}
    with ExitStack() as stack:
        ours = [
            stack.enter_context(library.loaded(folder / f"lib{name}.so", name, problem))
            for name in ("untuned", "tuned")
        ]
        field = [*ours, *onnx_runtime.contenders(case, problem), *pytorch.contenders(case, problem)]
        stack.enter_context(pytorch.inference_mode())
        wrong = {c.name: why for c in field if (why := mismatch(c.result(), problem.expected))}
        for contender in ours:
            if contender.name in wrong:
                sys.exit(f"{case.name}, {contender.name}: {wrong[contender.name]}")
        return Result(case, tuning, race([c for c in field if c.name not in wrong]), wrong)


def row(result: Result, peak: float) -> list[str]:
    times = [result.seconds["untuned"], result.seconds["tuned"], *map(result.fastest, PEERS)]
    rate = result.tuning["operations"] / result.seconds["tuned"]
    trials, elapsed = result.tuning["trials"], result.tuning["elapsed_seconds"]
    return [
        result.case.name,
        *("wrong" if time is None else f"{time * 1e6:,.1f}" for time in times),
        "" if result.ratio is None else f"{result.ratio:.2f}×",
        *(f"{rate / 1e9:.0f}", f"{rate / peak:.0%}"),
        *(str(trials), f"{trials / elapsed:.1f}", f"{elapsed:.1f}"),
    ]


def report(results: list[Result], budget: str, peak: float) -> str:
    rows = [list(COLUMNS), ["---", *["---:"] * (len(COLUMNS) - 1)]]
    rows += [row(result, peak) for result in results]
    lines = [f"| {' | '.join(cells)} |" for cells in rows] + [""]
    if ratios := [result.ratio for result in results if result.ratio is not None]:
        mean = statistics.geometric_mean(ratios)
        lines.append(f"Geometric mean {mean:.2f}×, worst case {min(ratios):.2f}×.")
    lines.append(
        f"{results[0].tuning['device']}, {THREADS} threads, FMA peak {peak / 1e9:.0f} GFLOP/s; "
        f"tuned for {budget}; {onnx_runtime.NAME} {onnx_runtime.VERSION}, "
        f"{pytorch.NAME} {pytorch.VERSION}."
    )
    for result in results:
        for name, why in result.wrong.items():
            lines.append(f"{name} is left out of {result.case.name}: {why}.")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="tests/bench/run.sh",
        description=__doc__,
        epilog="--python PYTHON names an interpreter that already has the peers.",
    )
    parser.add_argument("names", nargs="*", metavar="CASE", help="default: every case in the file")
    parser.add_argument(
        "--cases",
        type=Path,
        default=Path(__file__).with_name("cases.json"),
        metavar="FILE",
        help="default: tests/bench/cases.json",
    )
    parser.add_argument("--budget", default="10s", metavar="TIME", help="default: 10s")
    options = parser.parse_intermixed_args()

    try:
        cases = {case.name: case for case in load_cases(options.cases)}
    except (OSError, ValueError, KeyError) as error:
        parser.error(f"cannot read the cases in {options.cases}: {error!r}")
    names = options.names or list(cases)
    for name in names:
        if name not in cases:
            parser.error(f"there is no case {name}; there are {', '.join(cases)}")
        if cases[name].kernel not in REFERENCES:
            parser.error(f"the peers have no kernel {cases[name].kernel}")

    results = []
    with tempfile.TemporaryDirectory() as folder:
        for number, name in enumerate(names):
            try:
                results.append(measure(cases[name], options.budget, Path(folder, str(number))))
            except CommandError as error:
                sys.exit(str(error))
            times = (f"{who} {time * 1e6:.1f} µs" for who, time in results[-1].seconds.items())
            print(f"{name}: {', '.join(times)}", file=sys.stderr)
        print(report(results, options.budget, fma_peak(Path(folder))))
        print(service.report(options.budget, Path(folder)))


if __name__ == "__main__":
    main()
