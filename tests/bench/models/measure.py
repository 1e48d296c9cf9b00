"""Exports and tunes one model, checks it against ONNX Runtime, and races the two."""

import shutil
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from bench import library, onnx_runtime
from bench.models import memory
from bench.models.catalogue import Model
from bench.models.report import DIRECT, HONE, ModelResult
from bench.race import THREADS, aligned, race
from bench.results import ONNX_RUNTIME, TUNED, UNTUNED
from harness.command import Hone, serving
from harness.references import Problem, greatest_error
from harness.steps import seconds_of


@dataclass(frozen=True)
class Plan:
    program: Path
    models: Path  # Their folder.
    budget: str | None  # None: no tuning.
    race: bool
    memory: bool
    keep: Path | None  # Where to leave each model's libraries and records.


def _export(model: Model, plan: Plan, folder: Path, result: ModelResult) -> None:
    workload = [*model.workload(plan.models), "--threads", THREADS]

    def export(hone: Hone, name: str, *flags: str) -> None:
        hone.text("export", *workload, "--name", name, "-o", folder, *flags)

    with serving(plan.program, folder / "data") as hone:
        result.export_seconds = seconds_of(lambda: export(hone, UNTUNED))
        if plan.budget:
            result.trials = hone.json("tune", *workload, "--budget", plan.budget)["trials"]
            export(hone, TUNED, "--require-tuned")
        if plan.memory:
            export(hone, DIRECT, "--direct")


def _compare(model: Model, plan: Plan, folder: Path, result: ModelResult) -> None:
    names = [UNTUNED, TUNED] if plan.budget else [UNTUNED]
    inputs = {name: aligned(array) for name, array in model.inputs().items()}
    session = onnx_runtime.open_session(model.path(plan.models))
    (expected,) = session.run(None, inputs)
    problem = Problem(inputs, expected=expected)
    with ExitStack() as stack:
        ours = [
            stack.enter_context(library.loaded(folder / f"lib{name}.so", name, problem))
            for name in names
        ]
        result.errors = {each.name: greatest_error(each.result(), expected) for each in ours}
        if plan.race and result.agrees:
            result.seconds = race([*ours, onnx_runtime.bound(ONNX_RUNTIME, session, problem)])
    if plan.memory:
        files = {
            HONE: folder / f"lib{names[-1]}.so",
            DIRECT: folder / f"lib{DIRECT}.so",
            ONNX_RUNTIME: model.path(plan.models),
        }
        result.peak_bytes = {
            who: memory.peak_bytes(file, inputs, expected.shape) for who, file in files.items()
        }


def measure(model: Model, plan: Plan) -> ModelResult:
    result = ModelResult(model.title)
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        try:
            _export(model, plan, folder, result)
            _compare(model, plan, folder, result)
        finally:
            if plan.keep:
                shutil.copytree(folder, plan.keep / model.name, dirs_exist_ok=True)
    return result
