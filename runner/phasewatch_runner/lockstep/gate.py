"""The runner's end of gate.c: compiling it, and the messages that pass between the two."""

import hashlib
import os
import platform
import shlex
import socket
import struct
import subprocess
import uuid
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from phasewatch.readers.nsys.tool import cache_folder

SOURCE = Path(__file__).with_name("gate.c")


class Unfair(Exception):
    """Why the sides cannot take turns, as a clause."""


class NoRange(Unfair):
    """A side has ended before its first range. The argument is its place in the pair."""


class Turn(NamedTuple):
    """Run until a range has opened so often, or with no count, until the time is up."""

    name: int = 0  # a hash
    times: int = 0
    ns: int = 0
    not_before: int = 0  # so many ranges must have opened
    core: int = 0
    freeze: int = 0  # at its end, stop the process group until the next
    excuse: int = 0  # mark the times in which other programs have its core


class Stop(NamedTuple):
    """A turn has ended, just before a range opens for the nth time."""

    name: int
    times: int
    ns: int  # how long the turn took
    opened: int  # ranges so far
    core: int
    thread: int
    cpu_ns: int  # of that thread, so far; 0 with a GPU, which works on while it is preempted
    drain_ns: int  # the wait for the GPU, less any wait for a core
    cuda_error: int


_TURN, _STOP = (struct.Struct(f"{len(message._fields)}q") for message in (Turn, Stop))


@cache
def library() -> Path:
    """The path of gate.c's shared library, which is compiled into the cache on first use.

    Raises `Unfair` if it cannot be built.
    """
    kind = repr((platform.machine(), platform.libc_ver())).encode()
    built = (
        cache_folder() / f"gate-{hashlib.sha256(SOURCE.read_bytes() + kind).hexdigest()[:16]}.so"
    )
    if built.exists():
        return built
    compiler = shlex.split(os.environ.get("CC") or "cc")
    try:
        built.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=built.parent) as scratch:
            fresh = Path(scratch, "gate.so")
            flags = "-O2", "-shared", "-fPIC", "-pthread", "-o", fresh
            subprocess.run([*compiler, *flags, SOURCE, "-ldl"], check=True, capture_output=True)
            fresh.replace(built)
    except (OSError, subprocess.CalledProcessError) as error:
        why = getattr(error, "strerror", "it failed")
        raise Unfair(
            f"its helper could not be built in {built.parent} with the C compiler {compiler[0]} "
            f"({why}). Install one, or set CC"
        ) from error
    return built


def preloaded(env: dict[str, str]) -> dict[str, str]:
    """With the library first in `LD_PRELOAD`, and only once."""
    paths = dict.fromkeys([str(library()), *env.get("LD_PRELOAD", "").split(":")])
    return env | {"LD_PRELOAD": ":".join(filter(None, paths))}


class Gate:
    """Where one side's program reports. It connects when it opens its first range."""

    def __init__(self) -> None:
        self._address = f"phasewatch-{uuid.uuid4().hex}"
        self.listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.listener.bind(f"\0{self._address}")
        self.listener.listen()
        self.connection: socket.socket | None = None

    def environment(self, env: dict[str, str], range_name: str | None) -> dict[str, str]:
        env = preloaded(env) | {"PHASEWATCH_GATE": self._address}
        return env | ({"PHASEWATCH_GATE_RANGE": range_name} if range_name else {})

    def accept(self) -> int:
        """The id of the process that has connected."""
        if self.connection:
            raise Unfair("several of its processes open ranges at once")
        self.connection, _ = self.listener.accept()
        credentials = self.connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        return int(struct.unpack("3i", credentials)[0])

    def grant(self, turn: Turn) -> None:
        try:
            if self.connection:
                self.connection.send(_TURN.pack(*turn))
        except ConnectionError:
            self._hang_up()

    def receive(self) -> Stop | None:
        """Waits for the program's next stop. None if the process has ended."""
        assert self.connection
        try:
            return Stop(*_STOP.unpack(self.connection.recv(_STOP.size)))
        except (ConnectionError, struct.error):
            self._hang_up()
            return None

    def _hang_up(self) -> None:
        if self.connection:
            self.connection.close()
        self.connection = None

    def close(self) -> None:
        self._hang_up()
        self.listener.close()
