"""How far a run has come: with the weights and the optimizer's state, all that a resume needs."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

from nmt.batching.updates import Cursor
from nmt.config.schema import EarlyStopping
from nmt.tokens.calibration import Calibration

_LOWER_IS_BETTER = ("loss", "perplexity", "ter", "wer")


@dataclass(frozen=True)
class Progress:
    data: str | None  # a digest of the corpora that the cursor points into; None if not known
    step: int = 0
    cursor: Cursor = Cursor()
    paced_from: tuple[int, int] = (0, 0)  # the step and position of the last change of batch size
    skipped: int = 0
    skipped_in_a_row: int = 0
    evaluations: tuple[dict[str, Any], ...] = ()  # each with its step, eval_set and metrics
    eval_data: dict[str, str] = field(default_factory=dict)  # identifies each validation set
    late: int = 0  # workers' shares that came too late for their update
    borders: tuple[int, ...] = ()  # the steps at which its stages have ended
    calibrations: dict[str, Calibration] = field(default_factory=dict)  # of the latest evaluation

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Progress":
        sequences = "paced_from", "evaluations", "borders"
        tuples: dict[str, Any] = {key: tuple(data[key]) for key in sequences}
        fits = {key: Calibration(**own) for key, own in data.get("calibrations", {}).items()}
        return replace(cls(**data), cursor=Cursor(*data["cursor"]), calibrations=fits, **tuples)

    @property
    def is_evaluated(self) -> bool:
        return bool(self.evaluations) and self.evaluations[-1]["step"] == self.step

    def is_best(self, eval_set: str, metric: str) -> bool:
        """Whether the latest evaluation beats all before it."""
        *earlier, latest = self.merits(eval_set, metric).values()
        return all(latest > value for value in earlier)

    def has_stalled(self, eval_set: str, rule: EarlyStopping) -> bool:
        """Whether `rule.steps` evaluations have passed without an improvement."""
        best, since = -math.inf, 0
        for value in self.merits(eval_set, rule.metric).values():
            since += 1
            if value > best + rule.min_improvement:
                best, since = value, 0
        return since >= rule.steps

    def merits(self, eval_set: str, metric: str) -> dict[int, float]:
        """The `merit` of each evaluation on that set, by step."""
        records = (record for record in self.evaluations if record["eval_set"] == eval_set)
        return {record["step"]: merit(record, metric) for record in records if metric in record}


def merit(record: dict[str, Any], metric: str) -> float:
    """The metric's value, signed so that higher is better. NaN is worst."""
    value = -record[metric] if metric in _LOWER_IS_BETTER else record[metric]
    return -math.inf if math.isnan(value) else value
