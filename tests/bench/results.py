"""What the benchmark has measured, in a file, so that a part can be measured again."""

import json
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from harness.cases import Case

# A contender's name is one of these, perhaps with its variant after it.
UNTUNED, TUNED, TVM, ONNX_RUNTIME, PYTORCH = "untuned", "tuned", "TVM", "ONNX Runtime", "PyTorch"
VENDORS = (ONNX_RUNTIME, PYTORCH)


@dataclass(frozen=True)
class Search:
    seconds: float
    trials: int
    # Pairs, in order: the seconds since the start, and the best time for a call by then.
    progress: list[list[float]]

    def best_by(self, moment: float) -> float:
        """Infinite before the first measurement."""
        return next((best for at, best in reversed(self.progress) if at <= moment), math.inf)


@dataclass(frozen=True)
class Result:
    kernel: str
    dims: dict[str, int]
    setting: str  # The device, the budget and the vendors' versions.
    operations: float  # In one call.
    peak: float  # Operations a second.
    seconds: dict[str, float]  # Of each contender that was right.
    wrong: dict[str, str]  # How each other one was not.
    searches: dict[str, Search]  # Of TUNED and of TVM.

    def __str__(self) -> str:
        times = (f"{who} {time * 1e6:.1f} µs" for who, time in self.seconds.items())
        return ", ".join([*times, *(f"{who} wrong ({why})" for who, why in self.wrong.items())])

    def fastest(self, *families: str) -> float | None:
        times = [time for name, time in self.seconds.items() if name.startswith(families)]
        return min(times, default=None)

    def speed(self, contender: str, *against: str) -> float | None:
        ours, theirs = self.fastest(contender), self.fastest(*against)
        return None if ours is None or theirs is None else theirs / ours


@dataclass
class Results:
    cases: dict[str, Result] = field(default_factory=dict)
    seeds: dict[str, list[float]] = field(default_factory=dict)  # Each seed's winner's time.
    service: str = ""

    def of(self, cases: Sequence[Case]) -> dict[str, Result]:
        """Leaves out the cases that have no result, or one from when the name meant another."""
        return {
            case.name: result
            for case in cases
            if (result := self.cases.get(case.name))
            and (result.kernel, result.dims) == (case.kernel, case.dims)
        }

    def save(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_name(f"{path.name}.new")
        unfinished.write_text(json.dumps(asdict(self)))
        unfinished.replace(path)


def load(path: Path) -> Results:
    """Empty if there is no such file."""
    if not path.exists():
        return Results()
    stored = json.loads(path.read_text())
    for name, case in stored["cases"].items():
        searches = {who: Search(**search) for who, search in case["searches"].items()}
        stored["cases"][name] = Result(**case | {"searches": searches})
    return Results(**stored)
