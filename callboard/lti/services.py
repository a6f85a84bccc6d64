"""An LMS course's roster (NRPS) and gradebook (AGS), over HTTP."""

from datetime import datetime
from urllib.parse import urlsplit

from pylti1p3.grade import Grade
from pylti1p3.utils import add_param_to_url

from callboard.common import limits
from callboard.common.errors import Conflict, TooLarge
from callboard.common.text import quoted
from callboard.lti import claims, platforms, tool
from callboard.lti.claims import Member
from callboard.lti.columns import LineItem
from callboard.lti.connections import Connector
from callboard.protocol.lti import Kind
from callboard.store import Store
from callboard.store.records.lti import Points, Tie

_MEMBERS = "application/vnd.ims.lti-nrps.v2.membershipcontainer+json"
_LINE_ITEMS = "application/vnd.ims.lis.v2.lineitemcontainer+json"
_SCORE = "application/vnd.ims.lis.v1.score+json"
_CANVAS_SUBMISSION = "https://canvas.instructure.com/lti/submission"


class LmsCourse:
    def __init__(self, store: Store, tie: Tie) -> None:
        self._tie, self._platform = tie, platforms.get(store, tie["platform"])
        self._connector = Connector(store, self._platform)

    def members(self) -> list[Member]:
        if not (url := self._tie["members_url"]):
            raise Conflict(
                f"the LMS does not share the roster of {quoted(self._tie['title'])}; "
                "turn on its names and roles service, and open Callboard from it again"
            )
        if self._platform["kind"] == Kind.CANVAS:  # it gives logins only for a link: the course's
            url = add_param_to_url(url, "rlid", self._tie["context"])
        found: list[Member] = []
        for page in self._connector.pages(tool.READ_MEMBERS, url, _MEMBERS):
            found += claims.members(self._platform, page)
            if len(found) > limits.ROSTER_PEOPLE:
                raise TooLarge(f"the LMS lists over {limits.ROSTER_PEOPLE} people")
        return found

    def line_items(self) -> list[LineItem]:
        found: list[LineItem] = []
        for page in self._connector.pages(tool.READ_COLUMNS, self._tie["columns_url"], _LINE_ITEMS):
            found += claims.read(page, list[LineItem], "list of gradebook columns")
            if len(found) > limits.LTI_COLUMNS:
                raise TooLarge(f"the LMS lists over {limits.LTI_COLUMNS} gradebook columns")
        return found

    def post(self, column_url: str, user: str, points: Points | None, stamp: datetime) -> None:
        grade = _grade(points).set_user_id(user).set_timestamp(_spelt(stamp))
        if self._platform["kind"] == Kind.CANVAS:  # or each change would count as an attempt
            grade.set_extra_claims({_CANVAS_SUBMISSION: {"new_submission": False}})
        parts = urlsplit(column_url)
        url = parts._replace(path=parts.path.rstrip("/") + "/scores").geturl()
        with self._connector.explained(tool.SCORES):
            self._connector.make_service_request(
                [tool.SCORES], url, is_post=True, data=grade.get_value(), content_type=_SCORE
            )


def _grade(points: Points | None) -> Grade:
    if points is None:  # with no score, it clears the cell
        return Grade().set_activity_progress("Submitted").set_grading_progress("Pending")
    grade = Grade().set_activity_progress("Completed").set_grading_progress("FullyGraded")
    if points["submitted_at"]:
        grade.set_submitted_at(_spelt(points["submitted_at"]))
    grade.set_score_given(points["score"]).set_score_maximum(points["maximum"])
    return grade


def _spelt(moment: datetime) -> str:
    return moment.isoformat(timespec="milliseconds")
