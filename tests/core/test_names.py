import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from phasewatch import PhasewatchError, Policy, compare, merge
from phasewatch.model.kernel_names import family, short_names
from phasewatch.model.policy import matches
from tests.support.cuda import MS, Trace
from tests.support.results import codes, measured, shown


def phases(*names, **rules):
    trace = Trace()
    for number, name in enumerate(names):
        trace.thread().mark(name, 20 * number, 20 * number + 10)
    return list(shown(trace, policy=Policy(names=rules))["phases"])


@pytest.mark.parametrize(
    ("raw", "folded"),
    [
        ("step 17", "step"),
        ("Epoch 2/10", "Epoch"),
        ("train_batch_40", "train_batch"),
        ("ProfilerStep#12", "ProfilerStep"),
        ("epoch 3, iteration=7: forward", "epoch, iteration: forward"),
        ("aten::mul, seq = 4211, op_id = 90", "aten::mul"),
        ("aten::mm, op_id = 9, sizes = [[2, 3], [3, 4]]", "aten::mm"),
        ("fusion.3:#hlo_op=fusion.3,program_id=12#", "fusion.3:#hlo_op=fusion.3#"),
        ("step!(sim, t) /some/check out/src/step.jl:88", "step!(sim, t)"),
        ("solve src/solver.py:120", "solve"),
        ("/home/ci/build-7/main.py:12", "main.py:12"),
        ("myelinGraphExecute ", "myelinGraphExecute"),
        ("", "(unnamed)"),
    ],
)
def test_counters_and_positions_are_folded(raw, folded):
    assert phases(raw) == [folded]


def test_real_distinctions_are_kept():
    names = ["conv1", "conv2", "prolong2interfaces", "level 0", "level 1", "split 2", "step 3d"]
    names += ["Solve", "solve", "reset ∂u/∂t", "(Ocean dynamics)", "blocks.11.attn", "/conv1/Conv"]
    assert phases(*names) == names


def test_a_counter_in_any_language_is_folded_by_its_many_values():
    assert phases(*(f"Zeitschritt {n}" for n in range(300))) == ["Zeitschritt #"]
    assert len(phases(*(f"layer {n % 250}" for n in range(1000)))) == 250


def test_rules_can_be_extended_or_switched_off():
    assert phases("tile 1", "tile 2", fold=[{"pattern": r"(tile) \d+", "into": r"\1"}]) == ["tile"]
    assert phases("step 1", "step 2", builtin=False) == ["step 1", "step 2"]
    assert phases("RK step 1", "step 2", keep=["RK step *"]) == ["RK step 1", "step"]
    with pytest.raises(PhasewatchError, match="cannot fold into"):
        phases("a", fold=[{"pattern": "a", "into": r"\3"}])


@pytest.mark.parametrize(
    "rules",
    [
        {"exclude": ["aten::*"]},
        {"exclude_domains": ["torch"]},
        {"include": ["step", "flux"]},
        {"include_domains": [""]},
    ],
)
def test_what_is_left_out_passes_its_children_and_work_upwards(rules):
    trace = Trace()
    thread = trace.thread()
    with thread.range("step"), thread.range("aten::mul", domain="torch"):
        thread.kernel("k", 1000)
        with thread.range("flux"):
            thread.work(10)
    found = shown(trace, policy=Policy(names=rules))["phases"]
    assert {path: phase["gpu_ns"] for path, phase in found.items()} == {
        "step": 1000,
        "step/flux": 0,
    }


def test_names_that_are_not_utf8_stay_apart():
    trace = Trace()
    trace.thread().mark(b"caf\xe9", 0, 10)
    trace.thread().mark(b"caf\xe8", 20, 30, registered=True)
    case = shown(trace)
    assert list(case["phases"]) == [r"caf\xe9", r"caf\xe8"]
    assert codes(case) == {"undecodable_name"}


def test_very_long_names_stay_apart():
    assert len(phases("x" * 5000 + "a", "x" * 5000 + "b")) == 2


def test_kernel_names_are_short_and_telling():
    template = (
        "void at::native::(anonymous namespace)::elementwise<128, at::{}<float>>(int, float*)"
    )
    names = [template.format("AddFunctor"), template.format("MulFunctor"), "gemm_128x64"]
    assert short_names(names) == [
        "elementwise<AddFunctor>",
        "elementwise<MulFunctor>",
        "gemm_128x64",
    ]


@pytest.mark.parametrize("arguments", ["(int)32, (int){}", "32u, {}u", "32,(unsigned long){}"])
def test_kernels_that_differ_only_in_their_template_s_numbers_show_those(arguments):
    names = [f"void relax<{arguments.format(n)}>(float *, int)" for n in (32, 2)]
    assert short_names(names) == ["relax<32, 32>", "relax<32, 2>"]
    assert short_names(names[:1]) == ["relax"]


