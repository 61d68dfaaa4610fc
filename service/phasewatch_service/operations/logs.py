"""One JSON object a line, on standard error."""

import json
import logging
import warnings
from datetime import UTC, datetime

_OF_ANY_RECORD = {*vars(logging.makeLogRecord({})), "message", "color_message"}


class _AsJson(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
        }
        entry |= {key: value for key, value in vars(record).items() if key not in _OF_ANY_RECORD}
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        return json.dumps(entry, default=str)


def configure() -> None:
    """Log JSON lines to standard error: the service's from INFO up, and others' from WARNING."""
    handler = logging.StreamHandler()
    handler.setFormatter(_AsJson())
    # Libraries say only what is wrong: they would log addresses, and a link may carry a key.
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("phasewatch_service").setLevel(logging.INFO)
    logging.captureWarnings(True)
    # FastAPI silences this while it builds a route, but our models are built on first use.
    warnings.filterwarnings("ignore", "The 'alias' attribute with value")
