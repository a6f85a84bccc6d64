import pytest

from benchmarks import page_cost
from benchmarks._records import add_model, fill, graded, submit_class
from callboard.access import courses
from callboard.common import limits
from callboard.formats.autograders.grades import Check, Markup
from callboard.grading import overrides
from callboard.protocol.job_reports import Report
from callboard.protocol.job_states import Status
from web.dashboard import pages
from web.dashboard.display import ceiling

MARKUP = '"><img src=x onerror=alert(1)>'


@pytest.fixture
def graded_run(board, store, clock):
    """Three students with 1, 2 and 2 points, and a fourth whose job waits."""
    board.join("w", hostname=MARKUP, abilities=["bubblewrap", "files"])
    courses.create(store, "cs1", now=clock())
    names = {"ada": "Ada Lovelace", "bo": MARKUP, "cy": "Cy (Jr.)", "di": ""}
    run = submit_class(store, "cs1", "hw", names, clock())
    for passed in (False, True, True):
        checks = Check("easy", True, 1, 1), Check(MARKUP, passed, int(passed), 1, MARKUP)
        board.finish(board.claim("w"), graded(*checks, stdout=f"\x1b[31m{MARKUP}"))
    return run


def job_of(store, student):
    return store.jobs.find_one({"submission.students.id": student})["_id"]


def audited(operator):
    entries = operator.get("/api/v2/audit").json["items"]
    set_up = {"course.create", "assignment.put", "model.add", "model.deploy"}
    return {(it["who"], it["action"], it["target"]) for it in entries if it["action"] not in set_up}


@pytest.mark.parametrize(
    ("path", "hint"),
    [
        ("/", "Add a machine"),
        ("/workers", "callboard worker start"),
        ("/runs", "callboard grade"),
        ("/models", "callboard model add"),
    ],
)
def test_an_empty_page_says_what_to_do(boss, path, hint):
    assert hint in boss.text(path)


def test_users_text_stays_text_and_nothing_is_inline_or_from_elsewhere(boss, graded_run, store):
    job = job_of(store, "bo")

    for path in ("/workers", "/workers/w", f"/runs/{graded_run}", f"/jobs/{job}"):
        page = boss.page(f"{path}?worker={MARKUP}")
        assert MARKUP in page.get_text()
        assert not page.select("[onerror], [style], style, script:not([src])")
        assert all(tag["src"].startswith("/static/") for tag in page.select("[src]"))
    log = boss.http.get(f"/jobs/{job}/stdout.txt")
    assert (log.mimetype, log.headers["X-Content-Type-Options"]) == ("text/plain", "nosniff")
    assert "default-src 'none'" in boss.http.get("/").headers["Content-Security-Policy"]


def test_a_run_shows_progress_scores_and_the_hardest_test_first(boss, graded_run):
    path = f"/runs/{graded_run}"

    assert boss.text(path, "#progress") == "Progress 3 of 4 jobs finished Queued 1 Graded 3"
    assert "3 of 4" in boss.text("/runs")
    assert "mean 1.67, median 2, out of 2" in boss.text(path, "#results")
    assert boss.text(path, ".rates") == f"{MARKUP} 66% easy 100%"


def test_a_summary_of_part_of_a_run_says_so(boss, graded_run, monkeypatch):
    monkeypatch.setattr(limits, "SUMMARISED_RESULTS", 2)

    assert "its first 2 results" in boss.text(f"/runs/{graded_run}")


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("status=queued", ["di"]),
        ("status=graded&student=LOVE", ["Ada Lovelace"]),
        ("student=(jr.", ["Cy (Jr.)"]),
        ("student=.*", []),
        ("status=&student=ada&worker=w", ["Ada Lovelace"]),
        ("worker=other", []),
    ],
)
def test_a_runs_jobs_are_filtered(boss, graded_run, query, found):
    assert boss.rows(f"/runs/{graded_run}?{query}") == found


@pytest.mark.parametrize("file", ["grades.csv", "grades.csv?per_test=1"])
def test_a_run_exports_what_the_api_does(boss, operator, graded_run, file):
    export = boss.http.get(f"/runs/{graded_run}/{file}")

    assert export.data == operator.get(f"/api/v2/courses/cs1/assignments/hw/{file}").data
    assert f"filename=cs1-hw-run-{graded_run}" in export.headers["Content-Disposition"]


