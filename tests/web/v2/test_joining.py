import dataclasses

import pytest
import trustme

from callboard.access import invites
from callboard.common.ids import digest
from callboard.protocol.worker_states import Departure
from callboard.upkeep import worker_lifecycle
from tests.support import deploying
from tests.support.api import OPERATOR_TOKEN, client_with
from tests.support.classes import Worker
from tests.support.dashboard import Visitor

URL = "https://callboard.example.edu:1470"


@pytest.fixture
def settings(settings):
    return dataclasses.replace(settings, public_url=URL)


@pytest.fixture
def invite(operator):
    return lambda **body: operator.post("/api/v2/invites", json=body).json["line"].split()[-1]


@pytest.fixture
def enrol(app):
    def call(worker_id, code, credential=None):
        body = {"code": code, "credential": credential or digest(worker_id)}
        return app.test_client().post(f"/api/v2/workers/{worker_id}/enrol", json=body)

    return call


@pytest.fixture
def machine(app, invite, enrol):
    def joined(worker_id, **invitation):
        assert enrol(worker_id, invite(**invitation)).status_code == 204
        return client_with(app, digest(worker_id))

    return joined


def refusal(reply):
    return reply.json["error"]["code"], reply.json["error"]["message"]


def test_a_code_works_as_often_and_as_long_as_it_was_made_to(invite, enrol, clock):
    twice, brief = invite(uses=2), invite(expires_in=60)
    assert [enrol(name, twice).status_code for name in "aab"] == [204] * 3  # one is sent again
    assert "is spent" in refusal(enrol("c", twice))[1]
    clock.advance(60)
    assert "expired at" in refusal(enrol("c", brief))[1]
    assert "is not known" in refusal(enrol("c", "cb_guess"))[1]


def test_a_revoked_code_is_refused_and_no_longer_listed(operator, invite, enrol):
    code = invite(uses=5)
    (listed,) = operator.get("/api/v2/invites").json["items"]
    assert code not in str(listed)
    operator.delete(f"/api/v2/invites/{listed['id']}")
    assert "was revoked" in refusal(enrol("a", code))[1]
    assert operator.get("/api/v2/invites").json["items"] == []


def test_an_expired_invitation_is_swept_after_a_month(store, invite, clock):
    invite(expires_in=1)
    for days, left in ((29, 1), (2, 0)):
        clock.advance(days * 86_400)
        invites.sweep(store, now=clock())
        assert store.invites.count_documents({}) == left


def test_a_taken_id_is_refused_and_spends_nothing(machine, good, invite, enrol):
    machine("a")
    code = invite()
    for taken in ("a", "good"):
        assert refusal(enrol(taken, code, "x" * 32))[0] == "duplicate_worker"
    assert enrol("b", code).status_code == 204


def lose(store, worker_id, clock):
    worker = store.workers.find_one({"_id": worker_id})
    worker_lifecycle.leave(store, worker, Departure.EXPIRED, now=clock())


def test_a_worker_with_the_cluster_token_gives_up_its_id_by_signing_off_not_by_dying(
    cluster, store, clock, invite, enrol
):
    offer, code = {"hostname": "h", "slots": 1}, invite()
    cluster.post("/api/v2/workers/a/register", json=offer)
    lose(store, "a", clock)
    kind, message = refusal(enrol("a", code))
    assert (kind, "never signed off" in message) == ("duplicate_worker", True)

    welcome = cluster.post("/api/v2/workers/a/register", json=offer).json
    cluster.post("/api/v2/workers/a/sign-off", json=welcome)
    assert enrol("a", code).status_code == 204


def test_removal_frees_the_id_of_a_machine_that_died(
    operator, machine, store, clock, invite, enrol
):
    machine("a").post("/api/v2/workers/a/register", json={"hostname": "h", "slots": 1})
    lose(store, "a", clock)
    operator.post("/api/v2/workers/a/remove")
    assert enrol("a", invite(), "x" * 32).status_code == 204


