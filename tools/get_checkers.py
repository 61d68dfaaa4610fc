"""Fetches the programs that check our workflows and Compose file, and prints their folder."""

import asyncio
import os

import rattler

from phasewatch.readers.nsys.tool import cache_folder

_PROGRAMS = ("actionlint", "docker-compose")


async def _install() -> None:
    folder = cache_folder() / "checkers"
    if not all((folder / "bin" / program).exists() for program in _PROGRAMS):
        host = rattler.VirtualPackage.detect()
        packages = await rattler.solve(["conda-forge"], _PROGRAMS, virtual_packages=host)
        await rattler.install(packages, folder, show_progress=False)
    print(folder / "bin", flush=True)


if __name__ == "__main__":
    asyncio.run(_install())
    os._exit(0)  # rattler's threads outlive the call, and can crash a Python that is shutting down
