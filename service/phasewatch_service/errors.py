"""Refusals that any layer may raise. `routes.errors` turns them into answers."""

from collections.abc import Mapping

from fastapi import HTTPException

from phasewatch.errors import PhasewatchError


class ChooseTestbed(PhasewatchError):
    """Raised when a request fits several testbeds. `names` maps their keys to their names.

    The message lists the keys, which the API takes. `for_people` has only the names.
    """

    def __init__(self, names: Mapping[str, str]) -> None:
        choices = ", ".join(f"{key} ({name})" for key, name in names.items())
        super().__init__(f"Choose a testbed: {choices}.")
        self.names = names
        self.for_people = f"Choose a testbed: {' or '.join(names.values())}."


def not_found() -> HTTPException:
    """The 404 to raise, worded the same for what is private and what does not exist."""
    return HTTPException(404, "There is nothing here, or it belongs to a private project.")
