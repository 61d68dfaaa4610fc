"""Naming the process that owns something, so that a later one can tell that it was killed."""

import hashlib
import os
import re
from functools import cache
from pathlib import Path

import psutil


@cache
def _process_table() -> str:
    """What a process id is valid in: one boot of one host, and one container. Empty if unknown."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text()
        container = Path("/proc/self/ns/pid").readlink()
    except OSError:
        return ""
    return hashlib.sha256(f"{boot} {container} {os.getuid()}".encode()).hexdigest()[:8]


def prefix() -> str:
    """The start for names that this process owns. `is_abandoned` tells from it if it has ended."""
    return f"{_process_table()}-{os.getpid()}-"


def is_abandoned(name: str) -> bool:
    """Whether `name` starts with the `prefix` of a process that has ended.

    It is False for what belongs to another host, container or user, where that cannot be known.
    """
    found = re.match(r"(\w{8})-(\d{1,9})-", name)
    if not found or found[1] != _process_table():
        return False
    try:
        return psutil.Process(int(found[2])).status() == psutil.STATUS_ZOMBIE
    except psutil.Error as error:
        return isinstance(error, psutil.NoSuchProcess)
