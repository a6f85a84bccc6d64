"""Every name that users' programs may rely on, one to a line."""

import dataclasses
import inspect

import click
import mongomock

import callboard.client
from callboard.cli import main
from callboard.settings import Settings, variable
from callboard.store import Store
from tasks import names
from tests.support.doubles import RecordingDispatcher
from web.app import create_app
from web.context import Services


def lines():
    return {*_routes(), *_commands(main, "callboard"), *_client(), *_settings(), *_tasks()}


def _routes():
    store = Store(mongomock.MongoClient()["unused"], Settings())
    for rule in create_app(Services(store, RecordingDispatcher())).url_map.iter_rules():
        if not rule.endpoint.startswith(("dashboard", "swagger")):
            shape = "/".join("*" if "<" in part else part for part in rule.rule.split("/"))
            yield from (f"route {verb} {shape}" for verb in rule.methods - {"HEAD", "OPTIONS"})


def _commands(command, path):
    yield f"command {path}"
    for option in command.params:
        if isinstance(option, click.Option):
            yield from (f"command {path} {flag}" for flag in option.opts + option.secondary_opts)
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from _commands(command.get_command(context, name), f"{path} {name}")


def _client():
    yield from (f"client {name}" for name in callboard.client.__all__)
    client = callboard.client.Client("http://unused", "unused")
    parts = {f"Client.{name}": part for name, part in vars(client).items() if name[0] != "_"}
    for owner, part in {"Client": client, **parts}.items():
        for name, method in inspect.getmembers(part, inspect.ismethod):
            if name[0] != "_":
                yield f"client {owner}.{name}"
                for argument in inspect.signature(method).parameters.values():
                    if argument.kind is not argument.VAR_KEYWORD:
                        yield f"client {owner}.{name}({argument.name})"


def _settings():
    return (f"setting {variable(setting.name)}" for setting in dataclasses.fields(Settings))


def _tasks():
    return (f"celery {value}" for name, value in vars(names).items() if name.isupper())
