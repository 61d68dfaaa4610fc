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
    """phasewatch's and the CI system's secrets in the environment, by variable name.

    A value of under eight characters is left out.
    """
    return {k: v for k, v in os.environ.items() if _WITHHELD.fullmatch(k) and len(v) >= _SHORTEST}


def clean_environment() -> dict[str, str]:
    """A copy of the environment without the tokens, or any variable that holds a copy of one."""
    withheld = tokens().values()
    return {
        name: value
        for name, value in os.environ.items()
        if not _WITHHELD.fullmatch(name) and not any(token in value for token in withheld)
    }


def hide_from_other_processes() -> None:
    """Blanks the tokens in this process's /proc entry, which other processes can read.

    That entry shows the strings it started with. The process itself keeps copies.
    """
    getenv = ctypes.CDLL(None).getenv
    getenv.restype = ctypes.c_void_p
    for name in os.environ.keys() - clean_environment().keys():
        if address := getenv(os.fsencode(name)):
            ctypes.memset(address, ord("*"), len(ctypes.string_at(address)))
            os.putenv(name, os.environ[name])


def redacted(text: str) -> str:
    """`text` with `***` for the value of each token, and of each variable named like a secret.

    It is for output that goes into a result: the program may print secrets of its own.
    """
    for name, value in os.environ.items():
        if len(value) >= _SHORTEST and (_WITHHELD.fullmatch(name) or _LOOKS_SECRET.search(name)):
            text = text.replace(value, "***")
    return text
