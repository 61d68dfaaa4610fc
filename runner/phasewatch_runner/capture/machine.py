"""This machine as a testbed, for a job that has no trace to tell of it."""

import platform
import re
from pathlib import Path

from phasewatch.model.result import Testbed
from phasewatch_runner.capture import gpus


def this_machine() -> Testbed:
    """This machine's CPU model and all its GPUs, named as nsys would name them."""
    info = Path("/proc/cpuinfo")
    found = re.search(
        r"^model name\s*: (.+)", info.read_text() if info.exists() else "", re.MULTILINE
    )
    names = (gpus.state(gpu)["name"] for gpu in gpus.visible({}).values())
    cpu = found[1].strip() if found else platform.processor() or None
    return Testbed.of(filter(None, names), cpu)
