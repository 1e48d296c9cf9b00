"""Tunes a case on an empty database, exports it, checks every contender, and races them."""

import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from bench import library, onnx_runtime, pytorch, tuning
from bench.race import THREADS, Contender, aligned, fma_peak, race
from bench.results import ONNX_RUNTIME, PYTORCH, TUNED, TVM, UNTUNED, Result
from harness.cases import Case
from harness.command import DEFAULT_PROGRAM, serving
from harness.references import Problem, mismatch, pose

SEEDS = 5


class WrongResultError(Exception):
    """One of Hone's libraries disagrees with NumPy."""


def _problem(case: Case) -> Problem:
    problem = pose(case)
    problem.inputs = {name: aligned(array) for name, array in problem.inputs.items()}
    return problem


def _checked_libraries(
    stack: ExitStack, folder: Path, names: Sequence[str], problem: Problem
) -> list[Contender]:
    ours = [stack.enter_context(library.loaded(folder / f"lib{n}.so", n, problem)) for n in names]
    for contender in ours:
        if why := mismatch(contender.result(), problem.expected):
            raise WrongResultError(f"{contender.name}: {why}")
    return ours


def against_peers(case: Case, budget: str, scratch: Path, tvm_records: Path | None) -> Result:
    """TVM takes part if `tvm_records` holds the case."""
    folder = Path(tempfile.mkdtemp(dir=scratch))
    workload = [*case.workload, "--threads", THREADS]
    with serving(DEFAULT_PROGRAM, folder / "data") as hone:
        hone.text("export", *workload, "--name", UNTUNED, "-o", folder)
        summary, search = tuning.tune(hone, *workload, "--budget", budget)
        hone.text("export", *workload, "--name", TUNED, "-o", folder, "--require-tuned")
    peak = fma_peak(scratch)

    problem = _problem(case)
    searches = {TUNED: search}
    peers = [*onnx_runtime.contenders(case, problem), *pytorch.contenders(case, problem)]
    if tvm_records is not None:
        from bench import tvm_peer, tvm_tuning  # TVM need not be installed otherwise.

        kept = tvm_tuning.folder_of(tvm_records, case)
        if tvm_search := tvm_tuning.kept_search(kept):
            searches[TVM] = tvm_search
            peers.append(tvm_peer.contender(case, problem, kept))
    with ExitStack() as stack:
        ours = _checked_libraries(stack, folder, (UNTUNED, TUNED), problem)
        stack.enter_context(pytorch.inference_mode())
        wrong = {p.name: why for p in peers if (why := mismatch(p.result(), problem.expected))}
        seconds = race([*ours, *(peer for peer in peers if peer.name not in wrong)])

    setting = (
        f"{summary['device']}, {THREADS} threads, a budget of {budget}; "
        f"{ONNX_RUNTIME} {onnx_runtime.VERSION}, {PYTORCH} {pytorch.VERSION}"
    )
    operations = summary["operations"]
    return Result(case.kernel, case.dims, setting, operations, peak, seconds, wrong, searches)


def across_seeds(case: Case, budget: str, scratch: Path) -> list[float]:
    """The time of each seed's winner, in one race."""
    folder = Path(tempfile.mkdtemp(dir=scratch))
    workload = [*case.workload, "--threads", THREADS]
    names = [f"seed{seed}" for seed in range(SEEDS)]
    for seed, name in enumerate(names):
        with serving(DEFAULT_PROGRAM, folder / name) as hone:
            hone.text("tune", *workload, "--budget", budget, "--seed", seed)
            hone.text("export", *workload, "--name", name, "-o", folder, "--require-tuned")
    problem = _problem(case)
    with ExitStack() as stack:
        return list(race(_checked_libraries(stack, folder, names, problem)).values())
