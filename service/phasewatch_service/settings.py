"""The service's settings, all from the environment."""

import os
import re
from dataclasses import dataclass, field

from phasewatch.errors import PhasewatchError


@dataclass(frozen=True)
class Settings:
    database_url: str = field(default="sqlite:///phasewatch.db", repr=False)
    public_url: str = "http://127.0.0.1:8000"
    github_api_url: str = "https://api.github.com"
    github_token: str | None = field(default=None, repr=False)
    rate_limit: int = 600  # uploads a minute, for each project; comparisons on request likewise
    pr_retention_days: int | None = None

    @classmethod
    def from_environment(cls, listening_at: str = public_url) -> "Settings":
        def given(name: str) -> str:
            return os.environ.get(f"PHASEWATCH_{name}", "").strip()

        def whole(name: str) -> int | None:
            if (text := given(name)) and not re.fullmatch("[1-9][0-9]{0,5}", text):
                raise PhasewatchError(f"PHASEWATCH_{name} must be a whole number, 1 to 999999.")
            return int(text) if text else None

        return cls(
            database_url=given("DATABASE_URL") or cls.database_url,
            public_url=(given("PUBLIC_URL") or listening_at).rstrip("/"),
            github_api_url=(given("GITHUB_API_URL") or cls.github_api_url).rstrip("/"),
            github_token=given("GITHUB_TOKEN") or None,
            rate_limit=whole("RATE_LIMIT") or cls.rate_limit,
            pr_retention_days=whole("PR_RETENTION_DAYS"),
        )
