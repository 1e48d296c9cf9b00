"""The arguments that name a kernel, and the API's messages for them."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Literal, TypedDict

from hone.errors import InputError
from hone.tensors import Tensor
from hone.v1 import hone_pb2 as api

# A file, or its text.
Source = str | os.PathLike[str]

_CACHES = {None: api.CACHE_UNSPECIFIED, "warm": api.CACHE_WARM, "cold": api.CACHE_COLD}


class Options(TypedDict, total=False):
    """Each is the command line's flag of that name."""

    dims: Mapping[str, int]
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
    schedule: os.PathLike[str] | str  # A file.
    require_tuned: bool


def check_names(options: Options, known: type[Options]) -> None:
    if unknown := options.keys() - known.__annotations__.keys():
        raise TypeError(f"{min(unknown)}= is not one of {', '.join(known.__annotations__)}")


def read(path: Source) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def describe(source: Source | None, options: Options) -> api.Workload:
    if (cache := options.get("cache")) not in _CACHES:
        raise InputError(f"cache is 'warm' or 'cold', not {cache!r}")
    workload = api.Workload(
        kernel=options.get("kernel", ""),
        dims=options.get("dims"),
        device=options.get("device", ""),
        threads=options.get("threads"),
        direct=options.get("direct", False),
        cache=_CACHES[cache],
    )
    if isinstance(source, str) and "{" in source and not os.path.isfile(source):
        workload.source, workload.file = source.encode(), "<source>"
    elif source is not None:
        workload.source, workload.file = read(source), printable(source)
    return workload


def printable(path: Source) -> str:
    """A file's name need not be UTF-8, and the API's strings must be."""
    return os.fsencode(path).decode(errors="replace")
