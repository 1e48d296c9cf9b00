"""Steps that many end-to-end tests take. Files go in the working directory."""

import os
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from harness.cases import Case
from harness.command import ROOT, Hone
from harness.references import Array, Problem

MATMUL = ROOT / "docs/examples/matmul.hone"


def matmul(m: int, n: int, k: int) -> Case:
    return Case(f"matmul-{m}x{n}x{k}", MATMUL, "matmul", {"M": m, "N": n, "K": k})


def matmul_over(rows: str, n: int, k: int) -> list[str]:
    """The workload of a product whose rows are a range, such as "1..40"."""
    return [str(MATMUL), "--dim", f"M={rows},N={n},K={k}"]


def write(name: str, text: str) -> str:
    Path(name).write_text(text, encoding="utf-8", newline="")
    return name


def save_inputs(inputs: Mapping[str, Array]) -> list[str]:
    """Saves NAME.npy for each, and returns the flags that name them."""
    for name, array in inputs.items():
        np.save(f"{name}.npy", array)
    return [f"--input={name}={name}.npy" for name in inputs]


def run(hone: Hone, inputs: Mapping[str, Array], output: str, *arguments: object) -> Array:
    """One output of `hone run`."""
    hone.text("run", *arguments, *save_inputs(inputs), "--output", f"{output}=result.npy")
    result: Array = np.load("result.npy")
    return result


def call_from_c(
    cc: str, folder: str, problem: Problem, timed: bool = False, under: Sequence[str] = ()
) -> tuple[Array, float]:
    """Links caller.c with `folder`/libkernel.so. Returns its output, and a call's time if asked."""
    caller = f"{folder}/caller"
    source = str(Path(__file__).with_name("caller.c"))
    linking = ["-I", folder, "-L", folder, "-lkernel", "-Wl,-rpath,$ORIGIN"]
    subprocess.run([cc, "-Wall", "-Werror", source, "-o", caller, *linking], check=True)

    output = np.full(problem.expected.shape, 77, problem.output_type)
    tensors = sorted(problem.inputs.items(), key=lambda item: item[0] not in problem.constants)
    words = [*under, caller, str(int(timed)), str(len(problem.constants))]
    for name, array in [*tensors, ("output", output)]:
        array.tofile(f"{name}.raw")
        description = ["iuf".index(array.dtype.kind), 8 * array.itemsize, array.ndim, *array.shape]
        words += [f"{name}.raw", *map(str, description)]
    seconds = float(subprocess.run(words, check=True, stdout=subprocess.PIPE).stdout)
    return np.fromfile("output.raw", output.dtype).reshape(output.shape), seconds


def records(hone: Hone, *arguments: object) -> list[Any]:
    found: list[Any] = hone.json("records", "list", *arguments)["records"]
    return found


def assert_all_right(summary: Any) -> None:
    """Every candidate of a tuning run that was built gave the right result."""
    assert {name for name, count in summary["outcomes"].items() if count} <= {
        "ok",
        "slow",
        "invalid",
    }, summary


def servers(hone: Hone) -> list[int]:
    """The process ids of the data directory's servers."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            words = (process / "cmdline").read_bytes().split(b"\0")
            if words[0].endswith(b"/hone-server") and os.fsencode(hone.data) in words:
                found.append(int(process.name))
    return found


def children(pid: int) -> list[int]:
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return [int(child) for path in lists for child in path.read_text().split()]


def peak_bytes(hone: Hone, *arguments: object) -> int:
    """The most that the server and its descendants hold in memory while a command succeeds."""

    def resident(pid: int) -> int:
        try:
            pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
            return pages * os.sysconf("SC_PAGE_SIZE") + sum(map(resident, children(pid)))
        except OSError:
            return 0

    hone.text("devices")
    (server,) = servers(hone)
    peak = 0
    with hone.start(*arguments) as command:
        while command.poll() is None:
            peak = max(peak, resident(server))
            time.sleep(0.02)
    assert command.returncode == 0
    return peak


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "waited for a minute"
        time.sleep(0.02)


def least(measure: Callable[[], float], good_enough: float, attempts: int = 8) -> float:
    """Measures until a value is good enough. Noise spoils some attempts; a fault spoils all."""
    best = measure()
    for _ in range(attempts - 1):
        if best < good_enough:
            break
        best = min(best, measure())
    return best


def seconds_of(action: Callable[[], object]) -> float:
    start = time.monotonic()
    action()
    return time.monotonic() - start


def refusal(hone: Hone, *arguments: object) -> str:
    """The message of a command that must exit with 2 within a second, and print no result."""
    messages = []

    def attempt() -> None:
        result = hone.attempt(*arguments)
        assert (result.returncode, result.stdout) == (2, ""), result.stderr
        messages.append(result.stderr)

    assert least(lambda: seconds_of(attempt), 1) < 1
    return messages[-1]
