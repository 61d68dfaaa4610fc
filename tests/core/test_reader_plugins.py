import re

import pytest

from phasewatch import PhasewatchError
from tests.conftest import ROOT
from tests.support.tables import case, figures, read


def install(folder, monkeypatch, module, code):
    (folder / f"{module}.py").write_text(code)
    (info := folder / f"{module}-1.0.dist-info").mkdir()
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {module}\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(f"[phasewatch.readers]\nmytimer = {module}\n")
    monkeypatch.syspath_prepend(folder)


@pytest.mark.parametrize(("module", "name"), [("builder", "RunBuilder"), ("sheet", "Sheet")])
def test_the_reader_in_the_docs_works_through_its_entry_point(tmp_path, monkeypatch, module, name):
    [code] = re.findall(r"```python\n(.*?)```", (ROOT / "docs/importing.md").read_text(), re.DOTALL)
    code = code.replace("readers.builder", f"readers.{module}").replace("RunBuilder", name)
    install(tmp_path, monkeypatch, f"mytimer_{module}", code)
    shown = case("routine  visits  elapsed (ms)\nmain loop  1,200  2.5\n")
    assert figures(shown, "calls", "wall_ns") == {"main loop": (1200, 2_500_000)}
    assert len(code.splitlines()) <= 30
    with pytest.raises(PhasewatchError, match=r"It reads: .*the tables of mytimer"):
        read("hello")


def test_a_broken_reader_is_named_and_costs_no_other_format(tmp_path, monkeypatch):
    install(tmp_path, monkeypatch, "broken_reader", "import no_such_module")
    assert case("phase,seconds\nsolve,2.5\n")["source"] == "plain_csv"
    with pytest.raises(PhasewatchError, match='"mytimer" of another package cannot be loaded'):
        read("hello")
