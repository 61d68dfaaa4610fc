"""One run of a case: columns of figures, with a row for each phase of the case."""

import hashlib
from collections.abc import Sequence
from enum import StrEnum
from typing import Annotated, Literal

from pydantic import Field, JsonValue

from phasewatch.model.base import MAX_DEPTH, Amount, Count, Label, Model, Name
from phasewatch.model.warnings import CodedWarning

WINDOWS = 20
TYPICAL = 0.25  # disturbances only add time, so the faster calls say most about the code
QUANTILES = (TYPICAL, 0.5, 0.7, 0.85, 0.93, 0.97, 0.99)
DETAILED_PHASES = 200
FEWEST_CALLS_FOR_STARTUP = 3  # with fewer, nothing says what a usual call is
RANGE_COST_NS = 600  # what nsys adds to a program for each range
POLLING_NS = 250_000_000  # between nsys's looks at whether the program still runs

OF_ONE_CALL = ("first_ns", "median_ns", "p95_ns")  # the columns that are no sums

PEAK_HOST_MEMORY = "peak host memory"
PEAK_GPU_MEMORY = "peak GPU memory"
MEMORY = (PEAK_HOST_MEMORY, PEAK_GPU_MEMORY)
OUTSIDE = "time in start-up and tear-down"  # in seconds: all of a run that its total leaves out

Column = Annotated[list[Amount | None], Field(fail_fast=True)] | None
Value = Annotated[float, Field(gt=-1e100, lt=1e100)]


class Part(StrEnum):
    """What a phase's own time is spent on. Each is judged by itself."""

    HOST = "host"
    KERNEL = "kernel"
    COPY = "copy"
    WAIT = "wait"
    COMMUNICATION = "communication"


# The other parts are mostly time in which a phase stands still for work done elsewhere.
WORK = (Part.HOST, Part.KERNEL, Part.COPY)


class Columns(Model):
    """Totals over calls, threads and ranks. `null` was not measured.

    `wall_ns` and the figures about calls and ranks include child phases; all others leave them out.
    """

    calls: Column = None
    unclosed: Column = None
    wall_ns: Column = None
    self_ns: Column = None
    first_ns: Column = None
    median_ns: Column = None
    p95_ns: Column = None
    rounding_ns: Column = None  # how far a table's rounding may have moved the phase's own time

    kernel_ns: Column = None
    graph_ns: Column = None
    copy_ns: Column = None
    memset_ns: Column = None
    nccl_ns: Column = None
    projected_ns: Column = None  # on the GPU, from the first operation to the last
    launches: Column = None
    h2d_bytes: Column = None
    d2h_bytes: Column = None
    d2d_bytes: Column = None
    pageable_bytes: Column = None
    migration_ns: Column = None  # of `copy_ns`: unified memory's pages on the move
    migrations: Column = None
    wait_ns: Column = None
    syncs: Column = None  # calls that wait for the GPU
    alloc_ns: Column = None
    mpi_ns: Column = None

    # Another run or release may not infer these, and then counts them as host time.
    inferred_wait_ns: Column = None  # of `wait_ns`: spent outside any CUDA call
    lent_ns: Column = None  # left out of `self_ns`: a pool worked for the phase meanwhile

    # Of each part's time without start-up: what lies beside the critical path.
    hidden_host_ns: Column = None
    hidden_kernel_ns: Column = None
    hidden_copy_ns: Column = None
    hidden_communication_ns: Column = None

    startup_host_ns: Column = None
    startup_kernel_ns: Column = None
    startup_copy_ns: Column = None
    startup_wait_ns: Column = None
    startup_communication_ns: Column = None
    # The extra time of first calls that are slow, but not slow enough to be start-up.
    near_startup_host_ns: Column = None
    near_startup_kernel_ns: Column = None
    near_startup_copy_ns: Column = None
    near_startup_wait_ns: Column = None
    near_startup_communication_ns: Column = None

    # Of the run's `outside_ns`: what lies just before this phase's calls, and just after them.
    gap_before_ns: Column = None
    gap_after_ns: Column = None

    rank_count: Column = None
    rank_min_ns: Column = None
    rank_mean_ns: Column = None  # where it is not `wall_ns` over `rank_count`
    rank_max_ns: Column = None
    slowest_rank: Column = None
    busiest_ns: Column = None
    busiest_rank: Column = None

    def measured(self) -> dict[str, list[Amount | None]]:
        return {name: values for name, values in vars(self).items() if values is not None}


_KERNEL_SUMS = ("launches", "ns", "migrations", "migration_ns")


class KernelUse(Model):
    """A kernel's launches from one phase. The shape is that of its longest launch."""

    kernel: Count
    launches: Amount
    ns: Amount
    grid: tuple[Count, Count, Count] | None = None
    block: tuple[Count, Count, Count] | None = None
    registers: Count | None = None
    shared_bytes: Count | None = None
    migrations: Amount | None = None  # of the pages that it faulted on
    migration_ns: Amount | None = None

    def times(self, factor: float) -> "KernelUse":
        sums = {name: value for name in _KERNEL_SUMS if (value := getattr(self, name))}
        return self.model_copy(update={name: rounded(v * factor) for name, v in sums.items()})

    def plus(self, other: "KernelUse") -> "KernelUse":
        sums = {name: value for name in _KERNEL_SUMS if (value := getattr(other, name))}
        return self.model_copy(update={n: v + (getattr(self, n) or 0) for n, v in sums.items()})


