"""Keeping tokens out of the profiled program, its traces and its results.

nsys writes into every report the environment of the program, and of every other process that it
may read.
"""

import ctypes
import os
import re

_WITHHELD = re.compile(
    r"PHASEWATCH_(\w*TOKEN|\w*SECRET|\w*KEY|DATABASE_URL)|(GITHUB|GH|GH_ENTERPRISE|CI_JOB)_TOKEN|"
    r"ACTIONS_\w*TOKEN\w*|INPUT_.*TOKEN"
)
_LOOKS_SECRET = re.compile(r"TOKEN|SECRET|PASSWORD|CREDENTIAL|_KEY\b", re.IGNORECASE)
_SHORTEST = 8


def tokens() -> dict[str, str]:
    return {k: v for k, v in os.environ.items() if _WITHHELD.fullmatch(k) and len(v) >= _SHORTEST}


def clean_environment() -> dict[str, str]:
    """Also without any variable that holds a copy of a token."""
    withheld = tokens().values()
    return {
        name: value
        for name, value in os.environ.items()
        if not _WITHHELD.fullmatch(name) and not any(token in value for token in withheld)
    }


def hide_from_other_processes() -> None:
    """/proc shows the strings that this process started with. Overwrite those, and keep copies."""
    getenv = ctypes.CDLL(None).getenv
    getenv.restype = ctypes.c_void_p
    for name in os.environ.keys() - clean_environment().keys():
        if address := getenv(os.fsencode(name)):
            ctypes.memset(address, ord("*"), len(ctypes.string_at(address)))
            os.putenv(name, os.environ[name])


def redacted(text: str) -> str:
    """For output that goes into a result. The program may need, and print, secrets of its own."""
    for name, value in os.environ.items():
        if len(value) >= _SHORTEST and (_WITHHELD.fullmatch(name) or _LOOKS_SECRET.search(name)):
            text = text.replace(value, "***")
    return text