def test_an_invitations_labels_go_before_the_machines_own(operator, machine):
    offer = {"hostname": "h", "slots": 1, "labels": {"room": "mine", "gpu": "no"}}
    machine("a", labels={"room": "lab"}).post("/api/v2/workers/a/register", json=offer)
    assert operator.get("/api/v2/workers/a").json["labels"] == {"room": "lab", "gpu": "no"}


def test_a_credential_reaches_only_its_own_id_leases_and_files(hw, machine):
    own, other = machine("a"), machine("b")
    hw.upload()
    job = Worker(own, "a").claim()
    for action in ("register", "heartbeat", "claim", "sign-off"):
        reply = other.post(f"/api/v2/workers/a/{action}")
        assert refusal(reply) == (
            "wrong_worker",
            "this is the credential of worker 'b', not of 'a'",
        )
    files = [f"/api/v2/files/{job[part]['file']['id']}" for part in ("submission", "autograder")]
    assert [own.get(file).status_code for file in files] == [200, 200]
    assert [refusal(other.get(file))[0] for file in files] == ["wrong_worker"] * 2
    for action, body in (("output", {"number": 0}), ("report", {"status": "graded"}), ("log", {})):
        route, body = f"/api/v2/jobs/{job['id']}/{action}", {"lease": job["lease"], **body}
        assert refusal(other.post(route, json=body))[0] == "wrong_worker"
        assert own.post(route, json=body).status_code == 204
    assert [own.get(file).status_code for file in files] == [403, 403]


def test_a_credential_fetches_only_the_models_that_are_placed_on_it(operator, machine):
    own, other = machine("a"), machine("b")
    offer = {"hostname": "h", "slots": 1, "memory_bytes": 2**33}
    welcome = own.post("/api/v2/workers/a/register", json=offer).json
    operator.post("/api/v2/models/m/versions", data=deploying.zipped())
    operator.post("/api/v2/models/m/deploy")
    (order,) = own.post("/api/v2/workers/a/heartbeat", json=welcome).json["replicas"]
    file = f"/api/v2/files/{order['file']['id']}"
    assert (own.get(file).status_code, other.get(file).status_code) == (200, 403)


@pytest.mark.parametrize("wrote_before_crash", [False, True])
def test_a_credential_adds_only_to_its_own_replicas_logs_even_after_a_crash(
    operator, machine, wrote_before_crash
):
    clients = {name: machine(name) for name in "ab"}
    offer = {"hostname": "h", "slots": 1, "memory_bytes": 2**33}
    welcome = clients["a"].post("/api/v2/workers/a/register", json=offer).json
    operator.post("/api/v2/models/m/versions", data=deploying.zipped())
    operator.post("/api/v2/models/m/deploy")

    def beat(*replicas):
        body = {**welcome, "replicas": replicas}
        return clients["a"].post("/api/v2/workers/a/heartbeat", json=body).json["replicas"]

    (order,) = beat()

    def write(worker, text, number=0, **other):
        piece = {"model": order["model"], "replica": order["id"], "version": 1, "number": number}
        route = f"/api/v2/workers/{worker}/replica-log"
        return clients[worker].post(route, json={**piece, "text": text, **other})

    if wrote_before_crash:
        write("a", "loading\n")
    beat({"id": order["id"], "state": "failed", "fault": "version", "reason": "it crashed"})
    if wrote_before_crash:  # the model's record then forgets the replica altogether
        operator.post("/api/v2/models/m/undeploy")
        operator.post("/api/v2/models/m/deploy")
        assert operator.get("/api/v2/models/m").json["failures"] == []
    write("a", "Traceback\n", 1)

    for reply in (write("b", "x"), write("a", "x", replica="r"), write("a", "x", 2, version=2)):
        assert refusal(reply)[0] == "wrong_worker"
    logged = [piece["text"] for piece in operator.get("/api/v2/models/m/logs").json["items"]]
    assert logged == ["loading\n"] * wrote_before_crash + ["Traceback\n"]


