from types import SimpleNamespace

import pytest
from gunicorn.config import Config
from gunicorn.http import get_parser, wsgi

from web import replies


@pytest.fixture
def respond(monkeypatch):
    """Gives what gunicorn sends for a body's pieces, one item for each write to the socket."""
    monkeypatch.setattr(wsgi, "Response", wsgi.Response)  # to be put back
    replies.join_heads_to_bodies()

    def respond(headers, *pieces):
        sent, peer = [], ("127.0.0.1", 1)
        request = next(get_parser(Config(), [b"GET / HTTP/1.1\r\nHost: a\r\n\r\n"], peer))
        connection = SimpleNamespace(sendall=sent.append)
        response, _ = wsgi.create(request, connection, peer, peer, Config())
        response.start_response("200 OK", headers)
        for piece in pieces:
            response.write(piece)
        response.close()
        return sent

    return respond


def test_a_small_reply_is_one_write(respond):
    (sent,) = respond([("Content-Length", "2")], b"{}")

    assert sent.startswith(b"HTTP/1.1 200 OK\r\n")
    assert sent.endswith(b"Content-Length: 2\r\n\r\n{}")


def test_no_piece_of_a_stream_waits_for_the_next(respond):
    first, *later = respond([], b"one", b"two")

    assert first.endswith(b"\r\n\r\n3\r\none\r\n")
    assert later == [b"3\r\ntwo\r\n", b"0\r\n\r\n"]
