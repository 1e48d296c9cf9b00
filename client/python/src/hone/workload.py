"""The arguments that name a kernel or a model, and the API's messages for them."""

import operator
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Literal, TypedDict

from hone import model
from hone.errors import InputError
from hone.tensors import Tensor
from hone.v1 import hone_pb2 as api

File = str | os.PathLike[str]
# A .hone or .onnx file, a kernel's text, or a model's bytes.
Source = File | bytes

_CACHES = {None: api.CACHE_UNSPECIFIED, "warm": api.CACHE_WARM, "cold": api.CACHE_COLD}


class Options(TypedDict, total=False):
    """Each is the command line's flag of that name."""

    dims: Mapping[str, int | tuple[int, int] | str]  # A size, or a range as (1, 512) or "1..512".
    kernel: str
    device: str
    threads: int | None
    cache: Literal["warm", "cold"]
    direct: bool


class TuneOptions(Options, total=False):
    budget: float | None  # In seconds.
    trials: int | None
    seed: int
    inputs: Mapping[str, Tensor]


class LoadOptions(Options, total=False):
    schedule: File
    require_tuned: bool


def check_names(options: Options, known: type[Options]) -> None:
    if unknown := options.keys() - known.__annotations__.keys():
        raise TypeError(f"{min(unknown)}= is not one of {', '.join(known.__annotations__)}")


def read(path: File) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def describe(workload: api.Workload, source: Source | None, options: Options) -> int:
    """Fills in a request's own `workload`, since a copy of one would copy a model. Returns the size
    of its model, or 0."""
    if (cache := options.get("cache")) not in _CACHES:
        raise InputError(f"cache is 'warm' or 'cold', not {cache!r}")
    settings = api.Workload(
        kernel=options.get("kernel", ""),
        device=options.get("device", ""),
        threads=options.get("threads"),
        direct=options.get("direct", False),
        cache=_CACHES[cache],
    )
    workload.CopyFrom(settings)
    for name, sizes in (options.get("dims") or {}).items():
        _add_dimension(workload, name, sizes)
    if isinstance(source, str) and "{" in source and not os.path.isfile(source):
        workload.source, workload.file = source.encode(), "<source>"
    elif isinstance(source, bytes):
        return _add_model(workload, source, "<model>")
    elif source is not None and Path(source).suffix.lower() == ".onnx":
        return _add_model(workload, Path(source), printable(source))
    elif source is not None:
        workload.source, workload.file = read(source), printable(source)
    return 0


def _add_dimension(workload: api.Workload, name: str, sizes: int | tuple[int, int] | str) -> None:
    """A `range` is refused, since it leaves out the end that every other form includes."""
    try:
        if isinstance(sizes, str):
            least, most = map(int, sizes.split(".."))
        elif isinstance(sizes, (tuple, list)):
            least, most = map(operator.index, sizes)
        else:
            least = most = operator.index(sizes)
        if least == most:
            workload.dims[name] = least
        else:
            workload.ranges[name].min, workload.ranges[name].max = least, most
    except (TypeError, ValueError):
        raise InputError(
            f"dims: {name} is {sizes!r}; give a size, or the smallest and the largest, "
            'as (1, 512) or "1..512", up to 2**30'
        ) from None


def _add_model(workload: api.Workload, source: bytes | Path, name: str) -> int:
    if workload.kernel:
        raise InputError(f"kernel= chooses from a .hone file, and {name} is a model")
    workload.file = name
    return model.read(workload.model, source, name)


def printable(path: File) -> str:
    """A file's name need not be UTF-8, and the API's strings must be."""
    return os.fsencode(path).decode(errors="replace")
