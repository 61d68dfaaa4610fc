"""A project's history as pandas frames.

client = Client("lab/euler")
client.series("euler", "time step > rhs").plot(x="position", y="median")
"""

import os
from collections.abc import Sequence
from typing import Any

import httpx
import pandas as pd

from phasewatch import words
from phasewatch.comparison.outcome import Comparison
from phasewatch.errors import PhasewatchError
from phasewatch.model.policy import parse_path
from phasewatch.model.result import Result
from phasewatch.readers import result_file
from phasewatch.reports import rows
from phasewatch_runner.project_api import request

_PAGE = 1000


class Client:
    """Reads one project, such as "lab/euler", from the service. Failures raise `PhasewatchError`.

    `url` and `token` default to PHASEWATCH_URL and PHASEWATCH_TOKEN. Further keywords of a method
    go to its route, such as `testbed=` or `branch=`.
    """

    def __init__(self, project: str, url: str | None = None, token: str | None = None) -> None:
        url = url or os.environ.get("PHASEWATCH_URL", "").strip()
        token = token or os.environ.get("PHASEWATCH_TOKEN", "").strip()
        if not url.startswith(("http://", "https://")):
            raise PhasewatchError("the service has no address. Give url=, or set PHASEWATCH_URL.")
        self._address = f"{url.rstrip('/')}/api/v1/projects/{project}"
        self._token = token

    def status(self) -> dict[str, Any]:
        """The project's `health`, with what is `failing`, `open` and `unknown`."""
        return dict(self._get("status").json())

    def cases(self) -> pd.DataFrame:
        """A row for each case, rank count and testbed. `testbed` is the key that queries take."""
        return _frame(self._all("cases"))

    def results(self, **query: Any) -> pd.DataFrame:
        """A row for each upload, oldest first. `commit`, `branch`, `pr` and `testbed` filter."""
        return _frame(self._all("results", **query)[::-1])

    def result(self, result_id: int) -> Result:
        """The whole result of an upload, by its id in `results()`. `to_frame()` gives its runs."""
        return result_file.parse(self._get(f"results/{result_id}/file").content)

    def series(self, case: str, phase: str | Sequence[str] = (), **query: Any) -> pd.DataFrame:
        """A row for each commit, oldest first, with a phase's wall time in nanoseconds.

        `phase` is a path, as "a > b" or as names; with none, it is the case's total.
        `figure=` or `metric=` chooses another figure.
        """
        path = list(parse_path(phase) if isinstance(phase, str) else phase)
        return _frame(self._all("series", case=case, path=path, **query)[::-1])

    def history(self, **query: Any) -> pd.DataFrame:
        """A branch's whole history, in one request: a row for each case, commit and phase."""
        return _frame(self._get("export", **query).json())

    def steps(self, **query: Any) -> pd.DataFrame:
        """The baseline branch's lasting changes, oldest first: a row for each origin of each.

        An origin is a phase in which the change began. `state=` filters the steps.
        """
        return _frame(
            [
                {key: value for key, value in step.items() if key != "origins"}
                | {"phase": words.path(origin["path"]), **origin}
                for step in self._all("steps", **query)[::-1]
                for origin in step["origins"]
            ]
        )

    def compare(self, base: str, head: str, **query: Any) -> pd.DataFrame:
        """Compares two commits, by SHA: rows for each case's total and then for its phases.

        A phase has a row for each of its findings, or one row if it has none.
        """
        answer = self._get("comparison", base=base, head=head, **query)
        return _frame(rows.rows(Comparison.model_validate_json(answer.content)))

    def _all(self, route: str, **query: Any) -> list[dict[str, Any]]:
        items, query = [], {"limit": _PAGE} | query
        while True:
            page = self._get(route, **query).json()
            items += page["items"]
            if page["next"] is None:
                return items
            query["cursor"] = page["next"]

    def _get(self, route: str, **query: Any) -> httpx.Response:
        given = {name: value for name, value in query.items() if value is not None}
        return request("GET", f"{self._address}/{route}", self._token, params=given)


def _frame(records: list[dict[str, Any]]) -> pd.DataFrame:
    frame = pd.json_normalize(records, sep="_")
    for column in frame.columns[frame.columns.astype(str).str.endswith("_at")]:
        frame[column] = pd.to_datetime(frame[column], format="ISO8601", utc=True)
    return frame
