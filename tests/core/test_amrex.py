"""AMReX's TinyProfiler. The figures are made up."""

import pytest

import phasewatch
from phasewatch import PhasewatchError
from tests.support.tables import case, figures, read, sample

US, MS, S = 10**3, 10**6, 10**9
LOG = sample("amrex.txt")


def test_both_tables_give_totals_over_ranks_and_regions_are_not_added():
    shown = case(LOG)
    assert figures(shown, "calls", "wall_ns", "self_ns") == {
        "Tide::Push()": (800, 32 * S, 32 * S),
        "halo level 2": (1600, 13 * S, 13 * S),
        "main()": (4, 50 * S, 4800 * MS),
        "REG::Loop": (4, 44_160 * MS, 160 * MS),
        "WriteHeader()": (None, 100 * US, 100 * US),
        "Other": (120, 40 * MS, 40 * MS),
    }
    assert (shown["ranks"], shown["total_ns"], shown["warnings"]) == (4, 12_510 * MS, set())
    spread = shown["phases"]["halo level 2"]["ranks"]
    assert [spread[f"{key}_ns"] / MS for key in ("min", "mean", "max")] == [2125, 3250, 4375]
    assert shown["extras"]["halo level 2", ""]["self_ns in Loop"] == 12 * S


def test_tables_without_the_number_of_ranks_give_the_mean_and_say_so():
    shown = case(LOG.partition("\n")[2])
    assert (shown["phases"]["main()"]["wall_ns"], shown["ranks"]) == (12_500 * MS, 1)
    assert shown["warnings"] == {"unknown_ranks"}


def test_each_report_has_the_ranks_of_its_own_run():
    shown = case(LOG + LOG.replace("with 4 MPI", "with 8 MPI"))
    assert (shown["ranks"], shown["warnings"]) == (8, {"several_tables"})
    assert case(LOG * 2, every_table=True)["runs"] == 2


def test_one_table_of_the_two_is_read_with_a_warning():
    shown = case(LOG[: LOG.rindex("\n\n", 0, LOG.index("Incl."))] + "\n")
    assert (figures(shown, "wall_ns", "self_ns")["main()"], shown["warnings"]) == (
        (None, 4800 * MS),
        {"cut_off"},
    )


def test_moved_columns_are_refused():
    with pytest.raises(PhasewatchError, match="Avg does not lie between"):
        read(LOG.replace("Excl. Min  Excl. Avg", "Excl. Avg  Excl. Min"))


def runs(*seconds):
    """Of the function that `main()` and the region hold."""
    logs = (
        LOG.replace("7.5          8        8.5", f"{s - 0.5:.4g}  {s}  {s + 0.5:.4g}")
        .replace("12.49       12.5      12.51", "  ".join([f"{s + 4.5:.4g}"] * 3))
        .replace("... 12.51", f"... {s + 4.51:.4g}")
        for s in seconds
    )
    return phasewatch.merge(map(read, logs))


def test_a_slower_function_is_named_and_its_callers_are_not():
    comparison = phasewatch.compare(runs(8, 8.02, 7.99, 8.01), runs(12, 12.02, 11.99, 12.01))
    assert [finding.path for finding in comparison.findings] == [("Tide::Push()",)]


def test_an_earlier_runs_table_does_not_stand_for_a_run_that_crashed():
    log = sample("amrex.txt") + "MPI initialized with 4 MPI processes\namrex::Abort::0::NaN\n"
    with pytest.raises(PhasewatchError, match="printed no table"):
        read(log)
    assert len(read(log, every_table=True).cases[0].runs) == 1
