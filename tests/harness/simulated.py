"""Workers that speak the real protocol, and make up a time for each program."""

import secrets
import subprocess
import threading
import zlib
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import grpc

from harness.api import Connection, message
from harness.farm import Farm

TARGET = {
    "isa": "ISA_AVX2",
    "name": "x86-64-v3",
    "triple": "x86_64-unknown-linux-gnu",
    "cpu": "x86-64-v3",
    "tune": "x86-64-v3",
    "vector_bytes": 32,
    "vector_registers": 16,
    "l1_bytes": 32 << 10,
    "l2_bytes": 512 << 10,
    "l3_bytes": 32 << 20,
    "cores": 4,
}


@cache
def _version(program: Path) -> str:
    return subprocess.check_output([program, "--version"], text=True).split()[1]


class SimulatedWorker:
    """It is closed with the farm."""

    def __init__(self, farm: Farm, name: str, device: str = "simulated") -> None:
        self.connection = Connection(farm.address, farm.token("worker").text)
        self._closed = threading.Event()
        farm.callback(self.connection.close)
        farm.callback(self._closed.set)
        described = {"name": device, "kind": "cpu", "fingerprint": device, "model": device}
        self._identity = {
            "worker_id": secrets.token_hex(8),
            "worker_name": name,
            "local_name": "cpu",
            "version": _version(farm.program),
            "device": described | {"target": TARGET, "memory_bytes": 1 << 34},
        }

    def sync(self, **fields: object) -> Any:
        request = message("SyncRequest", **self._identity | fields)
        return self.connection.call("hone.v1.Workers/Sync", request)[0]

    def start(self, trial_seconds: float) -> None:
        """Works from now on, and takes that long over each candidate."""
        threading.Thread(target=self._work, args=[trial_seconds], daemon=True).start()

    def _work(self, trial_seconds: float) -> None:
        result = None
        with suppress(grpc.RpcError, ValueError):  # The channel has been closed.
            while True:
                work = self.sync(result=result).work
                result = self.answer(work) if work.lease else None
                kind = work.WhichOneof("kind")
                self._closed.wait(trial_seconds * len(getattr(work, kind).bitcodes) if kind else 0)

    def answer(self, work: Any) -> Any:
        kind = work.WhichOneof("kind")
        times = [self._time_of(blob) for blob in getattr(work, kind).bitcodes]
        found: dict[str, object] = {
            "measurements": [
                {"outcome": "OUTCOME_OK", "seconds": time, "samples": [time]} for time in times
            ]
        }
        if work.trials.HasField("yardstick"):
            found["yardstick_seconds"] = self._time_of(work.trials.yardstick)
        return message("Result", lease=work.lease, **{kind: found})

    def _time_of(self, blob: Any) -> float:
        data = blob.data
        if blob.id:
            request = message("DownloadRequest", id=blob.id)
            # The work may have been given up meanwhile.
            with suppress(grpc.RpcError):
                parts = self.connection.call("hone.v1.Workers/Download", request)
                data = b"".join(part.data for part in parts)
        return 1e-4 * (1 + zlib.crc32(data) / 2**32)
