from collections.abc import Iterator, Sequence
from typing import TypedDict, cast

from callboard.client.transport import Transport, path


class Token(TypedDict):
    id: str
    name: str
    scope: str
    course: str | None
    student: str | None  # whose work a student token reaches, in lower case
    created_at: str
    models: list[str] | None  # the only ones that a predict token may call
    rate: str | None


class CreatedToken(Token):
    token: str


class AuditEntry(TypedDict):
    at: str
    who: str
    token: str | None
    person: str | None  # `COURSE/ID`, if they had signed in as themselves
    action: str
    target: str


class Tokens:
    def __init__(self, transport: Transport) -> None:
        self._http = transport

    def create(
        self,
        scope: str,
        *,
        course: str | None = None,
        student: str | None = None,
        name: str | None = None,
        models: Sequence[str] | None = None,
        rate: str | None = None,
    ) -> CreatedToken:
        """The secret is shown only in this reply. `models` and `rate` limit a predict token."""
        limits = {"student": student, "models": models, "rate": rate}
        body: dict[str, object] = {"scope": scope, "course": course, "name": name}
        body |= {key: value for key, value in limits.items() if value is not None}
        return cast(CreatedToken, self._http.call("POST", "/tokens", body))

    def revoke(self, token_id: str) -> None:
        self._http.call("DELETE", path("tokens", token_id))

    def list(self, *, course: str | None = None) -> Iterator[Token]:
        return self._http.pages("/tokens", {"course": course})


class Audit:
    def __init__(self, transport: Transport) -> None:
        self._http = transport

    def list(self, *, target: str | None = None) -> Iterator[AuditEntry]:
        """Newest first. Needs the operator's token."""
        return self._http.pages("/audit", {"target": target})
