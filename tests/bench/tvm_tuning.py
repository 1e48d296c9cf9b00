"""Tunes a case with TVM's MetaSchedule, and keeps the records, because that takes minutes."""

import json
import os
import re
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
import tvm
from tvm.ir.utils import derived_object
from tvm.s_tir import meta_schedule

from bench import tvm_kernels
from bench.race import THREADS
from harness.cases import Case
from harness.references import Problem

TRIALS = 256  # For each function.
SUMMARY = "trials.json"  # Written last, so it marks a finished case.

# TVM would use half of the cores. It reads this when it first runs a kernel, as its workers do.
os.environ["TVM_NUM_THREADS"] = str(THREADS)


def target() -> Any:
    processor = tvm.target.codegen.llvm_get_system_cpu()
    return tvm.target.Target({"kind": "llvm", "mcpu": processor, "num-cores": THREADS})


def folder_of(records: Path, case: Case) -> Path:
    """Records hold for one version of TVM, one model of processor and one kernel's sizes."""
    model = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[:1]
    processor = re.sub(r"\W+", "-", " ".join([*model, target().attrs["mcpu"]]))
    sizes = (f"{name}{size}" for name, size in sorted(case.dims.items()))
    return records / tvm.__version__ / processor / "-".join([case.kernel, *sizes])


def _clock() -> float:
    """The processor time of this process and its descendants, for each thread."""
    total = 0.0
    for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            times = process.cpu_times()
            total += times.user + times.system + times.children_user + times.children_system
    return total / THREADS


def tune(
    case: Case, problem: Problem, folder: Path, builder: Any = "local", runner: Any = None
) -> None:
    """Fills `folder` anew. The builder and the runner are MetaSchedule's own unless given."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    functions = tvm_kernels.functions(case, problem)
    start = _clock()
    measuring = runner or meta_schedule.runner.LocalRunner()
    stamps: dict[str, float] = {}
    trials = []

    @derived_object
    class StampingRunner(meta_schedule.runner.PyRunner):  # type: ignore[misc]
        def run(self, candidates: Any) -> Any:
            futures = []
            for candidate in candidates:
                futures += measuring.run([candidate])
                stamps[candidate.artifact_path] = _clock() - start
            return futures

    @derived_object
    class Recorder(meta_schedule.measure_callback.PyMeasureCallback):  # type: ignore[misc]
        def apply(self, scheduler: Any, task: int, candidates: Any, built: Any, ran: Any) -> None:
            for build, run in zip(built, ran, strict=True):
                times = [float(time) for time in run.run_secs or []]
                trials.append(
                    {
                        "function": task,
                        "at": stamps.get(build.artifact_path),
                        "seconds": sum(times) / len(times) if times else None,
                    }
                )

    meta_schedule.tune_tir(
        tvm.IRModule({f"function{i}": function.body for i, function in enumerate(functions)}),
        target(),
        str(folder),
        max_trials_global=TRIALS * len(functions),
        max_trials_per_task=TRIALS,
        builder=builder,
        runner=StampingRunner(),
        measure_callbacks=[*meta_schedule.MeasureCallback.create("default"), Recorder()],
        num_tuning_cores=THREADS,
    )
    summary = {"seconds": _clock() - start, "functions": len(functions), "trials": trials}
    unfinished = folder / f"{SUMMARY}.new"
    unfinished.write_text(json.dumps(summary))
    unfinished.rename(folder / SUMMARY)
