"""Files of cases: a JSON array of objects with `name`, `file`, `kernel`, `dims` and
perhaps `real`."""

import json
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Case:
    name: str
    file: Path
    kernel: str
    dims: dict[str, int]
    real: str = "float32"  # The type of its floating-point tensors.

    @property
    def workload(self) -> list[str]:
        """The arguments that name this case to a command."""
        dims = ",".join(f"{name}={size}" for name, size in self.dims.items())
        return [str(self.file), "--kernel", self.kernel, "--dim", dims]


def load_cases(path: Path) -> list[Case]:
    """Each `file` is relative to the folder of `path`."""
    return [
        Case(
            entry["name"],
            path.parent / entry["file"],
            entry["kernel"],
            entry["dims"],
            entry.get("real", Case.real),
        )
        for entry in json.loads(path.read_text(encoding="utf-8-sig"))
    ]