def summed_kernels(lists: Sequence[list[KernelUse]]) -> list[KernelUse]:
    """Each kernel's uses, summed: the heaviest first, and no more than the longest list has."""
    joined: dict[int, KernelUse] = {}
    for use in (use for uses in lists for use in uses):
        joined[use.kernel] = joined[use.kernel].plus(use) if use.kernel in joined else use
    return sorted(joined.values(), key=lambda use: -use.ns)[: max(map(len, lists))]


def rounded(amount: float) -> float:
    """To nine digits, and whole where it is, so that files stay small."""
    short = float(f"{amount:.9g}")
    return int(short) if short.is_integer() else short


class Spread(Model):
    """One part's time a call, start-up left out: typical calls in order, and quantiles."""

    windows: Annotated[list[Amount], Field(min_length=1, max_length=WINDOWS)]
    quantiles: Annotated[list[Amount], Field(min_length=len(QUANTILES), max_length=len(QUANTILES))]


class Detail(Model):
    """What is kept of the heaviest phases only."""

    phase: Count
    spreads: dict[Part, Spread] = {}
    kernels: Annotated[list[KernelUse], Field(fail_fast=True)] = []


class GpuTotals(Model):
    """A trace gives all of these; a table, those that it prints."""

    total_ns: Amount | None = None
    unattributed_ns: Amount | None = None
    busy_ns: Amount | None = None
    available_ns: Amount | None = None
    unattributed_kernels: Annotated[list[KernelUse], Field(fail_fast=True)] = []
    # Of the work of no phase, which all counts as kernels: figures by the names of columns.
    # `moves_ns` are its copies and memsets, with `hidden_moves_ns`, and `others_ns` is the rest.
    # `unlaunched_ns` was launched before the capture began.
    unattributed_figures: Annotated[dict[Label, Amount], Field(max_length=20)] | None = None


class Extra(Model):
    """What else a timer says of something. It is shown, and never compared."""

    kind: Label  # "phase", "kernel", "copy", "api", "launches" or "projection"
    path: Annotated[tuple[Name, ...], Field(max_length=MAX_DEPTH)] = ()  # of the phase, if any
    name: Name = ""
    figures: dict[Label, Value]


class Metric(Model):
    """A figure of the whole run that is not a time."""

    value: Value
    unit: Name = ""
    better: Literal["lower", "higher"] = "lower"
    method: Label | None = None  # where earlier releases took it in another way

    def is_like(self, other: "Metric | None") -> bool:
        """Whether the two can be compared."""
        return other is not None and (self.unit, self.method) == (other.unit, other.method)


class MetricChange(Model):
    """A figure that is not a time, such as peak memory, in the baseline and in the head."""

    name: str
    unit: str
    better: Literal["lower", "higher"]
    base: float
    head: float

    @property
    def sign(self) -> int:
        """1 if lower is better, else -1. So more of the figure times this is always worse."""
        return 1 if self.better == "lower" else -1


class Run(Model):
    """One execution of a case, with all its ranks. Times are nanoseconds.

    `total_ns` includes start-up, and is the slowest rank's; `columns` are summed over ranks.
    """

    id: Label  # a hash of its content, which keeps it from being counted twice
    job: Label | None = None  # the job that made it, and in which of its rounds
    round: Count | None = None
    turns: Count | None = None  # in lockstep: how many waits were cut out of its times
    processes: Count | None = None  # how many it sums up, if several; helpers are not counted
    helpers: Count | None = None  # processes that are no ranks, such as a data loader's
    iterations: Count | None = None  # where figures are per iteration: of how many
    total_ns: Amount | None = None
    rounding_ns: Amount | None = None  # of the total, and of the GPU time of no phase
    startup_ns: Amount = 0
    outside_ns: Amount = 0  # between the first event and the last, yet not part of the total
    # Host time that no range covers, while the GPU works. It is part of the total.
    overlapped_ns: Amount | None = None
    span_ns: Amount | None = None  # of several ranks: from the first event to the last
    lifetime_ns: Amount | None = None  # of the process, or of the capture range
    lifetime_slack_ns: Amount | None = None  # by how much that may be too long
    before_ns: Amount | None = None  # the part of the lifetime before the first event
    lost_launches: Amount | None = None  # kernel launches for which the trace holds no GPU work
    gpu: GpuTotals | None = None
    columns: Columns
    # Of the `DETAILED_PHASES` heaviest phases: their kernels, and how their calls are spread.
    details: Annotated[list[Detail], Field(fail_fast=True)] = []
    extras: Annotated[list[Extra], Field(fail_fast=True)] | None = None
    metrics: Annotated[dict[Label, Metric], Field(max_length=100)] = {}
    machine: dict[str, JsonValue] = {}  # its state before and after, for people to read
    warnings: Annotated[list[CodedWarning], Field(max_length=100)] = []


def run_id(*content: object) -> str:
    """16 hexadecimal digits that hash the `repr` of the content, so equal runs get equal ids."""
    return hashlib.sha256(repr(content).encode()).hexdigest()[:16]
