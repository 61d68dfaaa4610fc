"""The `phasewatch-server` command. It is installed even where the service's libraries are not."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from phasewatch import words
from phasewatch.errors import PhasewatchError
from phasewatch.examples import epilog
from phasewatch_service.projects.scopes import Scope

if TYPE_CHECKING:
    from sqlalchemy import Engine
    from sqlalchemy.orm import Session

    from phasewatch_service.storage.tables import Project

app = typer.Typer(
    help="Store results, compare them with their baseline, and comment on pull requests.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
project_commands = typer.Typer(help="Manage projects.", no_args_is_help=True)
token_commands = typer.Typer(help="Manage tokens.", no_args_is_help=True)
app.add_typer(project_commands, name="project")
app.add_typer(token_commands, name="token")

Name = Annotated[str, typer.Argument(metavar="OWNER/NAME", help="The GitHub repository.")]
File = Annotated[Path, typer.Argument(metavar="FILE")]

_LIBRARIES = (
    "alembic",
    "apprise",
    "fastapi",
    "msgspec",
    "prometheus_client",
    "pydantic_settings",
    "sqlalchemy",
    "uvicorn",
)


def _example(arguments: str) -> str:
    return epilog(f"phasewatch-server {arguments}")


@app.command(epilog=_example("serve --host 0.0.0.0 --port 8000"))
def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
) -> None:
    """Bring the database up to date, and serve the API and the dashboard."""
    from phasewatch_service import server

    server.serve(host, port)


@app.command(epilog=_example("backup monday.db"))
def backup(file: File) -> None:
    """Copy the whole database into a new file, while the service runs."""
    from phasewatch_service.operations import backups

    backups.back_up(_engine(), file)
    print(f"wrote {file} ({words.size(file.stat().st_size)})", file=sys.stderr)


@app.command(epilog=_example("restore monday.db"))
def restore(file: File) -> None:
    """Fill an empty database from a backup."""
    from phasewatch_service.operations import backups

    backups.restore(_engine(), file)
    print(f"restored {file}", file=sys.stderr)


@project_commands.command("create", epilog=_example("project create lab/euler --public"))
def create_project(
    name: Name,
    public: Annotated[bool, typer.Option("--public", help="Let anyone see its pages.")] = False,
    baseline_branch: Annotated[str, typer.Option(help="The branch that trends follow.")] = "main",
) -> None:
    """Create a project, and print an upload token."""
    from phasewatch_service.projects import registry, tokens

    with _database() as db:
        _, secret = tokens.issue(db, registry.create(db, name, public, baseline_branch))
    _show_once(secret)


@project_commands.command(epilog=_example("project trust lab/euler 123456789"))
def trust(
    name: Name,
    repository_id: Annotated[int, typer.Argument(metavar="REPOSITORY_ID", min=1, max=10**18 - 1)],
) -> None:
    """Let the workflows of the GitHub repository with this id upload by OIDC."""
    from phasewatch_service.github import oidc

    with _database() as db:
        oidc.trust(db, _project(db, name), repository_id)


@project_commands.command(epilog=_example("project distrust lab/euler"))
def distrust(name: Name) -> None:
    """Take no more uploads by OIDC."""
    from phasewatch_service.github import oidc

    with _database() as db:
        oidc.trust(db, _project(db, name), None)


@project_commands.command(epilog=_example("project notify lab/euler slack://TokenA/TokenB/TokenC"))
def notify(
    name: Name,
    url: Annotated[
        str,
        typer.Argument(
            metavar="URL",
            help="An Apprise address, such as slack://…. `-` reads it from standard input, "
            "and `off` ends notifications.",
        ),
    ],
) -> None:
    """Set where news of the baseline branch is sent."""
    from phasewatch_service.notifications import delivery

    address = sys.stdin.readline() if url == "-" else url
    with _database() as db:
        if address == "off":
            delivery.remove_receiver(db, _project(db, name))
            said = "no longer sends notifications"
        else:
            said = f"now notifies {delivery.set_receiver(db, _project(db, name), address)}"
    print(f"{name} {said}.", file=sys.stderr)


@token_commands.command(
    "create", epilog=_example("token create lab/euler --scope admin --label laptop")
)
def create_token(
    name: Name,
    scope: Annotated[Scope, typer.Option(help="Each includes those before it.")] = Scope.UPLOAD,
    label: Annotated[str, typer.Option(metavar="TEXT", help="What the token is for.")] = "",
) -> None:
    """Print another token for a project."""
    from phasewatch_service.projects import tokens

    with _database() as db:
        _, secret = tokens.issue(db, _project(db, name), scope, label)
    _show_once(secret)


@token_commands.command("list", epilog=_example("token list lab/euler"))
def list_tokens(name: Name) -> None:
    """Print the id, scope, date and label of a project's tokens."""
    from phasewatch_service.projects import tokens

    with _database() as db:
        for token in tokens.of_project(db, _project(db, name)):
            scope, label = "revoked" if token.revoked_at else token.scope, token.label
            print(f"{token.id}\t{scope}\t{token.created_at:%Y-%m-%d}\t{words.printable(label)}")


@token_commands.command("revoke", epilog=_example("token revoke lab/euler 3"))
def revoke_token(
    name: Name, token_id: Annotated[int, typer.Argument(metavar="ID", min=0, max=2**31 - 1)]
) -> None:
    """Make a token useless, at once."""
    from phasewatch_service.projects import tokens

    with _database() as db:
        if not tokens.revoke(db, _project(db, name), token_id):
            raise PhasewatchError(f"{name} has no token {token_id}. `token list` shows the ids.")


def _show_once(token: str) -> None:
    print(token)
    print("Keep this token as PHASEWATCH_TOKEN; it cannot be shown again.", file=sys.stderr)


def _project(db: "Session", name: str) -> "Project":
    from phasewatch_service.projects import registry

    if project := registry.by_name(db, name):
        return project
    raise PhasewatchError(f"there is no project {name}. Create it with `project create`.")


def _engine() -> "Engine":
    from phasewatch_service.settings import ServiceSettings
    from phasewatch_service.storage.database import open_database

    return open_database(ServiceSettings.from_environment().database_url)


@contextmanager
def _database() -> Iterator["Session"]:
    from phasewatch_service.storage.database import new_session

    with new_session(_engine()) as db, db.begin():
        yield db


def main() -> None:
    """Run `phasewatch-server`. A `PhasewatchError` or `OSError` is printed, and exits with 2."""
    try:
        if not all(map(find_spec, _LIBRARIES)):
            raise PhasewatchError(
                "the service's libraries are not installed. Install phasewatch with its "
                "[service] extra."
            )
        app()
    except (PhasewatchError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
