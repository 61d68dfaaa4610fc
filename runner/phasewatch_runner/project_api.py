"""Asking the service about the project that the token belongs to."""

from functools import cached_property
from typing import Any

import httpx
from pydantic import BaseModel

from phasewatch.errors import PhasewatchError
from phasewatch_runner.upload import Service


class ProjectApi:
    """The service's routes for the token's own project. A failure raises `PhasewatchError`."""

    def __init__(self, service: Service) -> None:
        self._service = service

    @cached_property
    def name(self) -> str:
        return str(self._request("GET", "project")["name"])

    def get(self, route: str, **query: Any) -> Any:
        """The JSON of a route below the project, such as `steps/7`."""
        return self._request("GET", f"projects/{self.name}/{route}", params=query)

    def post(self, route: str, body: BaseModel) -> Any:
        sent = body.model_dump(mode="json")
        return self._request("POST", f"projects/{self.name}/{route}", json=sent)

    def _request(self, method: str, route: str, **content: Any) -> Any:
        address = f"{self._service.url}/api/v1/{route}"
        return request(method, address, self._service.token, **content).json()


def request(method: str, address: str, token: str | None, **content: Any) -> httpx.Response:
    """A successful answer of the service, or an error with the service's own message."""
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    try:
        answer = httpx.request(method, address, headers=headers, timeout=120, **content)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise PhasewatchError(f"{address} cannot be reached ({error}).") from error
    if "json" not in answer.headers.get("content-type", ""):
        raise PhasewatchError(
            f"{address} does not answer like phasewatch (status {answer.status_code})."
        )
    if not answer.is_success:
        raise PhasewatchError(f"{answer.json().get('message')} (status {answer.status_code})")
    return answer
