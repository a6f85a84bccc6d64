import gevent
from gunicorn.workers.ggevent import GeventWorker

from web.process import Process


def test_the_master_hears_from_a_process_for_as_long_as_it_loads(monkeypatch):
    process, signs_of_life = Process.__new__(Process), []
    process.notify = lambda: signs_of_life.append(True)
    monkeypatch.setattr("web.process._NOTIFY_SECONDS", 0.001)

    def load_until_heard_thrice(_):
        with gevent.Timeout(30):
            while len(signs_of_life) < 3:
                gevent.sleep(0.001)

    monkeypatch.setattr(GeventWorker, "load_wsgi", load_until_heard_thrice)
    process.load_wsgi()

    assert len(signs_of_life) >= 3
