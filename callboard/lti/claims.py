"""What an LMS says in a launch and in its roster, read into Callboard's words."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Struct, field

from callboard.common import limits
from callboard.common.documents import Json
from callboard.common.errors import Invalid
from callboard.common.ids import digest
from callboard.common.text import one_line, storable
from callboard.protocol.lti import SPEC, Vouched
from callboard.protocol.roles import Role
from callboard.store.records.lti import Platform

T = TypeVar("T")
Id = Annotated[str, msgspec.Meta(min_length=1, max_length=255)]  # as LTI bounds them
Url = Annotated[str, msgspec.Meta(max_length=limits.LTI_URL_LENGTH)]

_CLAIM = f"{SPEC}/lti/claim"
_MEMBERSHIP = "http://purl.imsglobal.org/vocab/lis/v2/membership"
_PREVIEW_STUDENT = "http://purl.imsglobal.org/vocab/lti/system/person#TestUser"


@dataclass(frozen=True)
class Member:
    """Someone in an LMS's course. An id that the LMS does not vouch for is left empty."""

    user: str  # the LMS's own id of them
    role: Role | None  # None for an observer, and others who take no part
    name: str
    login: str
    number: str
    email: str

    @property
    def ids(self) -> list[str]:
        """The one that is best to store work under comes first."""
        return list(dict.fromkeys(filter(None, (self.login, self.number, self.email))))


@dataclass(frozen=True)
class Choosing:
    """An LMS's request that staff choose what to link to."""

    deep_link_return_url: Url
    accept_multiple: bool | str = False
    data: Any = None

    @property
    def takes_several(self) -> bool:
        return self.accept_multiple in (True, "true")


@dataclass(frozen=True)
class Launch:
    platform: str
    deployment: str
    context: str
    title: str
    member: Member
    course: str  # this and the next are what a deep link names, and are otherwise empty
    assignment: str
    members_url: str
    columns_url: str
    column_url: str
    choosing: Choosing | None

    @property
    def tie(self) -> str:
        """A context's id is unique only within its deployment."""
        return digest(repr((self.platform, self.deployment, self.context)))[:24]


class _Context(Struct):
    id: Id
    title: str | None = None


class _Services(Struct):
    lineitems: Url | None = None
    lineitem: Url | None = None
    context_memberships_url: Url | None = None


class _Claims(Struct, kw_only=True):
    sub: Id
    name: str | None = None
    email: str | None = None
    deployment: Id = field(name=f"{_CLAIM}/deployment_id")
    kind: str = field(name=f"{_CLAIM}/message_type")
    roles: list[str] = field(name=f"{_CLAIM}/roles")
    context: _Context | None = field(name=f"{_CLAIM}/context", default=None)
    # These three may be anything: PHP writes an empty object as `[]`.
    custom: Any = field(name=f"{_CLAIM}/custom", default=None)
    lis: Any = field(name=f"{_CLAIM}/lis", default=None)
    ext: Any = field(name=f"{_CLAIM}/ext", default=None)
    grades: _Services | None = field(name=f"{SPEC}/lti-ags/claim/endpoint", default=None)
    roster: _Services | None = field(name=f"{SPEC}/lti-nrps/claim/namesroleservice", default=None)
    choosing: Choosing | None = field(
        name=f"{SPEC}/lti-dl/claim/deep_linking_settings", default=None
    )


class _Listed(Struct):
    user_id: Id | int
    roles: list[str]
    status: str | None = None
    name: str | None = None
    email: str | None = None
    lis_person_sourcedid: str | int | None = None
    ext_user_username: str | None = None
    message: list[Json] | None = None


class _Members(Struct):
    members: list[_Listed]


def read(document: object, shape: type[T], what: str) -> T:
    try:
        return msgspec.convert(document, shape)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise Invalid(f"the LMS's {what} can't be read: {error}") from None


def launch(platform: Platform, body: Mapping[str, Any]) -> Launch:
    said = read(body, _Claims, "launch")
    if said.kind not in ("LtiResourceLinkRequest", "LtiDeepLinkingRequest"):
        raise Invalid("Callboard takes only links to it, and requests to choose content")
    if said.context is None:
        raise Invalid("Callboard must be opened from within a course of the LMS")
    ids = {
        Vouched.LOGIN: _part(said.custom, "login") or _part(said.ext, "user_username"),
        Vouched.NUMBER: _part(said.lis, "person_sourcedid"),
        Vouched.EMAIL: _text(said.email),
    }
    grades, roster = said.grades or _Services(), said.roster or _Services()
    return Launch(
        platform=platform["_id"],
        deployment=said.deployment,
        context=said.context.id,
        title=_name(said.context.title or said.context.id),
        member=_member(platform, said.sub, said.roles, said.name, ids),
        course=_part(said.custom, "callboard_course"),
        assignment=_part(said.custom, "callboard_assignment"),
        members_url=roster.context_memberships_url or "",
        columns_url=grades.lineitems or "",
        column_url=grades.lineitem or "",
        choosing=said.choosing if said.kind == "LtiDeepLinkingRequest" else None,
    )


def members(platform: Platform, page: object) -> list[Member]:
    """The active ones, of one page of the roster."""
    listed = read(page, _Members, "roster").members
    return [_listed(platform, it) for it in listed if it.status in (None, "Active")]


def _listed(platform: Platform, it: _Listed) -> Member:
    custom = it.message[0].get(f"{_CLAIM}/custom") if it.message else None
    ids = {
        Vouched.LOGIN: _part(custom, "login") or _text(it.ext_user_username),
        Vouched.NUMBER: _text(it.lis_person_sourcedid),
        Vouched.EMAIL: _text(it.email),
    }
    return _member(platform, str(it.user_id), it.roles, it.name, ids)


def _member(
    platform: Platform, user: str, roles: list[str], name: str | None, ids: dict[Vouched, str]
) -> Member:
    if "@" not in ids[Vouched.EMAIL]:  # or it could pass for someone's login
        ids[Vouched.EMAIL] = ""
    login, number, email = (ids[it] if it in platform["vouches_for"] else "" for it in Vouched)
    return Member(user, _role(roles), _name(name or ""), login, number, email)


def _role(uris: list[str]) -> Role | None:
    """Only roles in this course count. Moodle's roster gives those by their short names."""
    held = {uri.removeprefix(f"{_MEMBERSHIP}#") for uri in uris}
    if "Learner" in held:
        return None if _PREVIEW_STUDENT in held else Role.STUDENT
    if f"{_MEMBERSHIP}/Instructor#TeachingAssistant" in held:
        return Role.TA
    return Role.INSTRUCTOR if "Instructor" in held else None


def _part(claim: object, name: str) -> str:
    return _text(claim.get(name)) if isinstance(claim, dict) else ""


def _text(value: object) -> str:
    """An id. A variable that the LMS could not fill in arrives as it was written."""
    text = one_line(storable(str(value))) if type(value) in (str, int) else ""
    return "" if text.startswith("$") or len(text) > limits.NAME_LENGTH else text


def _name(text: str) -> str:
    return one_line(storable(text))[: limits.NAME_LENGTH]
