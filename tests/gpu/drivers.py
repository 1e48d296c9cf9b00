"""A GPU's memory through its driver alone, as a program outside Hone would hold it."""

import ctypes
from ctypes import byref, c_int, c_size_t, c_uint, c_uint64, c_void_p

from gpu.library import CUDA, OPENCL, Where
from harness.references import Array

ALL_DEVICES = 0xFFFFFFFF
COPY_HOST_MEMORY = 1 << 5
MOST_HANDLES = 64


def _check(code: int) -> None:
    if code != 0:
        raise RuntimeError(f"the driver answered {code}")


class Cuda:
    """The device's primary context, and its default stream. What it allocates is never freed."""

    def __init__(self, ordinal: int) -> None:
        self._api = api = ctypes.CDLL("libcuda.so.1")
        device, context = c_int(), c_void_p()
        _check(api.cuInit(0))
        _check(api.cuDeviceGet(byref(device), ordinal))
        _check(api.cuDevicePrimaryCtxRetain(byref(context), device))
        _check(api.cuCtxSetCurrent(context))
        self.where = Where(CUDA, ordinal)

    def upload(self, array: Array) -> int:
        address, size = c_uint64(), c_size_t(array.nbytes)
        _check(self._api.cuMemAlloc_v2(byref(address), size))
        _check(self._api.cuMemcpyHtoD_v2(address, c_void_p(array.ctypes.data), size))
        return address.value

    def download(self, address: int, array: Array) -> None:
        host, size = c_void_p(array.ctypes.data), c_size_t(array.nbytes)
        _check(self._api.cuMemcpyDtoH_v2(host, c_uint64(address), size))


class OpenCl:
    """A context and a queue of its own. What it allocates is never freed. Its ordinals are Hone's
    unless the machine has a device that Hone passes over, such as one from before OpenCL 1.2."""

    def __init__(self, ordinal: int) -> None:
        self._api = ctypes.CDLL("libOpenCL.so.1")
        devices = [
            device
            for platform in self._list("clGetPlatformIDs")
            for device in self._list("clGetDeviceIDs", platform, c_uint64(ALL_DEVICES))
        ]
        device = devices[ordinal]
        self._context = c_void_p(self._create("Context", None, 1, byref(device), None, None))
        queue = self._create("CommandQueue", self._context, device, c_uint64(0))
        self.where = Where(OPENCL, stream=queue)

    def _list(self, function: str, *arguments: object) -> list[c_void_p]:
        handles, count = (c_void_p * MOST_HANDLES)(), c_uint()
        self._api[function](*arguments, MOST_HANDLES, handles, byref(count))
        return [c_void_p(handle) for handle in handles[: count.value]]

    def _create(self, kind: str, *arguments: object) -> int:
        function, code = self._api[f"clCreate{kind}"], c_int()
        function.restype = c_void_p
        handle: int = function(*arguments, byref(code))
        _check(code.value)
        return handle

    def upload(self, array: Array) -> int:
        host, size = c_void_p(array.ctypes.data), c_size_t(array.nbytes)
        return self._create("Buffer", self._context, c_uint64(COPY_HOST_MEMORY), size, host)

    def download(self, address: int, array: Array) -> None:
        host, size = c_void_p(array.ctypes.data), c_size_t(array.nbytes)
        queue, buffer, start = c_void_p(self.where.stream), c_void_p(address), c_size_t(0)
        _check(self._api.clEnqueueReadBuffer(queue, buffer, 1, start, size, host, 0, None, None))


def open_driver(local_name: str) -> Cuda | OpenCl:
    """For a name such as `cuda:0`."""
    kind, ordinal = local_name.split(":")
    return Cuda(int(ordinal)) if kind == "cuda" else OpenCl(int(ordinal))
