"""A stand-in for GitHub's comment routes, over real HTTP, as strict as GitHub documents itself."""

import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from typing import Any, Self
from urllib.parse import parse_qs, urlsplit

MAX_COMMENT = 65_536


@dataclass
class Answer:
    status: int
    body: Any
    headers: dict[str, str] = field(default_factory=dict)


@dataclass
class Fault:
    """Replaces the answer to the next request of a method; `after` it has taken effect, or not."""

    method: str
    answer: Answer
    after: bool = False


def _error(status: int, message: str, **more: object) -> Answer:
    return Answer(status, {"message": message, **more})


class FakeGitHub:
    def __init__(self, repository: str, token: str = "fake-github-token") -> None:
        self.repository, self.token, self.login = repository, token, "phasewatch-bot"
        self.faults: list[Fault] = []
        self.requests: list[tuple[str, str]] = []
        self._comments: dict[int, dict[str, Any]] = {}
        self._ids, self._lock = count(3_000_000_001), threading.Lock()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _handler(self))
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def comments(self, pr: int) -> list[dict[str, Any]]:
        return [comment for comment in self._comments.values() if comment["issue"] == pr]

    def add(self, pr: int, body: str, login: str) -> dict[str, Any]:
        comment: dict[str, Any] = {
            "id": next(self._ids),
            "issue": pr,
            "body": body,
            "user": {"login": login},
        }
        self._comments[comment["id"]] = comment
        return comment

    def delete(self, comment: int) -> None:
        del self._comments[comment]

    def answer(self, method: str, url: str, headers: Any, body: bytes) -> Answer:
        with self._lock:
            self.requests.append((method, urlsplit(url).path))
            fault = next((fault for fault in self.faults if fault.method == method), None)
            if fault:
                self.faults.remove(fault)
            if fault and not fault.after:
                return fault.answer
            answer = self._refusal(headers) or self._route(method, url, body)
            return fault.answer if fault else answer

    def _refusal(self, headers: Any) -> Answer | None:
        if not headers.get("User-Agent"):
            return _error(403, "Request forbidden by administrative rules.")
        if headers.get("X-GitHub-Api-Version") != "2022-11-28":
            return _error(400, "Unsupported API version.")
        if headers.get("Accept") != "application/vnd.github+json":
            return _error(415, "Unsupported 'Accept' header.")
        if headers.get("Authorization") != f"Bearer {self.token}":
            return _error(401, "Bad credentials")
        return None

    def _route(self, method: str, url: str, body: bytes) -> Answer:
        parts = urlsplit(url)
        if (method, parts.path) == ("GET", "/user"):
            return Answer(200, {"id": 1, "login": self.login})
        repository = f"/(?:repos/{re.escape(self.repository)}|repositories/1)"
        of_issue = re.fullmatch(rf"{repository}/issues/(\d+)/comments", parts.path, re.IGNORECASE)
        single = re.fullmatch(rf"{repository}/issues/comments/(\d+)", parts.path, re.IGNORECASE)
        if method == "GET" and of_issue:
            return self._page(int(of_issue[1]), parse_qs(parts.query))
        comment = self._comments.get(int(single[1])) if single and method == "PATCH" else None
        if not comment and not (method == "POST" and of_issue):
            return _error(404, "Not Found")
        text = json.loads(body).get("body")
        if not text or len(text) > MAX_COMMENT:
            reason = (
                f"Body is too long (maximum is {MAX_COMMENT} characters)"
                if text
                else "Body is blank"
            )
            return _error(422, "Validation Failed", errors=[{"field": "body", "message": reason}])
        if comment:
            comment["body"] = text
            return Answer(200, comment)
        assert of_issue
        return Answer(201, self.add(int(of_issue[1]), text, self.login))

    def _page(self, pr: int, query: dict[str, list[str]]) -> Answer:
        size, page = (
            min(int(query.get("per_page", ["30"])[0]), 100),
            int(query.get("page", ["1"])[0]),
        )
        comments = self.comments(pr)
        following = (
            f"{self.url}/repositories/1/issues/{pr}/comments?per_page={size}&page={page + 1}"
        )
        link = {"Link": f'<{following}>; rel="next"'} if len(comments) > page * size else {}
        return Answer(200, comments[(page - 1) * size : page * size], link)


def _handler(github: FakeGitHub) -> type[BaseHTTPRequestHandler]:
    class Handler(BaseHTTPRequestHandler):
        def respond(self) -> None:
            sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            answer = github.answer(self.command, self.path, self.headers, sent)
            body = json.dumps(answer.body).encode()
            self.send_response(answer.status)
            usual = {"Content-Type": "application/json", "Content-Length": str(len(body))}
            for name, value in (usual | answer.headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_POST = do_PATCH = respond

        def log_message(self, format: str, *args: object) -> None:
            pass

    return Handler
