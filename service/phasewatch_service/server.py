"""Starting one replica."""

import socket
import sys

import uvicorn

from phasewatch.errors import PhasewatchError
from phasewatch.garbage import collect_rarely
from phasewatch_service.app import create_app
from phasewatch_service.operations import logs
from phasewatch_service.orchestration import indexing
from phasewatch_service.settings import ServiceSettings
from phasewatch_service.storage.database import new_session, open_database

# A page hands the interpreter over at each query, and would wait 5 ms for a comparison to
# hand it back.
_SWITCH_INTERVAL_S = 0.0005


def serve(host: str, port: int) -> None:
    """Migrate the database, finish its indexing, and serve until stopped. Port 0 takes a free one.

    Raises `PhasewatchError` if the address, the settings or the database cannot be used.
    """
    listener = _listen(host, port)
    address = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
    settings = ServiceSettings.from_environment(address)
    engine = open_database(settings.database_url)
    logs.configure()
    with new_session(engine) as db:
        indexing.catch_up(db)
    sys.setswitchinterval(_SWITCH_INTERVAL_S)
    collect_rarely()
    # uvicorn's access log would hold the keys in the links to private comparisons.
    config = uvicorn.Config(create_app(settings, engine), log_config=None, access_log=False)
    print(f"phasewatch is listening on {address}", file=sys.stderr, flush=True)
    uvicorn.Server(config).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise PhasewatchError(
            f"cannot listen on {host}, port {port}: {error.strerror}. Choose another with --port."
        ) from error
    # asyncio sets this only on sockets of its own. Without it, a small answer waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
