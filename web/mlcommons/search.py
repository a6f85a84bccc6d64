"""A search request over documents in memory: its query, order, page and fields."""

import time
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any

from flask import Response, jsonify, request
from marshmallow import Schema, fields
from marshmallow.validate import Range

from callboard.common import limits, schemas
from callboard.common.documents import Json
from callboard.common.errors import Invalid
from web.mlcommons import queries
from web.mlcommons.queries import listed, only, sole_item

_HARMLESS_PARAMETERS = ("pretty", "human", "error_trace", "request_timeout")


class _SearchSchema(Schema):
    error_messages = {"unknown": "Not supported in a search."}  # noqa: RUF012

    query = fields.Raw(load_default=lambda: {"match_all": {}})
    size = fields.Integer(load_default=10, validate=Range(0, limits.SEARCH_HITS))
    start = fields.Integer(data_key="from", load_default=0, validate=Range(min=0))
    sort = fields.Raw(load_default=list)
    source = fields.Raw(data_key="_source", load_default=True)
    track_total_hits = fields.Raw()  # the total is always exact


def search(index: str, documents: Mapping[str, Json], given: Any) -> Response:
    started = time.monotonic()
    in_url = only(request.args.to_dict(), "a search's URL", ("size", "from", *_HARMLESS_PARAMETERS))
    paging = {name: in_url[name] for name in ("size", "from") if name in in_url}
    asked = schemas.load(_SearchSchema(), given | paging if isinstance(given, dict) else given)
    query, order = queries.compiled(asked["query"]), _order(asked["sort"])
    includes, excludes = _patterns(asked["source"])

    scored = ({**it, "_id": id, "_score": query({**it, "_id": id})} for id, it in documents.items())
    matches = [document for document in scored if document["_score"] is not None]
    for field, descending in reversed(order):
        matches = _sorted(matches, field, descending)
    hits = [
        {"_index": index, "_id": it["_id"], "_score": it["_score"]}
        | ({"_source": _chosen(documents[it["_id"]], includes, excludes)} if includes else {})
        for it in matches[asked["start"] :][: asked["size"]]
    ]
    return jsonify(
        took=round(1000 * (time.monotonic() - started)),
        timed_out=False,
        _shards={"total": 1, "successful": 1, "skipped": 0, "failed": 0},
        hits={
            "total": {"value": len(matches), "relation": "eq"},
            "max_score": max((document["_score"] for document in matches), default=None),
            "hits": hits,
        },
    )


def _order(sort: Any) -> list[tuple[str, bool]]:
    """Each field, and whether it descends."""
    order = []
    for key in listed(sort) or ["_score"]:
        field, how = (key, {}) if isinstance(key, str) else sole_item(key, "a sort key")
        how = only(how if isinstance(how, dict) else {"order": how}, "sort", ["order"])
        direction = str(how.get("order", "desc" if field == "_score" else "asc")).lower()
        if direction not in ("asc", "desc"):
            raise Invalid("a sort's order must be asc or desc")
        order.append((field, direction == "desc"))
    return order


def _sorted(documents: list[Json], field: str, descending: bool) -> list[Json]:
    """Those that lack the field come last, either way."""

    def keys(document: Json) -> list[tuple[bool, Any]]:
        found = queries.values(document, field)
        return [(isinstance(it, str), it) for it in found if isinstance(it, str | int | float)]

    extreme = max if descending else min
    having = sorted(filter(keys, documents), key=lambda it: extreme(keys(it)), reverse=descending)
    return having + [document for document in documents if not keys(document)]


def _patterns(source: Any) -> tuple[list[str], list[str]]:
    if isinstance(source, bool):
        return ["*"] * source, []
    parts = source if isinstance(source, dict) else {"includes": source}
    only(parts, "_source", ("includes", "excludes"))
    includes, excludes = listed(parts.get("includes") or "*"), listed(parts.get("excludes", []))
    if not all(isinstance(pattern, str) for pattern in includes + excludes):
        raise Invalid("_source must name fields")
    return includes, excludes


def _chosen(document: Json, includes: list[str], excludes: list[str], path: str = "") -> Json:
    chosen = {}
    for name, value in document.items():
        is_included, is_excluded = (
            any(fnmatchcase(path + name, it) for it in patterns)
            for patterns in (includes, excludes)
        )
        if isinstance(value, dict) and not is_excluded:
            value = _chosen(value, ["*"] if is_included else includes, excludes, f"{path}{name}.")
            is_included = is_included or bool(value)
        if is_included and not is_excluded:
            chosen[name] = value
    return chosen
