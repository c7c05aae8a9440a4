"""The `flawlens` command. Each command imports its workflow when it runs, so that --help is instant."""

import sys
from typing import Annotated

import typer

from flawlens import __version__
from flawlens.cli.benchmark import benchmark
from flawlens.cli.common_options import REFUSED
from flawlens.cli.compare import compare
from flawlens.cli.data import data
from flawlens.cli.demo import demo
from flawlens.cli.evaluate import evaluate
from flawlens.cli.explain import explain
from flawlens.cli.inspect import InspectCommand, inspect
from flawlens.cli.models import models
from flawlens.cli.process_settings import set_up_process
from flawlens.cli.review import review
from flawlens.cli.serve import serve
from flawlens.cli.study import study
from flawlens.cli.train import train
from flawlens.core.errors import FlawlensError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (demo, inspect, review, compare, train, evaluate, explain, models, benchmark, study, serve):
    app.command(cls=InspectCommand if command is inspect else None)(command)
app.add_typer(data, name="data")


def _print_version(asked: bool) -> None:
    if asked:
        print(__version__)
        raise typer.Exit


@app.callback()
def flawlens(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Train a small defect detector on your photos, run it offline, and get a report."""


def main() -> None:
    """Run the command that `sys.argv` names. Any error gives exit code 2, with its cause on standard error."""
    set_up_process()
    try:
        app(prog_name="flawlens")
    except (FlawlensError, OSError) as error:
        print(f"flawlens: {error}", file=sys.stderr)
        sys.exit(REFUSED)
    except Exception:
        # Python's own exit code for a crash is 1, which a production line would read as a finding.
        sys.excepthook(*sys.exc_info())
        sys.exit(REFUSED)
