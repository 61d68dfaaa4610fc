"""Requests, answers and faults."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlencode

Json = dict[str, Any]


@dataclass
class Answer:
    status: int
    body: Any
    headers: dict[str, str] = field(default_factory=dict)


@dataclass
class Fault:
    """Replaces the answer to the next request of a method; `after` it has taken effect, or not."""

    method: str
    answer: Answer | None  # none: the connection is dropped, as by a time-out
    after: bool = False
    path: str = ""  # only a request whose path holds this
    times: int = 1


class Refusal(Exception):
    def __init__(
        self, status: int, message: str, headers: dict[str, str] | None = None, **more: object
    ) -> None:
        self.answer = Answer(status, {"message": message, **more}, headers or {})


def require(holds: object, resource: str, name: str, message: str) -> None:
    if not holds:
        fault = {"resource": resource, "field": name, "code": "custom", "message": message}
        raise Refusal(422, "Validation Failed", errors=[fault])


def found(items: Mapping[Any, Any], key: object) -> Any:
    if key not in items:
        raise Refusal(404, "Not Found")
    return items[key]


@dataclass(frozen=True)
class Actor:
    """Whom a token stands for. A person's token has no App, and no list of permissions."""

    login: str
    app_id: int | None = None
    permissions: Mapping[str, str] | None = None
    expires_at: float = float("inf")


@dataclass(frozen=True)
class Request:
    actor: Actor
    url: str  # without the query, and with the repository by its id, as GitHub's links have it
    query: dict[str, str]
    body: Json

    def page(self, items: list[Any], key: str | None = None) -> Answer:
        size, page = min(int(self.query.get("per_page", 30)), 100), int(self.query.get("page", 1))
        following = f"{self.url}?{urlencode(self.query | {'page': page + 1})}"
        link = {"Link": f'<{following}>; rel="next"'} if len(items) > page * size else {}
        shown = items[(page - 1) * size : page * size]
        return Answer(200, {"total_count": len(items), key: shown} if key else shown, link)
