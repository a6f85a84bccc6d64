"""Links, student tokens, viewing as a student, and the limits on attempts."""

import contextlib
import csv
import io

import pytest

from callboard.access import courses, issued, links, own_tokens, sessions, sign_in_rates, tokens
from callboard.common import limits
from callboard.common.errors import Conflict, Forbidden, NotFound, RateLimited, Unauthorized
from callboard.courses import roster_edits
from callboard.protocol.scopes import Scope
from callboard.upkeep import deletions
from tests.support.api import OPERATOR_TOKEN, client_with
from tests.support.dashboard import Visitor
from tests.support.racing import race
from web.sign_in.cookies import COOKIE

LINKS = "/api/v2/courses/cs1/roster/links"


@pytest.fixture(autouse=True)
def enrol(store, clock):
    def enrol(course, person, **details):
        if not store.courses.find_one({"_id": course}):
            courses.add(store, course, now=clock())
        return roster_edits.add(store, course, person, details, now=clock())

    enrol("cs1", "ada", name="Adá King", email="ada@example.edu")
    enrol("cs1", "bob", name="=cmd|calc")
    enrol("cs1", "tia", role="ta")
    enrol("cs2", "ada", email="ada@example.edu", role="instructor")
    return enrol


@pytest.fixture
def link_of(operator):
    def make(person, **more):
        return operator.post(LINKS, json={"people": [person], **more}).json["items"][0]["url"]

    return make


@pytest.fixture
def opened(app):
    def open_in_a_new_browser(link):
        visitor = Visitor(app)
        visitor.reply = follow(visitor, link)
        return visitor

    return open_in_a_new_browser


@pytest.fixture
def who(store, clock):
    def identify(visitor):
        try:
            return sessions.identify_viewed(
                store, visitor.http.get_cookie(COOKIE).value, now=clock()
            )
        except Unauthorized:
            return None

    return identify


def follow(visitor, link):
    return visitor.http.post(links.PATH, data={"link": link, "csrf": visitor.csrf(links.PATH)})


def test_a_link_outlasts_a_scanner_and_works_on_each_device_all_term(
    app, link_of, opened, who, clock, store
):
    link = link_of("ada")
    address, _, secret = link.partition("#")
    assert [app.test_client().open(address, method=it).status_code for it in ("HEAD", "GET")] == [
        200,
        200,
    ]

    assert secret.isalnum()

    laptop, phone = opened(link), opened(secret)
    assert (laptop.reply.location, who(laptop).name, who(phone).name) == ("/me", "ada", "ada")
    assert secret not in str([list(store.db[it].find()) for it in store.db.list_collection_names()])

    clock.advance(limits.LINK_DEFAULT_SECONDS - 1)
    assert who(laptop) is None
    assert who(opened(link))
    clock.advance(1)
    assert "has expired" in opened(link).reply.text


def test_a_link_opens_only_its_own_course_and_a_student_never_the_dashboard(link_of, opened, who):
    ada = opened(link_of("ada"))

    assert who(ada).own_viewer().own == {("cs1", "ada")}
    assert ada.http.get("/").location == "/me"
    assert ada.http.get("/courses/cs2").status_code == 403


def test_a_new_link_ends_the_old_with_its_sessions_and_tokens(link_of, opened, who, store, clock):
    old = link_of("ada")
    finder, bob = opened(old), opened(link_of("bob"))
    _, token = own_tokens.create(store, who(finder), "cs1", now=clock())

    ada = opened(link_of("ada"))

    assert (who(finder), who(ada).name, who(bob).name) == (None, "ada", "bob")
    assert "has been replaced" in opened(old).reply.text
    assert own_tokens.listing(store, who(ada)) == []
    with pytest.raises(Unauthorized):
        tokens.identify(store, token)