def test_a_regrade_starts_one_run_of_what_was_chosen(staff, graded_run, board, operator):
    board.finish(board.claim("w"), Report(Status.GRADER_ERROR))
    path, form = f"/runs/{graded_run}/regrade", {"autograder": "same", "key": "k"}

    first, again = (staff.post(path, **form, unscored="true").location for _ in range(2))
    one = staff.post(path, autograder="current", key="other", student="ada").location

    assert (first, staff.rows(first)) == (again, ["di"])
    assert staff.rows(one) == ["Ada Lovelace"]
    assert "was 1" in staff.text(one, "#jobs")
    assert audited(operator) == {("ada", "run.regrade", graded_run)}
    assert staff.post(path, autograder="other").status_code == 400


def test_a_regrade_that_needs_another_worker_says_so(boss, graded_run, store):
    store.jobs.update_many({"state": "queued"}, {"$set": {"barred": ["w"]}})

    assert "needs a worker other than w" in boss.text(f"/runs/{graded_run}", "#notice-waiting")


def test_a_job_says_that_its_score_was_overridden(boss, graded_run, store, clock):
    decision = {"student": "ada", "score": 2, "reason": "a typo", "by": "bo"}
    overrides.decide(store, "cs1", "hw", **decision, now=clock())

    assert "was set to 2 by bo: a typo" in boss.text(f"/jobs/{job_of(store, 'ada')}")


def test_a_job_shows_its_tests_and_its_log_without_colour_codes(boss, graded_run, store):
    path = f"/jobs/{job_of(store, 'ada')}"

    assert boss.text(path, "#score") == "1 / 2"
    assert "1 of 2 passed" in boss.text(path, "#tests")
    assert boss.text(path, "#log") == MARKUP


def test_a_job_renders_its_feedback_and_flags_a_score_above_the_maximum(boss, graded_run, board):
    job = board.claim("w")
    check = Check("a", False, 50, 1, f"**Look** {MARKUP}", output_format=Markup.MARKDOWN)
    board.finish(job, graded(check))

    page = boss.page(f"/jobs/{job['_id']}")

    assert page.select_one(".message strong").text == "Look"
    assert not page.select("[onerror]")
    assert "The score is above the maximum of" in page.text
    assert boss.text(f"/runs/{graded_run}").count("above the maximum") == 1


def test_a_cooling_worker_says_how_long_and_why_and_can_be_resumed(boss, board, operator):
    board.join("w")
    board.submit(1)
    board.finish(board.claim("w"), Report(Status.HOST_ERROR, detail="no space left"))
    assert "s left: no space left" in boss.text("/workers?status=cooling")

    boss.post("/workers/w/resume")

    assert boss.rows("/workers?status=active") == ["w"]
    assert audited(operator) == {("operator", "worker.resume", "w")}


def test_pages_list_everything_once_even_when_jobs_end_in_one_instant(boss, board, monkeypatch):
    monkeypatch.setattr(pages, "ROWS", 2)
    for name in "abcde":
        board.join(name)
    run = board.submit(7)
    for number in range(7):
        board.clock.advance(number == 5)
        board.finish(board.claim("a"))
    everyone = [f"Job {number}" for number in range(1, 8)]

    assert boss.rows("/workers") == list("abcde")
    assert boss.rows(f"/runs/{run}") == everyone
    assert sorted(boss.rows("/workers/a", "#finished")) == everyone


def test_a_later_page_of_running_jobs_outlasts_the_jobs_before_it(boss, board, monkeypatch):
    monkeypatch.setattr(pages, "ROWS", 1)
    board.join("w")
    board.submit(3)
    first, _, _ = (board.claim("w") for _ in range(3))
    assert boss.rows("/workers/w", "#running") == ["Job 1", "Job 2", "Job 3"]
    second_page = boss.page("/workers/w").select_one("#running a[rel=next]")["href"]

    board.finish(first)

    assert boss.rows(f"/workers/w{second_page}", "#running") == ["Job 3"]


def test_a_course_sees_the_workers_but_nothing_of_another_course(staff, board, store, operator):
    board.join("w")
    other = board.submit(2, course="cs2", assignment="secret")
    board.finish(board.claim("w"))
    job = board.claim("w")["_id"]
    board.submit(1)

    assert staff.rows("/runs") == ["cs1 / hw"]
    assert "secret" not in staff.text("/workers/w")
    assert "Drain" not in staff.text("/workers/w")
    for path in (f"/runs/{other}", f"/runs/{other}/grades.csv", f"/jobs/{job}"):
        staff.page(path, 404)
    for path in (f"/jobs/{job}/stream", f"/jobs/{job}/stdout.txt"):
        staff.page(path, 404)
    staff.page("/models", 403)
    refused = {
        f"/runs/{other}/cancel": 404,
        f"/runs/{other}/regrade": 404,
        f"/jobs/{job}/cancel": 404,
        "/workers/w/drain": 403,
        "/workers/w/resume": 403,
        "/models/m/undeploy": 403,
    }
    assert {path: staff.post(path).status_code for path in refused} == refused
    assert audited(operator) == set()


