"""A real PostgreSQL server of our own, in a temporary folder."""

import os
import shutil
import socket
import subprocess
import uuid
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self


def find_initdb() -> Path | None:
    found = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=shutil.which("initdb"))
    return Path(found) if found else None


class LocalPostgres:
    def __init__(self, initdb: Path, durable: bool = False) -> None:
        """Unless `durable`, it never waits for the disk."""
        self._programs, self._durable = initdb.parent, durable
        self._user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root

    def __enter__(self) -> Self:
        self._folder = TemporaryDirectory()
        if self._user:
            shutil.chown(self._folder.name, self._user)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self._port = probe.getsockname()[1]
        settings = "--username=test", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync"
        self._run("initdb", "--pgdata=data", *settings)
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.crash()
        self._folder.cleanup()

    def start(self) -> None:
        options = f"-p {self._port} -h 127.0.0.1 -k ''" + ("" if self._durable else " -F")
        self._run("pg_ctl", "start", "--pgdata=data", "--wait", "--log=log", "-o", options)

    def crash(self) -> None:
        self._run("pg_ctl", "stop", "--pgdata=data", "--mode=immediate")

    def new_database(self) -> str:
        name = f"test_{uuid.uuid4().hex}"
        self._run("createdb", "--host=127.0.0.1", f"--port={self._port}", "--username=test", name)
        return f"postgresql://test@127.0.0.1:{self._port}/{name}"

    def _run(self, program: str, *arguments: str) -> None:
        subprocess.run(
            [self._programs / program, *arguments],
            cwd=self._folder.name,
            check=True,
            stdout=subprocess.DEVNULL,
            user=self._user,
        )