def test_the_command_prints_a_safe_table_and_then_only_those_who_have_no_link(
    command, enrol, opened, who
):
    printed = command("roster", "link", "cs1", "--csv").stdout_bytes.decode("utf-8-sig")
    ada, bob = csv.DictReader(io.StringIO(printed))
    assert (ada["name"], ada["email"], bob["name"]) == ("Adá King", "ada@example.edu", "'=cmd|calc")

    enrol("cs1", "late")
    again = command("roster", "link", "cs1", "--expires", "2d")
    assert [line.split()[0] for line in again.stdout.splitlines()] == ["ID", "late"]
    assert "2 students" in again.stderr
    assert who(opened(again.stdout.split()[-1])).name == "late"
    assert who(opened(ada["link"])).name == "ada"

    command("roster", "link", "cs1", "--replace")
    assert who(opened(ada["link"])) is None
    assert "not on the roster" in command("roster", "link", "cs1", "zed", status=1).stderr


def test_the_dashboard_gives_the_table_and_one_persons_link(staff, opened, who):
    table = staff.post("/courses/cs1/roster/links", who="new").data.decode("utf-8-sig")
    assert [who(opened(it["link"])).name for it in csv.DictReader(io.StringIO(table))] == [
        "ada",
        "bob",
    ]
    assert staff.post("/courses/cs1/roster/links", who="new").status_code == 409
    assert f"{links.PATH}#" in staff.post("/courses/cs1/roster/link", id="tia").text


def test_a_ta_is_named_in_the_record_and_is_offered_no_way_to_let_anyone_in(link_of, opened, store):
    tia = opened(link_of("tia"))
    assert tia.reply.location == "/"

    tia.post("/courses/cs1/settings", slip_days=2)

    entry = store.audit.find_one({"action": "course.edit"})
    assert (entry["who"], entry["person"]) == ("tia", "cs1/tia")
    assert "not for a TA" in tia.post("/courses/cs1/roster", id="tia", role="instructor").text
    for page in ("roster", "student?student=ada", "settings"):
        actions = [it.get("action", "") for it in tia.page(f"/courses/cs1/{page}").select("form")]
        assert [it for it in actions if "/roster" in it or "/tokens" in it] == []


def test_a_student_token_reaches_only_their_own_work_even_a_tas(command, store):
    made = command("token", "create", "student", "--course", "cs1", "--student", "TIA")
    caller = tokens.identify(store, made.stdout.split()[-1])

    assert caller.own_viewer().own == {("cs1", "tia")}
    assert caller.viewer(Scope.QUERY).finds_nothing
    assert (
        "needs a course and a student"
        in command("token", "create", "student", "--course", "cs1", status=1).stderr
    )


def test_someone_keeps_a_bounded_number_of_tokens_and_only_their_own(
    link_of, opened, who, store, clock
):
    ada, bob = who(opened(link_of("ada"))), who(opened(link_of("bob")))
    made = [own_tokens.create(store, ada, "cs1", now=clock()) for _ in range(limits.OWN_TOKENS)]
    token, secret = made[0]

    with pytest.raises(Conflict, match="revoke one"):
        own_tokens.create(store, ada, "cs1", now=clock())
    with pytest.raises(Forbidden):
        own_tokens.create(store, ada, "cs2", now=clock())
    with pytest.raises(Forbidden, match="a token can't"):
        own_tokens.create(store, tokens.identify(store, secret), "cs1", now=clock())
    with pytest.raises(NotFound):
        own_tokens.revoke(store, bob, token["_id"])
    own_tokens.revoke(store, ada, token["_id"])

    assert len(own_tokens.listing(store, ada)) == limits.OWN_TOKENS - 1
    assert own_tokens.listing(store, bob) == []


