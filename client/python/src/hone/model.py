"""An ONNX model's files, as the API takes them. The rules are those of client/model.h."""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from google.protobuf.message import DecodeError

from hone import onnx_outline_pb2 as outline
from hone.errors import InputError
from hone.v1 import hone_pb2 as api

# A message holds less than 2 GiB, and a request has a schedule too.
_MAX_BYTES = 2000 << 20
_LOCATION_KEY = b"location"


def read(model: api.Model, source: bytes | Path, name: str) -> int:
    """Fills in `model`, and returns its size. Whether it is valid is for the server to say."""
    with _reading(name):
        size = len(source) if isinstance(source, bytes) else _size(source)
        _check_fits(name, size)
        model.onnx = onnx = source if isinstance(source, bytes) else source.read_bytes()

    files = []
    for location in _locations(onnx):
        title = f"{os.fsdecode(location)!r}, the weights of {name}"
        with _reading(title):
            if isinstance(source, bytes):
                raise _Refusal("bytes have no folder, so give the model's path")
            path = _find(source.parent, location)
            size += _size(path)
        _check_fits(name, size)
        files.append((location.decode(), path, title))
    for key, path, title in files:
        with _reading(title):
            model.files[key] = path.read_bytes()
    return size


class _Refusal(Exception):
    """Why a file is not to be read."""


@contextmanager
def _reading(title: str) -> Iterator[None]:
    try:
        yield
    except (OSError, _Refusal) as error:
        raise InputError(f"cannot read {title}: {getattr(error, 'strerror', error)}") from None


def _check_fits(name: str, size: int) -> None:
    if size > _MAX_BYTES:
        raise InputError(
            f"{name} is larger, with its weights, than the limit of {_MAX_BYTES >> 20} MiB"
        )


def _size(path: Path) -> int:
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise _Refusal("it is not a regular file")
    return status.st_size


def _find(folder: Path, location: bytes) -> Path:
    """A model is anyone's, so it must not make the client send the user's other files to a farm."""
    text = location.decode(errors="replace")
    if "\0" in text or text.encode() != location:
        raise _Refusal("that is not a file's name")
    if Path(text).is_absolute() or ".." in Path(text).parts:
        raise _Refusal("it must lie inside the model's folder")
    real = Path(os.path.realpath(folder / text, strict=True))
    if not real.is_relative_to(os.path.realpath(folder)):
        raise _Refusal("it is a link that leaves the model's folder")
    return real


def _locations(onnx: bytes) -> list[bytes]:
    # Parsing would copy the weights of a model that holds its own.
    if _LOCATION_KEY not in onnx:
        return []
    try:
        model = outline.Model.FromString(onnx)
    except DecodeError:
        return []
    tensors = list(_in_graph(model.graph))
    for function in model.functions:
        tensors += _in_nodes(function.node)
    entries = (entry for tensor in tensors if tensor.is_external for entry in tensor.external_data)
    return sorted({entry.value for entry in entries if entry.key == _LOCATION_KEY})


def _in_graph(graph: outline.Graph) -> Iterator[outline.Tensor]:
    yield from graph.initializer
    yield from _in_nodes(graph.node)


def _in_nodes(nodes: Iterable[outline.Node]) -> Iterator[outline.Tensor]:
    for node in nodes:
        for attribute in node.attribute:
            yield from (attribute.t, *attribute.tensors)
            for graph in (attribute.g, *attribute.graphs):
                yield from _in_graph(graph)