@pytest.mark.parametrize(
    "returned",
    [
        "void",
        "unsigned long",
        "Tile const&",
        "ns::Pair<int, float>*",
        "decltype ((a)+(b))",
        "std::enable_if<(((8)>(0)))&&ns::Cast<half>::exists, void>::type",
        "std::enable_if<(4)<(8), void>::type",
        "std::enable_if<(4)>=(8), void>::type",
        "std::enable_if<ns::Size<int>::value<(8), void>::type",
        "std::enable_if<4 < 8 && !(false), void>::type",
        "enable_if_t<T1 <= 2, void>",
    ],
)
def test_a_return_type_is_never_a_kernels_name(returned):
    for function in (
        "blur<float, 3>(float*, int)",
        "ns::(anonymous namespace)::blur<(ns::Mode)1, void (int)>(int) [clone .kd]",
        "<unnamed>::blur<run(int)::{lambda(int)#1}::operator()(int) const::{lambda()#2}>(int)",
        "blur<&(bool operator< <int>(A, A)), &A::operator>>, &A::operator->>(int)",
        "ns::Grid<2>::blur<ns::Add<flo...",
    ):
        assert family(f"{returned} {function}") == "blur"


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("blur(int)::{lambda(int)#1}::operator()(int) const", "blur"),
        ("unnamed>::blur(float, int)", "blur"),
        ("void ns::(anonymous namespace)::multi_bl...", "multi_bl..."),
        ("Memcpy HtoD (Pageable -> Device)", "Memcpy HtoD"),
        ("long sweep_1", "sweep_1"),
        ("second sweep", "second sweep"),
        ("std::enable_if<(((8)>(0)))&&ns::Cast<c10::...", None),
        ("std::enable_if<!(false), void>::ty...", None),
        ("void ns::(anonymous name...", None),
    ],
)
def test_a_family_is_what_is_left_of_the_functions_name(name, expected):
    assert family(name) == (expected or name)


@given(st.lists(st.text("abcd<>(): ", max_size=200), unique=True, max_size=8))
def test_short_kernel_names_are_always_told_apart(names):
    assert len(set(short_names(names))) == len(names)


@pytest.mark.parametrize(
    ("pattern", "text", "expected"),
    [("a*c", "abc", True), ("a*a", "a", False), ("*b*", "abc", True), ("t[n=1]", "t[n=1]", True)],
)
def test_only_the_star_is_special_in_patterns(pattern, text, expected):
    assert matches(pattern, text) == expected


def walk(seed, steps, most=2):
    rng, size = random.Random(seed), 30
    return [size := max(1, size + rng.randint(-most, most)) for _ in range(steps)]


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("steps", [150, 3000])
def test_a_number_that_varies_with_the_data_folds_under_any_word(seed, steps):
    rng = random.Random(seed)
    assert phases(*(f"Schub({n})" for n in walk(seed, steps, 1 + seed % 2))) == ["Schub(#)"]
    lengths = (rng.randrange(50, 5000) for _ in range(steps // 5))
    assert phases(*(f"Eingabe {n}" for n in lengths)) == ["Eingabe #"]


def test_a_word_and_a_fixed_index_stay_apart_beside_a_number_that_varies():
    names = (
        f"{stage} conv2d {layer} n={size}"
        for size in walk(0, 200)
        for stage in ("PREFILL", "DECODE")
        for layer in range(2)
    )
    assert set(phases(*names)) == {
        f"{stage} conv2d {layer} n=#" for stage in ("PREFILL", "DECODE") for layer in range(2)
    }


def cycle(level):
    return [level] if level == 9 else [level, *cycle(level + 1), level]


@pytest.mark.parametrize(
    "indices",
    [
        list(range(40)),
        cycle(0) * 20,
        [n for step in range(30) for n in random.Random(step).sample(range(12), 12)],
        [n for step in range(30) for n in sorted(random.Random(step).sample(range(16), 11))],
        [2**n for n in range(12) for _ in range(20)],
    ],
    ids=["one pass", "V-cycle", "shuffled", "with skips", "a sweep"],
)
def test_indices_on_a_schedule_stay_apart(indices):
    assert len(phases(*(f"part {n}" for n in indices))) == len(set(indices))


def test_sizes_hashes_and_compiler_passes_fold_in_a_single_step():
    names = {
        "execute_context_1(888_788544)_generation_0(0)": "execute_context_#(#_#)_generation_#(#)",
        "decode bs=16": "decode bs=#",
        f"Call graph f{'ab3k' * 13} ##": "Call graph # ##",
        "request-0b7e61c2-93f4-4c1e-8a55-6d2f0c9be7a1": "request-#",
        "cache_9f86d081884c7d65": "cache_#",
        "XlaPass:#name=cse,module=jit_f#": "XlaPass:#",
        "sm90_xmma_gemm_f32f32_f32f32_f32": "sm90_xmma_gemm_f32f32_f32f32_f32",
    }
    assert phases(*names) == list(names.values())


def server(thread, jitter, attention=1):
    for size in walk(jitter(1000), 100):
        with thread.range(f"decode bs={size}"):
            with thread.range("forward"):
                thread.kernel("attn", jitter(attention * MS))
            thread.sync()


def unfolded(seed):
    """As an older release stored it."""
    return measured(server, seed=seed, policy=Policy(names={"builtin": False}))


def test_a_result_with_unfolded_names_compares_and_merges_with_a_folded_one():
    old, new = unfolded(0), measured(server, seed=1)
    assert len(old.cases[0].phases.name) > 30
    assert (compare(old, new).verdict, compare(old, new).findings) == ("unchanged", [])
    [finding] = compare(old, measured(server, seed=2, attention=1.3)).findings
    assert finding.path == ("decode bs=#", "forward")
    assert finding.kernels[0].base_launches == 100
    assert merge([old, new]).cases[0].phases.name == ["decode bs=#", "forward"]
