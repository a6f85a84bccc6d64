"""Records who called a route that changes the fleet, a grade or a model."""

import functools
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from flask import request

from callboard.access import audit
from web.auth import caller
from web.context import View, now, store


def recording(action: str, target: str) -> AbstractContextManager[None]:
    return audit.recording(store(), caller(), action, target, now=now())


def recorded(action: str) -> Callable[[View], View]:
    """Goes next to the view, below its checks. The target is what the path names."""

    def decorate(view: View) -> View:
        @functools.wraps(view)
        def with_record(*args: Any, **path: Any) -> Any:
            with recording(action, "/".join(map(str, (request.view_args or {}).values()))):
                return view(*args, **path)

        return with_record

    return decorate
