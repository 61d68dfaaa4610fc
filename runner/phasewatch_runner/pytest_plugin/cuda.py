"""Waiting for the GPU through the driver itself, whichever library put work on it."""

import ctypes
import os
import time
from ctypes import byref

_SUCCESS = 0
_LOOK_AGAIN_S = 0.05


class _Driver:
    """Only a driver that the program has loaded: this must not start CUDA for it."""

    library: ctypes.CDLL | None = None
    next_look = 0.0

    @classmethod
    def loaded(cls) -> ctypes.CDLL | None:
        if not cls.library and time.monotonic() >= cls.next_look:
            try:
                cls.library = ctypes.CDLL("libcuda.so.1", os.RTLD_NOLOAD)
            except OSError:
                cls.next_look = (
                    time.monotonic() + _LOOK_AGAIN_S
                )  # a look takes longer than many a round
        return cls.library


def synchronise() -> None:
    """Waits for all work in each GPU's primary context. Without CUDA loaded, it does nothing.

    PyTorch, CuPy, JAX and Numba all work in those contexts.
    """
    cuda, count = _Driver.loaded(), ctypes.c_int()
    if not cuda or cuda.cuDeviceGetCount(byref(count)) != _SUCCESS:
        return
    flags, active, context = ctypes.c_uint(), ctypes.c_int(), ctypes.c_void_p()
    for device in range(count.value):
        known = cuda.cuDevicePrimaryCtxGetState(device, byref(flags), byref(active)) == _SUCCESS
        if (
            known
            and active.value
            and cuda.cuDevicePrimaryCtxRetain(byref(context), device) == _SUCCESS
        ):
            cuda.cuCtxPushCurrent_v2(context)
            cuda.cuCtxSynchronize()
            cuda.cuCtxPopCurrent_v2(byref(context))
            cuda.cuDevicePrimaryCtxRelease_v2(device)
