"""Sending what waits in the spool, around a new upload which none of it may hold up."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from phasewatch import words
from phasewatch.errors import PhasewatchError
from phasewatch_runner import spool
from phasewatch_runner.refusals import Busy, Rejected, Unavailable
from phasewatch_runner.spool import Spool, SpooledUpload

BY_HAND = "`phasewatch upload FILE` sends it."


class Backlog:
    """The results that wait in a spool, apart from `own`, the files of the new upload itself.

    `send` makes one attempt. A result that is taken is deleted, and a rejected one set aside.
    """

    def __init__(
        self,
        waiting: Spool,
        own: list[Path],
        send: Callable[[SpooledUpload], object],
        say: Callable[[str], None],
    ) -> None:
        self._spool, self._own, self._send, self._say = waiting, own, send, say

    def __bool__(self) -> bool:
        return bool(self._files())

    def send_before(self) -> None:
        """Sends what waits ahead of the new result, since it may hold that result's baseline.

        A suspect, one that failed while the service was up, stays: it may bring the service down.
        """
        for entry in self._entries():
            if not entry.why.is_suspect and (error := self._attempt(entry)):
                with suppress(PhasewatchError):
                    entry.noting(reason=str(error), is_suspect=not isinstance(error, Busy))
                if isinstance(error, Unavailable) and error.status in (None, 429):
                    return  # the others would meet the same time-out, or the same limit

    def send_after(self) -> None:
        """Sends what still waits, suspects too, and stops at a failure that may pass.

        The service has just taken a result, so a suspect that fails again is set aside.
        """
        for entry in self._entries():
            if not (error := self._attempt(entry)):
                continue
            if entry.why.is_suspect and not isinstance(error, Busy):
                self._set_aside(entry, error)
                continue
            with suppress(PhasewatchError):
                entry.noting(reason=str(error), is_suspect=not isinstance(error, Busy))
            self._say(f"warning: {entry} still waits for the next upload: {error}")
            return

    def mention_stranded(self, url: str) -> None:
        """Warns of results that wait for `url` in the spools of other tokens.

        They are not sent, since nothing shows that they belong to this token's project.
        """
        stranded = 0
        for file in spool.all_files():
            if file.suffix == spool.WAITING and file.parent != self._spool.folder:
                with suppress(PhasewatchError):
                    stranded += SpooledUpload.read(file).why.url in (None, url)
        if stranded:
            self._say(
                f"warning: the spool holds {words.plural(stranded, 'result')} from another token, "
                "which this one does not send. `phasewatch doctor` says how to send them."
            )

    def _files(self) -> list[Path]:
        return [file for file in self._spool.waiting() if file not in self._own]

    def _entries(self) -> list[SpooledUpload]:
        entries = []
        for file in self._files():
            try:
                entries.append(SpooledUpload.read(file))
            except PhasewatchError as error:
                with suppress(PhasewatchError):  # another job may have just sent it
                    self._say(f"warning: set aside {spool.set_aside(file)}: {error}")
        return entries

    def _attempt(self, entry: SpooledUpload) -> PhasewatchError | None:
        """The error, if it still waits."""
        try:
            self._send(entry)
        except Rejected as error:
            self._set_aside(entry, error)
        except PhasewatchError as error:
            return error if entry.file.exists() else None  # or another job has just sent it
        else:
            with suppress(OSError):  # to send it twice does no harm
                entry.file.unlink()
            self._say(f"sent the waiting result of {words.commit(entry.context.commit)}")
        return None

    def _set_aside(self, entry: SpooledUpload, error: PhasewatchError) -> None:
        with suppress(PhasewatchError):
            entry.noting(reason=str(error))
        with suppress(PhasewatchError):
            file = spool.set_aside(entry.file)
            self._say(f"warning: set aside {entry}, as {error} It is in {file}; {BY_HAND}")
