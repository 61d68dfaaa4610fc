"""Why a file that no reader takes was refused, where it comes close to a known format."""

from phasewatch.readers.source import Source
from phasewatch.readers.timers import plain_csv

_OTHER_OUTPUTS = {
    '"rocprofiler-sdk-tool"': "this is rocprofv3's own JSON, which is not read. Run it with "
    "`--kernel-trace --stats --output-format csv`, and import its kernel_stats.csv.",
    "==PROF==": "this is output of Nsight Compute with no CSV table. Run `ncu` with `--csv`, or "
    "print a saved report with `ncu --import FILE --csv`.",
    "CPU Caches:": "this is the console output of Google Benchmark, which is not read. Run the "
    "program with `--benchmark_format=json`.",
}


def cause(source: Source) -> str | None:
    """The message for the user, if there is a better one than the list of formats."""
    said = (message for mark, message in _OTHER_OUTPUTS.items() if source.log.has(mark))
    return next(said, None) or plain_csv.lack(source)
