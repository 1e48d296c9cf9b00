"""The API as any gRPC client sees it, from nothing but proto/ and a token."""

import base64
import ssl
import subprocess
from functools import cache
from typing import Any

import grpc
from google.protobuf import descriptor_pb2, message_factory

from harness.command import ROOT


@cache
def _files() -> Any:
    folder = ROOT / "proto"
    words = ["protoc", f"-I{folder}", "--include_imports", "-o/dev/stdout"]
    result = subprocess.run([*words, *folder.rglob("*.proto")], check=True, stdout=subprocess.PIPE)
    return descriptor_pb2.FileDescriptorSet.FromString(result.stdout).file


@cache
def _classes() -> Any:
    return message_factory.GetMessages(_files())


def message(name: str, /, **fields: object) -> Any:
    return _classes()[f"hone.v1.{name}"](**fields)


@cache
def methods() -> dict[str, Any]:
    """By path, without the first slash."""
    return {
        f"{file.package}.{service.name}/{method.name}": method
        for file in _files()
        for service in file.service
        for method in service.method
    }


def root_of(token: str) -> str:
    return ssl.DER_cert_to_PEM_cert(base64.b64decode(token.split(":")[2]))


class Connection:
    """It trusts what `token` does, and presents `secret`: by default the token's own."""

    def __init__(self, address: str, token: str, secret: str | None = None) -> None:
        _, name, _, own = token.split(":")
        options = {
            "grpc.ssl_target_name_override": name,
            "grpc.enable_http_proxy": 0,
            "grpc.max_receive_message_length": -1,
            "grpc.use_local_subchannel_pool": 1,
        }
        tls = grpc.ssl_channel_credentials(root_of(token).encode())
        self._channel = grpc.secure_channel(address, tls, list(options.items()))
        secret = own if secret is None else secret
        self._headers = [("authorization", f"Bearer {secret}")] if secret else []

    def close(self) -> None:
        self._channel.close()

    def stream(self, path: str, request: bytes) -> Any:
        """The answers' bytes, from a method of any kind."""
        return self._channel.unary_stream(f"/{path}")(request, metadata=self._headers, timeout=60)

    def call(self, path: str, request: Any) -> list[Any]:
        kind = _classes()[methods()[path].output_type.lstrip(".")]
        return [kind.FromString(part) for part in self.stream(path, request.SerializeToString())]
