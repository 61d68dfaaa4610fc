"""Getting a case's variables to its ranks through a launcher that passes on no environment.

Open MPI, for one, hands only its own variables to the ranks that it starts over ssh.
"""

import os
from collections.abc import Mapping, MutableMapping, Sequence

MARK = "PHASEWATCH_RUN"  # in every process of a run
_SEARCH_PATHS = ("PATH", "PYTHONPATH", "LD_LIBRARY_PATH")


def restore(env: MutableMapping[str, str], carried: Mapping[str, str]) -> None:
    """On a rank, puts the `carried` variables into `env`, in place.

    Where the environment did arrive, what the launcher has changed in it stays.
    """
    was_lost = env.get(MARK) != carried[MARK]
    for name, value in carried.items():
        if name not in env:
            env[name] = value
        elif was_lost:
            env[name] = _joined(value, env[name]) if name in _SEARCH_PATHS else value


def _joined(ours: str, nodes: str) -> str:
    """A search path keeps the entries that the node or its container has set, behind ours."""
    entries = [*ours.split(os.pathsep), *nodes.split(os.pathsep)]
    return os.pathsep.join(dict.fromkeys(filter(None, entries)))


def on_the_line(carried: Mapping[str, str], command: Sequence[str]) -> list[str]:
    """`command` behind `env NAME=value …`, which sets the `carried` variables.

    It is for ranks that read no plan, and so need neither our Python nor a shared folder.
    """
    settings = [f"{name}={value}" for name, value in carried.items()]
    if "=" in command[0]:  # `env` would take the program for a variable
        command = ["nice", "-n0", *command]
    return ["env", *settings, *command]
