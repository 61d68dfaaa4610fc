"""Writing a file so that a crash or a full disk leaves the old one."""

import os
from pathlib import Path

from phasewatch.errors import about


def write_whole(file: Path, text: str) -> None:
    """Replace the file with `text` atomically, as UTF-8, creating its folders if needed.

    A device or pipe is written to directly. Raises `PhasewatchError` if the write fails.
    """
    with about(f"cannot write {file}"):
        if file.exists() and not file.is_file():  # /dev/stdout, or a pipe
            file.write_text(text, encoding="utf-8")
            return
        target = file.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f".{target.name}.{os.getpid()}.partial")
        try:
            partial.write_text(text, encoding="utf-8")
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
