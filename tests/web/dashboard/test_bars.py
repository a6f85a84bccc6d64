from tests.support.lab import Lab, healthy, scoring


def test_a_barred_workers_page_says_why_and_the_job_shows_both_opinions(store, clock, boss):
    lab = Lab(store, clock)
    lab.staff(a=lambda _: scoring(0, stderr="<b>cc</b>: not found"), b=healthy)
    (job_id,) = lab.hand_in(10)
    lab.grade("a")
    assert "It is being graded again" in boss.text(f"/jobs/{job_id}")
    lab.settle()
    lab.wait(10, beating="ab")
    retest = lab.claim("a")
    assert not boss.page("/workers/a").select("#running")
    lab.report(retest)

    shown = boss.text("/workers/a", "#bar-1")
    assert "It gave 0 where b gave 10" in shown
    assert "<b>cc</b>: not found" in shown
    assert "Worker a gets no jobs of cs1/hw" in boss.text("/")
    attempts = boss.text(f"/jobs/{job_id}", "#attempts")
    assert "a Graded 0 " in attempts
    assert "b Graded 10 This one counts." in attempts