@pytest.mark.parametrize("gone", ["dropped", "person", "course"])
def test_whoever_is_gone_loses_all_and_an_heir_to_a_deleted_id_gets_none(
    gone, link_of, opened, who, store, clock, enrol
):
    link = link_of("ada")
    ada = opened(link)
    _, token = own_tokens.create(store, who(ada), "cs1", now=clock())
    both = sessions.begin_as(store, list(store.enrolments.find({"id": "ada"})), now=clock())

    if gone == "dropped":
        roster_edits.drop(store, "cs1", ["ada"], now=clock())
    else:
        target = deletions.Target("cs1", person="ada" if gone == "person" else None)
        deletions.delete(store, target, confirm=target.name, now=clock())
        enrol("cs1", "ada")
        assert store.tokens.count_documents({}) == 0

    assert (who(ada), who(opened(link))) == (None, None)
    assert sessions.identify_anyone(store, both, now=clock()).own_viewer().own == {("cs2", "ada")}
    with pytest.raises(Unauthorized):
        tokens.identify(store, token)


@pytest.mark.parametrize("how", ["dropped", "demoted", "new link", "deleted"])
def test_an_instructor_who_is_gone_gets_back_in_with_no_token_that_they_made(
    how, app, link_of, opened, who, enrol, store, clock
):
    def make(by, **body):
        reply = client_with(app, by).post("/api/v2/tokens", json={"course": "cs1", **body})
        return reply.json["token"]

    def statuses():
        return [client_with(app, it).get("/api/v2/courses").status_code for it in made]

    enrol("cs1", "ian", role="instructor")
    ian = who(opened(link_of("ian")))
    _, own = issued.create(store, ian, Scope.ADMIN, "cs1", None, now=clock())
    made = [own, make(own, scope="admin"), make(own, scope="student", student="ada")]
    made.append(make(OPERATOR_TOKEN, scope="admin"))
    assert statuses() == [200] * 4

    if how == "dropped":
        roster_edits.drop(store, "cs1", ["ian"], now=clock())
    elif how == "demoted":
        enrol("cs1", "ian", role="ta")
    elif how == "new link":
        link_of("ian")
    else:
        deletions.delete(store, deletions.Target("cs1", person="ian"), confirm="ian", now=clock())
        enrol("cs1", "ian", role="instructor")
        assert store.tokens.count_documents({}) == 1

    assert statuses() == [401, 401, 401, 200]


@pytest.mark.parametrize("how", ["dropped", "demoted", "deleted"])
def test_an_instructor_who_is_gone_gets_back_in_with_no_link_that_they_made(
    how, app, link_of, opened, who, enrol, operator, store, clock
):
    enrol("cs1", "ian", role="instructor")
    ian, kept = opened(link_of("ian")), link_of("bob")
    table = ian.post("/courses/cs1/roster/links").data.decode("utf-8-sig")
    (exported,) = (row["link"] for row in csv.DictReader(io.StringIO(table)))
    _, admin = issued.create(store, who(ian), Scope.ADMIN, "cs1", None, now=clock())
    (by_token,) = client_with(app, admin).post(LINKS, json={"people": ["tia"]}).json["items"]
    as_ada = opened(exported)
    _, token = own_tokens.create(store, who(as_ada), "cs1", now=clock())

    if how == "dropped":
        roster_edits.drop(store, "cs1", ["ian"], now=clock())
    elif how == "demoted":
        enrol("cs1", "ian", role="ta")
    else:
        deletions.delete(store, deletions.Target("cs1", person="ian"), confirm="ian", now=clock())
        enrol("cs1", "ian", role="instructor")

    assert (who(as_ada), who(opened(exported)), who(opened(by_token["url"]))) == (None, None, None)
    with pytest.raises(Unauthorized):
        tokens.identify(store, token)
    assert who(opened(kept)).name == "bob"
    assert [it["id"] for it in operator.post(LINKS, json={}).json["items"]] == ["ada"]


def test_staff_who_study_another_course_find_their_own_work(app, store, clock):
    ada = Visitor(app)
    people = list(store.enrolments.find({"id": "ada"}))
    ada.http.set_cookie(COOKIE, sessions.begin_as(store, people, now=clock()))

    assert ada.page("/").select_one("nav a[href='/me']")