def test_staff_cancel_their_own_and_that_is_recorded(staff, board, store, operator):
    run = board.submit(2)
    job = store.jobs.find_one()["_id"]

    staff.post(f"/jobs/{job}/cancel")
    staff.post(f"/runs/{run}/cancel")

    assert "cancelled by ada" in staff.text(f"/runs/{run}")
    assert audited(operator) == {("ada", "job.cancel", job), ("ada", "run.cancel", run)}


def test_a_worker_shows_all_of_its_models(boss, board, store, clock):
    board.join("w")
    names = [f"m{number:02}" for number in range(pages.ROWS + 1)]
    for name in names:
        add_model(store, name, ["w"], clock())

    assert boss.rows("/workers/w", "#replicas") == names


def test_a_model_is_rolled_back_and_undeployed(boss, board, store, clock, operator):
    board.join("w", abilities=["python"], memory_bytes=2**30)
    add_model(store, "m", ["w"], clock())
    assert "Roll back to version 1?" in boss.text("/models/m")

    boss.post("/models/m/rollback")
    assert "Rolling out version 1" in boss.text("/models/m")
    boss.post("/models/m/undeploy")

    assert boss.text("/models/m", "h1") == "m Undeployed"
    assert "deploy it first" in boss.post("/models/m/rollback").text
    assert {action for _, action, _ in audited(operator)} == {"model.rollback", "model.undeploy"}


def test_the_api_holds_a_rollback_and_a_promotion_to_what_they_name(board, store, clock, operator):
    board.join("w", abilities=["python"], memory_bytes=2**30)
    add_model(store, "m", ["w"], clock())

    def post(action, **body):
        reply = operator.post(f"/api/v2/models/m/{action}", json=body)
        return reply.status_code, operator.get("/api/v2/models/m").json["generation"]

    assert post("deploy", version=1, canary=10) == (202, 1)
    assert post("rollback", version=1) == post("promote", version=2) == (409, 1)
    assert post("promote", generation=0) == post("undeploy", generation=0) == (409, 1)
    assert [post("promote", version=1, generation=1) for _ in range(2)] == [(202, 2)] * 2
    assert [post("rollback", version=2, generation=2) for _ in range(2)] == [(202, 3)] * 2


@pytest.mark.parametrize(
    ("referrer", "back"),
    [
        ("http://localhost/runs?state=failed", "/runs?state=failed"),
        ("http://elsewhere.example/runs", None),
        ("http://localhost//elsewhere.example", None),
    ],
)
def test_a_refusal_leads_back_only_to_our_own_page(boss, referrer, back):
    boss.http.environ_base["HTTP_REFERER"] = referrer

    link = boss.page("/runs/unknown", 404).select_one("#back")

    assert (link and link["href"]) == back


@pytest.mark.parametrize(
    "path",
    [
        "/workers?status=x",
        "/runs?state=x",
        "/workers/w?after=x",
        "/workers/w?running=-1",
        "/runs?after=" + "x" * 1001,
    ],
)
def test_a_wrong_query_gets_a_page_that_says_why(boss, board, path):
    board.join("w")

    assert boss.page(path, 400).select_one("[role=alert]")


def test_a_charts_top_is_round_and_even():
    assert [ceiling([peak]) for peak in (None, 3, 9, 11, 250, 1000)] == [2, 4, 10, 12, 300, 1000]


def test_no_page_reads_a_whole_collection(real_store, dispatcher, clock):
    fill(real_store, 3, clock())
    site = page_cost.Site(real_store, dispatcher, clock())
    real_store.db.command("profile", 2)

    scans = []
    for page in [*page_cost.PAGES, "/runs/{run}?student=%00"]:
        site.get(page)
        scans += real_store.db["system.profile"].find(
            {"planSummary": "COLLSCAN", "ns": {"$not": {"$regex": "system.profile"}}}
        )

    assert real_store.db["system.profile"].find_one({"planSummary": {"$regex": "IXSCAN"}})
    assert [scan["command"] for scan in scans] == []
