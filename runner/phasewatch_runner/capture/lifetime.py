"""One run of a program that gives nsys no events. It is timed whole, and with no nsys.

nsys adds half a second to a process, and not the same each time.
"""

import uuid
from collections.abc import Callable
from pathlib import Path

from phasewatch.errors import PhasewatchError
from phasewatch.model.case import Case
from phasewatch.model.policy import Policy
from phasewatch.model.result import Result
from phasewatch.model.run import Columns, Metric, Run
from phasewatch.model.warnings import CodedWarning, WarningCode
from phasewatch.readers.source import DEFAULT_CASE
from phasewatch_runner.capture import commands, figures
from phasewatch_runner.capture.checkout import Checkout
from phasewatch_runner.capture.machine import this_machine
from phasewatch_runner.capture.profiler import OUTPUT, RunFailed, run_to_its_end, with_facts
from phasewatch_runner.config.cases import Spec
from phasewatch_runner.config.schema import CaseSettings

SOURCE = "lifetime"
FINGERPRINT = {"measured by": SOURCE}  # a total between ranges is another thing
_UNMARKED = CodedWarning(
    code=WarningCode.NO_NVTX,
    message="With no NVTX ranges, the program is timed as a whole. Ranges would name the phase, "
    'leave out start-up and show smaller changes: use `with nvtx.annotate("name"):` in Python, '
    "nvtxRangePush and nvtxRangePop in C, or for PyTorch just `phasewatch run --pytorch`.",
)


def launch(settings: CaseSettings, checkout: Checkout) -> commands.Launch:
    """How to run the case's command on `checkout`, without nsys."""
    command = checkout.command(settings.command, settings.folder)
    return commands.untraced(settings, command)


def run(
    spec: Spec, checkout: Checkout, scratch: Path, policy: Policy, say: Callable[[str], None]
) -> Result:
    """Runs the case once without nsys, and gives a result whose total is its wall time.

    `scratch` is an empty folder. Raises `RunFailed`.
    """
    watched = run_to_its_end(
        spec, checkout, launch(spec.settings, checkout), scratch, say, with_root=True
    )
    try:
        reported = figures.reported(spec.settings.figures, scratch / OUTPUT)
    except PhasewatchError as error:
        raise RunFailed("trace", f"In its output: {error}", scratch / OUTPUT) from error
    return result(policy, watched[0]["elapsed_ns"], watched, reported)


def result(
    policy: Policy,
    ns: int,
    watched: figures.Watched,
    reported: dict[str, Metric],
    turns: int | None = None,
) -> Result:
    """A result with one run of `ns` nanoseconds, no phases, and a warning that it has no ranges.

    `reported` has the figures that the program printed, and `turns` its turns in lockstep.
    """
    run = Run(
        id=uuid.uuid4().hex[:16], total_ns=ns, turns=turns, columns=Columns(), warnings=[_UNMARKED]
    )
    case = Case(name=DEFAULT_CASE, source=SOURCE, runs=[run])
    whole = Result(testbed=this_machine(), policy=policy, cases=[case])
    return with_facts(whole, figures.memory(watched) | reported, watched)
