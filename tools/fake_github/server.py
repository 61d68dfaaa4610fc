"""The stand-in's HTTP side: required headers, permissions, rate limits and faults."""

import json
import math
import re
import threading
import time
from collections.abc import Callable
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Literal, Self
from urllib.parse import parse_qsl, unquote, urlsplit

from tools.fake_github.identity import Identity
from tools.fake_github.messages import Actor, Answer, Fault, Refusal, Request, found
from tools.fake_github.repository import Repository
from tools.fake_github.routes import ROUTES, Route


class FakeGitHub(Repository):
    def __init__(
        self, repository: str, token: str = "fake-github-token", enterprise: bool = False
    ) -> None:
        super().__init__(repository)
        self.token, self.login = token, "phasewatch-bot"  # a person's
        self.faults: list[Fault] = []
        self.requests: list[tuple[str, str]] = []
        self.requests_while_limited = 0
        self.before: Callable[[str, str], None] = lambda method, path: None  # may hold one up
        self._limit, self._limit_ends = "primary", 0.0
        self._lock = threading.Lock()
        self._server = _Server(("127.0.0.1", 0), _handler(self))
        self._prefix = "/api/v3" if enterprise else ""
        host = f"http://127.0.0.1:{self._server.server_port}"
        self.url, self.identity = host + self._prefix, Identity(host)

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def limit(self, kind: Literal["primary", "secondary"], seconds: float) -> None:
        """Refuse every request for that long."""
        self._limit, self._limit_ends = kind, time.time() + seconds
        self.requests_while_limited = 0

    def answer(self, method: str, url: str, headers: Message, body: bytes) -> Answer | None:
        path = urlsplit(url).path
        self.before(method, path)
        with self._lock:
            self.requests.append((method, path))
            fault = next((f for f in self.faults if f.method == method and f.path in path), None)
            if fault:
                fault.times -= 1
                self.faults[:] = [each for each in self.faults if each.times]
            if fault and not fault.after:
                return fault.answer
            try:
                answer = self._route(method, url, headers, body)
            except Refusal as refusal:
                answer = refusal.answer
            return fault.answer if fault else answer

    def _route(self, method: str, url: str, headers: Message, body: bytes) -> Answer:
        path, query = unquote(urlsplit(url).path), dict(parse_qsl(urlsplit(url).query))
        token = headers.get("Authorization", "").removeprefix("Bearer ")
        if path.startswith("/_services/token"):
            return self.identity.oidc(path.removeprefix("/_services/token"), query, token)
        if blob := re.fullmatch(r"/blobs/(\d+)", path):
            if token:
                raise Refusal(400, "The storage host must not be sent GitHub's token.")
            return Answer(200, found(self.zips, int(blob[1])))
        self._admit(headers)
        if not path.startswith(self._prefix):
            raise Refusal(404, "Not Found")
        path = path.removeprefix(self._prefix)
        own = re.match(rf"(?i)/(repos/{re.escape(self.repository)}|repositories/{self.id})\b", path)
        inner = path[own.end() :] if own else None
        if (method, inner) == ("GET", "/installation"):
            return self.identity.installation(token)
        installation = f"/app/installations/{self.identity.installation_id}/access_tokens"
        if (method, path) == ("POST", installation):
            return self.identity.installation_token(token)
        actor = Actor(self.login) if token == self.token else self.identity.actor(token)
        if (method, path) == ("GET", "/user"):
            if actor.app_id:
                raise Refusal(403, "Resource not accessible by integration")
            return Answer(200, {"id": 1, "login": actor.login})
        for route in ROUTES if inner is not None else ():
            if route.method == method and (parts := re.fullmatch(route.pattern, inner or "")):
                _require_permission(actor, route)
                link = f"{self.url}/repositories/{self.id}{inner}"
                request = Request(actor, link, query, json.loads(body or "{}"))
                return route.handle(self, request, *parts.groups())
        raise Refusal(404, "Not Found")

    def _admit(self, headers: Message) -> None:
        if not headers.get("User-Agent"):
            raise Refusal(403, "Request forbidden by administrative rules.")
        if headers.get("X-GitHub-Api-Version") != "2022-11-28":
            raise Refusal(400, "Unsupported API version.")
        if headers.get("Accept") != "application/vnd.github+json":
            raise Refusal(415, "Unsupported 'Accept' header.")
        if (left := self._limit_ends - time.time()) <= 0:
            return
        self.requests_while_limited += 1
        if self._limit == "secondary":
            wait = {"retry-after": str(math.ceil(left))}
            raise Refusal(429, "You have exceeded a secondary rate limit.", wait)
        spent = {
            "x-ratelimit-remaining": "0",
            "x-ratelimit-reset": str(math.ceil(self._limit_ends)),
        }
        raise Refusal(403, "API rate limit exceeded", spent)


def _require_permission(actor: Actor, route: Route) -> None:
    if actor.permissions is None or route.permission == "metadata":
        return
    enough = ("read", "write") if route.method == "GET" else ("write",)
    if actor.permissions.get(route.permission) not in enough:
        raise Refusal(403, "Resource not accessible by integration")


class _Server(ThreadingHTTPServer):
    request_queue_size = 128  # a whole matrix connects at once


def _handler(github: FakeGitHub) -> type[BaseHTTPRequestHandler]:
    class Handler(BaseHTTPRequestHandler):
        def respond(self) -> None:
            sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if not (answer := github.answer(self.command, self.path, self.headers, sent)):
                return
            body = b"" if answer.body is None else answer.body
            body = body if isinstance(body, bytes) else json.dumps(body).encode()
            self.send_response(answer.status)
            usual = {"Content-Type": "application/json", "Content-Length": str(len(body))}
            for name, value in (usual | answer.headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_POST = do_PATCH = do_DELETE = respond

        def log_message(self, format: str, *args: object) -> None:
            pass

    return Handler
