from pathlib import Path

import click

from callboard.cli.doctor_findings import Verdict
from callboard.cli.options import json_option, with_settings
from callboard.cli.output import cell, print_json
from callboard.settings import Settings


@click.command()
@click.option(
    "--dir",
    "directory",
    type=click.Path(file_okay=False, path_type=Path),
    help="Where a worker or `up` keeps its files, or will.  "
    "[default: the installed worker's folder, or your home]",
)
@json_option
@with_settings(
    "url", "token", "cluster_token", "mongodb_url", "broker_url", "ca_file", "git_sources"
)
def doctor(settings: Settings, directory: Path | None, as_json: bool) -> None:
    """Check this host's set-up, and say how to mend each finding. Exits 1 on a problem.

    A worker that runs in the folder answers for itself. Otherwise the sandbox is tried as a worker
    started from this shell would have it.

    \b
    Example:
      callboard doctor --dir /var/lib/callboard
    """
    from callboard.cli.doctor_checks import examine

    findings = list(examine(settings, directory))
    if as_json:
        print_json([vars(finding) for finding in findings])
    else:
        for finding in findings:
            click.echo(f"{finding.verdict:<8} {finding.check:<15} {cell(finding.found)}")
            if finding.mend:
                click.echo(f"{'':<24} To mend: {finding.mend}")
    if problems := [each.check for each in findings if each.verdict is Verdict.PROBLEM]:
        raise click.ClickException("found a problem with: " + ", ".join(problems))
