from callboard.local.system import System


def test_a_local_worker_gets_none_of_the_servers_secrets(tmp_path, monkeypatch):
    secrets = {
        "CALLBOARD_OIDC_CLIENT_SECRET": "of-the-sign-on",
        "CALLBOARD_GIT_CREDENTIALS": "https://user:token@git.example.edu/",
    }
    given = {}
    with System(tmp_path, host="127.0.0.1", port=0) as system, monkeypatch.context() as patch:
        system.env |= secrets
        patch.setattr(system, "child", lambda _, __, env: given.update(env) or _Unstarted())
        system.start_worker("w")
        system.workers.clear()
    assert "CALLBOARD_CLUSTER_TOKEN" in given
    assert not secrets.keys() & given.keys()


class _Unstarted:
    def start(self):
        pass
