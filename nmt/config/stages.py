"""The keys of one stage in `train.stages`."""

from collections.abc import Iterator
from typing import Any

from nmt.optim.options import Count, NonNegative, Options, Problem, suggest

FREEZING_KEYS = ("freeze_variables", "freeze_layers")
SCHEDULE_KEYS = ("decay_type", "decay_params")
_KEYS = (
    *FREEZING_KEYS,
    *SCHEDULE_KEYS,
    *"learning_rate minimum_learning_rate maximum_learning_rate dropout label_smoothing".split(),
)


class StageConfig(Options):
    """How a stage differs from the rest of the config. Nothing carries over to the next."""

    steps: Count | None = None
    early_stopping: bool = True  # whether `eval.early_stopping` may end it
    weights: dict[str, NonNegative] = {}  # by corpus
    params: dict[str, Any] = {}

    def conflicts(self) -> Iterator[Problem]:
        for key in self.params.keys() - set(_KEYS):
            yield Problem(("params", key), f"cannot change by stage; {suggest(key, _KEYS)}")
