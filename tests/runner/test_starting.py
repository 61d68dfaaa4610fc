"""What a measured run, a timing of nsys's overhead and `doctor` must do alike."""

import os
from pathlib import Path

import pytest

from phasewatch import PhasewatchError, Policy
from phasewatch.readers.nsys.tool import BadStream, Nsys
from phasewatch_runner import doctor
from phasewatch_runner.against import overhead
from phasewatch_runner.capture import processes
from phasewatch_runner.capture.checkout import Checkout
from phasewatch_runner.config import cases
from phasewatch_runner.config.schema import Config
from tests.support.programs import script


def test_overhead_is_timed_in_the_traces_folder_and_nsys_has_its_own_tmpdir(monkeypatch, tmp_path):
    monkeypatch.setenv("PHASEWATCH_NSYS", str(script(tmp_path / "nsys", "")))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    started = []

    def supervise(line, folder, env, log, *_):
        started.append((Path(line[0]).name == "nsys", env["TMPDIR"] != str(tmp_path)))
        assert log.parent.parent == tmp_path / "shared"
        log.with_name("times").write_text("30" if started[-1][0] else "20")
        return 0

    monkeypatch.setattr(processes, "supervise", supervise)
    spec, checkout = cases.of_command(Config(), ["true"], "c"), Checkout(tmp_path, Policy())
    assert overhead.with_and_without_nsys(spec, checkout, "shared") == (30, 20)
    assert set(started) == {(True, True), (False, False)}


def test_doctor_looks_for_a_program_where_a_run_would(tmp_path):
    script(tmp_path / "bin/solver", "")
    (config := tmp_path / "phasewatch.toml").write_text(f"""
        [cases.found]
        command = "solver"
        env.PATH = "{tmp_path / "bin"}{os.pathsep}/usr/bin"
        [cases.built]
        command = "./solver"
        folder = "build"
        build = "make"
        [cases.absent]
        command = "solver"
        [cases.astray]
        command = "true"
        folder = "nowhere"
    """)
    absent, astray = (said for state, said in doctor._settings(config) if state == "problem")
    assert absent.startswith("absent: there is no program solver on PATH")
    assert astray.startswith("astray: its folder")


def test_an_importer_that_lacks_a_library_says_which(tmp_path):
    """The loader's words are those of Nsight Compute 2025.3's importer on a machine with a GPU."""
    nsys = Nsys(script(tmp_path / "target/nsys", "echo version 2025.3.1.0"))
    said = (
        "$0: error while loading shared libraries: libdw.so.1: cannot open shared object file: "
        "No such file or directory"
    )
    script(tmp_path / "host/QdstrmImporter", f'echo "{said}" >&2; exit 127')
    with pytest.raises(PhasewatchError, match=r"needs libdw\.so\.1, .* libdw1 on Debian"):
        nsys.import_stream(tmp_path / "t.qdstrm", tmp_path / "t.nsys-rep", "nsys 2025.3")


def test_an_importers_error_is_quoted_by_its_words(tmp_path):
    nsys = Nsys(script(tmp_path / "target/nsys", "echo version 2025.3.1.0"))
    script(tmp_path / "host/QdstrmImporter", r"printf 'Failed {\n  Value: out of order\n}\n' >&2")
    with pytest.raises(BadStream, match=r"\(Value: out of order\)\. Record it again"):
        nsys.import_stream(tmp_path / "t.qdstrm", tmp_path / "t.nsys-rep", "nsys 2025.3")
