"""Finds nsys, or fetches it from conda-forge into phasewatch's cache folder, where it is found."""

import asyncio
import platform
import shutil
import subprocess
import sys
from pathlib import Path

from phasewatch.errors import PhasewatchError
from phasewatch.readers.nsys.tool import Nsys, cache_folder

# Nsight Compute brings a whole nsys, which traces NVTX and MPI without a GPU.
_PACKAGE = "nsight-compute ==2026.1.0.9"
# What its importer links to; the package's other dependencies are for the GUI.
_LIBRARIES = ("elfutils", "libcap")
_SUBDIRS = {"x86_64": "linux-64", "aarch64": "linux-aarch64"}


def can_run_here() -> bool:
    return sys.platform == "linux" and platform.machine() in _SUBDIRS


def get() -> Nsys:
    try:
        return Nsys.find()
    except PhasewatchError as error:
        if "PHASEWATCH_NSYS is" in str(error) or not can_run_here():
            raise
    target = cache_folder() / "nsys"
    print(
        f"nsys is not installed, so it is fetched from conda-forge into {target} (a 373 MB "
        "download, under NVIDIA's licence).",
        file=sys.stderr,
    )
    # Nothing is found in `target` until all of it is there.
    partial = target.with_name("nsys.partial")
    shutil.rmtree(partial, ignore_errors=True)
    try:
        asyncio.run(_install(partial / "prefix", partial / "packages"))
    except Exception as error:  # rattler's errors share no base class
        raise PhasewatchError(
            f"nsys could not be fetched ({error}). Install Nsight Systems, or set PHASEWATCH_NSYS."
        ) from error
    _lend_missing_libraries(partial / "prefix")
    shutil.rmtree(target, ignore_errors=True)
    (partial / "prefix").rename(target)
    shutil.rmtree(partial)
    return Nsys.find()


async def _install(prefix: Path, packages: Path) -> None:
    import rattler

    gateway = rattler.Gateway(cache_dir=packages / "index")
    subdir = _SUBDIRS[platform.machine()]
    [found] = await gateway.query(["conda-forge"], [subdir], [_PACKAGE], recursive=False)  # type: ignore[list-item]
    host = rattler.VirtualPackage.detect()
    libraries = await rattler.solve(["conda-forge"], _LIBRARIES, gateway, virtual_packages=host)
    await rattler.install(
        [found[-1], *libraries], prefix, packages, show_progress=sys.stderr.isatty()
    )


def _lend_missing_libraries(prefix: Path) -> None:
    """The importer looks for libraries beside itself, and not in the prefix."""
    for importer in prefix.glob("nsight-compute*/host/*/QdstrmImporter"):
        while True:
            linked = subprocess.run(["ldd", importer], capture_output=True, text=True).stdout
            missing = {line.split()[0] for line in linked.splitlines() if "not found" in line}
            if not (lent := [n for n in missing if not (importer.parent / n).is_symlink()]):
                break
            for name in lent:
                (importer.parent / name).symlink_to(f"../../../lib/{name}")


if __name__ == "__main__":
    try:
        if can_run_here():
            print(f"nsys {(nsys := get()).version} is at {nsys.program}")
    except PhasewatchError as error:
        sys.exit(f"error: {error}")
