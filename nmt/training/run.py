"""A run as its caller sees it, and the hooks that it calls."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from nmt.checkpoints.records import read_records
from nmt.checkpoints.run_folder import BEST
from nmt.config.schema import RunConfig
from nmt.errors import RunError, UserError

Metrics = dict[str, Any]


class StateLost(RunError):
    """The weights in memory may be half updated. Only a checkpoint can be trusted."""


class ScorerFailed(Exception):
    """Its cause is what a scorer of the caller's raised."""


class Run:
    """What `nmt.train` returns, and what each hook is given."""

    def __init__(self, folder: Path, config: RunConfig) -> None:
        self.folder = folder
        self.config = config  # with every default filled in, by the time that a hook sees it
        self.step = 0
        self.is_finished = False
        self.is_stopped = False

    def __repr__(self) -> str:
        return f"<Run in {self.folder} at step {self.step}>"

    @property
    def best(self) -> Path | None:
        """The checkpoint of the best evaluation."""
        path = self.folder / BEST
        return path if path.exists() else None

    @property
    def metrics(self) -> list[Metrics]:
        """The rows of `metrics.jsonl`."""
        return read_records(self.folder)

    def stop(self) -> None:
        """Saves and returns before the next update. The same call resumes. Safe on any thread."""
        self.is_stopped = True


class Hook:
    """Override the events that you need. They come in this order."""

    def between_updates(self, run: Run) -> None:
        """Before the first update, and after each. The run evaluates and saves here."""

    def on_update(self, run: Run, metrics: Metrics) -> None:
        """After each update. `metrics` has its `step`, `loss`, `learning_rate` and more."""

    def on_summary(self, run: Run, metrics: Metrics) -> None:
        """After each update that gets a row in `metrics.jsonl`."""

    def on_evaluation(self, run: Run, metrics: Metrics) -> None:
        """For each validation set. `metrics` has `step`, `eval_set`, `loss` and the scores."""

    def on_checkpoint(self, run: Run, path: Path) -> None:
        """After a checkpoint is written whole."""

    def on_end(self, run: Run) -> None:
        """Once, when the run is finished or stopped, and all is saved."""


class CallersHooks:
    """The caller's hooks and scorers. An exception in one stops the run as `Run.stop` does."""

    def __init__(
        self, hooks: Iterable[Hook] = (), scorers: Mapping[str, Callable[..., Any]] = {}
    ) -> None:
        self.scorers = {name: partial(_guarded, scorer) for name, scorer in scorers.items()}
        self._hooks = list(hooks) if isinstance(hooks, Iterable) else [hooks]
        self.failure: BaseException | None = None  # to raise once the run is saved
        for hook in self._hooks:
            if not isinstance(hook, Hook):
                raise UserError(f"hooks: {hook!r} is not an instance of nmt.Hook; pass [MyHook()]")

    def tell(self, event: str, run: Run, *arguments: Any) -> None:
        if self.failure:
            return
        try:
            for hook in self._hooks:
                own = (value.copy() if type(value) is dict else value for value in arguments)
                getattr(hook, event)(run, *own)
        except BaseException as error:
            self.failure = error
            run.stop()


def _guarded(scorer: Callable[..., Any], *sentences: list[str]) -> Any:
    try:
        return scorer(*sentences)
    except Exception as error:
        raise ScorerFailed from error
