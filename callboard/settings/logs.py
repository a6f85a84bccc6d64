"""Structured logs: a stable event name, and fields given as `extra`.

log.info("job.finished", extra={"job": job_id, "worker": worker_id})
"""

import json
import logging
import re
from datetime import UTC, datetime

from callboard.settings import Settings

_BUILT_IN = {*vars(logging.makeLogRecord({})), "message", "asctime", "data"}
_BARE = re.compile(r"[-\w.:/+,@]+", re.ASCII)
_URL_PASSWORD = re.compile(r"(://[^/:@\s]*:)[^@\s]+@")
_CHATTY_LIBRARIES = ("celery", "kombu", "pymongo", "urllib3", "docker", "gunicorn.error")


class _Formatter(logging.Formatter):
    def __init__(self, role: str, settings: Settings) -> None:
        super().__init__()
        self._role = role
        self._as_json = settings.log_format == "json"

    def format(self, record: logging.LogRecord) -> str:
        fields = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "role": self._role,
            "event": record.getMessage(),
            **{name: value for name, value in vars(record).items() if name not in _BUILT_IN},
        }
        if record.exc_info:
            fields["traceback"] = self.formatException(record.exc_info)
        if self._as_json:
            line = json.dumps(fields, default=str)
        else:
            line = " ".join(f"{name}={_text(value)}" for name, value in fields.items())
        return _URL_PASSWORD.sub(r"\1***@", line)


def _text(value: object) -> str:
    text = str(value)
    return text if _BARE.fullmatch(text) else json.dumps(text)


def configure(role: str, settings: Settings) -> None:
    """Send this process's logs to stderr, one line for each event."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(role, settings))
    logging.basicConfig(level=settings.log_level.upper(), handlers=[handler], force=True)
    for library in _CHATTY_LIBRARIES:
        logging.getLogger(library).setLevel(logging.WARNING)
