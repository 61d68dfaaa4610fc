"""Valid results with figures that the schema allows and no timer gives."""

import json
from functools import cache

import phasewatch
from tests.conftest import ROOT

_FIXED = ("phases", "schema_version", "policy", "testbed", "phase", "kernel", "ranks")


@cache
def recorded(name, case):
    """The JSON of all runs of one program of tests/core/gpu_traces."""
    traces = sorted(ROOT.glob(f"tests/core/gpu_traces/{name}-run*"))
    return phasewatch.merge(phasewatch.read(trace, case) for trace in traces).to_json()


def absurd(text, rng, job):
    """The JSON of a result, with odd figures, fewer runs or missing columns, or perhaps none."""
    data = _scrambled(json.loads(text), rng, rng.choice([0, 0.01, 0.1, 1]))
    [case] = data["cases"]
    if case.get("moment"):
        case["moment"]["ns"] |= 1  # the schema forbids 0 here
    runs = case["runs"] = case["runs"][: rng.choice([1, 2, 5])]
    columns = sorted(runs[0]["columns"])
    unmeasured = rng.sample(columns, min(rng.choice([0, 0, 3, 15]), len(columns)))
    for run in runs:
        run |= {"id": f"{job} {run['id']}", "job": str(job)}
        run["columns"] |= dict.fromkeys(unmeasured)
    return json.dumps(data)


def _scrambled(data, rng, share):
    if isinstance(data, dict):
        return {k: v if k in _FIXED else _scrambled(v, rng, share) for k, v in data.items()}
    if isinstance(data, list):
        return [_scrambled(each, rng, share) for each in data]
    odd = type(data) in (int, float) and rng.random() < share
    return rng.choice([0, 0, 1, 2**62]) if odd else data
