"""However a report was saved or damaged, it gives its own figures, or says what is wrong."""

import random
from contextlib import suppress

import pytest

from phasewatch import PhasewatchError
from tests.support import saving
from tests.support.tables import SAMPLES, case, cases, figures, read, sample

TEXTS = [name for name in SAMPLES if not name.endswith(".json")]
FIGURES = ("calls", "wall_ns", "self_ns", "kernel_ns")


def is_delimited(name):
    return name.endswith((".csv", ".tsv"))


@pytest.mark.parametrize("name", SAMPLES)
def test_a_report_reads_the_same_however_it_was_saved(name):
    text = sample(name)
    ways = dict(saving.OF_ANY)
    ways |= saving.OF_TEXT if name in TEXTS else {}
    ways |= saving.OF_CSV if is_delimited(name) else {}
    if text.startswith("["):  # nothing marks a bare list as a trace, but the file's start
        ways = {way: ways[way] for way in ("crlf", "bom", "utf-16", "blank lines")}
    clean = cases(text)
    assert [way for way, save in ways.items() if cases(save(text)) != clean] == []


@pytest.mark.parametrize("name", TEXTS)
def test_a_lossy_paste_reads_the_same_or_says_so(name):
    text = sample(name)
    clean = cases(text)
    for way, save in (saving.LOSSY_CSV if is_delimited(name) else saving.LOSSY).items():
        with suppress(PhasewatchError):
            saved = cases(save(text))
            assert saved == clean or all(each["warnings"] for each in saved.values()), way


@pytest.mark.parametrize("name", TEXTS)
def test_a_report_that_was_cut_has_no_wrong_figure_without_a_warning(name):
    text = sample(name)
    whole = {name: figures(each, *FIGURES) for name, each in cases(text).items()}
    for end in random.Random(name).sample(range(1, len(text)), 6):
        with suppress(PhasewatchError):
            for title, cut in cases(text[:end]).items():
                if not cut["warnings"] and not text[end - 1].isspace():
                    assert figures(cut, *FIGURES).items() <= whole[title].items(), end


@pytest.mark.parametrize(
    ("name", "last"),
    [
        ("nsys_console.txt", "Wave:stencil pass"),
        ("nsys_sum.csv", ":step 1"),
        ("nvprof_trace.txt", "[101]"),
        ("cuda_jl.txt", "Wave.stencil pass │"),
        ("cuda_jl.txt", "NVTX ranges:"),
        ("nvprof.txt", "NVTX result:"),
        ("timer_outputs.txt", "3.41KiB"),
        ("nvprof.txt", "stencil(float*, int)"),
        ("vtune_summary.txt", "0.003s"),
        ("fms.txt", "1     0     7"),
        ("gptl_tree.txt", "0.000002"),
        ("gptl_summary.txt", "3      0)"),
    ],
)
def test_rows_that_are_missing_are_noticed(name, last):
    shown = case(f"{sample(name).partition(last)[0]}{last}\n")
    assert shown["warnings"] == {"cut_off"}
    assert all(phase["self_ns"] is None for phase in shown["phases"].values())


@pytest.mark.parametrize("name", SAMPLES)
def test_a_damaged_report_gives_a_result_or_a_clear_error(name):
    rng, content, outcomes = random.Random(name), sample(name).encode(), set()
    pieces = [
        b"",
        b"\n",
        b"\0",
        b"\xff",
        b"****",
        b"-",
        b"9" * 30,
        b"e999",
        b'"',
        b",",
        b"null",
        b" ",
    ]
    for _ in range(8):
        damaged = content
        for _ in range(rng.randint(1, 3)):
            at, other = rng.randrange(len(damaged)), rng.randrange(len(damaged))
            piece = rng.choice([*pieces, damaged[other : other + 80]])
            damaged = damaged[:at] + piece + damaged[at + rng.choice([0, 1, 5, 40]) :]
        try:
            outcomes.add(bool(cases(damaged)))
        except PhasewatchError as error:
            outcomes.add("nameless: " in str(error))
    assert outcomes == {True}


def test_a_trace_that_lacks_children_is_noticed():
    assert case(sample("nsys_trace.csv").rpartition("5000000,8")[0])["warnings"] == {"cut_off"}


def test_other_output_between_rows_is_skipped_and_named():
    text = sample("fms.txt").replace("Ice ", "WARNING from PE 3: a restart was skipped\nIce ")
    [warning] = read(text).cases[0].warnings
    assert (warning.code, "line 7" in warning.message) == ("unread_lines", True)
    assert case(text)["phases"] == case(sample("fms.txt"))["phases"]


def test_of_several_reports_the_last_is_read_or_each_is_a_run():
    first = sample("timer_outputs.txt")
    log = f"{first}step 20\n{first}step 40\n{first.replace('200ms', '300ms')}"
    last, every = case(log), case(log, every_table=True)
    assert (last["runs"], last["phases"]["I/O"]["wall_ns"]) == (1, 3e8)
    assert last["warnings"] == {"several_tables"}
    assert (every["runs"], every["phases"]["I/O"]["wall_ns"], every["warnings"]) == (3, 2e8, set())


def test_of_several_timers_one_is_chosen():
    log = sample("timer_outputs.txt") + sample("cuda_jl.txt")
    assert (case(log)["source"], case(log)["warnings"]) == ("cuda_jl", {"several_timers"})
    assert case(log, reader="timer_outputs") == case(sample("timer_outputs.txt"))
    with pytest.raises(PhasewatchError, match='holds nothing for the reader "fms"'):
        read(log, reader="fms")
    with pytest.raises(PhasewatchError, match=r"The readers are: .*gptl"):
        read(log, reader="mom")


def test_windows_spells_micro_in_one_byte():
    text = sample("nsys_gui.tsv").replace("μ", "µ").replace("∂", "d")
    assert case(text.encode("cp1252")) == case(text)


@pytest.mark.parametrize("filler", [" ", "1", "1 ", "*", "a ", '"', ",", "(", "[", "#", "\x1b]"])
def test_a_huge_line_in_a_table_is_passed_over(filler):
    for name in ("fms.txt", "timer_outputs.txt", "nvprof.txt", "nsys_kernels.csv"):
        *lines, last = sample(name).splitlines(keepends=True)
        assert cases("".join([*lines, f"x{filler * 20_000}x\n", last]))
