import io
import json
import threading
from urllib.parse import quote

from callboard.common import limits
from callboard.common.errors import Unavailable
from workers.replica_logs import ReplicaLog
from workers.serving.masking import Mask

ORDER = {"model": "m", "id": "r", "version": 1}


def test_a_value_is_hidden_as_programs_spell_it_and_a_short_one_is_not():
    value, key = 'p@ss "wörd"', "-----BEGIN\nMIIEvQIBADAN\n"
    printed = f"{value} {json.dumps(value)} {quote(value)} {value.encode()} 1\n{key}"

    lines = Mask([value, key, "1"]).lines_of(io.StringIO(printed))

    assert list(lines) == ["*** \"***\" *** b'***' 1\n", "***\n", "***\n"]


def test_a_long_line_is_cut_and_never_inside_a_value():
    printed = "x" * (limits.REPLICA_LOG_LINE_CHARACTERS - 4) + "open-sesame" * 5000 + "\nnext"

    first, second = Mask(["open-sesame"]).lines_of(io.StringIO(printed))

    assert first.lstrip("x") == "*** [callboard: the rest of this line was left out]\n"
    assert second == "next\n"


def test_a_flood_during_an_outage_keeps_its_last_lines_and_counts_the_rest(capsys):
    sent, tried, is_back = [], threading.Event(), threading.Event()

    def send(piece):
        if not tried.is_set():
            tried.set()
            is_back.wait(30)
            raise Unavailable("down")
        sent.append(piece)

    log = ReplicaLog(ORDER, send)
    log.add("first\n")
    assert tried.wait(30)
    for number in range(20_000):
        log.add(f"{number}\n")
    is_back.set()
    log.close()

    assert [(piece["number"], piece["text"][-6:]) for piece in sent] == [
        (0, "first\n"),
        (1, "19999\n"),
    ]
    note, *lines = sent[1]["text"].splitlines()
    assert note == f"[callboard: {20_000 - len(lines)} lines were left out]"
    assert len(sent[1]["text"]) <= limits.REPLICA_LOG_PIECE_CHARACTERS
