"""Times the commands on many records: one real tune's, repeated over many kernels and jobs."""

import argparse
import json
import random
import statistics
import tempfile
from pathlib import Path

from harness.command import DEFAULT_PROGRAM, Hone, serving
from harness.steps import matmul, seconds_of, servers

KERNELS = 200
TRIALS = 200
QUERIES = (
    "",
    "--kernel matmul --dim M=7",
    "--device cpu --outcome slow",
    "--outcome crashed",
    "--job 2",
    "--older-than 30d",
    "--sort fastest",
)


def _write_many(hone: Hone, path: Path, count: int) -> None:
    for size in range(1, KERNELS + 1):
        hone.text("tune", *matmul(size, 16, 16).workload, "--trials", 1)
    tuned = matmul(64, 64, 64).workload
    hone.text("tune", *tuned, "--trials", TRIALS)
    lines = list(map(json.loads, hone.text("records", "export", "-o", "/dev/stdout").splitlines()))
    jobs = [line["job"] for line in lines if "job" in line]
    records = [line["record"] for line in lines if "record" in line]
    trials, draw = records[KERNELS:], random.Random(0)
    with path.open("w") as file:
        definitions = [
            line for line in lines if line.keys() <= {"hone_records", "device", "workload"}
        ]
        file.writelines(json.dumps(line) + "\n" for line in definitions)
        for n in range(count // TRIALS):
            job = jobs[n % KERNELS] | {"id": f"{draw.getrandbits(128):032x}"}
            print(json.dumps({"job": job}), file=file)
            for number in range(1, TRIALS + 1):
                # Only the default's steps are legal for every kernel, so it is the winner.
                record = records[n % KERNELS] if number == 1 else trials[number % len(trials)]
                record = record | {"job": job["id"], "number": number}
                if record["seconds"]:
                    record["seconds"] *= draw.uniform(1, 2)
                print(json.dumps({"record": record}), file=file)
            print(json.dumps({"winner": {"job": job["id"], "number": 1}}), file=file)


def _measure(hone: Hone, path: Path, count: int) -> None:
    def peak() -> str:
        status = Path(f"/proc/{servers(hone)[0]}/status").read_text()
        return f"the server's peak so far is {int(status.split('VmHWM:')[1].split()[0]) >> 10} MiB"

    def rate(*words: object) -> None:
        seconds = seconds_of(lambda: hone.text("records", *words))
        print(f"{words[0]}: {count / seconds:,.0f} records a second; {peak()}", flush=True)

    def latency(name: str, *words: object) -> None:
        times = [seconds_of(lambda: hone.text("records", *words)) for _ in range(11)]
        print(f"{name}: {1e3 * statistics.median(times):.0f} ms", flush=True)

    print(f"{count:,} records in {path.stat().st_size / 1e6:,.0f} MB")
    rate("import", path)
    rate("export", "-o", path)
    workload = matmul(7, 16, 16).workload
    latency("best", "best", *workload)
    latency("list WORKLOAD", "list", *workload, "--limit", 20)
    for query in QUERIES:
        latency(f"list {query}", "list", *query.split(), "--limit", 20)
    rate("prune", "--keep", 10)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=1_000_000)
    count = parser.parse_args().records
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "many.jsonl")
        with serving(DEFAULT_PROGRAM, Path(folder, "few")) as hone:
            _write_many(hone, path, count)
        with serving(DEFAULT_PROGRAM, Path(folder, "many")) as hone:
            _measure(hone, path, count)


if __name__ == "__main__":
    main()
