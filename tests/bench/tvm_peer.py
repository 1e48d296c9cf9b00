"""TVM's best record for a case, as a contender."""

from pathlib import Path
from typing import Any

import tvm
from tvm import te
from tvm.s_tir import meta_schedule
from tvm.s_tir.transform import RemoveWeightLayoutRewriteBlock

from bench import tvm_kernels
from bench.race import Contender
from bench.results import TVM
from bench.tvm_tuning import target
from harness.cases import Case
from harness.references import Array, Problem

REPACKING = "meta_schedule.layout_rewrite_preproc"
PAUSE_SECONDS = 0.35  # Its threads spin for about 0.26 s.


def _allocate(like: Any) -> Any:
    return tvm.runtime.empty([int(extent) for extent in like.shape], str(like.dtype))


def _repacked(block: Any, weight: Any) -> Any:
    """What a block that copies `weight` into the schedule's layout would write."""
    source, packed = block.reads[0].source, block.writes[0].source
    layout = tvm.tirx.IndexMap([axis.var for axis in block.iter_vars], block.body.indices, None)
    inverse = layout.inverse(list(source.shape))
    plain = te.placeholder(source.shape, source.dtype)
    copy = te.compute(packed.shape, lambda *place: plain(*inverse.map_indices(list(place))))
    result = _allocate(packed)
    tvm.tirx.build(te.create_prim_func([plain, copy]), target())(weight, result)
    return result


def _ready(schedule: Any, arguments: dict[str, Any]) -> tuple[Any, list[Any]]:
    """The built function as the tuner timed it, and its arguments with the weights repacked."""
    for child in schedule.get_child_blocks(schedule.get_sblock("root")):
        if REPACKING in (block := schedule.get(child)).annotations:
            name = block.reads[0].source.name
            arguments = arguments | {name: _repacked(block, arguments[name])}
    module = RemoveWeightLayoutRewriteBlock(skip_tensor_rewrite=True)(schedule.mod)
    return tvm.tirx.build(module, target()).main, list(arguments.values())


def contender(case: Case, problem: Problem, folder: Path) -> Contender:
    """`folder` is one that tvm_tuning has filled."""
    database = meta_schedule.database.JSONDatabase(work_dir=str(folder), allow_missing=False)
    tensors = {name: tvm.runtime.from_dlpack(array) for name, array in problem.inputs.items()}
    steps = []
    for function in tvm_kernels.functions(case, problem):
        schedule = meta_schedule.tir_integration.compile_tir(database, function.body, target())
        if schedule is None:
            raise LookupError(f"{folder} has no record of {case.name} as it is now: delete it")
        output = tensors[function.parameters[-1]] = _allocate(function.body.params[-1])
        steps.append(_ready(schedule, {name: tensors[name] for name in function.parameters}))

    def call() -> None:
        for run, arguments in steps:
            run(*arguments)

    def result() -> Array:
        call()
        values: Array = output.numpy().reshape(problem.expected.shape)
        return values

    return Contender(TVM, call, result, PAUSE_SECONDS)
