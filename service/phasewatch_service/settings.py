"""The service's settings, all from the environment."""

import os
import re
from dataclasses import dataclass, field

from phasewatch.errors import PhasewatchError

_GITHUB_API = "https://api.github.com"
_GITHUB_ISSUER = "https://token.actions.githubusercontent.com"


@dataclass(frozen=True)
class Settings:
    database_url: str = field(default="sqlite:///phasewatch.db", repr=False)
    public_url: str = "http://127.0.0.1:8000"
    github_api_url: str = _GITHUB_API
    github_token: str | None = field(default=None, repr=False)
    github_app_id: int | None = None
    github_app_key: str | None = field(default=None, repr=False)  # PEM, or the path of a file
    github_webhook_secret: str | None = field(default=None, repr=False)
    github_oidc_issuer: str = _GITHUB_ISSUER
    rate_limit: int = 600  # uploads a minute, for each project; comparisons on request likewise
    pr_retention_days: int | None = None

    @property
    def reaches_github(self) -> bool:
        return bool(self.github_token or self.github_app_id)

    @classmethod
    def from_environment(cls, listening_at: str = public_url) -> "Settings":
        def given(name: str) -> str:
            return os.environ.get(f"PHASEWATCH_{name}", "").strip()

        def whole(name: str, digits: int = 6) -> int | None:
            if (text := given(name)) and not re.fullmatch(f"[1-9][0-9]{{,{digits - 1}}}", text):
                most = "9" * digits
                raise PhasewatchError(f"PHASEWATCH_{name} must be a whole number, 1 to {most}.")
            return int(text) if text else None

        api_url = (given("GITHUB_API_URL") or _GITHUB_API).rstrip("/")
        own_issuer = f"{api_url.removesuffix('/api/v3')}/_services/token"  # Enterprise Server's
        issuer = _GITHUB_ISSUER if api_url == _GITHUB_API else own_issuer
        return cls(
            database_url=given("DATABASE_URL") or cls.database_url,
            public_url=(given("PUBLIC_URL") or listening_at).rstrip("/"),
            github_api_url=api_url,
            github_token=given("GITHUB_TOKEN") or None,
            github_app_id=whole("GITHUB_APP_ID", digits=12),
            github_app_key=given("GITHUB_APP_KEY") or None,
            github_webhook_secret=given("GITHUB_WEBHOOK_SECRET") or None,
            github_oidc_issuer=(given("GITHUB_OIDC_ISSUER") or issuer).rstrip("/"),
            rate_limit=whole("RATE_LIMIT") or cls.rate_limit,
            pr_retention_days=whole("PR_RETENTION_DAYS"),
        )
