import pytest

from callboard.common import limits
from callboard.models import logs
from tests.support.model_stage import MODEL


@pytest.fixture
def send(stage):
    stage.add()
    model = stage.show()["id"]

    def send(text, number=0, replica="r1", worker="a", version=1):
        piece = {"model": model, "replica": replica, "version": version, "number": number}
        route = f"/api/v2/workers/{worker}/replica-log"
        assert stage.cluster.post(route, json={**piece, "text": text}).status_code == 204

    return send


def read(stage, **query):
    pieces = stage.operator.get(f"{MODEL}/logs", query_string={"limit": 500, **query}).json["items"]
    return "".join(piece["text"] for piece in pieces)


def test_pieces_are_read_once_in_order_and_by_their_source(stage, send):
    send("a\nb\n")
    send("c\n", replica="s1", worker="b", version=2)
    send("a\nb\n")
    send("d\ne\n", 1)

    assert read(stage) == "a\nb\nc\nd\ne\n"
    assert read(stage, after=2) == "d\ne\n"
    assert read(stage, tail=4) == "b\nc\nd\ne\n"
    assert [read(stage, **it) for it in ({"version": 2}, {"worker": "b"}, {"replica": "s"})] == [
        "c\n"
    ] * 3
    assert stage.operator.get(f"{MODEL}/logs?after=x").status_code == 400


def test_a_noisy_replica_loses_its_own_oldest_lines_and_no_others(stage, send):
    send("quiet\n", replica="other")
    for number in range(12):
        send(f"{number:<{limits.REPLICA_LOG_PIECE_CHARACTERS - 1}}\n", number)

    assert read(stage).split() == ["quiet", *map(str, range(4, 12))]


def test_only_the_last_ended_replicas_are_kept_and_none_of_a_deleted_model(
    stage, send, monkeypatch
):
    monkeypatch.setattr(limits, "ENDED_REPLICA_LOGS", 2)
    stage.do("deploy", placement={"workers": ["a"]})
    send("live\n", replica=stage.show()["replicas"][0]["id"])
    for name in "xyz":
        send(f"{name}\n", replica=name)
    logs.sweep(stage.store, now=stage.clock())
    assert read(stage).split() == ["live", "y", "z"]

    stage.operator.delete(f"{MODEL}?force=true")
    logs.sweep(stage.store, now=stage.clock())
    assert stage.store.model_logs.count_documents({}) == 0
