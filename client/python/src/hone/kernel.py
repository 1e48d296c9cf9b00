"""An exported library, loaded into this process."""

import json
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from hone import sizes
from hone._instance import Instance, Library
from hone.errors import HoneError, InputError
from hone.tensors import Parameter, Tensor, is_torch, shared

EXPORTED_NAME = "kernel"
_NATIVE_ERRORS = (RuntimeError, TypeError, ValueError)
# How many sets of input shapes a kernel remembers the outputs of.
_MOST_REMEMBERED = 4096


def _open(pieces: Iterable[bytes]) -> Library:
    # The loader knows a library by its path, so no other may ever have the same one.
    with tempfile.NamedTemporaryFile(prefix="hone-", suffix=".so") as file:
        file.writelines(pieces)
        file.flush()
        try:
            return Library(file.name)
        except RuntimeError as error:
            raise HoneError(f"this machine cannot load the device's library: {error}") from None


def _unshared(parameters: Sequence[Parameter], tensors: Sequence[Tensor]) -> InputError:
    """Says which tensor DLPack would not give."""
    for parameter, tensor in zip(parameters, tensors, strict=True):
        if not hasattr(tensor, "__dlpack__"):
            return InputError(f"{parameter.name} is a {type(tensor).__name__}, not a tensor")
        if (
            isinstance(tensor, np.ndarray)
            and parameter.role == "output"
            and not tensor.flags.writeable
        ):
            return InputError(f"{parameter.name} is read-only")
        try:
            tensor.detach().__dlpack__() if is_torch(tensor) else tensor.__dlpack__(
                max_version=(1, 0)
            )
        except (BufferError, RuntimeError, TypeError) as error:
            return InputError(f"{parameter.name} cannot be shared: {error}")
    return InputError("a tensor cannot be shared through DLPack")


def _explained(
    error: Exception, parameters: Sequence[Parameter], tensors: Sequence[Tensor]
) -> HoneError:
    if isinstance(error, TypeError):
        return _unshared(parameters, tensors)
    return (InputError if isinstance(error, ValueError) else HoneError)(str(error))


