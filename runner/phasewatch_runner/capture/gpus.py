"""The GPUs of this machine, as NVML sees them. Without a driver there are none."""

import fcntl
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import pynvml

from phasewatch.errors import about

# NVML's reasons for lowering clocks. Idling and the power cap are a GPU's everyday life.
_THROTTLES = {0x08: "hardware slowdown", 0x20: "heat", 0x40: "heat", 0x80: "power brake"}
_LOCKS = Path("/tmp")  # not TMPDIR, which CI systems give each job its own of
_MPS_SERVER = "nvidia-cuda-mps-server"


@cache
def _devices() -> dict[str, Any]:
    """By UUID. One that a cgroup hides is counted by NVML, but has no number in CUDA."""
    try:
        pynvml.nvmlInit()
        count = pynvml.nvmlDeviceGetCount()
    except pynvml.NVMLError:
        return {}
    handles = (_optional(pynvml.nvmlDeviceGetHandleByIndex, index) for index in range(count))
    named = {_optional(pynvml.nvmlDeviceGetUUID, h): h for h in handles if h is not None}
    return {uuid: handle for uuid, handle in named.items() if uuid}


def _asked_for(env: Mapping[str, str]) -> list[str] | None:
    listed = env.get("CUDA_VISIBLE_DEVICES")
    return (
        None
        if listed in (None, "all")
        else [n.strip() for n in str(listed).split(",") if n.strip()]
    )


def visible(env: Mapping[str, str]) -> dict[str, Any]:
    """The handle of each GPU or MIG device that a program with `env` sees, by UUID."""
    wanted = _asked_for(env)
    whole = {
        uuid: handle
        for index, (uuid, handle) in enumerate(_devices().items())
        if wanted is None or any(name == str(index) or uuid.startswith(name) for name in wanted)
    }
    slices = {
        name: _optional(pynvml.nvmlDeviceGetHandleByUUID, name)
        for name in wanted or ()
        if name.startswith("MIG-")
    }
    return whole | {name: handle for name, handle in slices.items() if handle is not None}


def _optional(query: Callable[..., Any], *arguments: object) -> Any:
    """Much of NVML is not supported on some GPU, or in a container."""
    try:
        return query(*arguments)
    except pynvml.NVMLError:
        return None


def state(handle: Any) -> dict[str, Any]:
    """A GPU's name, driver, clocks, temperature, reasons for throttling and number of processes.

    What NVML cannot tell is None, or for the last two, empty and 0.
    """
    # A MIG device has its own memory and processes, and the clocks of the card that holds it.
    card = _optional(pynvml.nvmlDeviceGetDeviceHandleFromMigDeviceHandle, handle)
    card = handle if card is None else card
    reasons = _optional(pynvml.nvmlDeviceGetCurrentClocksThrottleReasons, card) or 0
    return {
        "name": _optional(pynvml.nvmlDeviceGetName, handle),
        "driver": _optional(pynvml.nvmlSystemGetDriverVersion),
        "sm_mhz": _optional(pynvml.nvmlDeviceGetClockInfo, card, pynvml.NVML_CLOCK_SM),
        "memory_mhz": _optional(pynvml.nvmlDeviceGetClockInfo, card, pynvml.NVML_CLOCK_MEM),
        "celsius": _optional(pynvml.nvmlDeviceGetTemperature, card, pynvml.NVML_TEMPERATURE_GPU),
        "throttled": sorted({name for bit, name in _THROTTLES.items() if reasons & bit}),
        "processes": _users(handle),
    }


def _users(handle: Any) -> int:
    """An MPS server stays on the GPU while it is idle, so its clients count in its place."""
    direct = _optional(pynvml.nvmlDeviceGetComputeRunningProcesses, handle) or []
    clients = _optional(pynvml.nvmlDeviceGetMPSComputeRunningProcesses, handle) or []
    pids = {process.pid for process in (*direct, *clients)}
    names = (_optional(pynvml.nvmlSystemGetProcessName, pid) or "" for pid in pids)
    return sum(Path(name).name != _MPS_SERVER for name in names)


def memory_bytes(handle: Any) -> tuple[int, int]:
    """A GPU's used and total memory, or (0, 0) if NVML cannot tell.

    Use by any process counts, since in a container NVML's process ids are not ours.
    """
    memory = _optional(pynvml.nvmlDeviceGetMemoryInfo, handle)
    return (int(memory.used), int(memory.total)) if memory else (0, 0)


@contextmanager
def turn(env: Mapping[str, str], on_wait: Callable[[], None]) -> Iterator[None]:
    """Hold the GPUs that `env` can see against other phasewatch jobs on this host."""
    names = list(visible(env)) or _asked_for(env) or []
    with ExitStack() as held:
        for name in sorted(names):  # in one order, so that two jobs cannot block each other
            lock = _lock_file(name)
            held.callback(os.close, lock)
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                on_wait()
                fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _lock_file(gpu: str) -> int:
    folder = Path(os.environ.get("PHASEWATCH_LOCK_FOLDER") or _LOCKS)
    file = folder / f"phasewatch-gpu-{gpu.replace('/', '_')}.lock"
    with about(f"cannot lock the GPU in {folder}, which PHASEWATCH_LOCK_FOLDER can replace"):
        folder.mkdir(parents=True, exist_ok=True)
        # Apart, because Linux refuses O_CREAT on another user's file in /tmp.
        with suppress(FileExistsError):
            file.touch(exist_ok=False)
            file.chmod(0o444)
        return os.open(file, os.O_RDONLY | os.O_NOFOLLOW)
