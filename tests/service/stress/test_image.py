"""The Dockerfile's own commands, with a fresh virtual environment in place of the image."""

import json
import os
import re
import shutil
import socket
import subprocess
import time

import httpx
import pytest

from tests.conftest import ROOT
from tests.support.timings import result

pytestmark = pytest.mark.stress


def test_the_images_commands_build_a_service_that_becomes_healthy(sh, postgres, tmp_path):
    text = (ROOT / "Dockerfile").read_text().replace("\\\n", "")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    text = text.replace("8000", port).replace("0.0.0.0", "127.0.0.1")
    steps = re.findall(r"^([A-Z]+) (.*)", text, re.MULTILINE)
    last = dict(steps)
    assert last["USER"] not in ("0", "root")

    sh("python", "-m", "venv", tmp_path / "image")
    sh.env["PATH"] = f"{tmp_path}/image/bin{os.pathsep}{os.defpath}"
    sent = re.findall("^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
    for kind, line in steps:
        if kind == "COPY":
            *sources, target = line.split()
            assert set(sources) <= set(sent)
            for source in (ROOT / name for name in sources):
                (shutil.copytree if source.is_dir() else shutil.copy)(source, sh.folder / target)
        elif kind == "RUN" and not line.startswith("useradd"):  # that would change this machine
            sh("sh", "-c", line)

    (home := tmp_path / "home").mkdir()
    sh.folder, check = home, json.loads(last["HEALTHCHECK"].partition("CMD")[2])
    sh.env |= {"PHASEWATCH_DATABASE_URL": postgres.new_database(), "PHASEWATCH_RATE_LIMIT": "1"}
    sh(*check, status=1)
    server, deadline = subprocess.Popen(json.loads(last["CMD"]), env=sh.env), time.monotonic() + 60
    try:
        while sh(*check, status=None).returncode:
            assert time.monotonic() < deadline
            time.sleep(0.5)
        token = sh("phasewatch-server", "project", "create", "a/b", "--public").stdout.strip()
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60) as http:
            http.headers["Authorization"] = f"Bearer {token}"
            sent = [http.post("/api/v1/results?commit=a", content=result().to_json()) for _ in "ab"]
            assert [answer.status_code for answer in sent] == [201, 429]
            assert "solver" in http.get("/p/a/b").text
            sh("phasewatch-server", "backup", "backup.db")
            assert sh("phasewatch-server", "token", "list", "a/b").stdout.startswith("1\tupload")
            sh("phasewatch-server", "token", "revoke", "a/b", "1")
            assert http.get("/api/v1/project").status_code == 401
        sh("phasewatch-server", "restore", "backup.db", PHASEWATCH_DATABASE_URL="")
    finally:
        server.terminate()
        server.wait()
