import bz2
import gzip
import json
import lzma
import random
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress

import jsonschema
import pytest

import phasewatch
from phasewatch import PhasewatchError
from tests.conftest import ROOT
from tests.support.cuda import Trace
from tests.support.results import measured, on_host, read


def small_trace(kernels=("k",), steps=3):
    trace = Trace()
    thread = trace.thread()
    for _ in range(steps):
        for name in kernels:
            with thread.range(f"calls {name}"):
                thread.kernel(name, 1000)
    return trace


@pytest.fixture
def export(tmp_path):
    return small_trace().save(tmp_path / "odd name?#%.sqlite")


@pytest.mark.parametrize("compress", [bytes, lzma.compress, gzip.compress, bz2.compress])
def test_format_is_found_from_content_and_the_input_is_left_alone(export, tmp_path, compress):
    (folder := tmp_path / "inputs").mkdir()
    (nameless := folder / "input").write_bytes(content := compress(export.read_bytes()))
    assert phasewatch.read(nameless) == phasewatch.read(export)
    assert (list(folder.iterdir()), nameless.read_bytes()) == ([nameless], content)


@pytest.mark.parametrize("level", [1, 6])
def test_bzip2_is_read_at_any_level(export, tmp_path, level):
    (packed := tmp_path / "packed").write_bytes(bz2.compress(export.read_bytes(), level))
    assert phasewatch.read(packed) == phasewatch.read(export)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda whole: b"", "empty"),
        (lambda whole: whole[:50], "truncated"),
        (lambda whole: whole[:-4096], "truncated"),
        (lambda whole: lzma.compress(whole)[:-20], "truncated"),
        (lambda whole: gzip.compress(whole)[:-20], "truncated"),
        (lambda whole: bz2.compress(whole, 1)[:20] + bytes(999), "truncated or damaged"),
        (lambda whole: whole[:4096] + b"\xff" * (len(whole) - 4096), "damaged"),
        (lambda whole: b"phase,seconds\n", "no format that phasewatch reads. It reads: Nsight"),
    ],
)
def test_bad_files_are_refused_by_name(export, damage, message):
    export.write_bytes(damage(export.read_bytes()))
    with pytest.raises(PhasewatchError, match=f"odd name.*{message}"):
        phasewatch.read(export)


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("UPDATE NVTX_EVENTS SET start = NULL", "never writes"),
        ("UPDATE NVTX_EVENTS SET start = '1,2' WHERE rowid = 1", "never writes"),
        ("UPDATE CUPTI_ACTIVITY_KIND_KERNEL SET end = end + 0.5", "never writes"),
        ("ALTER TABLE NVTX_EVENTS DROP COLUMN eventType", "not as nsys writes it"),
        (
            "DROP TABLE NVTX_EVENTS; DROP TABLE CUPTI_ACTIVITY_KIND_KERNEL",
            "no NVTX ranges.*annotate",
        ),
        (
            "DROP TABLE NVTX_EVENTS; DROP TABLE CUPTI_ACTIVITY_KIND_KERNEL; DROP TABLE StringIds",
            "not from",
        ),
    ],
)
def test_foreign_databases_are_refused(export, statement, message):
    with closing(sqlite3.connect(export)) as db:
        db.executescript(statement)
    with pytest.raises(PhasewatchError, match=message):
        phasewatch.read(export)


def test_missing_file_and_folder(tmp_path):
    with pytest.raises(PhasewatchError, match="No such file"):
        phasewatch.read(tmp_path / "nothing")
    with pytest.raises(PhasewatchError, match="Is a directory"):
        phasewatch.read(tmp_path)


@pytest.mark.parametrize("kind", ["export", "result"])
def test_any_damage_gives_a_result_or_a_clear_error(export, kind):
    if kind == "result":
        phasewatch.read(export).save(export)
    whole, rng = export.read_bytes(), random.Random(1)
    filled = [at for at, byte in enumerate(whole) if byte]
    readable = 0
    for _ in range(300):
        damaged = bytearray(whole)
        damaged[rng.choice(filled)] = rng.choice([rng.randrange(256), ord("9")])
        export.write_bytes(damaged)
        with suppress(PhasewatchError):
            readable += bool(phasewatch.read(export).to_json())
    assert 0 < readable < 300


def test_rows_are_read_across_chunks(tmp_path):
    trace = Trace()
    for n in range(5):
        trace.thread().mark("a", 20 * n, 20 * n + 10)
    with closing(sqlite3.connect(trace.save(tmp_path / "t"))) as db, db:
        db.execute("UPDATE NVTX_EVENTS SET rowid = 1000 + rowid * rowid * rowid * 99999")
    assert phasewatch.read(tmp_path / "t").cases[0].runs[0].columns.calls == [5]


