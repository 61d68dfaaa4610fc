import pytest

from phasewatch import PhasewatchError
from phasewatch.model.base import MAX_DEPTH, MAX_PHASES
from tests.support.cuda import Trace
from tests.support.results import codes, read, shown


def ranges(*marks, trace=None):
    trace = trace or Trace()
    thread = trace.thread()
    for name, start, end, *options in marks:
        thread.mark(name, start, end, **(options[0] if options else {}))
    return trace


def figures(case, *keys):
    return {path: tuple(phase[key] for key in keys) for path, phase in case["phases"].items()}


def test_self_time_leaves_out_children():
    case = shown(ranges(("step", 0, 100), ("flux", 10, 40), ("flux", 50, 70), ("io", 200, 250)))
    assert figures(case, "calls", "wall_ns", "self_ns") == {
        "step": (1, 100, 50),
        "step/flux": (2, 50, 50),
        "io": (1, 50, 50),
    }
    assert case["total_ns"] == 150


def test_what_was_not_measured_is_null():
    case = shown(ranges(("step", 0, 100)))
    assert figures(case, "gpu_ns", "kernel_ns", "wait_ns", "mpi_ns", "ranks") == {
        "step": (None,) * 5
    }
    assert case["gpu_total_ns"] is case["gpu_unattributed_ns"] is None


def test_ranges_nest_across_domains_kinds_and_registered_names():
    inner = {"domain": "Trixi", "kind": 60, "registered": True}
    case = shown(
        ranges(("step", 0, 100), ("rhs!", 10, 40, inner), ("a mark", 20, None, {"kind": 34}))
    )
    assert figures(case, "domain", "wall_ns") == {"step": (None, 100), "step/rhs!": ("Trixi", 30)}


def test_overlapping_ranges_are_siblings_and_their_shared_time_counts_once():
    case = shown(ranges(("step", 0, 100), ("a", 10, 50), ("b", 30, 80, {"kind": 60})))
    assert figures(case, "self_ns") == {"step": (30,), "step/a": (40,), "step/b": (50,)}


def test_of_ranges_that_start_together_the_longer_is_the_parent():
    assert list(shown(ranges(("inner", 0, 10), ("outer", 0, 20)))["phases"]) == [
        "outer",
        "outer/inner",
    ]


def test_each_thread_has_its_own_tree():
    trace = ranges(("main", 0, 100))
    trace.thread(tid=101).mark("worker", 10, 20)
    case = shown(trace)
    assert figures(case, "self_ns") == {"main": (100,), "worker": (10,)}
    assert case["total_ns"] == 100


def test_recursion_is_a_phase_a_level():
    case = shown(ranges(("cycle", 0, 100), ("cycle", 10, 30), ("cycle", 12, 14)))
    assert figures(case, "wall_ns") == {
        "cycle": (100,),
        "cycle/cycle": (20,),
        "cycle/cycle/cycle": (2,),
    }


def test_deep_recursion_is_folded_and_loses_no_time():
    phases = shown(ranges(*[("fib", n, 2000 - n) for n in range(1000)]))["phases"].values()
    assert len(phases) == 16
    assert sum(phase["calls"] for phase in phases) == 1000
    assert sum(phase["self_ns"] for phase in phases) == 2000
    assert max(phase["wall_ns"] for phase in phases) == 2000


def test_unclosed_range_gets_no_duration_but_holds_what_follows():
    case = shown(ranges(("model", 0, None), ("layer", 10, 40)))
    assert figures(case, "calls", "wall_ns") == {"model": (1, None), "model/layer": (1, 30)}
    assert case["total_ns"] == 30
    assert "unclosed_range" in codes(case)


def test_unclosed_range_does_not_take_the_children_of_a_closed_one():
    case = shown(ranges(("step", 0, 100), ("leak", 5, None, {"kind": 60}), ("flux", 10, 40)))
    assert figures(case, "self_ns") == {"step": (70,), "step/leak": (None,), "step/flux": (30,)}


def test_a_push_in_a_loop_with_no_pop_is_one_phase():
    trace = ranges(*[("test", 10 * n, 50_000) for n in range(1000)])
    trace.add("ANALYSIS_DETAILS", 50_000, 7, 50_007)
    case = shown(trace)
    assert figures(case, "calls", "wall_ns") == {"test": (1000, 50_000)}
    assert "1,000 ranges" in case["warnings"][0]["message"]


def test_times_left_on_the_machines_clock_are_not_durations():
    began = 10**12
    trace = ranges(("pushed", began + 5, began + 60), ("started", 7, began + 100), ("flux", 10, 40))
    trace.add("ANALYSIS_DETAILS", 100, began, began + 100)
    assert figures(shown(trace), "wall_ns") == {
        "pushed": (None,),
        "pushed/started": (None,),
        "pushed/started/flux": (30,),
    }


def test_backward_ranges_are_counted_and_left_out():
    case = shown(ranges(("step", 0, 100), ("back", 50, 40), ("back", 70, 60)))
    assert list(case["phases"]) == ["step"]
    assert "2 events" in case["warnings"][0]["message"]


def test_spread_of_calls():
    lengths = [900, *range(10, 110)]
    case = shown(ranges(*[("f", 1000 * n, 1000 * n + ns) for n, ns in enumerate(lengths)]))
    assert figures(case, "first_ns", "median_ns", "p95_ns") == {"f": (900, 60, 105)}
    assert "short_ranges" in codes(case)


def test_depth_is_limited():
    deep = [("ab"[n % 2], n, 1000 - n) for n in range(MAX_DEPTH + 1)]
    assert len(shown(ranges(*deep[:-1]))["phases"]) == MAX_DEPTH
    with pytest.raises(PhasewatchError, match="deeper than the limit of 128"):
        read(ranges(*deep))


def test_number_of_phases_is_limited():
    names = (
        f"{n:x}".translate(str.maketrans("0123456789", "ghijklmnop")) for n in range(MAX_PHASES + 1)
    )
    with pytest.raises(PhasewatchError, match=r"limit of 20,000 phases.*policy.names"):
        read(ranges(*[(name, 2 * n, 2 * n + 1) for n, name in enumerate(names)]))
