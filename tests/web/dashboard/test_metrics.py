import re
import subprocess
from pathlib import Path

import fakeredis
import pytest
from prometheus_client.parser import text_string_to_metric_families

from benchmarks._records import add_model
from callboard.predictions.stats import Recorder, Sample
from tests.support.api import CLUSTER_TOKEN, OPERATOR_TOKEN, client_with
from tests.support.paths import ROOT
from tests.support.programs import needed
from web.app import create_app
from web.context import Services

ALERTS = ROOT / "deploy/alerts.yml"


def scrape(client):
    families = text_string_to_metric_families(client.get("/metrics").text)
    return {
        (sample.name.removeprefix("callboard_"), *sample.labels.values()): sample.value
        for family in families
        for sample in family.samples
    }


@pytest.fixture
def busy(board, store, clock, dispatcher):
    board.join("w")
    board.submit(3)
    board.sweep()
    board.finish(board.claim("w"))
    board.wait(15, beating=["w"])
    board.claim("w")
    model = add_model(store, "m", ["w"], clock())
    for outcome, seconds in (("ok", 0.002), ("timed_out", 40)):  # each in its own web process
        recorder = Recorder()
        recorder.record(model.id, Sample(outcome, "w", seconds, 0))
        recorder.flush(dispatcher.redis)


def test_metrics_need_a_token_and_theirs_reaches_nothing_else(app, operator):
    token = operator.post("/api/v2/tokens", json={"scope": "metrics"}).json["token"]

    asked = [client_with(app, each).get("/metrics") for each in (None, CLUSTER_TOKEN, token)]

    assert [reply.status_code for reply in asked] == [401, 403, 200]
    assert client_with(app, token).get("/api/v2/workers").status_code == 403


def test_every_web_process_reports_the_whole_fleet(busy, operator, store, dispatcher, clock):
    other = client_with(create_app(Services(store, dispatcher, clock)), OPERATOR_TOKEN)

    found = scrape(other)

    assert found == scrape(operator)
    expected = {
        ("workers", "active"): 1,
        ("slots",): 4,
        ("pool_slots", "bubblewrap"): 4,
        ("slots_wanted", "bubblewrap"): 1,
        ("jobs_queued", "cs1"): 1,
        ("jobs_running", "cs1"): 1,
        ("jobs_stranded",): 0,
        ("jobs_finished_total", "graded"): 1,
        ("model_state", "m", "DEPLOYED"): 1,
        ("model_replicas_ready", "m"): 1,
        ("predictions_total", "m", "ok"): 1,
        ("predictions_total", "m", "timed_out"): 1,
        ("prediction_seconds_bucket", "0.0025", "m"): 1,
        ("prediction_seconds_count", "m"): 2,
        ("redis_up",): 1,
    }
    assert {key: found[key] for key in expected} == expected


def test_metrics_and_pages_outlive_redis(busy, operator, boss, dispatcher):
    server = fakeredis.FakeServer()
    server.connected = False
    dispatcher.redis = fakeredis.FakeRedis(server=server)

    assert scrape(operator)["redis_up",] == 0
    assert "Redis can't be reached" in boss.text("/models/m")


def test_the_alert_rules_and_the_manual_name_metrics_that_exist(busy, operator):
    exposed = set(re.findall(r"# TYPE (\w+)", operator.get("/metrics").text))
    manual = ALERTS.parents[1] / "docs/fleet/monitoring.md"

    assert set(re.findall(r"callboard_\w+", ALERTS.read_text())) <= exposed
    assert set(re.findall(r"callboard_\w+", manual.read_text())) == exposed


def test_promtool_accepts_the_metrics_and_the_alerts_fire_when_they_should(busy, operator):
    promtool, text = needed("promtool"), operator.get("/metrics").text

    subprocess.run([promtool, "check", "metrics"], input=text, text=True, check=True)
    cases = Path(__file__).with_name("alerts_test.yml")
    subprocess.run([promtool, "test", "rules", cases], check=True)
