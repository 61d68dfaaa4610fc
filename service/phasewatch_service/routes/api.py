"""What all routes of the API share: pages, CSV, ids and the documented errors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Generic, Literal, TypeVar

from fastapi import APIRouter, Depends, Path, Query, Request, Response
from pydantic import BaseModel

from phasewatch.reports.overview import csv_text
from phasewatch_service.routes.errors import Problem

PREFIX = "/api/v1"
OF_PROJECT = "/projects/{owner}/{name}"
MOST_ITEMS = 1000

Item = TypeVar("Item", bound=BaseModel)
Id = Annotated[int, Path(ge=0, lt=2**31)]
Format = Annotated[Literal["json", "csv"], Query(alias="format")]
ALSO_CSV: dict[int | str, dict[str, Any]] = {200: {"content": {"text/csv": {}}}}


def router(tag: str, prefix: str = "") -> APIRouter:
    """A router under `PREFIX` + `prefix`, whose 4xx answers are documented as `Problem`."""
    return APIRouter(prefix=PREFIX + prefix, tags=[tag], responses={"4XX": {"model": Problem}})


class Page(BaseModel, Generic[Item]):
    """One page of a list. Pass `next` as `cursor` to get the next page. It is null on the last."""

    items: list[Item]
    next: int | None  # the `cursor` of the following page


@dataclass(frozen=True)
class _Paging:
    request: Request
    limit: Annotated[int, Query(ge=1, le=MOST_ITEMS)] = 100
    cursor: Annotated[int | None, Query(ge=0, lt=2**31)] = None

    def counted(self, fetch: Callable[[int, int], Sequence[Item]]) -> Page[Item]:
        """For short lists, given a function of the limit and the offset."""
        offset = self.cursor or 0
        items = fetch(self.limit + 1, offset)
        following = offset + self.limit if len(items) > self.limit else None
        return Page(items=list(items[: self.limit]), next=following)

    def as_csv(self, page: Page[Any], rows: Sequence[dict[str, Any]], *columns: str) -> Response:
        response = csv_response(csv_text(rows, columns))
        if page.next is not None:
            query = self.request.url.include_query_params(cursor=page.next).query
            response.headers["Link"] = f'<?{query}>; rel="next"'
        return response


Paging = Annotated[_Paging, Depends()]


def csv_response(text: str) -> Response:
    return Response(text, media_type="text/csv")
