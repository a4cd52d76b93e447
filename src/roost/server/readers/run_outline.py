"""What a run's page and its jobs' pages share: the run's jobs, its cancels and its reruns."""

from roost.store.view import RunView


class RunOutline:
    def __init__(self, run: RunView) -> None:
        self.run = run
