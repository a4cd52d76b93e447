"""Warns, long before the time limit, of a job with `--requeue` that would not hear the warning."""

import math
import re

from roost.training.request.settings import Settings
from roost.training.supervisor import console
from roost.training.supervisor import messages as m

# Many programs load their data and model before they install a handler.
_PATIENCE = 60.0
_PATIENCE_WITH_PROGRESS = 3.0
_PROGRESS = re.compile(
    r"(?im)\b(?:global_)?(?:step|epoch|iter|iteration|batch|loss)['\"]?[ :=\[#]+\d"
    r"|^(?:metric|throughput):"
)


class Readiness:
    """Follows the ranks' stages and output, to tell when the program is under way.

    It is when it has printed its progress for a while, or has long been done with its imports.
    """

    def __init__(self, settings: Settings, ranks: int, now: float, warn_at: float) -> None:
        self._signal, self._ranks = settings.warn_signal.name, ranks
        self._patience = min(_PATIENCE, (warn_at - now) / 2)
        self._stages: dict[int, str] = {}
        self._first_progress = self._due = math.inf
        self._is_settled, self._has_warned = not settings.requeue, False

    def on_report(self, report: m.Report, now: float) -> None:
        if self._is_settled:
            return
        match report:
            case m.Stage(stage="handles"):
                self._is_settled = True
                if self._has_warned:
                    console.say(f"roost train: rank {report.rank} now handles {self._signal}")
            case m.Leaving() | m.Exited():
                self._is_settled = True
            case m.Stage(rank, stage):
                self._stages[rank] = stage
                all_run = list(self._stages.values()) == ["running"] * self._ranks
                self._due = now + self._patience if all_run else math.inf
            case m.Output(data=data) if not self._has_warned and _PROGRESS.search(data):
                self._first_progress = min(self._first_progress, now)
                has_lasted = now - self._first_progress >= _PATIENCE_WITH_PROGRESS
                if has_lasted and self._have_all_imported():
                    self._due = min(self._due, now + 1)  # for a stage that is yet to be reported

    def tell(self, now: float) -> None:
        """Print the warning, if it is due."""
        if now >= self._due and not (self._is_settled or self._has_warned):
            self._has_warned = True
            console.command(
                "warning",
                f"No rank handles {self._signal} so far, so a requeue would lose unsaved work. "
                'With Lightning or Hugging Face\'s Trainer, add "import roost_resume". Otherwise '
                "use roost_stop, or name the signal that you handle with --warn-signal",
            )

    def _have_all_imported(self) -> bool:
        return len(self._stages) == self._ranks and "importing" not in self._stages.values()
