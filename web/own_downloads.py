"""A student's own files, for the API and for their pages."""

from flask import Response, send_file

from callboard.access.viewers import Viewer
from callboard.grading import own_submissions
from web.context import now, store


def own_download(submission_id: str, viewer: Viewer) -> Response:
    """A browser saves it, and never shows it."""
    name, size, content = own_submissions.download(store(), viewer, submission_id, now=now())
    response = send_file(content, "application/zip", as_attachment=True, download_name=name)
    response.content_length = size
    response.headers["X-Content-Type-Options"] = "nosniff"
    response.headers["Cache-Control"] = "no-store"
    return response
