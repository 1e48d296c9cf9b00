"""Tunes tensor kernels and ONNX models, and calls them on NumPy and PyTorch tensors."""

from collections.abc import Mapping
from typing import Unpack

from hone.client import Client
from hone.errors import HoneError, InputError
from hone.kernel import Kernel
from hone.tensors import Tensor
from hone.v1.hone_pb2 import TuneSummary
from hone.workload import LoadOptions, Source, TuneOptions

__all__ = ["Client", "HoneError", "InputError", "Kernel", "load", "tune"]


def tune(
    source: Source, *, progress: bool | None = None, **options: Unpack[TuneOptions]
) -> TuneSummary:
    """`Client.tune`, on the server that the command line would use."""
    with Client() as client:
        return client.tune(source, progress=progress, **options)


def load(
    source: Source, *, constants: Mapping[str, Tensor] | None = None, **options: Unpack[LoadOptions]
) -> Kernel:
    """`Client.load`, on the server that the command line would use."""
    with Client() as client:
        return client.load(source, constants=constants, **options)
