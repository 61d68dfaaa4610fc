"""Keeping tokens from the profiled program, whose environment nsys writes into every trace."""

import os
import re

_WITHHELD = re.compile(
    r"PHASEWATCH_(\w*TOKEN|\w*SECRET|\w*KEY|DATABASE_URL)|(GITHUB|GH|GH_ENTERPRISE|CI_JOB)_TOKEN|"
    r"ACTIONS_\w*TOKEN\w*|INPUT_.*TOKEN"
)
_LOOKS_SECRET = re.compile(r"TOKEN|SECRET|PASSWORD|CREDENTIAL|_KEY\b", re.IGNORECASE)
_SHORTEST = 8


def clean_environment() -> dict[str, str]:
    """Also without any variable that holds a copy of a withheld one."""
    withheld = [v for k, v in os.environ.items() if _WITHHELD.fullmatch(k) and len(v) >= _SHORTEST]
    return {
        name: value
        for name, value in os.environ.items()
        if not _WITHHELD.fullmatch(name) and not any(secret in value for secret in withheld)
    }


def redacted(text: str) -> str:
    """For output that goes into a result. The program may need, and print, secrets of its own."""
    for name, value in os.environ.items():
        if len(value) >= _SHORTEST and (_WITHHELD.fullmatch(name) or _LOOKS_SECRET.search(name)):
            text = text.replace(value, "***")
    return text
