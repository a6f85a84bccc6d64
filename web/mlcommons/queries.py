"""The part of OpenSearch's query language that is supported. The rest is refused, by name.

A query is compiled before it meets any document, so an empty index refuses it all the same.
"""

import operator
import re
from collections.abc import Callable, Collection
from typing import Any

from callboard.common.documents import Json
from callboard.common.errors import Invalid
from callboard.common.text import quoted

Scorer = Callable[[Json], float | None]  # a document's score, or `None` if it does not match

_TEXT_FIELDS = ("name", "description", "error")  # searched by word, but for `name.keyword`
_COMPARISONS = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}


def compiled(query: Any) -> Scorer:
    kind, arguments = sole_item(query, "a query")
    if kind not in _KINDS:
        raise Invalid(f"the query {quoted(kind)} is not supported; use {', '.join(_KINDS)}")
    return _KINDS[kind](arguments)


def values(document: Json, field: str) -> list[Any]:
    found: Any = document
    for step in field.removesuffix(".keyword").split("."):
        found = found.get(step) if isinstance(found, dict) else None
    return found if isinstance(found, list) else [] if found is None else [found]


def sole_item(given: Any, what: str) -> tuple[str, Any]:
    if not isinstance(given, dict) or len(given) != 1:
        raise Invalid(f"{what} must be an object with exactly one key")
    return next(iter(given.items()))


def only(given: Any, what: str, known: Collection[str]) -> Json:
    if not isinstance(given, dict):
        raise Invalid(f"{what} must be an object")
    if unknown := [name for name in given if name not in known]:
        raise Invalid(f"{quoted(unknown[0])} is not supported in {what}")
    return given


def listed(given: Any) -> list[Any]:
    return given if isinstance(given, list) else [given]


def _text(value: Any) -> str:
    if value is None or isinstance(value, dict | list):
        raise Invalid("a value to search for must be a string, a number or a boolean")
    return str(value).lower() if isinstance(value, bool) else str(value)


def _texts(document: Json, field: str) -> list[str]:
    return [_text(it) for it in values(document, field) if isinstance(it, str | int | float)]


def _words(text: str) -> list[str]:
    return re.findall(r"\w+(?:[.']\w+)*", text.lower())


def _words_in(document: Json, field: str) -> list[str]:
    return _words(" ".join(_texts(document, field)))


def _where(test: Callable[[Json], object]) -> Scorer:
    return lambda document: 1.0 if test(document) else None


def _operand(arguments: Any, kind: str, key: str, *options: str) -> tuple[str, str, Json]:
    """Of `{"field": "value"}`, or of `{"field": {key: "value", ...}}`."""
    field, given = sole_item(arguments, kind)
    given = only(given if isinstance(given, dict) else {key: given}, kind, (key, *options))
    return field, _text(given.get(key)), given


def _match_all(arguments: Any) -> Scorer:
    only(arguments, "match_all", ())
    return lambda _: 1.0


def _any_of(field: str, wanted: set[str]) -> Scorer:
    def terms(document: Json) -> list[str]:
        words = _words_in(document, field) if field in _TEXT_FIELDS else []
        return _texts(document, field) + words

    return _where(lambda document: wanted.intersection(terms(document)))


def _term(arguments: Any) -> Scorer:
    field, value, _ = _operand(arguments, "term", "value")
    return _any_of(field, {value})


def _terms(arguments: Any) -> Scorer:
    field, wanted = sole_item(arguments, "terms")
    return _any_of(field, set(map(_text, listed(wanted))))


def _ids(arguments: Any) -> Scorer:
    return _terms({"_id": only(arguments, "ids", ["values"]).get("values", [])})


def _match(arguments: Any) -> Scorer:
    field, text, options = _operand(arguments, "match", "query", "operator")
    if field not in _TEXT_FIELDS:
        return _any_of(field, {text})
    wanted = set(_words(text))
    needed = len(wanted) if _text(options.get("operator", "or")).lower() == "and" else 1

    def score(document: Json) -> float | None:
        words = set(_words_in(document, field))
        if len(wanted & words) < max(needed, 1):
            return None
        return len(wanted & words) / len(wanted | words) + (text in _texts(document, field))

    return score


def _match_phrase(arguments: Any) -> Scorer:
    field, text, _ = _operand(arguments, "match_phrase", "query")
    if field not in _TEXT_FIELDS:
        return _any_of(field, {text})
    phrase = f" {' '.join(_words(text))} "
    return _where(lambda it: phrase.strip() and phrase in f" {' '.join(_words_in(it, field))} ")


def _exists(arguments: Any) -> Scorer:
    field = _text(only(arguments, "exists", ["field"]).get("field"))
    return _where(lambda document: values(document, field))


def _range(arguments: Any) -> Scorer:
    field, bounds = sole_item(arguments, "range")
    if not all(isinstance(it, int | float) for it in only(bounds, "range", _COMPARISONS).values()):
        raise Invalid("range supports only numbers; give times in epoch milliseconds")

    def is_within(value: Any) -> bool:
        is_number = isinstance(value, int | float)
        return is_number and all(_COMPARISONS[name](value, it) for name, it in bounds.items())

    return _where(lambda document: any(map(is_within, values(document, field))))


def _bool(arguments: Any) -> Scorer:
    clauses = ("must", "filter", "should", "must_not")
    only(arguments, "bool", (*clauses, "minimum_should_match"))
    must, filters, should, must_not = (
        [compiled(query) for query in listed(arguments.get(clause, []))] for clause in clauses
    )
    needs_one = bool(should and not must and not filters)
    least = _text(arguments.get("minimum_should_match", 0))
    if not re.fullmatch(r"[0-9]{1,6}", least):
        raise Invalid("minimum_should_match supports only a count")

    def score(document: Json) -> float | None:
        def scores(queries: list[Scorer]) -> list[float]:
            return [found for query in queries if (found := query(document)) is not None]

        required, optional = scores(must), scores(should)
        if len(required) < len(must) or len(scores(filters)) < len(filters) or scores(must_not):
            return None
        return (
            sum(required + optional, 0.0) if len(optional) >= max(int(least), needs_one) else None
        )

    return score


_KINDS: dict[str, Callable[[Any], Scorer]] = {
    "match_all": _match_all,
    "ids": _ids,
    "term": _term,
    "terms": _terms,
    "match": _match,
    "match_phrase": _match_phrase,
    "exists": _exists,
    "range": _range,
    "bool": _bool,
}
