"""What a process's lifetime can tell of a change at the very start or end of a run.

The margins are the time before the first event and after the last. Marking old code there shortens
a margin by as much as it lengthens the total, and new work does not.
"""

from collections.abc import Sequence

from phasewatch.arrays import Floats
from phasewatch.attribution.ledger import Effect, Ledger
from phasewatch.attribution.tree import ROOT
from phasewatch.model.run import Part
from phasewatch.stats import tuning


def adjoining(ledger: Ledger, effects: Sequence[Effect]) -> tuple[Floats | None, float]:
    """The margins that these effects touch, and their slack. None if they can tell nothing.

    One alone is less noisy than both, and only the one after the last event has slack.
    """
    if ledger.margins is None or not effects:
        return ledger.margins, ledger.margin_slack
    ends = {ledger.tree.end_of(effect.row) for effect in effects}
    if ends == {"first"} and ledger.first_margin is not None:
        return ledger.first_margin, 0
    if ledger.margin_slack > tuning.MOST * sum(abs(effect.delta) for effect in effects):
        return None, 0
    if ends == {"last"} and ledger.first_margin is not None:
        return (ledger.margins - ledger.first_margin).clip(0), ledger.margin_slack
    return ledger.margins, ledger.margin_slack


def can_excuse(ledger: Ledger, margins: Floats | None, slack: float, gained: float) -> bool:
    """Whether they are known so well that an all-clear holds if they pay for `gained` ns."""
    if margins is None:
        return False
    error = tuning.PAID * ledger.measure(margins, ROOT, Part.HOST).se + slack
    return gained <= 0 or min(error, gained) < tuning.RULED_OUT * (ledger.size + gained)


def weight_in_total(ledger: Ledger, row: int) -> float:
    """How many times a phase's time counts in the total, which takes each rank to be the slowest.

    That is more than once if only some of the ranks enter it.
    """
    calls = float(ledger.tree.calls[:, row].max())
    return max((ledger.ranks or 1) / calls, 1) if calls else 1
