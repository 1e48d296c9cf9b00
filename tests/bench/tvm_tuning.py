"""Tunes a case with TVM's MetaSchedule, and keeps the records, because that takes minutes."""

import json
import math
import os
import re
import shutil
import statistics
import sys
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import Any

import psutil
import tvm
from tvm.ir.utils import derived_object
from tvm.s_tir import meta_schedule
from tvm.s_tir.transform import RemoveWeightLayoutRewriteBlock

from bench import tvm_kernels
from bench.race import THREADS
from bench.results import Search
from harness.cases import Case
from harness.references import pose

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
    return records / str(tvm.__version__) / processor / "-".join([case.kernel, *sizes])


def _clock() -> float:
    """The processor time of this process and its descendants, for each thread."""
    total = 0.0
    for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            times = process.cpu_times()
            total += times.user + times.system + times.children_user + times.children_system
    return total / THREADS


def _builder() -> Any:
    """The default one, except that its workers do not import every device's intrinsics.

    They have no use for them, and would spend most of the tuning time on it, anew in each round.
    """

    def build(module: Any, target: Any, parameters: Any) -> Any:
        without_repacking = RemoveWeightLayoutRewriteBlock(skip_tensor_rewrite=True)
        return tvm.driver.build(without_repacking(module), target=target)

    return meta_schedule.builder.LocalBuilder(max_workers=THREADS, f_build=build)


def tune(case: Case, folder: Path) -> None:
    """Fills `folder` anew."""
    import tvm.s_tir.tensor_intrin  # The tuner would, but on the clock.

    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    functions = tvm_kernels.functions(case, pose(case))
    builder, runner = _builder(), meta_schedule.runner.LocalRunner()
    start = _clock()
    stamps: dict[str, float] = {}
    trials = []

    @derived_object
    class StampingRunner(meta_schedule.runner.PyRunner):  # type: ignore[misc]
        def run(self, candidates: Any) -> Any:
            futures = []
            for candidate in candidates:
                futures += runner.run([candidate])
                stamps[candidate.artifact_path] = _clock() - start
            return futures

    @derived_object
    class Recorder(meta_schedule.measure_callback.PyMeasureCallback):  # type: ignore[misc]
        def apply(self, scheduler: Any, task: int, candidates: Any, built: Any, ran: Any) -> None:
            for build, run in zip(built, ran, strict=True):
                seconds = statistics.fmean(map(float, run.run_secs)) if run.run_secs else None
                at = stamps.get(build.artifact_path)
                trials.append({"function": task, "at": at, "seconds": seconds})

    with redirect_stdout(sys.stderr):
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


def kept_search(folder: Path) -> Search | None:
    """How the tuning that filled `folder` went, or None if none has finished."""
    if not (folder / SUMMARY).exists():
        return None
    summary = json.loads((folder / SUMMARY).read_text())
    best = [math.inf] * summary["functions"]
    progress = []
    for trial in sorted((t for t in summary["trials"] if t["seconds"]), key=lambda t: t["at"]):
        if trial["seconds"] < best[trial["function"]]:
            best[trial["function"]] = trial["seconds"]
            if math.inf not in best:
                progress.append([trial["at"], sum(best)])
    return Search(summary["seconds"], len(summary["trials"]), progress)
