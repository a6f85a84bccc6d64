"""Entries for Redis that Callboard never wrote."""

import base64
import json

from callboard.common.ids import random_id
from callboard.protocol import prediction_wire as wire

JUNK = [
    *(b"", b"\xff\x00\xfe", b"null", b"7", b'"text"', b"[]", b"{}", b"[1, 2, 3, 4]"),
    *(b'{"body": 1}', b'{"body": "x", "properties": {}}', b"[" * 5000, b"x" * 100_000),
]
_NOBODY = "f" * wire.ID_LENGTH


def message(task, arguments=(), *, canvas=(), headers=(), properties=(), **envelope):
    """As Celery puts one in Redis, but for the changes given."""
    body = json.dumps([arguments, {}, dict(canvas)]).encode()
    usual = {"body_encoding": "base64", "delivery_tag": random_id(), "delivery_info": {}}
    whole = {
        "body": base64.b64encode(body).decode(),
        "content-type": "application/json",
        "content-encoding": "utf-8",
        "headers": {"task": task, "id": random_id(), **dict(headers)},
        "properties": usual | dict(properties),
    }
    return json.dumps(whole | envelope)


def malformed(task):
    """Messages that get some way into Celery before it finds something wrong."""
    headers = [{"id": None}, {"id": []}, {"task": {}}, {"eta": "soon"}, {"eta": 7}]
    headers += [{"expires": []}, {"timelimit": 1}, {"compression": "none such"}, {"group": {}}]
    properties = [{"delivery_tag": []}, {"delivery_info": 7}, {"body_encoding": "rot13"}]
    return [
        *(message(task, headers=each) for each in headers),
        *(message(task, properties=each) for each in properties),
        *(message(task, body=each) for each in ("", "!", "e30=", "Nw==", None)),
        message(task, 7),
        message(task, [{"__type__": "datetime", "__value__": 7}]),
        message(task, [{"__type__": "decimal", "__value__": "x"}]),
        message(task, canvas={"chord": 7}, headers={"group": "g"}),
        message(task, headers={"expires": "0001-01-01T00:00:00+23:00"}),
        message(task, headers={"id": "\ud800"}),
        message(task, **{"content-type": "application/x-python-serialize"}),
    ]


def forged_replies():
    answer = [_NOBODY, wire.OK, 2, 0]
    heads = [["w", 1, 0, [answer]], ["w", float("inf"), 0, [answer]], ["w", 1, 10**400, [answer]]]
    heads += [["w", 1, 0, [[[], None, "2", {}]]], ["w", 1, 0, 7]]
    return [json.dumps(head).encode() + b"\n{}" for head in heads]


def forged_requests():
    return [
        wire.Request(_NOBODY, form, False, timeout, body).encode()
        for form in wire.Form
        for timeout, body in [(float("nan"), b"{}"), (float("inf"), b"\xff"), (-1e30, b"null")]
    ]
