import os
import resource
import stat

import psutil
import pytest

from callboard.common.errors import Conflict, Unavailable
from callboard.local import servers
from callboard.processes import open_files, programs
from tasks.app import connect_redis
from tests.support.servers import running


def fake_program(folder, name, script):
    (folder / name).write_text(f"#!/bin/sh\n{script}\n")
    (folder / name).chmod(0o755)
    os.environ["PATH"] = f"{folder}{os.pathsep}{os.environ['PATH']}"
    return folder / name


def test_the_servers_answer_and_listen_on_no_port(
    real_store, real_redis, mongodb_server, redis_server
):
    assert real_store.meta.find_one({"_id": "format"})["version"] >= 1
    assert real_redis.ping()
    for server in (mongodb_server, redis_server):
        assert psutil.Process(server.pid).net_connections("inet") == []
        assert stat.S_IMODE(server.socket_path.parent.stat().st_mode) == 0o700


@pytest.mark.parametrize("name", ["deep/" * 30, "Fall '26, 100% #1?"])
def test_a_folder_unfit_for_sockets_still_gets_a_server(tmp_path, name):
    server = servers.redis(tmp_path / name)
    server.start()
    try:
        server.wait_until_ready()
        assert connect_redis(server.url).ping()
        assert servers.redis(tmp_path / name).url == server.url
    finally:
        server.stop()
        server.remove_socket()


def test_a_server_that_exits_at_once_is_reported_with_its_last_words(tmp_path):
    fake_program(tmp_path, "redis-server", "echo no room left; exit 3")
    server = servers.redis(tmp_path)
    server.start()
    with pytest.raises(Unavailable, match=r"redis exited with status 3 .*no room left"):
        server.wait_until_ready()
    server.remove_socket()


def test_data_of_another_mongodb_release_is_refused(tmp_path):
    fake_program(tmp_path, "mongod", "echo db version v8.3.7")
    servers.mongodb(tmp_path)
    fake_program(tmp_path, "mongod", "echo db version v9.0.1")
    with pytest.raises(Conflict, match=r"MongoDB 8\.3's, but .* is 9\.0"):
        servers.mongodb(tmp_path)


def test_a_program_on_the_path_is_preferred(tmp_path):
    own = fake_program(tmp_path, "mongod", "")
    assert programs.find("mongod") == own


def test_a_program_that_cannot_be_installed_says_what_to_install(tmp_path):
    (tmp_path / "file").touch()
    os.environ.update(PATH=str(tmp_path), XDG_CACHE_HOME=str(tmp_path / "file"))
    with pytest.raises(Unavailable, match=r"Not a directory.*install redis-server 7"):
        programs.find("redis-server")


@pytest.mark.parametrize(
    ("name", "version", "is_used"),
    [
        ("redis-server", "Redis server v=6.0.16 bits=64", False),
        ("redis-server", "Redis server v=7.0.15 bits=64", True),
        ("bwrap", "bubblewrap 0.6.1", False),
        ("bwrap", "bubblewrap 0.8.0", True),
        ("bwrap", "bubblewrap 0.11.1", True),
    ],
)
def test_a_program_that_is_too_old_is_passed_over(tmp_path, monkeypatch, name, version, is_used):
    on_path = fake_program(tmp_path, name, f"echo {version}")
    monkeypatch.setattr(programs, "installed", lambda name: tmp_path / "ours")

    assert (programs.find(name) == on_path) is is_used


def test_mongodb_is_not_held_to_the_usual_limit_of_open_files():
    before = _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(1024, hard), hard))
    try:
        with running(servers.mongodb) as server:
            soft, _ = psutil.Process(server.pid).rlimit(resource.RLIMIT_NOFILE)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, before)

    assert soft >= min(open_files.ENOUGH, hard)
