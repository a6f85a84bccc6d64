import sys
from pathlib import Path
from typing import Any

import click

from callboard.cli.model_deploy import COUNT, deploy, promote, rollback, scale, undeploy
from callboard.cli.model_logs import logs
from callboard.cli.model_options import (
    apply,
    configure,
    env_option,
    gpus_option,
    memory_option,
    print_differences,
)
from callboard.cli.model_show import show
from callboard.cli.options import Seconds, WrongCall, json_option, with_client
from callboard.cli.output import print_fields, print_json, print_rows
from callboard.client import Client
from callboard.common.errors import Invalid
from callboard.common.limits import PREDICT_SECONDS, spell_bytes
from callboard.common.strict_json import parse_json
from callboard.formats.models import describing


@click.group()
def model() -> None:
    """Add, deploy and call models.

    \b
    Example:
      callboard model add minilm hf:sentence-transformers/all-MiniLM-L6-v2
      callboard model deploy minilm --wait
      callboard model predict minilm "today is sunny"
    """


@model.command()
@click.argument("name")
@click.argument("source")
@click.option(
    "--runtime",
    help="embedding, cross-encoder, text-classification, token-classification, onnx or python. "
    "Default: by its files.",
)
@click.option(
    "--file", help="The ONNX file, where there are several. Default: model.onnx or onnx/model.onnx."
)
@click.option(
    "--pooling",
    help="mean, mean_sqrt_len, max, weighted_mean, cls, last_token, or none if the graph pools by "
    "itself. Default: as the model's files say, else mean.",
)
@click.option(
    "--normalize/--no-normalize",
    default=None,
    help="Scale each vector to length 1. Default: as modules.json says, else on.",
)
@click.option(
    "--max-length",
    type=COUNT,
    help="Texts are cut to this many tokens. Default: as the model's files say, else 512.",
)
@click.option(
    "--query-prefix", help="Put before texts of the kind `query`. Default: the prompt `query`."
)
@click.option(
    "--passage-prefix",
    help="Put before texts of the kind `passage`. Default: the prompt `document`.",
)
@click.option("--quantize", type=click.Choice(["int8"]), help="Faster, and a little less exact.")
@click.option(
    "--trust-remote-code", is_flag=True, help="Let the model's own code run here, to convert it."
)
@click.option(
    "--max-batch", type=COUNT, help="The most requests in one batch. Default: 32, or 1 for onnx."
)
@click.option("--threads", type=COUNT, help="Threads for each replica. Default: 1.")
@memory_option
@gpus_option
@env_option
@json_option
@with_client
def add(client: Client, name: str, source: str, as_json: bool, **options: Any) -> None:
    """Store a model's next version from a file, folder, zip or hf:OWNER/REPO.

    A Python model's folder is stored whole, except for .git, .venv, .cache and __pycache__.
    Options are not inherited from earlier versions.

    \b
    Example:
      callboard model add minilm hf:sentence-transformers/all-MiniLM-L6-v2
      callboard model add spam ./spam-filter --memory 2g
    """
    added = client.models.add(name, source, **options)
    if as_json:
        print_json(added)
    else:
        size = spell_bytes(added["size"] or 0)
        click.echo(f"Added {name} version {added['version']} ({added['runtime']}, {size}).")
        if settings := describing.settings(added["spec"]):
            print_fields(settings, list(settings))
        print_differences(added["previous_version"], added["changes"])


for _command in (deploy, scale, promote, rollback, undeploy, show, logs, configure, apply):
    model.add_command(_command)


@model.command("list")
@json_option
@with_client
def list_models(client: Client, as_json: bool) -> None:
    """List the models.

    \b
    Example:
      callboard model list --json
    """
    columns = ["name", "state", "version", "ready", "target", "reason"]
    hint = "No models yet. Add one with `callboard model add NAME SOURCE`."
    print_rows(client.models.list(), columns, as_json=as_json, empty=hint)


@model.command()
@click.argument("name")
@json_option
@with_client
def history(client: Client, name: str, as_json: bool) -> None:
    """List every change to a model, with its cause.

    \b
    Example:
      callboard model history minilm
    """
    columns = ["at", "event", "version", "cause"]
    print_rows(client.models.history(name), columns, as_json=as_json, empty="No changes yet.")


@model.command()
@click.argument("name")
@click.argument("given", metavar="[INPUT]", default="-")
@click.option("--file", type=click.Path(path_type=Path), help="Read the input from this file.")
@click.option("--version", type=COUNT, help="Only this version may answer.")
@click.option("--kind", type=click.Choice(["query", "passage"]), help="Picks the text's prefix.")
@click.option("--prompt-name", help="Picks one of the model's prompts as the prefix.")
@click.option("--truncate/--no-truncate", default=None, help="Cut a long text, or refuse it.")
@click.option(
    "--timeout",
    type=Seconds(0, PREDICT_SECONDS, min_open=True),
    help="The deadline in seconds. Default: 30.",
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON, as it does anyway.")
@with_client
def predict(
    client: Client, name: str, given: str, file: Path | None, as_json: bool, **options: Any
) -> None:
    """Call a model, and print its answer as JSON.

    INPUT is JSON, or else plain text, which is sent as a JSON string. Without it, or with `-`,
    standard input is read.

    \b
    Example:
      callboard model predict minilm "today is sunny"
      callboard model predict spam '{"subject": "You won"}'
    """
    if file and given != "-":
        raise WrongCall("give INPUT or --file, not both")
    if given == "-":
        from callboard.common.decoding import decode  # slow to import

        if not file and sys.stdin.isatty():
            raise WrongCall("give INPUT, --file, or the input on standard input")
        given = decode(file.read_bytes() if file else sys.stdin.buffer.read(), "the input")
        given = given.rstrip("\r\n")
    print_json(client.models.predict(name, _payload(given), **options))


def _payload(text: str) -> Any:
    try:
        return parse_json(text)
    except Invalid as error:
        if text.lstrip().startswith(("{", "[")):
            raise WrongCall(str(error).replace("the body", "the input")) from None
        return text


@model.command()
@click.argument("name")
@click.option("--version", type=COUNT, help="Delete only this version.")
@click.option("--force", is_flag=True, help="Undeploy the model first.")
@with_client
def delete(client: Client, name: str, version: int | None, force: bool) -> None:
    """Delete a model and its files. One that is in use is refused.

    \b
    Example:
      callboard model delete minilm --force
      callboard model delete minilm --version 1
    """
    if version is None:
        client.models.delete(name, force=force)
        click.echo(f"Deleted {name}.")
    elif force:
        raise WrongCall("--force is for a whole model; deploy another version first instead")
    else:
        client.models.delete_version(name, version)
        click.echo(f"Deleted {name} version {version}.")
