"""A backup is a zip of `manifest.json` and a `COLLECTION.bson` for each collection.

Those are what `mongodump` writes, so `mongorestore` and `bsondump` read them too.
"""

import json
import os
import zipfile
import zlib
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

import bson
from bson.codec_options import CodecOptions
from bson.errors import InvalidBSON
from bson.raw_bson import RawBSONDocument

from callboard.common import limits
from callboard.common.errors import Conflict, Invalid
from callboard.common.text import listed
from callboard.fleet import liveness
from callboard.store import Store, migrations, schema

_MANIFEST = "manifest.json"
_RAW = CodecOptions(document_class=RawBSONDocument)
_BATCH_BYTES = 8 * limits.MIB

# What refers is copied before what it refers to, which was written first. So a backup of a running
# fleet holds all that its records point at. The rest is copied in between.
_FIRST = ["runs", "jobs"]
_LAST = ["logs", "workers", "courses", "fs.files", "fs.chunks"]
_USERS_DATA = ["courses", "models"]


def back_up(store: Store, path: Path, *, now: datetime) -> dict[str, int]:
    """Write the file whole or not at all. Gives the number of records in each collection."""
    manifest = {"format": migrations.check(store), "created_at": now.isoformat()}
    between = sorted(set(_collections(store)) - {*_FIRST, *_LAST})
    draft = path.with_name(path.name + ".part")
    try:
        with open(draft, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
                counts = {name: _dump(store, name, archive) for name in _FIRST + between + _LAST}
                archive.writestr(_MANIFEST, json.dumps({**manifest, "records": counts}, indent=2))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    return counts


def _collections(store: Store) -> list[str]:
    return [name for name in store.db.list_collection_names() if not name.startswith("system.")]


def _dump(store: Store, name: str, archive: zipfile.ZipFile) -> int:
    count = 0
    with archive.open(f"{name}.bson", "w", force_zip64=True) as entry:
        for record in store.db.with_options(codec_options=_RAW)[name].find():
            entry.write(record.raw)
            count += 1
    return count


def restore(store: Store, path: Path, *, now: datetime) -> dict[str, int]:
    """Fill an empty database. Until that is done, no role will start on it."""
    try:
        with zipfile.ZipFile(path) as archive:
            manifest = json.loads(archive.read(_MANIFEST))
            version, counts = int(manifest["format"]), dict(manifest["records"])
            migrations.check_readable(version, str(path))
            if missing := {f"{name}.bson" for name in counts} - set(archive.namelist()):
                raise Invalid(f"{path} is damaged: it lacks {listed(missing)}")
            if damaged := archive.testzip():
                raise Invalid(f"{path} is damaged: {damaged} fails its checksum")
            _make_way(store, version, now)
            for name in counts:
                _load(store, name, archive)
    except (zipfile.BadZipFile, zlib.error, InvalidBSON, KeyError, TypeError, ValueError) as error:
        raise Invalid(f"{path} is not a whole Callboard backup: {error}") from None
    _drop_jobs_without_runs(store)
    store.meta.replace_one(migrations.RECORD, {"version": version})
    schema.prepare(store)
    return counts


def _make_way(store: Store, version: int, now: datetime) -> None:
    if not store.meta.find_one({**migrations.RECORD, "restoring": True}):
        migrations.check(store)
        if any(store.db[name].find_one({}, ["_id"]) for name in _USERS_DATA):
            raise Conflict("the database has courses or models already; restore into an empty one")
        if liveness.is_listening(store, now=now):
            raise Conflict("`callboard web` is using the database, or just was; stop it first")
    store.meta.replace_one(migrations.RECORD, {"version": version, "restoring": True}, upsert=True)
    store.meta.delete_many({"_id": {"$ne": migrations.RECORD["_id"]}})
    for name in set(_collections(store)) - {store.meta.name}:
        store.db.drop_collection(name)


def _load(store: Store, name: str, archive: zipfile.ZipFile) -> None:
    with archive.open(f"{name}.bson") as entry:
        records: Iterator[RawBSONDocument] = bson.decode_file_iter(entry, _RAW)
        if name == store.meta.name:
            records = (record for record in records if record["_id"] != migrations.RECORD["_id"])
        for batch in _batches(records):
            store.db[name].insert_many(batch)


def _batches(records: Iterator[RawBSONDocument]) -> Iterator[list[RawBSONDocument]]:
    batch, size = [], 0
    for record in records:
        batch.append(record)
        size += len(record.raw)
        if size >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _drop_jobs_without_runs(store: Store) -> None:
    """With the submissions: those of runs that were submitted while the backup was being made."""
    runs = {run["_id"] for run in store.runs.find({}, ["_id"])}
    for records in (store.jobs, store.submissions):
        named = records.aggregate([{"$group": {"_id": "$run"}}], allowDiskUse=True)
        if unknown := [run["_id"] for run in named if run["_id"] not in runs]:
            records.delete_many({"run": {"$in": unknown}})
