from collections import defaultdict
from contextlib import closing

import click

from callboard.cli.options import json_option, with_settings
from callboard.cli.output import cell, print_json, print_table
from callboard.common.clock import utcnow
from callboard.common.errors import Unavailable
from callboard.compat.broadway.importing.tally import KINDS, Note, Tally
from callboard.settings import Settings

_IDS_SHOWN = 3


@click.group("import")
def importing() -> None:
    """Copy another system's data.

    \b
    Example:
      callboard import broadway mongodb://localhost:27017 --dry-run
    """


@importing.command()
@click.argument("url", metavar="MONGODB_URL")
@click.option("--database", default="AG", show_default=True, help="Broadway's --mongodb-primary.")
@click.option("--logs-database", default="logs", show_default=True, help="Its --mongodb-logs.")
@click.option("--requeue", is_flag=True, help="Run the jobs that Broadway left unfinished.")
@click.option("--dry-run", is_flag=True, help="Report, and write nothing.")
@json_option
@with_settings("mongodb_url", required=("mongodb_url",))
def broadway(
    settings: Settings, url: str, database: str, logs_database: str, as_json: bool, **choices: bool
) -> None:
    """Copy Broadway's courses, configurations, runs, jobs, logs and workers, with their ids.

    MONGODB_URL is Broadway's, and is only read; --mongodb-url is Callboard's. Running it again
    copies what is new. Jobs that Broadway left unfinished are closed, unless you pass --requeue.

    \b
    Example:
      callboard import broadway mongodb://localhost:27017 --dry-run
    """
    tally = _copy(settings, url, database, logs_database, **choices)
    skipped = [note.kind for note in tally.skipped]
    counts = [
        {
            "kind": kind,
            "copied": tally.copied[kind],
            "present": tally.present[kind],
            "skipped": skipped.count(kind),
        }
        for kind in KINDS
    ]
    if as_json:
        notes = {"repaired": tally.repaired, "skipped": tally.skipped}
        listed = {name: [note._asdict() for note in each] for name, each in notes.items()}
        print_json({"dry_run": choices["dry_run"], "counts": counts, **listed})
        return
    print_table(counts, list(counts[0]))
    _print_notes("Repaired", tally.repaired)
    _print_notes("Not taken", tally.skipped)
    if choices["dry_run"]:
        click.echo("\nThis was a dry run: nothing was written.")


def _copy(
    settings: Settings, url: str, database: str, logs: str, *, requeue: bool, dry_run: bool
) -> Tally:
    from pymongo.errors import PyMongoError
    from tqdm import tqdm

    from callboard.compat.broadway.importing.broadway import copy
    from callboard.compat.broadway.importing.source import Source
    from callboard.store import Store, briefly, schema

    origin = Source.connect(url, database, logs)
    bar = tqdm(unit=" runs", disable=None, leave=False, delay=1)

    def show(done: int, total: int) -> None:
        bar.total = total
        bar.update(done - bar.n)

    with origin.client, closing(Store.connect(settings, patient=True)) as store, bar:
        try:
            if not dry_run:
                schema.prepare(store)
            return copy(
                store, origin, requeue=requeue, dry_run=dry_run, on_progress=show, now=utcnow()
            )
        except PyMongoError as error:
            why = f"the import stopped, and can be run again; MongoDB failed: {briefly(error)}"
            raise Unavailable(why) from None


def _print_notes(heading: str, notes: list[Note]) -> None:
    """One line for each reason; `--json` has every id."""
    by_reason = defaultdict(list)
    for note in notes:
        by_reason[note.kind, note.why].append(note.id)
    if by_reason:
        click.echo(f"\n{heading}:")
    for (kind, why), ids in by_reason.items():
        shown = [*ids[:_IDS_SHOWN], *(["…"] if len(ids) > _IDS_SHOWN else [])]
        click.echo(f"  {len(ids)} {kind}{'s' * (len(ids) > 1)}: {cell(why)} ({cell(shown)})")
