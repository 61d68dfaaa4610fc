"""One job's news, packed into its check run, where the commit's other jobs can read it."""

import base64
import re
import zlib
from collections.abc import Iterator

from phasewatch import words
from phasewatch.comparison.outcome import Comparison, Finding, Verdict
from phasewatch.github.roster import JobReport
from phasewatch.model.warnings import CodedWarning
from phasewatch.reports.differences import differences
from phasewatch.reports.markdown import MAX_BYTES

_PACKED = re.compile(r"<!-- phasewatch-part (\S+) -->")
_MOST_UNPACKED = 1 << 26
_UNSHOWN = ("base_runs_ns", "head_runs_ns", "flames")


class JobPart(JobReport):
    """One job's state and comparison, as its check run stores them. `at` is in Unix seconds."""

    at: float
    pr: int | None = None
    quiet: bool = False
    link: str | None = None
    comparison: Comparison | None = None

    def packed(self) -> str:
        for comparison in _ever_smaller(self.comparison) if self.comparison else [None]:
            content = self.model_copy(update={"comparison": comparison}).model_dump_json()
            encoded = base64.b64encode(zlib.compress(content.encode(), 9)).decode()
            if len(encoded) < MAX_BYTES:
                break
        return f"<!-- phasewatch-part {encoded} -->"

    @classmethod
    def unpacked(cls, text: str) -> "JobPart | None":
        try:
            [encoded] = _PACKED.findall(text)
            content = zlib.decompressobj().decompress(base64.b64decode(encoded), _MOST_UNPACKED)
            return cls.model_validate_json(content)
        except (ValueError, zlib.error):
            return None  # some other check's text


def _as_shown(finding: Finding) -> Finding:
    """Its kernels stay only where the comment links to one."""
    unshown = _UNSHOWN if any(each.source for each in finding.kernels) else (*_UNSHOWN, "kernels")
    return finding.model_copy(update={key: [] for key in unshown})


def _ever_smaller(whole: Comparison) -> Iterator[Comparison]:
    """The gravest cases and findings stay, so the verdict does."""
    findings = list(map(_as_shown, whole.findings))
    plain = [case.model_copy(update={"moments": None}) for case in whole.cases]
    yield (whole := whole.model_copy(update={"findings": findings, "cases": plain}))
    cases = sorted(whole.cases, key=lambda c: (list(Verdict).index(c.verdict), c.in_doubt))
    for most in (100, 10, 1):
        own = {c.name: [f for f in findings if f.case == c.name] for c in cases[:most]}
        # Each case keeps its first finding, on which its verdict rests.
        kept = {name: found[: max(most // len(own), 1)] for name, found in own.items()}
        small = []
        for case in cases[:most]:
            shown = {row.path for row in differences(case, kept[case.name])[0][:most]}
            rows = [row for row in case.phases if row.path in shown]
            small.append(case.model_copy(update={"phases": rows, "warnings": case.warnings[:most]}))
        few = [finding for found in kept.values() for finding in found]
        sizes = words.plural(len(cases), "case"), words.plural(len(findings), "finding")
        cut = CodedWarning(
            code="left_out",
            message=f"Left out for length: {whole.testbed} has {' and '.join(sizes)}, of which "
            f"{len(small):,} and {len(few):,} are counted here. See the job's summary.",
        )
        yield whole.model_copy(
            update={"cases": small, "findings": few, "warnings": [*whole.warnings, cut]}
        )
