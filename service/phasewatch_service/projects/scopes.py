"""What a token may do."""

from enum import StrEnum


class Scope(StrEnum):
    """Each includes those before it."""

    READ = "read"
    UPLOAD = "upload"
    ADMIN = "admin"

    def covers(self, other: "Scope") -> bool:
        return list(Scope).index(self) >= list(Scope).index(other)
