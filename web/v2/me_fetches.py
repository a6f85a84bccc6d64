from flask import request
from marshmallow import Schema
from marshmallow.validate import Length

from callboard.common.documents import Json
from callboard.common.schemas import Flag, Text, about
from callboard.grading.git import own_fetches
from callboard.store.paging import Page
from callboard.store.records.fetches import Fetch
from web.auth import own_viewer
from web.context import now, sent, store
from web.v2.base import Blueprint, PageQuery, page_of
from web.v2.fetches import OwnFetchSchema
from web.v2.me import ASSIGNMENT

blueprint = Blueprint("my_fetches", "A student's own hand-ins from git, with their own token.")


class NewFetchSchema(Schema):
    ref = Text(
        load_default=None,
        metadata=about("A branch, a tag or a commit's hash. Default: the assignment's branch."),
    )
    anyway = Flag(load_default=False, metadata=about("Even without files that are expected."))
    idempotency_key = Text(
        load_default=None,
        validate=Length(min=1),
        metadata=about("Sent again, it gives the same request."),
    )


@blueprint.before_request
def _admit() -> None:
    own_viewer().student_in((request.view_args or {})["course"])


@blueprint.route(f"{ASSIGNMENT}/fetches", methods=["POST"])
@blueprint.arguments(NewFetchSchema)
@blueprint.response(202, OwnFetchSchema)
def ask_for_commit(body: Json, course: str, assignment: str) -> Fetch:
    """Hand in from your repository. This moment counts, however long the fetch takes."""
    asked = store(), own_viewer(), course, assignment, body["ref"]
    key, complete = body["idempotency_key"], not body["anyway"]
    return sent(own_fetches.ask(*asked, key=key, complete=complete, now=now()))


@blueprint.route(f"{ASSIGNMENT}/fetches")
@blueprint.arguments(PageQuery, location="query")
@blueprint.response(200, page_of(OwnFetchSchema))
def list_own_fetches(query: Json, course: str, assignment: str) -> Page[Fetch]:
    """List your requests and the tips at your deadlines, newest first."""
    return own_fetches.listing(
        store(), own_viewer(), course, assignment, query["cursor"], now=now()
    )


@blueprint.route(f"{ASSIGNMENT}/fetches/<fetch_id>")
@blueprint.response(200, OwnFetchSchema)
def get_own_fetch(course: str, assignment: str, fetch_id: str) -> Fetch:
    """Show how far one has come. Once it is `taken`, it names its submission."""
    return own_fetches.get(store(), own_viewer(), course, assignment, fetch_id, now=now())
