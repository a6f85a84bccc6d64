"""The `callboard` command. A subcommand's module is imported only when it is called."""

import importlib
from typing import Any

import click

from callboard import __version__
from callboard.common.errors import CallboardError

# name: (module in this package, its command, the line in `callboard --help`)
_COMMANDS = {
    "demo": ("demo", "demo", "Grade a class and serve a model on a private fleet."),
    "up": ("up", "up", "Run the whole system on this machine."),
    "status": ("status", "status", "Show the fleet at a glance."),
    "model": ("model", "model", "Add, deploy and call models."),
    "grade": ("grade", "grade", "Grade a class, here or on the fleet."),
    "submit": ("submit", "submit", "Hand in your own work, and read the feedback."),
    "me": ("me", "me", "Show your own assignments, submissions and grades."),
    "check": ("check", "check", "Try an autograder with its solution and with nothing."),
    "export": ("export", "export", "List or write the grades that the fleet holds."),
    "gradebook": ("gradebook", "gradebook", "List a course's grades across its assignments."),
    "course": ("course", "course", "Create, set up, archive and delete courses."),
    "roster": ("roster", "roster", "Keep the list of a course's students and staff."),
    "assignment": ("assignment", "assignment", "Set up assignments, extend and publish them."),
    "schedule": ("schedule", "schedule", "Have an assignment graded at its close, or later."),
    "fetch": ("fetch", "fetch", "See and retry hand-ins from git."),
    "run": ("run", "run", "Start runs and follow them."),
    "job": ("job", "job", "Look at jobs, their attempts and their logs."),
    "score": ("score", "score", "See how a student's score came about, or set it by hand."),
    "lti": ("lti", "lti", "Connect an LMS, for sign-in, the roster and grades."),
    "webhook": ("webhook", "webhook", "Have your own server told when jobs and runs finish."),
    "worker": ("worker", "worker", "Start workers, and see how they are."),
    "doctor": ("doctor", "doctor", "Check this host's set-up."),
    "token": ("token", "token", "Create, list and revoke tokens."),
    "audit": ("token", "audit", "List who did what."),
    "backup": ("backup", "backup", "Copy the database into one file."),
    "restore": ("backup", "restore", "Fill an empty database from a backup."),
    "import": ("importing", "importing", "Copy a Broadway server's data."),
    "web": ("roles", "web", "Serve the API."),
    "control": ("roles", "control", "Run the sweeps and the other control tasks."),
    "beat": ("roles", "beat", "Tell control when to sweep."),
}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module, attribute, _ = _COMMANDS[cmd_name]
        command: click.Command = getattr(importlib.import_module(f"{__name__}.{module}"), attribute)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, line) for name, (_, _, line) in _COMMANDS.items()])

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        return super().parse_args(ctx, _with_range_joined(args))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except CallboardError as error:
            raise click.ClickException(str(error)) from None
        except BrokenPipeError:
            raise  # click ends quietly when a reader such as `head` has had enough
        except OSError as error:
            where = f"{error.filename}: " if error.filename else ""
            raise click.ClickException(f"{where}{error.strerror or error}") from None


def _with_range_joined(args: list[str]) -> list[str]:
    """Horovod's users type `--cooldown-range LO HI`, and a click option has one fixed length."""
    for at in range(len(args) - 2):
        flag, *bounds = args[at : at + 3]
        if flag == "--cooldown-range" and all(
            each.strip("[],").replace(".", "").isdigit() for each in bounds
        ):
            return [*args[: at + 1], " ".join(bounds), *args[at + 3 :]]
    return args


@click.group("callboard", cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="callboard")
def main() -> None:
    """Grade student submissions and serve models on a fleet of worker hosts.

    \b
    Example:
      callboard demo
    """
