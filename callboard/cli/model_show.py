"""`callboard model show`."""

import click

from callboard.cli.options import json_option, with_client
from callboard.cli.output import Row, print_fields, print_json, print_table
from callboard.client import Client
from callboard.client.models import Model, Traffic, Version, VersionTraffic
from callboard.common.errors import Unavailable
from callboard.common.limits import spell_bytes
from callboard.formats.models import describing


@click.command()
@click.argument("name")
@json_option
@with_client
def show(client: Client, name: str, as_json: bool) -> None:
    """Show a model's state, replicas and versions, and how they have answered.

    \b
    Example:
      callboard model show minilm
    """
    found = client.models.get(name)
    try:
        traffic = client.models.traffic(name)
    except Unavailable:  # the record is worth showing while Redis is down
        traffic = None
    if as_json:
        print_json({**found, "traffic": traffic})
        return
    summary = {**_summary(found), **(_totals(traffic) if traffic and traffic["requests"] else {})}
    print_fields(summary, [field for field, value in summary.items() if value])
    if found["replicas"]:
        click.echo()
        rows = [{**r, "state": "SICK" if r["sick"] else r["state"]} for r in found["replicas"]]
        print_table(rows, ["id", "worker", "version", "state", "since", "reason"])
    click.echo()
    versions = [_version_row(version) for version in found["versions"]]
    notes = ["note"] if any(version["note"] for version in versions) else []
    print_table(versions, ["version", "runtime", "size", "created_at", *notes])
    if traffic and traffic["requests"] and len(traffic["versions"]) > 1:
        click.echo()
        compared = map(_traffic_row, traffic["versions"])
        print_table(compared, ["version", "requests", "errors", "median", "p99"])


def _summary(found: Model) -> Row:
    placement = {key: value for key, value in (found["placement"] or {}).items() if value}
    placement.pop("autoscaling", None)
    rule = found["placement"] and found["placement"]["autoscaling"]
    canary = found["canary"]
    spec = next(each["spec"] for each in found["versions"] if each["version"] == found["version"])
    return {
        "name": found["name"],
        "state": found["state"],
        "version": found["version"],
        "canary": canary and f"{canary['percent']}% of requests, beside version {canary['stable']}",
        "ready": _ready(found),
        "placement": placement or (found["placement"] and not rule and "every worker"),
        "autoscaling": rule and f"{rule['min_replicas']} to {rule['max_replicas']} replicas",
        **describing.settings(spec),
        "options": {key: spec[key] for key in ("threads", "max_batch", "gpus") if key in spec},
        "memory_limit": spec.get("memory_limit") and spell_bytes(spec["memory_limit"]),
        "variables": spec.get("env"),
        "watched_until": found["watch"] and found["watch"]["ends_at"],
        "second_opinions": not found["second_opinions"] and "off",
        "reason": found["reason"],
        "error": found["error"] != found["reason"] and found["error"],  # a halt gives both
    }


def _ready(found: Model) -> str:
    """A canary's replicas are on top of the target."""
    canary = found["canary"] and found["version"]
    extra = sum(it["version"] == canary and it["state"] == "READY" for it in found["replicas"])
    beside = f", and {extra} of version {canary}" if extra else ""
    return f"{found['ready'] - extra} of {found['target']}{beside}"


def _totals(traffic: Traffic) -> Row:
    causes = [f"{count} {code}" for code, count in traffic["outcomes"].items() if code != "ok"]
    return {
        "requests": traffic["requests"],
        "errors": f"{traffic['errors']} ({', '.join(causes)})" if causes else "0",
        "rescued": traffic["rescued"] and f"{traffic['rescued']}, by a second opinion",
        "counted_since": traffic["since"],
    }


def _version_row(version: Version) -> Row:
    note = "mostly failed its requests" if version["mostly_failed"] else None
    return {
        **version,
        "size": version["size"] and spell_bytes(version["size"]),
        "note": f"rejected: {version['rejected']}" if version["rejected"] else note,
    }


def _traffic_row(own: VersionTraffic) -> Row:
    row = {**own, "median": None, "p99": None}
    if own["errors"]:
        row["errors"] = f"{own['errors']} ({own['errors'] / own['requests']:.1%})"
    if latency := own["latency"]:
        row["median"], row["p99"] = (f"{1000 * latency[it]:.1f} ms" for it in ("p50", "p99"))
    return row
