import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import count

import httpx
import psutil
import pytest

from phasewatch_service.storage.database import open_database
from tests.conftest import missing
from tests.service.conftest import Project
from tests.support.timings import result
from tools.local_postgres import LocalPostgres, find_initdb
from tools.local_service import LocalService

pytestmark = pytest.mark.stress

RUNNERS, ROUNDS = 8, 3


def kill(replica):
    port = httpx.URL(replica.url).port
    for child in psutil.Process().children():
        if any(c.laddr.port == port for c in child.net_connections() if c.status == "LISTEN"):
            child.kill()
            return replica.__exit__()
    raise AssertionError(f"nothing listens on {port}")


def test_every_acknowledged_upload_survives_killed_replicas_and_a_crashed_database(tmp_path):
    numbers, stop, acknowledged, answers = count(), threading.Event(), {}, Counter()

    def keep_uploading(seed):
        rng = random.Random(seed)
        with httpx.Client(headers={"Authorization": f"Bearer {project.token}"}, timeout=60) as http:
            while not stop.is_set():
                number = next(numbers)
                place = {"commit": f"c{number}", "parent": f"c{number - 1}"}
                while number not in acknowledged:  # as a runner does, until it has an answer
                    address = f"{rng.choice(replicas).url}/api/v1/results"
                    try:
                        answer = http.post(address, params=place, content=result(number).to_json())
                    except httpx.TransportError:
                        answers["cut off"] += 1
                    else:
                        answers[answer.status_code] += 1
                        if answer.is_success:
                            acknowledged[number] = answer.json()["result_id"]
                            break
                        assert answer.status_code == 503, answer.text
                    time.sleep(0.2)

    def let_some_through():
        wanted, deadline = len(acknowledged) + 10, time.monotonic() + 120
        while len(acknowledged) < wanted:
            assert time.monotonic() < deadline, answers
            assert not any(runner.done() and runner.exception() for runner in runners), runners
            time.sleep(0.01)

    with ExitStack() as stack:
        postgres = stack.enter_context(LocalPostgres(find_initdb() or missing("PostgreSQL"), True))
        address, replicas = postgres.new_database(), []
        for name in "ab":
            (tmp_path / name).mkdir()
            replica = LocalService(tmp_path / name, PHASEWATCH_DATABASE_URL=address)
            replicas.append(stack.enter_context(replica))
        project = Project(replicas[0], engine := open_database(address))
        stack.callback(engine.dispose)
        with ThreadPoolExecutor(RUNNERS) as pool:
            runners = [pool.submit(keep_uploading, seed) for seed in range(RUNNERS)]
            try:
                for _ in range(ROUNDS):
                    for replica in replicas:
                        let_some_through()
                        kill(replica)
                        replica.__enter__()
                    let_some_through()
                    postgres.crash()
                    time.sleep(1)
                    postgres.start()
                let_some_through()
            finally:
                stop.set()
        assert [runner.exception() for runner in runners] == [None] * RUNNERS
        assert answers["cut off"] > 0 < answers[503]
        project.settle()

        stored = project.get("results", limit=1000)["items"]
        assert sorted((u["commit"], u["id"]) for u in stored) == sorted(
            (f"c{number}", result_id) for number, result_id in acknowledged.items()
        )
        trend = project.get("series", case="solver", limit=1000)["items"]
        assert [(s["commit"], s["runs"]) for s in trend[::-1]] == [
            (f"c{number}", 4) for number in range(len(stored))
        ]
        for number, result_id in acknowledged.items():
            assert project.call("GET", f"results/{result_id}/file").text == result(number).to_json()
            base = project.get(f"results/{result_id}/comparison")["base"]
            assert (base and base["sha"]) == (f"c{number - 1}" if number else None)
        assert all(httpx.get(f"{replica.url}/readyz").is_success for replica in replicas)
        print(f"{len(stored)} uploads; answers: {dict(answers)}")
