"""The export's table of strings."""

from collections.abc import Iterable

from phasewatch.readers.nsys.database import Database

_BATCH = 10_000


class Strings:
    """Decodes an export's texts and looks up its string ids. `undecodable` gathers bad UTF-8."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self.undecodable: set[str] = set()

    def decode(self, raw: object) -> str:
        """The text, or "" for NULL. Bytes that are not UTF-8 are escaped, to stay distinct."""
        if not isinstance(raw, bytes):
            return "" if raw is None else str(raw)
        try:
            return raw.decode().replace("\0", "\\x00")
        except UnicodeDecodeError:
            text = raw.decode(errors="backslashreplace").replace("\0", "\\x00")
            self.undecodable.add(text)
            return text

    def lookup(self, ids: Iterable[int]) -> list[str]:
        """The text of each id, in order; "" for an unknown one.

        Only these are read: the table also holds the program's output and environment.
        """
        ids = list(ids)
        found: dict[int, object] = {}
        if self._database.has("StringIds", "id", "value"):
            for first in range(0, len(ids), _BATCH):
                batch = ",".join(map(str, ids[first : first + _BATCH]))
                found.update(
                    self._database.select("StringIds", "id", "value", where=f"id IN ({batch})")
                )
        return [self.decode(found.get(key)) for key in ids]
