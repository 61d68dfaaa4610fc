"""`python -m tools.keep_release NAME` records what this release stores, for later ones to open."""

import json
import lzma
import sqlite3
import sys
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx

import phasewatch
from phasewatch.model.result import Against, Commit
from phasewatch.reports.overview import overview
from phasewatch.verdicts import with_own_base
from tools.fake_github import FakeGitHub
from tools.local_service import LocalService

PROJECT = "lab/solvers"

_ROOT = Path(__file__).parents[1]
_UPLOADS: list[tuple[str, dict[str, str | int]]] = [
    ("tools/demo_traces/main-1", {"commit": "c1"}),
    ("tools/demo_traces/main-3", {"commit": "c3", "parent": "c2"}),
    ("tools/demo_traces/main-2", {"commit": "c2", "parent": "c1"}),
    ("tools/demo_traces/slowed", {"commit": "p1", "base": "c3", "pr": 1}),
    ("tests/core/gpu_traces/heat-plain", {"commit": "c3", "parent": "c2"}),
    ("tests/core/gpu_traces/heat-slowed", {"commit": "p2", "base": "c4", "pr": 2}),
]


def _result(traces: str) -> phasewatch.Result:
    case = "heat" if "heat" in traces else "euler"
    runs = phasewatch.merge(phasewatch.read(f, case) for f in sorted(_ROOT.glob(f"{traces}-run*")))
    if not traces.endswith("heat-slowed"):
        return runs
    base = _result(traces.replace("slowed", "plain"))
    against = Against(commit=Commit(sha="c4"), cases=base.cases, budget_shares={case: 0.5})
    return runs.model_copy(update={"against": against})


def _database(folder: Path) -> dict[str, Any]:
    with FakeGitHub(PROJECT) as github, LocalService(folder, github) as service:
        token, receipts = service.create_project(PROJECT, public=False), []
        for traces, context in _UPLOADS:
            answer = httpx.post(
                f"{service.url}/api/v1/results",
                params=context,
                content=_result(traces).to_json(),
                headers={"Authorization": f"Bearer {token}"},
                timeout=60,
            ).raise_for_status()
            link = answer.json()["url"].removeprefix(service.url)
            receipts.append({"placement": context, "link": link})
    return {"project": PROJECT, "token": token, "uploads": receipts}


def main(name: str) -> None:
    (target := _ROOT / "tests/releases" / name).mkdir(parents=True)
    result = _result("tests/core/gpu_traces/heat-slowed")
    (target / "result.json.xz").write_bytes(lzma.compress(result.to_json().encode()))
    with TemporaryDirectory() as folder:
        facts = _database(Path(folder)) | {"shown": overview(result)}
        facts["verdict"] = with_own_base(result).verdict
        with closing(sqlite3.connect(Path(folder, "phasewatch.db"))) as db:
            dump = "\n".join(db.iterdump())
    (target / "database.sql.xz").write_bytes(lzma.compress(dump.encode()))
    (target / "facts.json").write_text(json.dumps(facts, ensure_ascii=False) + "\n")


if __name__ == "__main__":
    main(sys.argv[1])
