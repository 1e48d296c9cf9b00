"""Races an exported library against PyTorch, which calls cuBLAS and cuDNN, and against Triton."""

import statistics
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from bench import pytorch
from bench.results import PYTORCH, TUNED
from gpu import library, triton_kernels
from gpu.cases import LARGE
from harness.cases import Case
from harness.references import Dims, Problem, mismatch

TRITON = "Triton"
ROUNDS = 5
BURST_CALLS = 20
HEAD_START_CYCLES = 20_000_000
COPIED_BYTES = 1 << 30

Call = Callable[[], Any]  # Queues the work on the default stream, and gives the output.


def start(device: str) -> str:
    """Sets the peers up, and says what is being compared."""
    torch.cuda.set_device(device)
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    versions = f"{PYTORCH} {pytorch.VERSION}, {TRITON} {triton_kernels.VERSION}"
    return f"{torch.cuda.get_device_name()}; {versions}; no TF32"


def _burst(call: Call) -> float:
    began, ended = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    # The GPU waits while the calls are queued, so that Python's time is not counted.
    torch.cuda._sleep(HEAD_START_CYCLES)
    began.record()
    for _ in range(BURST_CALLS):
        call()
    ended.record()
    ended.synchronize()
    return float(began.elapsed_time(ended)) / 1e3 / BURST_CALLS


def _race(calls: dict[str, Call]) -> dict[str, float]:
    rounds = [{name: _burst(call) for name, call in calls.items()} for _ in range(ROUNDS)]
    return {name: statistics.median(times[name] for times in rounds) for name in calls}


def copy_bandwidth(device: str) -> float:
    """Bytes read and written in a second."""
    source, copy = (torch.ones(COPIED_BYTES, dtype=torch.uint8, device=device) for _ in range(2))
    return 2 * COPIED_BYTES / _race({"copy": partial(copy.copy_, source)})["copy"]


def _gemv_q4(d: Dims, w: Any, scale: Any) -> pytorch.Function:
    # PyTorch's four-bit product for CUDA takes no f32, so it gets the weights decoded.
    codes = torch.stack([w % 16, w // 16], dim=-1).reshape(d["N"], -1, 32)
    return partial(torch.mv, ((codes.float() - 8) * scale[..., None]).reshape(d["N"], d["K"]))


def race(
    case: Case, problem: Problem, path: Path, device: str
) -> tuple[dict[str, float], dict[str, str]]:
    """The seconds of each contender that is right, and why each other one is left out."""
    tensors = {name: torch.from_numpy(array).to(device) for name, array in problem.inputs.items()}
    constants = [tensor for name, tensor in tensors.items() if name in problem.constants]
    inputs = [tensor for name, tensor in tensors.items() if name not in problem.constants]
    blank = torch.from_numpy(np.zeros(problem.expected.shape, problem.output_type))
    ours, tritons = blank.to(device, copy=True), blank.to(device, copy=True)
    addresses = {name: t.data_ptr() for name, t in (tensors | {problem.output_name: ours}).items()}
    where = library.Where(library.CUDA, torch.cuda.current_device())

    def filling(output: Any, launch: Callable[[], None]) -> Call:
        def call() -> Any:
            launch()
            return output

        return call

    with library.loaded(path, TUNED, problem, addresses, where) as run, torch.inference_mode():
        definition = (pytorch.DEFINITIONS | {"gemv_q4": _gemv_q4})[case.kernel]
        calls: dict[str, Call] = {
            TUNED: filling(ours, run),
            PYTORCH: partial(definition(case.dims, *constants), *inputs),
        }
        if case in LARGE and (launch := triton_kernels.LAUNCHES.get(case.kernel)):
            calls[TRITON] = filling(tritons, partial(launch, case.dims, *tensors.values(), tritons))
        left_out = {}
        for name, call in calls.items():
            try:
                why = mismatch(call().cpu().numpy(), problem.expected)
            except Exception as error:
                why = f"{type(error).__name__}: {error}"
            if why:
                left_out[name] = why
        return _race({name: calls[name] for name in calls if name not in left_out}), left_out
