"""The checks behind `callboard doctor`. Each gives findings, and changes nothing."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

import urllib3
from redis import RedisError, ResponseError

from callboard.cli import doctor_worker
from callboard.cli.doctor_findings import Finding, Verdict
from callboard.client import CallboardError, Client, Conflict, Forbidden
from callboard.client.transport import connections
from callboard.common import limits
from callboard.processes import git, programs
from callboard.settings import Settings
from callboard.store import Store, migrations
from tasks.app import connect_redis

_LEAST_SERVER_RELEASE = 7
_LEAST_FREE_BYTES = 2 * limits.GIB
_UNFIT_REDIS = {"cluster": "Redis Cluster", "sentinel": "Redis Sentinel"}


def examine(settings: Settings, directory: Path | None) -> Iterator[Finding]:
    """Without a `directory`, that of the installed worker if there is one, or else the home."""
    if directory is None:
        directory, unit_findings = doctor_worker.installed()
        yield from unit_findings
    worker_findings = doctor_worker.running_in(directory) if directory else []
    directory = (directory or Path.home()).absolute()
    # A worker has its own settings, and needs no server beside it.
    if not worker_findings or settings != Settings():
        yield from _api(settings)
        yield from _mongodb(settings) if settings.mongodb_url else [_program("mongod")]
        yield from _redis(settings.broker) if settings.broker_url else [_program("redis-server")]
        if settings.oidc_issuer:
            yield _sign_on(settings)
    if settings.git_sources:
        yield _git()
    yield from worker_findings or doctor_worker.started_here()
    yield _disk(directory)


def _api(settings: Settings) -> Iterator[Finding]:
    try:
        with connections(settings.ca_file) as pool:
            servers = pool.request("GET", f"{settings.url.rstrip('/')}/readyz", timeout=10).json()
        down = [name for name, state in servers.items() if state == "down"]
    except urllib3.exceptions.SSLError as error:
        mend = "if a private authority signed its certificate, set CALLBOARD_CA_FILE"
        yield Finding("api", Verdict.PROBLEM, f"TLS to {settings.url} failed: {error}", mend)
        return
    except (urllib3.exceptions.HTTPError, ValueError, AttributeError):
        # Without a token, this may well be a machine on which `up` has yet to be run.
        verdict = Verdict.PROBLEM if settings.token or settings.cluster_token else Verdict.WARNING
        mend = "start it with `callboard up`, or set CALLBOARD_URL"
        yield Finding("api", verdict, f"no Callboard answers at {settings.url}", mend)
        return
    if down:
        mend = "start it, or mend its address where `callboard web` runs"
        yield Finding("api", Verdict.PROBLEM, f"it can't reach {' or '.join(down)}", mend)
        return
    yield Finding("api", Verdict.OK, f"ready at {settings.url}")
    for check, secret in (("token", settings.token), ("cluster token", settings.cluster_token)):
        if secret:
            yield _token(check, settings.url, secret)


def _token(check: str, url: str, secret: str) -> Finding:
    try:
        with Client(url, secret) as client:
            next(client.courses.list(), None)
    except Forbidden:
        pass  # known, and for something else
    except CallboardError as error:
        return Finding(check, Verdict.PROBLEM, str(error), "ask the operator for a token")
    return Finding(check, Verdict.OK, "known to the server")


def _sign_on(settings: Settings) -> Finding:
    from callboard.access.sign_on import provider

    try:
        provider.check(settings)
    except CallboardError as error:
        mend = "set CALLBOARD_OIDC_ISSUER to the issuer that the provider states"
        return Finding("sign-on", Verdict.PROBLEM, str(error.__cause__), mend)
    return Finding("sign-on", Verdict.OK, f"{settings.oidc_issuer} gives its addresses and keys")


def _program(name: str) -> Finding:
    if found := programs.present(name):
        return Finding(name, Verdict.OK, str(found))
    return Finding(name, Verdict.OK, "not here yet; `callboard up` installs it")


def _git() -> Finding:
    version = git.version()
    found = "version " + ".".join(map(str, version)) if version else "not installed"
    if version and version >= git.LEAST_VERSION:
        return Finding("git", Verdict.OK, found)
    mend = "install git {}.{} or newer where control runs".format(*git.LEAST_VERSION)
    return Finding("git", Verdict.PROBLEM, found, mend)


def _mongodb(settings: Settings) -> Iterator[Finding]:
    try:
        with Store.opened(settings) as store:
            version = store.db.client.server_info()["version"]
            migrations.check(store)
    except Conflict as error:
        yield Finding("format", Verdict.PROBLEM, *str(error).split("; ", 1))
    except CallboardError as error:
        mend = "start it, or mend CALLBOARD_MONGODB_URL"
        yield Finding("mongodb", Verdict.PROBLEM, str(error), mend)
    else:
        yield _release("mongodb", version)


def _redis(url: str) -> Iterator[Finding]:
    try:
        info = connect_redis(url).info()
    except ResponseError:
        mend = "run this with control's CALLBOARD_BROKER_URL"
        yield Finding("redis", Verdict.WARNING, "this user may not read its settings", mend)
        return
    except RedisError as error:
        yield Finding(
            "redis", Verdict.PROBLEM, str(error), "start it, or mend CALLBOARD_BROKER_URL"
        )
        return
    if kind := _UNFIT_REDIS.get(info.get("redis_mode") or info.get("server_mode", "")):
        mend = "point CALLBOARD_BROKER_URL at a single Redis server"
        yield Finding("redis", Verdict.PROBLEM, f"{kind} is not supported", mend)
        return
    yield _release("redis", str(info["redis_version"]))
    if (policy := info["maxmemory_policy"]) == "noeviction":
        yield Finding("redis eviction", Verdict.OK, policy)
    else:
        found = f"{policy} drops tickets and predictions when memory is short"
        yield Finding("redis eviction", Verdict.PROBLEM, found, "set `maxmemory-policy noeviction`")


def _release(server: str, version: str) -> Finding:
    if int(version.partition(".")[0]) >= _LEAST_SERVER_RELEASE:
        return Finding(server, Verdict.OK, f"version {version}")
    mend = f"upgrade to {_LEAST_SERVER_RELEASE} or newer"
    return Finding(server, Verdict.PROBLEM, f"version {version}", mend)


def _disk(directory: Path) -> Finding:
    existing = next(folder for folder in [directory, *directory.parents] if folder.exists())
    if not os.access(existing, os.W_OK):
        return Finding("disk", Verdict.PROBLEM, f"{existing} is not writable", "use another --dir")
    free = shutil.disk_usage(existing).free
    found = f"{limits.spell_bytes(free)} free in {existing}"
    if free < _LEAST_FREE_BYTES:
        mend = f"free {limits.spell_bytes(_LEAST_FREE_BYTES)} or more, or use another --dir"
        return Finding("disk", Verdict.PROBLEM, found, mend)
    return Finding("disk", Verdict.OK, found)
