"""Times libraries with open dimensions, and prints the tables of docs/sizes.md."""

import argparse
import statistics
import sys
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from bench import library
from bench.models import catalogue
from bench.race import THREADS, Contender, aligned, race
from bench.results import ONNX_RUNTIME, TUNED, UNTUNED
from harness.cases import Case
from harness.command import DEFAULT_PROGRAM, serving
from harness.references import Problem, mismatch, pose
from harness.steps import seconds_of

KERNELS = Path(__file__).with_name("kernels")
ALONE = "alone"
PAUSE_SECONDS = 0.005  # Hone's threads spin for 1 ms.
# Libraries that differ by a tenth must take turns faster than a shared machine changes its speed.
ROUNDS = 61
BURST_SECONDS = 0.01
MODEL = "minilm"
MODEL_RANGES = "batch_size=1..8,sequence_length=1..256"
MODEL_SIZES = ((1, 7), (1, 16), (1, 33), (1, 100), (1, 256), (3, 50), (8, 128))


@dataclass(frozen=True)
class OpenCase:
    case: Case  # With its closed dimensions.
    dimension: str
    sizes: Sequence[int]  # None that the tuner times. The last is the end of the range.

    def at(self, size: int) -> Case:
        return replace(self.case, dims=self.case.dims | {self.dimension: size})


def _case(kernel: str, file: str, **dims: int) -> Case:
    return Case(kernel, KERNELS / file, kernel, dims)


UP_TO_512 = (7, 11, 14, 16, 24, 39, 64, 100, 150, 256, 333, 512)
UP_TO_4096 = (10, 12, 20, 39, 64, 100, 200, 384, 777, 1024, 2500, 4096)
CASES = {
    each.case.name: each
    for each in (
        OpenCase(_case("linear", "products.hone", N=768, K=768), "M", UP_TO_512),
        OpenCase(_case("softmax", "passes.hone", M=256), "N", UP_TO_4096),
        OpenCase(_case("attention", "products.hone", H=12, D=64), "T", UP_TO_512),
    )
}


def make(folder: Path, name: str, workload: Sequence[str], budget: str | None) -> None:
    """Exports libNAME.so from an empty database, unless it is there."""
    if (folder / f"lib{name}.so").exists():
        return
    arguments = [*workload, "--threads", THREADS]
    data = Path(tempfile.mkdtemp(prefix=name, dir=folder))
    with serving(DEFAULT_PROGRAM, data) as hone:
        if budget:
            summary = hone.json("tune", *arguments, "--budget", budget)
            trials, seconds = summary["trials"], summary["elapsed_seconds"]
            print(f"{folder.name} {name}: {trials} trials in {seconds:.1f} s", file=sys.stderr)
        seconds = seconds_of(lambda: hone.text("export", *arguments, "--name", name, "-o", folder))
        if not budget:
            print(f"{folder.name} {name}: exported in {seconds:.1f} s", file=sys.stderr)


def checked(stack: ExitStack, folder: Path, name: str, problem: Problem) -> Contender:
    contender = stack.enter_context(library.loaded(folder / f"lib{name}.so", name, problem))
    if why := mismatch(contender.result(), problem.expected):
        shapes = [array.shape for array in problem.inputs.values()]
        sys.exit(f"{folder.name} {name} is wrong for {shapes}: {why}")
    return replace(contender, pause=PAUSE_SECONDS)


def posed(case: Case) -> Problem:
    problem = pose(case)
    problem.inputs = {name: aligned(array) for name, array in problem.inputs.items()}
    return problem


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def ratios(values: Iterable[float]) -> list[str]:
    return [f"{value:.2f}" for value in values]


