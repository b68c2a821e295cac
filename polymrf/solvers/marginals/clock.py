"""The time of a call whose work goes on after the optimum is proved, which ends a `Run` and all its children."""

from polymrf.budget import Budget
from polymrf.solvers.core.best import Best
from polymrf.solvers.core.run import Run


class Clock(Budget):
    """Ends with the user's time limit, Ctrl-C or callback, or after `seconds`.

    It and its parts have `search_seconds` between them for searching, from when the first search starts.
    """

    def __init__(self, root: Run, seconds: float, search_seconds: float, within: "Clock | None" = None) -> None:
        super().__init__(min(seconds, root.remaining), within)
        self.root, self.threads, self._search_seconds = root, root.threads, search_seconds
        self._searches: list[Budget] = [] if within is None else within._searches

    def exhausted(self) -> bool:
        if self.root.exhausted():
            self.stop(self.root.stopped_by or "time_limit")
        return super().exhausted()

    def part(self, seconds: float) -> "Clock":
        return Clock(self.root, seconds, self._search_seconds, self)

    def for_search(self) -> "Clock":
        if not self._searches:
            self._searches.append(Budget(self._search_seconds))
        return self.part(self._searches[0].remaining)

    def run(self, best: Best, seconds: float | None = None) -> Run:
        """Return a run whose iterations the user sees."""
        run = Run(best, seconds, self.threads, self)
        run.on_record = self.record
        return run

    def record(self) -> None:
        if self.root.stopped_by is None:
            self.root.record()
