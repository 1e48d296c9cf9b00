"""Reaches a data directory's own server or a farm's, as the top of hone.proto says."""

import base64
import os
import random
import re
import shutil
import ssl
import subprocess
import time
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import grpc

from hone.errors import HoneError, InputError
from hone.v1.hone_pb2_grpc import HoneStub

Result = TypeVar("Result")

_OPTIONS: list[tuple[str, int | str]] = [
    ("grpc.max_receive_message_length", -1),
    ("grpc.max_metadata_size", 1 << 20),  # An error's text travels there.
    ("grpc.enable_http_proxy", 0),
    ("grpc.use_local_subchannel_pool", 1),  # Or a new channel would inherit an old one's socket.
]
_USERS_FAULTS = (
    grpc.StatusCode.INVALID_ARGUMENT,
    grpc.StatusCode.NOT_FOUND,
    grpc.StatusCode.OUT_OF_RANGE,
)
_TOKEN = re.compile(r"hone:([^:]*):((?:[A-Za-z0-9+/=]{4})*):([0-9a-f]{64})")
_KEEP_ALIVE_MILLISECONDS = 5000
_LONGEST_PAUSE_SECONDS = 2
# A server that has never answered is most likely misnamed. A farm's that has is restarting.
_FIRST_PATIENCE_SECONDS = 3
_FARM_PATIENCE_SECONDS = 600


class Connection(ABC):
    """It connects at the first call, and again if the server has gone."""

    def __init__(self, name: str, patience_seconds: float) -> None:
        self._name = name
        self._patience_seconds = patience_seconds
        self._channel: grpc.Channel | None = None
        self._answered: float | None = None  # When the server last did.

    @abstractmethod
    def _dial(self) -> grpc.Channel: ...

    def close(self) -> None:
        if self._channel is not None:
            self._channel.close()
        self._channel = None

    def answered(self) -> None:
        """Notes that the server is there."""
        self._answered = time.monotonic()

    def call(self, attempt: Callable[[HoneStub], Result]) -> Result:
        """Repeats `attempt` while the server cannot be reached."""
        lost: float | None = None
        pause = 0.05
        while True:
            self._channel = channel = self._channel or self._dial()
            try:
                result = attempt(HoneStub(channel))
            except grpc.RpcError as error:
                code, message = error.code(), error.details()
                if code != grpc.StatusCode.UNAVAILABLE:
                    raise (InputError if code in _USERS_FAULTS else HoneError)(message) from None
            else:
                self.answered()
                return result
            self._channel = None
            if lost is None or (self._answered or lost) > lost:
                lost = time.monotonic()
            patience = self._patience_seconds if self._answered else _FIRST_PATIENCE_SECONDS
            if time.monotonic() > lost + patience:
                raise HoneError(f"cannot reach {self._name}: {message}")
            time.sleep(random.uniform(pause / 2, pause))
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)


class Local(Connection):
    def __init__(self, data: str | os.PathLike[str] | None) -> None:
        shared = Path(os.environ.get("XDG_DATA_HOME", ""))
        usual = (shared if shared.is_absolute() else Path.home() / ".local/share") / "hone"
        self._data = Path(data or os.environ.get("HONE_DATA") or usual).absolute()
        # The socket is reached through this descriptor, since its path may hold only 107 bytes.
        self._folder = os.open("/", os.O_PATH)
        weakref.finalize(self, os.close, self._folder)
        super().__init__(f"the server of {self._data}", _FIRST_PATIENCE_SECONDS)

    def _dial(self) -> grpc.Channel:
        # Any command starts the server, or replaces one of another version.
        if (program := shutil.which("hone")) is None:
            raise HoneError(
                "there is no `hone` on the PATH to start a server, and no farm is named"
            )
        started = subprocess.run(
            [program, "--data", self._data, "records", "list", "--limit", "1"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
        )
        if started.returncode != 0:
            raise (InputError if started.returncode == 2 else HoneError)(started.stderr.strip())
        folder = os.open(self._data, os.O_PATH)
        os.dup2(folder, self._folder, inheritable=False)
        os.close(folder)
        return grpc.insecure_channel(
            f"unix:/proc/self/fd/{self._folder}/server.sock",
            [*_OPTIONS, ("grpc.default_authority", "localhost")],
        )


class Farm(Connection):
    def __init__(self, address: str, token: str | None) -> None:
        super().__init__(f"the server at {address}", _FARM_PATIENCE_SECONDS)
        self._address = address
        if not (text := token or os.environ.get("HONE_TOKEN")):
            raise InputError("a farm needs a token: give token= or HONE_TOKEN")
        if not (parts := _TOKEN.fullmatch(text.removeprefix("\ufeff").strip())):
            raise InputError("that is not a whole token, as `hone token create` prints it")
        self._server_name, root, secret = parts.groups()
        trusted = ssl.DER_cert_to_PEM_cert(base64.b64decode(root)).encode() if root else None
        self._credentials = grpc.composite_channel_credentials(
            grpc.ssl_channel_credentials(trusted), grpc.access_token_call_credentials(secret)
        )

    def _dial(self) -> grpc.Channel:
        options = [
            *_OPTIONS,
            ("grpc.keepalive_time_ms", _KEEP_ALIVE_MILLISECONDS),
            ("grpc.keepalive_timeout_ms", _KEEP_ALIVE_MILLISECONDS),
            ("grpc.http2.max_pings_without_data", 0),
        ]
        if self._server_name:
            options.append(("grpc.ssl_target_name_override", self._server_name))
        return grpc.secure_channel(f"dns:///{self._address}", self._credentials, options)
