"""As much of MongoDB's query language as the rules speak. Anything else raises `KeyError`."""

import operator
import re
from functools import cache

_ABSENT = object()
_NESTED = frozenset((dict, list))


def copied(value):
    if type(value) is dict:
        value = value.copy()
        for name, item in value.items():
            if type(item) in _NESTED:
                value[name] = copied(item) if item else item.copy()
        return value
    if type(value) is list:
        return [copied(v) if type(v) in _NESTED else v for v in value]
    return value


@cache
def _parts(path):
    return path.split(".")


def values_at(doc, path):
    """Whatever a dotted path reaches, through lists too."""
    found = [doc]
    for part in _parts(path):
        deeper = []
        for each in found:
            if type(each) is dict:
                if part in each:
                    deeper.append(each[part])
            elif type(each) is list:
                deeper += [item[part] for item in each if part in item]
        found = deeper
    return found


def flattened(values):
    return [item for value in values for item in (value if type(value) is list else [value])]


def matching(docs, query):
    for path, wanted in query.items():
        if not docs:
            break
        if path[0] == "$":
            combine = _LOGIC[path]
            docs = [doc for doc in docs if combine(matching([doc], part) for part in wanted)]
        elif type(wanted) is dict and not _OPERATORS.isdisjoint(wanted):
            for name, argument in wanted.items():
                docs = _having(docs, path, name, argument)
        elif type(wanted) is dict and any(name.startswith("$") for name in wanted):
            raise KeyError(wanted)
        elif "." in path:
            docs = _having(docs, path, "$in", (wanted,))
        else:  # most conditions are of this kind, so it has a short way
            docs = [
                doc
                for doc in docs
                if (value := doc.get(path)) == wanted or (type(value) is list and wanted in value)
            ]
    return docs


def _having(docs, path, name, argument):
    if name in _OPPOSITES:
        opposite = matching(docs, {path: _OPPOSITES[name](argument)})
        excluded = set(map(id, opposite))
        return [doc for doc in docs if id(doc) not in excluded] if excluded else docs
    first = _parts(path)[0]
    if name == "$exists":
        if argument:
            return [doc for doc in docs if first in doc and values_at(doc, path)]
        return [doc for doc in docs if first not in doc or not values_at(doc, path)]
    if name == "$size":
        return [doc for doc in docs if argument in map(len, values_at(doc, path))]
    test = _TESTS[name]
    if first != path:
        absent_passes = test(None, argument)
        return [
            doc
            for doc in docs
            if (
                any(test(value, argument) for value in flattened(values_at(doc, path)) or [None])
                if first in doc
                else absent_passes
            )
        ]
    return [
        doc
        for doc in docs
        if (
            any(test(item, argument) for item in value)
            if type(value := doc.get(path)) is list
            else test(value, argument)
        )
    ]


_OPPOSITES = {
    "$ne": lambda value: value,
    "$nin": lambda values: {"$in": values},
    "$not": lambda condition: condition,
}
_LOGIC = {"$and": all, "$or": any, "$nor": lambda parts: not any(parts)}
_TESTS = {
    "$in": lambda value, options: value in options,
    "$lt": lambda value, bound: value is not None and value < bound,
    "$lte": lambda value, bound: value is not None and value <= bound,
    "$gt": lambda value, bound: value is not None and value > bound,
    "$gte": lambda value, bound: value is not None and value >= bound,
    "$regex": lambda value, pattern: value is not None and re.search(pattern, value),
    "$elemMatch": lambda value, query: value is not None and matching([value], query),
}
_OPERATORS = {*_TESTS, *_OPPOSITES, "$exists", "$size"}


def projected(doc, projection):
    """A copy, with the fields that were asked for."""
    if not projection:
        return copied(doc)
    if type(projection) is dict and not all(projection.values()):
        if kept := [path for path in projection if projection[path] and path != "_id"]:
            return _only(doc, _tree(*kept))  # beside these, only `_id` can be left out
        # mongomock, in other tests, leaves `"_id": 1` in the projections that it is given.
        return _without(doc, _tree(*[path for path, kept in projection.items() if not kept]))
    return _only(doc, _tree("_id", *projection))


@cache
def _tree(*paths):
    tree = {}
    for path in paths:
        node = tree
        for part in _parts(path):
            node = node.setdefault(part, {})
    return tree


def _only(value, tree):
    if not tree:
        return copied(value)
    if type(value) is list:
        return [_only(item, tree) for item in value]
    return {
        name: _only(value[name], below)
        for name, below in tree.items()
        if name in value and (not below or type(value[name]) in (dict, list))
    }


def _without(value, tree):
    if type(value) is not dict:
        return copied(value)
    kept = value.copy()
    for name in tree:
        kept.pop(name, None)
    kept = copied(kept)
    for name, below in tree.items():
        if below and name in value:
            kept[name] = _without(value[name], below)
    return kept


def updated(doc, update, *, inserting=False):
    """A new document, which shares with `doc` all that did not change."""
    doc = dict(doc)
    for name, fields in update.items():
        if name == "$setOnInsert" and not inserting:
            continue
        for path, argument in fields.items():
            if name == "$set" and "." not in path:
                doc[path] = argument
                continue
            *parents, last = _parts(path)
            node = doc
            for parent in parents:
                node[parent] = dict(node.get(parent, {}))
                node = node[parent]
            if name == "$unset":
                node.pop(last, None)
            else:
                node[last] = _UPDATES[name](node.get(last, _ABSENT), argument)
    return doc


def _pushed(old, argument):
    old = [] if old is _ABSENT else old
    if "$each" not in argument:
        return [*old, argument]
    return [*old, *argument["$each"]][argument["$slice"] :]


def _or_first(combine):
    return lambda old, new: new if old is _ABSENT else combine(old, new)


_UPDATES = {
    "$set": lambda _, new: new,
    "$setOnInsert": lambda _, new: new,
    "$inc": _or_first(operator.add),
    "$max": _or_first(max),
    "$min": _or_first(min),
    "$push": _pushed,
    "$pop": lambda old, end: old[:-1] if end == 1 else old[1:],
}
