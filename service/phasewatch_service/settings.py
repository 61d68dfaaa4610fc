"""The service's settings. Each is read from the variable PHASEWATCH_ and its name."""

import re
from typing import Annotated, Self

from pydantic import AfterValidator, Field, ValidationError, ValidationInfo, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from phasewatch.errors import PhasewatchError
from phasewatch.github.client import API_URL

_GITHUB_ISSUER = "https://token.actions.githubusercontent.com"

_Address = Annotated[str, AfterValidator(lambda address: address.rstrip("/"))]
_Whole = Annotated[int, Field(ge=1, le=999_999)]


class ServiceSettings(BaseSettings):
    """Each field is read from PHASEWATCH_ and its name. An empty variable counts as unset."""

    model_config = SettingsConfigDict(
        env_prefix="PHASEWATCH_", env_ignore_empty=True, str_strip_whitespace=True, frozen=True
    )

    database_url: str = Field("sqlite:///phasewatch.db", repr=False)
    public_url: _Address = "http://127.0.0.1:8000"
    github_api_url: _Address = API_URL
    github_token: str | None = Field(None, repr=False)
    github_app_id: int | None = Field(None, ge=1, lt=10**12)
    github_app_key: str | None = Field(None, repr=False)  # PEM, or the path of a file
    github_webhook_secret: str | None = Field(None, repr=False)
    github_oidc_issuer: _Address = ""
    rate_limit: _Whole = 600  # uploads a minute, for each project; comparisons on request likewise
    pr_retention_days: _Whole | None = None

    @field_validator("github_oidc_issuer")
    @classmethod
    def _by_default_that_of_the_api(cls, issuer: str, info: ValidationInfo) -> str:
        return issuer or _issuer_of(info.data["github_api_url"])

    @property
    def reaches_github(self) -> bool:
        return bool(self.github_token or self.github_app_id)

    @classmethod
    def from_environment(cls, listening_at: str | None = None) -> Self:
        """Read the settings, or raise a `PhasewatchError` that names the invalid variable.

        `listening_at` is the address in links, unless a public one is set.
        """
        try:
            settings = cls()
        except ValidationError as error:
            fault = error.errors()[0]
            name = f"PHASEWATCH_{str(fault['loc'][0]).upper()}"
            raise PhasewatchError(f"{name} is not valid. {fault['msg']}.") from None
        if listening_at and "public_url" not in settings.model_fields_set:
            return settings.model_copy(update={"public_url": listening_at})
        return settings


def _issuer_of(api_url: str) -> str:
    """Of the OIDC tokens of GitHub.com, of Enterprise Cloud on ghe.com, or of Enterprise Server."""
    if api_url == API_URL:
        return _GITHUB_ISSUER
    if found := re.fullmatch(r"https://(?:api\.)?([\w-]+\.ghe\.com)(?:/api/v3)?", api_url.lower()):
        return f"https://token.actions.{found[1]}"
    return f"{api_url.removesuffix('/api/v3')}/_services/token"
