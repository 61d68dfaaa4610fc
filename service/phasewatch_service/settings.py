"""The service's settings, all from the environment."""

import os
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Settings:
    database_url: str = field(default="sqlite:///phasewatch.db", repr=False)
    public_url: str = "http://127.0.0.1:8000"
    github_api_url: str = "https://api.github.com"
    github_token: str | None = field(default=None, repr=False)

    @classmethod
    def from_environment(cls, listening_at: str = public_url) -> "Settings":
        def given(name: str) -> str:
            return os.environ.get(f"PHASEWATCH_{name}", "").strip()

        return cls(
            database_url=given("DATABASE_URL") or cls.database_url,
            public_url=(given("PUBLIC_URL") or listening_at).rstrip("/"),
            github_api_url=(given("GITHUB_API_URL") or cls.github_api_url).rstrip("/"),
            github_token=given("GITHUB_TOKEN") or None,
        )
