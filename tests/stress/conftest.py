"""Too slow for every change: `make stress` runs these."""

from tests.service.conftest import (  # noqa: F401
    database_url,
    engine,
    github,
    new_database,
    postgres,
)