def test_removal_cuts_a_machine_off_and_frees_its_jobs_and_id(hw, operator, machine, invite, enrol):
    own = machine("a")
    job = hw.upload()
    Worker(own, "a").claim()
    for _ in range(2):
        assert operator.post("/api/v2/workers/a/remove").status_code == 204
    assert refusal(own.post("/api/v2/workers/a/claim"))[0] == "worker_removed"
    assert operator.get(f"/api/v2/jobs/{job['id']}").json["state"] == "queued"
    row = operator.get("/api/v2/workers/a").json
    assert (row["alive"], row["failures"]) == (False, 0)
    assert [line["event"] for line in row["history"]] == ["joined", "removed"]
    assert enrol("a", invite(), "x" * 32).status_code == 204
    assert own.post("/api/v2/workers/a/claim").status_code == 401


def test_a_repeated_request_to_join_does_not_undo_a_removal(operator, invite, enrol):
    code, credentials = invite(uses=3), ["x" * 32, "y" * 32]
    for credential in credentials:
        assert enrol("a", code, credential).status_code == 204
        operator.post("/api/v2/workers/a/remove")

    for credential in credentials:
        assert refusal(enrol("a", code, credential))[0] == "worker_removed"
    assert enrol("a", code).status_code == 204


def test_the_removal_of_a_machine_that_had_left_is_in_its_history(operator, machine):
    own = machine("a")
    welcome = own.post("/api/v2/workers/a/register", json={"hostname": "h", "slots": 1}).json
    own.post("/api/v2/workers/a/sign-off", json=welcome)
    operator.post("/api/v2/workers/a/remove")
    assert operator.get("/api/v2/workers/a").json["history"][-1]["event"] == "removed"


def test_a_worker_with_the_cluster_token_cant_be_removed(operator, good):
    assert "uses the cluster token" in refusal(operator.post("/api/v2/workers/good/remove"))[1]
    assert operator.post("/api/v2/workers/nobody/remove").status_code == 404


def test_the_line_holds_the_fingerprint_of_an_authority_that_is_sent_without_its_key(
    app, store, invite, tmp_path
):
    authority = trustme.CA()
    (tmp_path / "ca").write_bytes(authority.private_key_pem.bytes() + authority.cert_pem.bytes())
    store.settings = dataclasses.replace(store.settings, ca_file=str(tmp_path / "ca"))
    sent = app.test_client().get("/api/v2/authority").json["pem"]
    assert sent == authority.cert_pem.bytes().decode()
    assert invite().endswith("." + digest(sent))


def test_an_invitation_needs_an_address_with_tls(operator, store):
    store.settings = dataclasses.replace(store.settings, public_url=None)
    assert "up --public HOST" in refusal(operator.post("/api/v2/invites"))[1]
    made = operator.post("/api/v2/invites", headers={"X-Forwarded-Proto": "https"}).json
    assert made["line"].startswith("callboard worker join https://localhost cb_")


def test_the_empty_workers_page_hands_the_operator_one_line_that_works(app, store, hw, enrol):
    operator, staff = Visitor(app), Visitor(app)
    operator.sign_in(OPERATOR_TOKEN)
    staff.sign_in(hw.staff.environ_base["HTTP_AUTHORIZATION"].split()[1])
    assert "worker join" not in staff.text("/workers")
    line = operator.text("/workers", "#join-line")
    assert line.startswith(f"callboard worker join {URL} ")
    assert operator.text("/workers", "#join-line") == line
    assert store.invites.count_documents({}) == 1
    assert enrol("a", line.split()[-1]).status_code == 204
    assert line not in operator.text("/workers")

    second = operator.text(operator.post("/workers", key="k").location, "#join-line")
    assert enrol("b", second.split()[-1]).status_code == 204
