"""Prints what a call from Python costs beyond the same call from C, which `hone bench` times."""

import json
import subprocess
import timeit
from functools import partial
from pathlib import Path

import numpy as np

import hone

SOURCE = Path(__file__).resolve().parents[2] / "docs/examples/matmul.hone"
SIZE = 8
CALLS = 20_000


def main() -> None:
    dims = dict.fromkeys("MNK", SIZE)
    flags = [f"--dim={name}={SIZE}" for name in dims]
    bench = subprocess.check_output(["hone", "bench", SOURCE, *flags, "--threads=1", "--json"])
    from_c = json.loads(bench)["seconds"]
    print(f"From C: {1e6 * from_c:.2f} µs")
    matmul = hone.load(SOURCE, dims=dims, threads=1)

    def report(library: str, a: object, b: object, c: object) -> None:
        for label, call in (("out=", partial(matmul, a, b, out=c)), ("new", partial(matmul, a, b))):
            seconds = min(timeit.repeat(call, number=CALLS)) / CALLS
            print(f"{library}, {label}: {1e6 * (seconds - from_c):.1f} µs more")

    report("NumPy", *np.ones((3, SIZE, SIZE), np.float32))
    import torch  # Not before, since the package then looks at each tensor's type.

    report("PyTorch", *torch.ones(3, SIZE, SIZE))


if __name__ == "__main__":
    main()
