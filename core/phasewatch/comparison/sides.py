"""The warnings that the sides differ in more than the change."""

from collections.abc import Iterator

from phasewatch import words
from phasewatch.comparison.outcome import Baseline
from phasewatch.model.case import Case
from phasewatch.model.caveats import Caveat, Code
from phasewatch.model.merge import changed_entries
from phasewatch.model.policy import Policy
from phasewatch.model.result import Result

_NAMED_COMMITS = 5


def stand_in(origin: Baseline | None) -> Iterator[Caveat]:
    if not origin or not origin.stands_in:
        return
    wanted, used = words.commit(origin.wanted), words.commit(origin.commit)
    if between := origin.between:
        named = ", ".join(map(words.commit, between[:_NAMED_COMMITS]))
        if len(between) > _NAMED_COMMITS:
            named += f" and {len(between) - _NAMED_COMMITS} more"
        said = (
            f"The base {wanted} has no result, so its ancestor {used} stands in. A finding may "
            f"come from the {words.plural(len(between), 'commit')} between: {named}."
        )
    else:
        said = (
            f"The base {wanted} was measured only as {used}, merged with commits that this "
            "change lacks. A finding may come from those."
        )
    message = f"{said} To measure the true base, run {_against(origin)}."
    yield Caveat(code=Code.STAND_IN, message=message)


def _against(origin: Baseline | None) -> str:
    base = f" {words.commit(origin.wanted)}" if origin else ""
    return f"`phasewatch run --against{base}`"


def cases_gone(base: Result, head: Result) -> Iterator[Caveat]:
    """Only of suites that were run: any other case may just not have been selected."""
    suites, names = {case.suite for case in head.cases if case.suite}, {c.name for c in head.cases}
    if gone := [c.name for c in base.cases if c.suite in suites and c.name not in names]:
        yield Caveat(
            code=Code.CASES_GONE,
            message=f"Measured in the baseline, and no longer: {words.some(gone, 10)}. A benchmark "
            "that is renamed starts a new history.",
        )


def measured_unlike(
    base: Case, head: Case, unlike: str, origin: Baseline | None
) -> Iterator[Caveat]:
    if unlike:
        message = f"Compared on request, although the sides differ in {unlike}."
        yield Caveat(code=Code.OVERRIDDEN, message=message[:2000])
    if base.source != head.source:
        yield Caveat(
            code=Code.OTHER_SOURCE,
            message=f"The baseline is from {base.source} and the head from {head.source}. Their "
            "overheads differ, and so may what they count in the total, which may be the cause of "
            "any finding. Only what both measure is compared. To know, use one timer for both.",
        )
    if changed := "; ".join(changed_entries(base.environment, head.environment))[:2000]:
        yield Caveat(
            code=Code.ENVIRONMENT_CHANGED,
            message=f"The environment changed ({changed}), which may be the cause of any finding. "
            f"To know, measure both commits in one job with {_against(origin)}.",
        )


def policy_change(base: Policy, head: Policy) -> Iterator[Caveat]:
    def entries(policy: Policy) -> dict[str, str]:
        values = policy.model_dump(mode="json", exclude={"aliases"}, exclude_defaults=True)
        return {key: str(value) for key, value in values.items()}

    if changed := "; ".join(changed_entries(entries(base), entries(head))).replace(
        "(none)", "default"
    ):
        yield Caveat(
            code=Code.POLICY_CHANGED,
            message=f"This change edits the policy ({changed[:2000]}). "
            "The baseline's thresholds judged it; the new ones apply once it is merged.",
        )
