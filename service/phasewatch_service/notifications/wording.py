"""News as messages in plain text. What is of one kind and comes together is one message."""

import re
from collections.abc import Iterator, Sequence

from phasewatch import words
from phasewatch.reports import phrases
from phasewatch_dashboards import steps as step_words
from phasewatch_service.health.status import Failing, Status
from phasewatch_service.notifications.news import News, case_of
from phasewatch_service.notifications.tables import Message
from phasewatch_service.steps.triage import StepOnMain

_MOST_TOLD = 3
# Chat services read these as calls to people, even in plain text.
_MENTION = re.compile(r"(?<=<)(?=[@!#])|(?<=@)(?=everyone|here|channel)")


def messages(news: News, status: Status, home: str) -> Iterator[Message]:
    """At most one unsaved message each for failures, slowdowns, fixes and missing cases, in order.

    `home` is the address of the project's first page.
    """
    where = f"{status.project}: {status.branch}"
    if news.failing:
        parts = [_failure(each, home) for each in news.failing]
        yield _message("failure", f"{where} is failing", parts, home)
    if news.slower:
        parts = [_slowdown(step, home) for step in news.slower]
        yield _message("warning", f"{where} got slower", parts, home)
    for kind, title, sentences in (
        ("success", "has a fix", news.mended),
        ("info", "is missing a case", news.dropped),
    ):
        if sentences:
            message = _message(kind, f"{where} {title}", [[each] for each in sentences], home)
            message.body += f"\n\n{_inert(status.headline)}.\n{home}"
            yield message


def _message(kind: str, title: str, parts: Sequence[list[str]], home: str) -> Message:
    told = ["\n".join(map(_inert, lines)) for lines in parts[:_MOST_TOLD]]
    if rest := parts[_MOST_TOLD:]:
        told.append(f"And {len(rest):,} more: {home}")
    return Message(kind=kind, title=_inert(title), body="\n\n".join(told))


def _inert(line: str) -> str:
    return _MENTION.sub("\N{ZERO WIDTH SPACE}", words.printable(line))


def _failure(failing: Failing, home: str) -> list[str]:
    return [
        f"{case_of(failing)} fails since {words.commit(failing.since)}.",
        words.clip(failing.message, 300),
        f"{home}/comparisons/{failing.result_id}",
    ]


def _slowdown(step: StepOnMain, home: str) -> list[str]:
    lead = step_words.findings(step.case, step.origins)[0]
    lines = [
        f"{step.summary}.",
        f"Case: {case_of(step)}",
        f"Size: {phrases.times_of_part(lead)}",
        f"Cause: {words.clip(step_words.cause(lead), 300)}",
        _suspects(step),
    ]
    lines += [
        f"Also changed: {words.clip(c, 120)}" for c in (step.environment + step.fingerprint)[:2]
    ]
    lines += [f"Reopened: {words.clip(step.reopened, 300)}"] if step.reopened else []
    return [*lines, f"{home}/steps/{step.id}"]


def _suspects(step: StepOnMain) -> str:
    good, bad = words.commit(step.suspects.good), words.commit(step.suspects.bad)
    if step.suspects.count == 1:
        return f"Commit: {bad} {words.clip(step.subject or '', 80)}".rstrip()
    among = f"the {step.suspects.count:,} commits after {good}, up to {bad}"
    if step.shape == "creep":
        return f"Suspects: little by little over {among}"
    return f"Suspects: {among}. To find which, run: phasewatch bisect --step {step.id}"
