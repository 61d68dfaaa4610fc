"""The GPUs of this machine, as NVML sees them. Without a driver there are none."""

import fcntl
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import pynvml

# NVML's reasons for lowering clocks. Idling and the power cap are a GPU's everyday life.
_THROTTLES = {0x08: "hardware slowdown", 0x20: "heat", 0x40: "heat", 0x80: "power brake"}
_LOCKS = Path("/tmp")  # not TMPDIR, which CI systems give each job its own of


@cache
def _devices() -> dict[str, Any]:
    try:
        pynvml.nvmlInit()
        handles = map(pynvml.nvmlDeviceGetHandleByIndex, range(pynvml.nvmlDeviceGetCount()))
        return {pynvml.nvmlDeviceGetUUID(handle): handle for handle in handles}
    except pynvml.NVMLError:
        return {}


def _asked_for(env: Mapping[str, str]) -> list[str] | None:
    listed = env.get("CUDA_VISIBLE_DEVICES")
    return (
        None
        if listed in (None, "all")
        else [n.strip() for n in str(listed).split(",") if n.strip()]
    )


def visible(env: Mapping[str, str]) -> dict[str, Any]:
    wanted = _asked_for(env)
    return {
        uuid: handle
        for index, (uuid, handle) in enumerate(_devices().items())
        if wanted is None or any(name == str(index) or uuid.startswith(name) for name in wanted)
    }


def _optional(query: Callable[..., Any], *arguments: object) -> Any:
    """Much of NVML is not supported on some GPU, or in a container."""
    try:
        return query(*arguments)
    except pynvml.NVMLError:
        return None


def state(handle: Any) -> dict[str, Any]:
    reasons = _optional(pynvml.nvmlDeviceGetCurrentClocksThrottleReasons, handle) or 0
    return {
        "name": _optional(pynvml.nvmlDeviceGetName, handle),
        "driver": _optional(pynvml.nvmlSystemGetDriverVersion),
        "sm_mhz": _optional(pynvml.nvmlDeviceGetClockInfo, handle, pynvml.NVML_CLOCK_SM),
        "memory_mhz": _optional(pynvml.nvmlDeviceGetClockInfo, handle, pynvml.NVML_CLOCK_MEM),
        "celsius": _optional(pynvml.nvmlDeviceGetTemperature, handle, pynvml.NVML_TEMPERATURE_GPU),
        "throttled": sorted({name for bit, name in _THROTTLES.items() if reasons & bit}),
        "processes": len(_optional(pynvml.nvmlDeviceGetComputeRunningProcesses, handle) or []),
    }


def memory_bytes(handle: Any) -> tuple[int, int]:
    """Used and in all. Used by anyone: in a container, NVML's process ids are not ours."""
    memory = _optional(pynvml.nvmlDeviceGetMemoryInfo, handle)
    return (int(memory.used), int(memory.total)) if memory else (0, 0)


@contextmanager
def turn(env: Mapping[str, str], on_wait: Callable[[], None]) -> Iterator[None]:
    """Hold the GPUs that `env` can see against other phasewatch jobs on this host."""
    names = list(visible(env)) or _asked_for(env) or []
    with ExitStack() as held:
        for name in sorted(names):  # in one order, so that two jobs cannot block each other
            file = _LOCKS / f"phasewatch-gpu-{name.replace('/', '_')}.lock"
            # Apart, because Linux refuses O_CREAT on another user's file in /tmp.
            with suppress(FileExistsError):
                file.touch(exist_ok=False)
                file.chmod(0o444)
            lock = os.open(file, os.O_RDONLY | os.O_NOFOLLOW)
            held.callback(os.close, lock)
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                on_wait()
                fcntl.flock(lock, fcntl.LOCK_EX)
        yield
