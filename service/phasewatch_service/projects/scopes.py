"""What a token may do."""

from enum import StrEnum


class Scope(StrEnum):
    """What a token may do: `read`, `upload` or `admin`. Each includes those before it."""

    READ = "read"
    UPLOAD = "upload"
    ADMIN = "admin"

    def covers(self, other: "Scope") -> bool:
        return list(Scope).index(self) >= list(Scope).index(other)