class Kernel:
    """A kernel or a model. Call it with the inputs that are not const, in order or by name. Any
    number of threads may at once."""

    def __init__(
        self,
        library: Iterable[bytes],
        source: str,
        constants: Mapping[str, Tensor],
        ordinal: int | None,
    ) -> None:
        """`Client.load` makes these. `ordinal` is a CUDA device's, if the caller named one."""
        opened = _open(library)
        description = json.loads(opened.describe())
        self.name: str = description["kernel"]
        self.source = source
        """Where its schedule came from: "schedule", "record", "default" or "mixed"."""
        self.ranges: dict[str, tuple[int, int]] = {
            each["name"]: (each["min"], each["max"]) for each in description.get("dimensions", ())
        }
        """The smallest and the largest size of each open dimension."""
        parameters = [
            Parameter(each["name"], each["role"], each["type"], sizes.frozen(each["shape"]))
            for each in description["tensors"]
        ]
        self.constants, self.inputs, self.outputs = (
            [each for each in parameters if each.role == role]
            for role in ("constant", "input", "output")
        )
        names = [each.name for each in self.constants]
        if set(names) != constants.keys():
            raise InputError(f"{self.name} takes the constants {names}, not {list(constants)}")
        if description["target"] == "opencl":
            raise InputError(
                "an OpenCL library needs a command queue: export it, and call it from C"
            )
        self._cuda = (ordinal or 0) if description["target"].startswith("sm_") else None

        given = tuple(constants[name] for name in names)
        stream = self._stream()
        try:
            self._first = Instance(
                opened, shared(given) if "torch" in sys.modules else given, self._cuda or 0, stream
            )
        except _NATIVE_ERRORS as error:
            raise _explained(error, self.constants, given) from None
        # An instance serves one call at a time, and on a GPU one stream.
        self._idle: defaultdict[int, list[Instance]] = defaultdict(list, {stream: [self._first]})
        # What makes the outputs, by whether they are PyTorch's and the inputs' shapes.
        self._makers: dict[object, list[Callable[[], Tensor]]] = {}

    def __call__(
        self, /, *inputs: Tensor, out: Tensor | Sequence[Tensor] | None = None, **named: Tensor
    ) -> Tensor:
        """The output, or a tuple of several. They are `out`, or new tensors of the inputs' kind."""
        if named or len(inputs) != len(self.inputs):
            inputs = self._in_order(inputs, named)
        if out is None:
            in_torch = self._cuda is not None or (is_torch(inputs[0]) if inputs else False)
            try:
                key = (in_torch, *[each.shape for each in inputs]) if self.ranges else in_torch
                makers = self._makers.get(key)
            except (AttributeError, TypeError):
                raise self._shapeless(inputs) from None
            outputs = tuple([make() for make in makers or self._remember(key, in_torch, inputs)])
        else:
            outputs = tuple(out) if isinstance(out, (tuple, list)) else (out,)
            if len(outputs) != len(self.outputs):
                raise InputError(
                    f"{self.name} has {len(self.outputs)} outputs, and out= {len(outputs)}"
                )

        stream = self._stream()
        idle = self._idle[stream]
        try:
            instance = idle.pop()
        except IndexError:
            instance = self._clone(stream)
        try:
            if "torch" in sys.modules:
                instance.run(shared(inputs), shared(outputs))
            else:
                instance.run(inputs, outputs)
        except _NATIVE_ERRORS as error:
            raise _explained(error, self.inputs + self.outputs, inputs + outputs) from None
        finally:
            idle.append(instance)
        return outputs[0] if len(outputs) == 1 else outputs

    def _in_order(
        self, first: tuple[Tensor, ...], named: Mapping[str, Tensor]
    ) -> tuple[Tensor, ...]:
        names = [each.name for each in self.inputs]
        rest = names[len(first) :]
        if len(first) > len(names) or named.keys() != set(rest):
            got = f"{len(first)} in order and ({', '.join(named)}) by name" if named else len(first)
            raise InputError(f"{self.name} takes the inputs ({', '.join(names)}), and got {got}")
        return (*first, *(named[name] for name in rest))

    def _clone(self, stream: int) -> Instance:
        if stream and sys.modules["torch"].cuda.is_current_stream_capturing():
            raise InputError(f"call {self.name} once on this stream before capturing it")
        try:
            return self._first.clone(stream)
        except _NATIVE_ERRORS as error:
            raise HoneError(str(error)) from None

    def _stream(self) -> int:
        if self._cuda is None or "torch" not in sys.modules:
            return 0
        cuda = sys.modules["torch"].cuda
        return int(cuda.current_stream(self._cuda).cuda_stream) if cuda.is_initialized() else 0

    def _remember(
        self, key: object, in_torch: bool, inputs: Sequence[Tensor]
    ) -> list[Callable[[], Tensor]]:
        if in_torch and "torch" not in sys.modules:
            raise InputError("only PyTorch can make the outputs on a GPU: give out=")
        at = {}
        if self.ranges:
            declared = [each.shape for each in self.inputs]
            at = sizes.read(self.ranges, declared, [each.shape for each in inputs])
        device = "cpu" if self._cuda is None else f"cuda:{self._cuda}"
        makers = [
            each.in_torch(at, device) if in_torch else each.in_numpy(at) for each in self.outputs
        ]
        if len(self._makers) >= _MOST_REMEMBERED:
            self._makers.clear()
        self._makers[key] = makers
        return makers

    def _shapeless(self, inputs: Sequence[Tensor]) -> InputError:
        if all(hasattr(each, "__dlpack__") for each in inputs):
            return InputError("an input has no tuple for its `shape`: give out=")
        return _unshared(self.inputs, inputs)
