"""Warnings that travel with the figures to every report. docs/warnings.md explains each code."""

from collections.abc import Iterable
from enum import StrEnum

from phasewatch.model.base import Label, Message, Model


class WarningCode(StrEnum):
    """The stable name of each kind of warning that this release can give."""

    UNCLOSED_RANGE = "unclosed_range"
    BACKWARD_RANGE = "backward_range"
    UNDECODABLE_NAME = "undecodable_name"
    AMBIGUOUS_NAME = "ambiguous_name"
    SHORT_RANGES = "short_ranges"
    LOST_EVENTS = "lost_events"
    DAMAGED_TRACE = "damaged_trace"
    MISSING_KERNELS = "missing_kernels"
    NO_GPU_DATA = "no_gpu_data"
    NO_NVTX = "no_nvtx"
    REPEATED_CAPTURE = "repeated_capture"
    WORKER_CRASHED = "worker_crashed"
    DISTURBED = "disturbed"
    NO_LOCKSTEP = "no_lockstep"
    SETTINGS_CHANGED = "settings_changed"
    SHARED_INSTALL = "shared_install"
    SHARED_SYSTEM = "shared_system"
    UNLIKE_INSTALLS = "unlike_installs"
    STALE_BUILD = "stale_build"

    CUT_OFF = "cut_off"
    UNENDED_LINE = "unended_line"
    UNREAD_LINES = "unread_lines"
    OVERFLOW = "overflow"
    SHORTENED_NAME = "shortened_name"
    LOST_NESTING = "lost_nesting"
    CPU_TIME = "cpu_time"
    SEVERAL_TABLES = "several_tables"
    SEVERAL_TIMERS = "several_timers"
    UNESCAPED_NAME = "unescaped_name"
    UNKNOWN_RANKS = "unknown_ranks"

    TRACING_COST = "tracing_cost"
    STARTUP_CHANGED = "startup_changed"
    LONGER_WARMUP = "longer_warmup"
    OUTSIDE_SLOWER = "outside_slower"
    OUTSIDE_LOOKS_SLOWER = "outside_looks_slower"
    LONG_END = "long_end"
    MOSTLY_UNMARKED = "mostly_unmarked"
    SLOWER_CALLS = "slower_calls"
    BASELINE_OUTLIER = "baseline_outlier"
    JOBS_DISAGREE = "jobs_disagree"
    ODD_RUN = "odd_run"
    UNTESTED = "untested"
    ENVIRONMENT_CHANGED = "environment_changed"
    POLICY_CHANGED = "policy_changed"
    OVERRIDDEN = "overridden"
    CASES_GONE = "cases_gone"
    SAME_RUNS = "same_runs"
    FIGURE_LEFT_OUT = "figure_left_out"
    STAND_IN = "stand_in"
    OTHER_SOURCE = "other_source"
    OTHER_PACE = "other_pace"
    MAYBE_INHERITED = "maybe_inherited"
    NOT_COMPARED = "not_compared"
    NO_FUNCTIONS = "no_functions"
    TOO_LONG = "too_long"


# Something other than the change may be the cause of a finding. Reports never fold these away.
CONFOUNDERS = (
    WarningCode.DAMAGED_TRACE,
    WarningCode.STAND_IN,
    WarningCode.ENVIRONMENT_CHANGED,
    WarningCode.OTHER_SOURCE,
    WarningCode.UNLIKE_INSTALLS,
    WarningCode.STALE_BUILD,
)
# In a run, these concern only the change that it measured, and not a later one.
OF_SETTINGS = (
    WarningCode.SETTINGS_CHANGED,
    WarningCode.SHARED_INSTALL,
    WarningCode.SHARED_SYSTEM,
    WarningCode.UNLIKE_INSTALLS,
    WarningCode.STALE_BUILD,
    WarningCode.CASES_GONE,
    WarningCode.FIGURE_LEFT_OUT,
)
# They tell of something that the verdict leaves out. Reports never fold these away either.
UNJUDGED = (
    WarningCode.STARTUP_CHANGED,
    WarningCode.LONGER_WARMUP,
    WarningCode.OUTSIDE_SLOWER,
    WarningCode.OUTSIDE_LOOKS_SLOWER,
    WarningCode.LONG_END,
    WarningCode.SLOWER_CALLS,
    WarningCode.REPEATED_CAPTURE,
    *OF_SETTINGS,
)


class CodedWarning(Model):
    """A warning as it is stored and shown: a stable code for programs, and a message for people."""

    code: Label  # not a `WarningCode`: a result from a later release may bring new ones
    message: Message


def one_of_each(warnings: Iterable[CodedWarning]) -> list[CodedWarning]:
    """The first of each code: runs and ranks mostly repeat one another."""
    firsts: dict[str, CodedWarning] = {}
    for warning in warnings:
        firsts.setdefault(warning.code, warning)
    return list(firsts.values())
