"""The `phasewatch-server` command. It is installed even where the service's libraries are not."""

import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING, Annotated

import typer

from phasewatch.errors import PhasewatchError
from phasewatch_service.settings import Settings

if TYPE_CHECKING:
    from sqlalchemy.orm import Session

app = typer.Typer(
    help="Store results, compare them with their baseline, and comment on pull requests.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
projects = typer.Typer(help="Manage projects.", no_args_is_help=True)
tokens = typer.Typer(help="Manage tokens.", no_args_is_help=True)
app.add_typer(projects, name="project")
app.add_typer(tokens, name="token")

Name = Annotated[str, typer.Argument(metavar="OWNER/NAME", help="The GitHub repository.")]


@app.command()
def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
) -> None:
    """Bring the database up to date, and serve the API and the dashboard."""
    import uvicorn

    from phasewatch_service.app import create_app
    from phasewatch_service.storage.database import open_database

    ipv6 = ":" in host
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ipv6 else socket.AF_INET
        )
    except OSError as error:
        raise PhasewatchError(
            f"cannot listen on {host}, port {port}: {error.strerror}. Choose another with --port."
        ) from error
    address = f"http://{f'[{host}]' if ipv6 else host}:{listener.getsockname()[1]}"
    settings = Settings.from_environment(address)
    application = create_app(settings, open_database(settings.database_url))
    print(f"phasewatch is listening on {address}", file=sys.stderr, flush=True)
    # No access log: the links to private comparisons carry a key.
    config = uvicorn.Config(application, log_level="warning", access_log=False)
    uvicorn.Server(config).run([listener])


@projects.command("create")
def create_project(
    name: Name,
    public: Annotated[bool, typer.Option("--public", help="Let anyone see its pages.")] = False,
    baseline_branch: Annotated[str, typer.Option(help="The branch that trends follow.")] = "main",
) -> None:
    """Create a project, and print its token."""
    from phasewatch_service.projects import registry

    with _database() as db:
        token = registry.issue_token(db, registry.create(db, name, public, baseline_branch))
    _show_once(token)


@tokens.command("create")
def create_token(name: Name) -> None:
    """Print another token for a project."""
    from phasewatch_service.projects import registry

    with _database() as db:
        if not (project := registry.by_name(db, name)):
            raise PhasewatchError(f"there is no project {name}. Create it with `project create`.")
        token = registry.issue_token(db, project)
    _show_once(token)


def _show_once(token: str) -> None:
    print(token)
    print("Keep this token as PHASEWATCH_TOKEN; it cannot be shown again.", file=sys.stderr)


@contextmanager
def _database() -> Iterator["Session"]:
    from sqlalchemy.orm import Session

    from phasewatch_service.storage.database import open_database

    with Session(open_database(Settings.from_environment().database_url)) as db, db.begin():
        yield db


def main() -> None:
    try:
        if not all(map(find_spec, ("alembic", "fastapi", "sqlalchemy", "uvicorn"))):
            raise PhasewatchError(
                "the service's libraries are not installed. Install phasewatch with its "
                "[service] extra."
            )
        app()
    except PhasewatchError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
