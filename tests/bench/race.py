"""Times contenders against each other, so that noise falls on all of them alike."""

import ctypes
import statistics
import subprocess
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from harness.references import Array, Problem

THREADS = 2
ROUNDS = 5
PAUSE_SECONDS = 0.25  # A contender's threads spin for a while after its last call.
BURST_SECONDS = 0.06
BURST_CALLS = 5  # At least, unless that takes longer than LONGEST_BURST_SECONDS.
LONGEST_BURST_SECONDS = 0.2
PEAK_STEPS = 30_000_000
PEAK_ATTEMPTS = 4


@dataclass(frozen=True)
class Contender:
    name: str
    call: Callable[[], object]  # What is timed.
    result: Callable[[], Array]  # Makes one call, and gives its output.
    pause: float = PAUSE_SECONDS  # After its turn.


def aligned(array: Array) -> Array:
    """A copy that starts at a cache line, as the peers' own allocators would place it."""
    storage = np.empty(array.nbytes + 64, np.uint8)
    start = -storage.ctypes.data % 64
    copy = storage[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def new_output(problem: Problem) -> Array:
    return aligned(np.zeros(problem.expected.shape, problem.output_type))


def writing_to(output: Array, name: str, call: Callable[[], object]) -> Contender:
    """A contender whose `call` fills `output`."""

    def result() -> Array:
        call()
        return output

    return Contender(name, call, result)


def _burst(call: Callable[[], object], seconds: float) -> float:
    times: list[float] = []
    began = time.perf_counter()
    while time.perf_counter() - began < (
        LONGEST_BURST_SECONDS if len(times) < BURST_CALLS else seconds
    ):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def race(
    contenders: Sequence[Contender], count: int = ROUNDS, burst: float = BURST_SECONDS
) -> dict[str, float]:
    """Each contender's seconds for a call: the median over `count` rounds of a burst's median."""
    rounds: dict[str, list[float]] = {contender.name: [] for contender in contenders}
    pause = max(contender.pause for contender in contenders)
    for _ in range(count):
        for contender in contenders:
            time.sleep(pause)
            rounds[contender.name].append(_burst(contender.call, burst))
            pause = contender.pause
    return {name: statistics.median(times) for name, times in rounds.items()}


def fma_peak(folder: Path) -> float:
    """The most operations a second that all the threads reach. Builds its loop in `folder`."""
    library = folder / "fma_peak.so"
    source = Path(__file__).with_name("fma_peak.c")
    flags = ["-O2", "-march=native", "-ffp-contract=fast", "-shared", "-fPIC"]
    if not library.exists():
        subprocess.run(["cc", *flags, str(source), "-o", str(library)], check=True)
    multiply_add = ctypes.CDLL(str(library)).multiply_add
    multiply_add.argtypes = [ctypes.c_long]
    multiply_add.restype = ctypes.c_double
    rates: list[float] = []
    with ThreadPoolExecutor(THREADS) as pool:
        for _ in range(PEAK_ATTEMPTS):
            start = time.perf_counter()
            operations = sum(pool.map(multiply_add, [PEAK_STEPS] * THREADS))
            rates.append(operations / (time.perf_counter() - start))
    return max(rates)