def test_real_reports_and_streams(nsys, tmp_path, monkeypatch):
    program = [sys.executable, "-c", "import nvtx; nvtx.annotate('a')(int)(); nvtx.push_range('b')"]
    # Without its importer beside it, nsys leaves the raw stream.
    alone = tmp_path / "alone" / nsys.program.resolve().parent.name
    shutil.copytree(
        nsys.program.resolve().parent,
        alone,
        ignore=shutil.ignore_patterns("libcupti*", "libnvperf*"),
    )
    (inputs := tmp_path / "inputs").mkdir()
    for tool, trace in {nsys.program: "t.nsys-rep", alone / "nsys": "t.qdstrm"}.items():
        line = [tool, "profile", "-t", "nvtx", "-s", "none", "-o", inputs / "t", "-f", "true"]
        tries = (subprocess.run([*line, *program], capture_output=True) for _ in range(2))
        # nsys now and then fails to start, and may still exit with 0.
        assert any(done.returncode == 0 and (inputs / trace).exists() for done in tries)
    shutil.rmtree(alone)
    files = sorted(inputs.iterdir())
    assert [file.suffix for file in files] == [".nsys-rep", ".qdstrm"]
    for file in files:
        [case] = phasewatch.read(file).cases
        assert (case.phases.paths, case.runs[0].columns.unclosed) == ([("a",), ("b",)], [0, 1])
        assert case.runs[0].total_ns < 5e9
    assert sorted(inputs.iterdir()) == files

    report = files[0].read_bytes()
    files[0].write_bytes(report[:5000])
    with pytest.raises(PhasewatchError, match=r"could not export it.*truncated"):
        phasewatch.read(files[0])
    files[0].write_bytes(report)
    # What nsys 2023.2 answers to this report; fetching it would take another 1.3 GB.
    (older := tmp_path / "older").write_text(
        '#!/bin/sh\n[ "$1" = --version ] && echo "NVIDIA Nsight Systems version 2023.2.3" && exit\n'
        'echo "Exportation error: Version not supported: 37166530" >&2; exit 1\n'
    )
    older.chmod(0o755)
    monkeypatch.setenv("PHASEWATCH_NSYS", str(older))
    with pytest.raises(PhasewatchError, match=f"by nsys {nsys.version}.*installed nsys 2023.2.3"):
        phasewatch.read(files[0])
    monkeypatch.setenv("PHASEWATCH_NSYS", "/no/nsys")
    with pytest.raises(PhasewatchError, match="PHASEWATCH_NSYS is /no/nsys"):
        phasewatch.read(files[0])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_results_survive_saving_and_editors(tmp_path, encoding):
    result = read(small_trace(["∂u"]))
    text = json.dumps(json.loads(result.to_json()), indent=2, sort_keys=True, ensure_ascii=False)
    (tmp_path / "r").write_text(text, encoding, newline="\r\n")
    assert phasewatch.read(tmp_path / "r") == result


def test_results_follow_the_published_schema():
    published = json.loads((ROOT / "docs/result.schema.json").read_text())
    assert published == phasewatch.Result.model_json_schema(), "run `phasewatch schema` into it"
    jsonschema.validate(json.loads(read(small_trace()).to_json()), published)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"schema_version":1', '"schema_version":2', "schema_version 2.*Upgrade"),
        ('"calls":[3]', '"calls":[-3]', "calls.0.*greater than or equal to 0"),
        ('"calls":[3]', '"calls":[NaN]', "calls.0.*finite"),
        ('"calls":[3]', '"calls":[3,3]', "2 values for 1 phases"),
        ('"calls k"', r'"calls\u0000k"', "NUL"),
        ('"parent":[-1]', '"parent":[0]', "earlier row"),
        ('"kernel":0', '"kernel":7', "not in the table"),
        ("}]}]}", "", "truncated"),
    ],
)
def test_bad_results_are_refused_by_name(tmp_path, old, new, message):
    (tmp_path / "r").write_text(
        read(small_trace()).to_json().replace(old, new)[: None if new else -9]
    )
    with pytest.raises(PhasewatchError, match=message):
        phasewatch.read(tmp_path / "r")


def test_a_result_does_not_grow_with_the_trace():
    short, long = (len(read(small_trace(steps=steps)).to_json()) for steps in (100, 10_000))
    assert long < 1.1 * short


def test_merging_lines_up_phases_and_kernels_and_keeps_each_run_once():
    first, second = read(small_trace(["a", "b"])), read(small_trace(["c", "a"]))
    merged = phasewatch.merge([first, second, first])
    [case] = merged.cases
    assert [run.columns.calls for run in case.runs] == [[3, 3, 0], [3, 0, 3]]
    for detail in (detail for run in case.runs for detail in run.details):
        assert case.phases.name[detail.phase] == f"calls {case.kernels[detail.kernels[0].kernel]}"
    frame = merged.to_frame()
    assert frame.groupby("phase")["gpu_ns"].sum().to_dict() == {
        "calls a": 6000,
        "calls b": 3000,
        "calls c": 3000,
    }


def test_unlike_testbeds_do_not_merge():
    with pytest.raises(PhasewatchError, match="gpu V100 → H100"):
        phasewatch.merge(measured(on_host, runs=1, gpu=gpu) for gpu in ("V100", "H100"))