def test_staff_on_no_roster_view_as_a_student_and_come_back(staff, who, store, clock):
    assert staff.post("/courses/cs1/view-as", student="bob").location == "/me"

    viewed = who(staff)
    assert (viewed.own_viewer().own, viewed.own_viewer().is_read_only) == ({("cs1", "bob")}, True)
    assert not viewed.is_staff
    with pytest.raises(Forbidden):
        own_tokens.create(store, viewed, "cs1", now=clock())
    assert staff.post("/stop-viewing").location == "/courses/cs1/student?student=bob"
    assert who(staff).people == ()


def test_a_ta_who_becomes_a_student_views_nobody_any_more(link_of, opened, who, enrol):
    tia = opened(link_of("tia"))
    tia.post("/courses/cs1/view-as", student="bob")

    enrol("cs1", "tia", role="student")

    assert who(tia).own_viewer().own == {("cs1", "tia")}


def test_deleting_a_student_takes_their_id_from_the_audit_record(
    staff, link_of, opened, store, clock
):
    bob = opened(link_of("bob"))
    bob.http.post("/me/tokens", data={"course": "cs1", "csrf": bob.csrf("/me")})
    assert store.audit.find_one({"action": "token.create"})["who"] == "bob"
    staff.post("/courses/cs1/view-as", student="bob")

    deletions.delete(store, deletions.Target("cs1", person="bob"), confirm="bob", now=clock())

    assert store.audit.find_one({"action": "student.view"})["target"] == "cs1/roster/(deleted)"
    assert "bob" not in str([*store.audit.find(), *store.sessions.find()])


def test_a_browser_that_keeps_failing_waits_and_its_neighbours_do_not(app, link_of, opened, clock):
    link, visitor = link_of("ada"), Visitor(app)
    assert {follow(visitor, "x").status_code for _ in range(limits.BROWSER_FAILURES)} == {403}

    refused = follow(visitor, link)

    assert (refused.status_code, opened(link).reply.status_code) == (429, 303)
    clock.advance(int(refused.headers["Retry-After"]))
    assert follow(visitor, link).status_code == 303


def test_a_guesser_is_stopped_and_keeps_nobody_at_the_same_address_out(
    app, link_of, opened, store, clock, monkeypatch
):
    monkeypatch.setattr(limits, "ADDRESS_FAILURES", 3)
    for token in ("short", "long" * 8):
        tokens.grant(store, token, Scope.ADMIN, "cs1", now=clock())
    assert {Visitor(app).sign_in("short").status_code for _ in range(4)} == {303}

    guesses = [Visitor(app).sign_in(it).status_code for it in ("a", "b", "c", "d", "short")]

    assert guesses == [403, 403, 403, 429, 429]
    assert opened(link_of("ada")).reply.status_code == 303
    assert Visitor(app).sign_in("long" * 8).status_code == 303
    assert "has been replaced" in opened("wrong").reply.text
    sessions.sweep(store, now=clock.advance(limits.SIGN_IN_PERIOD_SECONDS))
    assert store.sign_in_counts.count_documents({}) == 0
    assert Visitor(app).sign_in(OPERATOR_TOKEN).status_code == 303


def test_one_link_stores_only_so_many_sessions(link_of, opened, monkeypatch):
    monkeypatch.setattr(limits, "PERSON_SIGN_INS", 2)
    link = link_of("ada")

    assert [opened(link).reply.status_code for _ in range(3)] == [303, 303, 429]
    assert opened(link_of("bob")).reply.status_code == 303


def test_guesses_at_once_get_no_further_than_one_by_one(real_store, clock, monkeypatch):
    monkeypatch.setattr(limits, "ADDRESS_FAILURES", 3)
    tried = []

    def guess(number):
        attempt = sign_in_rates.attempt(real_store, "::1", "", guessable=True, now=clock())
        with contextlib.suppress(Unauthorized, RateLimited), attempt:
            tried.append(number)
            raise Unauthorized("wrong")

    race(guess, 10)

    assert len(tried) == 3