def measure_kernel(each: OpenCase, folder: Path, options: argparse.Namespace) -> None:
    workload = [*each.case.workload, f"--dim={each.dimension}=1..{each.sizes[-1]}"]
    make(folder, UNTUNED, workload, None)
    make(folder, TUNED, workload, options.budget)
    for size in range(1, each.sizes[-1] + 1) if options.every_size else ():
        problem = posed(each.at(size))
        with ExitStack() as stack:
            for name in (TUNED, UNTUNED):
                checked(stack, folder, name, problem)
    speeds: dict[str, list[float]] = {TUNED: [], UNTUNED: []}
    for size in each.sizes:
        alone = f"{ALONE}{size}"
        make(folder, alone, each.at(size).workload, options.budget_alone)
        problem = posed(each.at(size))
        with ExitStack() as stack:
            contenders = [checked(stack, folder, name, problem) for name in (alone, *speeds)]
            seconds = race(contenders, ROUNDS, BURST_SECONDS)
        for name, own in speeds.items():
            own.append(seconds[alone] / seconds[name])
    print_row(f"`{each.case.name}`, {each.dimension}", *each.sizes, "Geometric mean")
    print_row(*["---"] * (len(each.sizes) + 2))
    for name, own in speeds.items():
        print_row(name.capitalize(), *ratios([*own, statistics.geometric_mean(own)]))
    print()


def measure_model(folder: Path, options: argparse.Namespace) -> None:
    from bench import onnx_runtime  # The kernels need no peer.
    from bench.models.__main__ import make_missing

    (model,) = catalogue.choose([MODEL])
    make_missing([model], options.models)
    workload = [str(model.path(options.models)), "--dim", MODEL_RANGES]
    make(folder, UNTUNED, workload, None)
    make(folder, TUNED, workload, options.budget_model)
    session = onnx_runtime.open_session(model.path(options.models))
    random = np.random.default_rng(0)
    speeds: dict[str, list[float]] = {TUNED: [], UNTUNED: []}
    for shape in MODEL_SIZES:
        inputs = {
            "input_ids": random.integers(1000, 30000, shape, np.int64),
            "attention_mask": np.ones(shape, np.int64),
            "token_type_ids": np.zeros(shape, np.int64),
        }
        problem = Problem(inputs, expected=session.run(None, inputs)[0])
        with ExitStack() as stack:
            ours = [checked(stack, folder, name, problem) for name in speeds]
            seconds = race([*ours, onnx_runtime.bound(ONNX_RUNTIME, session, problem)])
        print(shape, seconds, file=sys.stderr)
        for name, own in speeds.items():
            own.append(seconds[ONNX_RUNTIME] / seconds[name])
    print_row("Batch by length", *(f"{b} by {t}" for b, t in MODEL_SIZES), "Mean at batch 1")
    print_row(*["---"] * (len(MODEL_SIZES) + 2))
    for name, own in speeds.items():
        single = [speed for speed, shape in zip(own, MODEL_SIZES, strict=True) if shape[0] == 1]
        print_row(name.capitalize(), *ratios([*own, statistics.geometric_mean(single)]))


def main() -> None:
    parser = argparse.ArgumentParser(prog="tests/bench/run.sh sizes", description=__doc__)
    add = parser.add_argument
    names = [*CASES, MODEL]
    add("names", nargs="*", metavar="NAME", help=f"of {', '.join(names)} (default: all)")
    add("--budget", default="30s", metavar="TIME", help="for a kernel's range (default: 30s)")
    add("--budget-alone", default="10s", metavar="TIME", help="for one size (default: 10s)")
    add("--budget-model", default="60s", metavar="TIME", help="for the model (default: 60s)")
    add("--every-size", action="store_true", help="also check the kernels at every size")
    add("--models", type=Path, default=catalogue.CACHE, metavar="DIR", help="the model's folder")
    add("--keep", type=Path, metavar="DIR", help="keep libraries there, and use those it has")
    options = parser.parse_intermixed_args()
    if unknown := set(options.names) - set(names):
        parser.error(f"{min(unknown)} is not one of {', '.join(names)}")
    with tempfile.TemporaryDirectory() as temporary:
        for name in options.names or names:
            folder = (options.keep or Path(temporary)) / name
            folder.mkdir(parents=True, exist_ok=True)
            if name == MODEL:
                measure_model(folder, options)
            else:
                measure_kernel(CASES[name], folder, options)


if __name__ == "__main__":
    main()
