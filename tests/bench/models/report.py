"""What was measured of the models, and its tables in Markdown."""

import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from bench.report import ratio, table
from bench.results import ONNX_RUNTIME, TUNED, UNTUNED

HONE, DIRECT = "Hone", "direct"
# Ten times a kernel's bound, since errors add up over the layers, and ONNX Runtime has its own.
TOLERANCE = 1e-3


@dataclass
class ModelResult:
    """A part that was skipped is empty."""

    title: str
    export_seconds: float = 0  # Untuned, from a data directory that did not exist.
    trials: int = 0
    errors: dict[str, float] = field(default_factory=dict)  # Of UNTUNED and TUNED.
    seconds: dict[str, float] = field(default_factory=dict)  # Of those and ONNX_RUNTIME.
    peak_bytes: dict[str, int] = field(default_factory=dict)  # Of HONE, DIRECT and ONNX_RUNTIME.

    @property
    def agrees(self) -> bool:
        return all(error <= TOLERANCE for error in self.errors.values())

    def speed(self, who: str) -> float | None:
        return self.seconds[ONNX_RUNTIME] / self.seconds[who] if who in self.seconds else None


def _milliseconds(result: ModelResult, who: str) -> str:
    return f"{result.seconds[who] * 1e3:.2f}" if who in result.seconds else ""


def _error(result: ModelResult) -> str:
    errors = ", ".join(f"{error:.1e}" for error in result.errors.values())
    return errors if result.agrees else f"wrong: {errors}"


def _speeds(results: Sequence[ModelResult]) -> str:
    def mean(who: str) -> str:
        speeds = [speed for result in results if (speed := result.speed(who))]
        return ratio(statistics.geometric_mean(speeds)) if len(speeds) == len(results) else ""

    columns: dict[str, Callable[[ModelResult], str]] = {
        "Model": lambda r: r.title,
        "ONNX Runtime, ms": lambda r: _milliseconds(r, ONNX_RUNTIME),
        "Untuned, ms": lambda r: _milliseconds(r, UNTUNED),
        "Tuned, ms": lambda r: _milliseconds(r, TUNED),
        "Untuned speed": lambda r: ratio(r.speed(UNTUNED)),
        "Tuned speed": lambda r: ratio(r.speed(TUNED)),
        "Trials": lambda r: str(r.trials or ""),
        "Untuned export, s": lambda r: f"{r.export_seconds:.1f}",
        "Greatest error": _error,
    }
    rows = [[cell(result) for cell in columns.values()] for result in results]
    means = {"Untuned speed": mean(UNTUNED), "Tuned speed": mean(TUNED)}
    if len(results) > 1 and any(means.values()):
        rows.append(["Geometric mean", *(means.get(title, "") for title in list(columns)[1:])])
    return table(list(columns), rows, 1)


def _memory(results: Sequence[ModelResult]) -> str:
    rows = [
        [
            result.title,
            *(f"{peak[who] / 1e6:.0f}" for who in (ONNX_RUNTIME, HONE, DIRECT)),
            *(ratio(peak[who] / peak[ONNX_RUNTIME]) for who in (HONE, DIRECT)),
        ]
        for result in results
        if (peak := result.peak_bytes)
    ]
    header = ["Peak memory", "ONNX Runtime, MB", "Hone, MB", "`--direct`, MB", "Hone", "`--direct`"]
    return table(header, rows, 1) if rows else ""


def markdown(results: Sequence[ModelResult]) -> str:
    return "\n\n".join(filter(None, [_speeds(results), _memory(results)])) if results else ""


def scaling_markdown(seconds: Mapping[str, Mapping[int, float]]) -> str:
    rows = [
        [f"{count:,}", *(f"{times[count]:.2f}" for times in seconds.values())]
        for count in next(iter(seconds.values()))
    ]
    return table(["Nodes", *(f"{shape.capitalize()}, s" for shape in seconds)], rows, 0)
