"""The import as a whole. It changes nothing that is here already, so it may be run again."""

from collections.abc import Callable
from datetime import datetime, timedelta

from marshmallow import ValidationError, fields

from callboard.common import schemas
from callboard.common.text import checked_name
from callboard.compat.broadway import graders
from callboard.compat.broadway.importing import runs, source
from callboard.compat.broadway.importing.history import History
from callboard.compat.broadway.importing.source import Source
from callboard.compat.broadway.importing.tally import Tally
from callboard.compat.broadway.importing.target import Target
from callboard.courses import assignments
from callboard.fleet import registration
from callboard.protocol.scopes import BROADWAY_SCOPES
from callboard.protocol.worker_states import Kind
from callboard.settings import TOKEN_FORM
from callboard.store import Store
from callboard.store.records.courses import Config, Course

_CONFIG = assignments.ConfigSchema()


def copy(
    store: Store,
    origin: Source,
    *,
    requeue: bool = False,
    dry_run: bool = False,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
    now: datetime,
) -> Tally:
    """`requeue` takes up the work that Broadway left unfinished, which is otherwise closed."""
    tally, target = Tally(), Target(store, dry_run=dry_run, now=now)
    courses = _copy_courses(origin, target, tally)
    configs = _copy_configs(origin, target, tally)
    history = History(origin, target, tally, configs, requeue)
    history.copy(on_progress)
    _copy_workers(origin, target, tally, history.latest_offset)
    named = history.courses | {runs.names(key)[0] for key in configs}
    for name in sorted(named - courses - set(store.courses.distinct("_id"))):
        target.add("courses", Course(_id=name, created_at=now))
        tally.count("course", new=True)
        tally.repair("course", name, "only its data is left; made with no tokens")
    target.flush()
    return tally


def _copy_courses(origin: Source, target: Target, tally: Tally) -> set[str]:
    imported = set(target.store.courses.distinct("_id", {"imported_at": {"$exists": True}}))
    names = set()
    for stored in origin.courses.find():
        with tally.skipping_if_bad("course", stored["_id"]):
            course, name = source.COURSE.read(stored), checked_name("course", str(stored["_id"]))
            names.add(name)
            tally.count("course", new=name not in imported)
            if name in imported:
                continue
            given = [
                (scope, secret) for key, scope in BROADWAY_SCOPES.items() for secret in course[key]
            ]
            usable = [(scope, secret) for scope, secret in given if _is_a_token(secret)]
            if usable != given:
                tally.repair("course", name, "a token that no header can carry was left out")
            target.put_course(name, usable)
    return names


def _is_a_token(secret: object) -> bool:
    try:
        fields.String(validate=TOKEN_FORM).deserialize(secret)
    except ValidationError:
        return False
    return isinstance(secret, str)


def _copy_configs(origin: Source, target: Target, tally: Tally) -> dict[str, Config]:
    here = set(target.store.assignments.distinct("_id"))
    configs = {}
    for stored in origin.configs.find():
        with tally.skipping_if_bad("configuration", stored["_id"]):
            given = source.CONFIG.read(stored)
            course, name = runs.names(given.pop("_id"))
            config: Config = schemas.load(_CONFIG, given)
            assignment = assignments.record(course, name, config, now=target.now)
            configs[assignment["_id"]] = config
            tally.count("configuration", new=assignment["_id"] not in here)
            target.add("assignments", assignment, len(assignment["config"]))
    return configs


def _copy_workers(origin: Source, target: Target, tally: Tally, offset: timedelta) -> None:
    """All come as dead. One that is still running comes alive with its next heartbeat."""
    here = set(target.store.workers.distinct("_id"))
    for stored in origin.workers.find():
        with tally.skipping_if_bad("worker", stored["_id"]):
            node = source.WORKER.read(stored)
            worker_id = checked_name("worker id", str(node["_id"]))
            kind = Kind.BROADWAY_SOCKET if node["use_ws"] else Kind.BROADWAY_HTTP
            offer = graders.offer(node["worker_hostname"], kind)
            seen = node["last_seen"] - offset if node["last_seen"] else target.now
            worker = registration.departed(target.store, worker_id, offer, last_seen=seen)
            worker["jobs_handed"] = node["jobs_processed"]
            target.add("workers", worker)
            tally.count("worker", new=worker_id not in here)
