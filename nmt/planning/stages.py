"""A run's stages: what each trains and on what, and where each ends.

At a stage's end the run saves, and is planned again as a resumed run. Checkpoints store the config
without a stage's changes, so that it resumes any stage.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from nmt.checkpoints.progress import Progress
from nmt.config.model import DROPOUTS, Architecture
from nmt.config.schema import EarlyStopping, ParamsConfig, RunConfig
from nmt.config.stages import FREEZING_KEYS, SCHEDULE_KEYS, StageConfig
from nmt.errors import UserError
from nmt.model.freezing import frozen_names
from nmt.model.layout import Layout
from nmt.optim.options import ParameterError
from nmt.optim.traits import traits

_SCHEDULE_TIMING = ("start_decay_steps", "start_decay_at", "stop_decay_at", "decay_step_duration")


def _stages_of(config: RunConfig) -> tuple[StageConfig, ...]:
    """`unfreeze_at_step` makes two. A run without stages has one, which changes nothing."""
    if border := config.params.unfreeze_at_step:
        unfrozen: dict[str, Any] = {key: [] for key in FREEZING_KEYS}
        return StageConfig(steps=border, early_stopping=False), StageConfig(params=unfrozen)
    return config.train.stages or (StageConfig(),)


def _has_own_schedule(stage: StageConfig) -> bool:
    return not stage.params.keys().isdisjoint(SCHEDULE_KEYS)


def _has_own_freezing(stage: StageConfig) -> bool:
    return not stage.params.keys().isdisjoint(FREEZING_KEYS)


def earliest(*steps: int | None) -> int | None:
    """The first of several ends, where None is no end."""
    return min(filter(None, steps), default=None)


class Mix(NamedTuple):
    """What a stage draws its pairs from."""

    weights: Mapping[str, float] = {}
    since: int = 0  # the stage that set them, which shuffled anew


@dataclass(frozen=True)
class StageSchedule:
    stages: tuple[StageConfig, ...]
    borders: tuple[int, ...] = ()  # the steps at which the stages so far have ended
    stopping: EarlyStopping | None = None
    best_set: str = ""  # the validation set that `stopping` follows

    @classmethod
    def of(cls, config: RunConfig, progress: Progress | None, best_set: str) -> "StageSchedule":
        """A run that is resumed at the end of a stage enters the next."""
        schedule = cls(_stages_of(config), (), config.eval.early_stopping, best_set)
        if not progress:
            return schedule
        if border := config.params.unfreeze_at_step:  # which may have changed since the checkpoint
            return replace(schedule, borders=(border,) if progress.step >= border else ())
        schedule = replace(schedule, borders=progress.borders[: len(schedule.stages) - 1])
        if schedule.is_at_border(progress):
            return replace(schedule, borders=(*schedule.borders, progress.step))
        return schedule

    @property
    def number(self) -> int:
        """The current stage's, counted from 0."""
        return len(self.borders)

    @property
    def is_last(self) -> bool:
        return self.number + 1 == len(self.stages)

    def start_of(self, number: int) -> int | None:
        """The step at which a stage starts. A later one may start sooner, by early stopping."""
        if number <= self.number:
            return (0, *self.borders)[number]
        start, steps = self.start_of(number - 1), self.stages[number - 1].steps
        return None if start is None or steps is None else start + steps

    @property
    def end(self) -> int | None:
        return self.start_of(len(self.stages))

    def is_at_border(self, progress: Progress) -> bool:
        """Whether the current stage is over, and another follows."""
        is_over = self.lost_patience(progress) or self.reached_end(progress.step)
        return bool(is_over) and not self.is_last

    def reached_end(self, step: int) -> str | None:
        end = self.start_of(self.number + 1)
        if end and step >= end:
            return "the stage's steps are done; more of them continue it"
        return None

    def lost_patience(self, progress: Progress) -> str | None:
        """Counts only the stage's own evaluations, against the whole run's best score."""
        rule = self.stopping
        if not (rule and self.stages[self.number].early_stopping):
            return None
        start = self.borders[-1] if self.borders else -1
        own = {record["step"] for record in progress.evaluations if record["step"] > start}
        if len(own) < rule.steps or not progress.has_stalled(self.best_set, rule):
            return None
        return (
            f"{rule.metric} has not improved for {rule.steps} evaluations; "
            "a larger eval.early_stopping.steps continues the run"
        )

    def mix(self, number: int) -> Mix:
        weights = self.stages[number].weights
        while number and self.stages[number - 1].weights == weights:
            number -= 1
        return Mix(weights, number)

    def _sharing_schedule(self, number: int) -> range:
        """The stages on this one's learning-rate schedule. One that names its own is alone."""
        own = [n for n, stage in enumerate(self.stages) if _has_own_schedule(stage)]
        if number in own:
            return range(number, number + 1)
        first = max((n + 1 for n in own if n < number), default=0)
        stop = min((n for n in own if n > number), default=len(self.stages))
        return range(first, stop)

    def schedule_end(self, number: int, last_step: int | None) -> int | None:
        """The step at which that stage's learning-rate schedule ends."""
        return earliest(self.start_of(self._sharing_schedule(number).stop), last_step)

    def first_length(self, last_step: int | None) -> int | None:
        """The updates that the default schedule is made for, if no stage ends early."""
        if not all(self.schedule_end(n, last_step) for n in range(len(self.stages))):
            return None
        first = next((n for n, stage in enumerate(self.stages) if not _has_own_schedule(stage)), 0)
        planned = StageSchedule(self.stages)
        start = planned.start_of(first)
        end = planned.start_of(planned._sharing_schedule(first).stop)
        if start is None or end is None:
            return last_step
        if last_step and last_step != self.end:  # max_step or max_epochs comes first
            return min(end - start, last_step)
        return end - start

    def params(self, number: int, base: ParamsConfig, width: int = 1) -> ParamsConfig:
        """`base` with that stage's keys, and with a schedule that starts where the stage's does."""
        stage = self.stages[number]
        start = self.start_of(self._sharing_schedule(number).start)
        if not (stage.params or start):
            return base
        keys = base.model_dump(exclude={"unfreeze_at_step"})
        if _has_own_freezing(stage):
            keys |= dict.fromkeys(FREEZING_KEYS, ())
        if "decay_type" in stage.params:
            keys["decay_params"] = {}
        if start or "decay_type" in stage.params:
            keys |= dict.fromkeys(_SCHEDULE_TIMING)
        keys = {key: value for key, value in (keys | stage.params).items() if value is not None}
        if start and keys.get("decay_type"):
            keys["start_decay_steps"] = start
        return ParamsConfig.parse(keys, "train", "stages", str(number), "params").for_width(width)

    def frozen(self, number: int, base: ParamsConfig, layout: Layout) -> set[str]:
        own = {k: v for k, v in self.stages[number].params.items() if k in FREEZING_KEYS}
        place = "train", "stages", str(number)
        params = ParamsConfig.parse(own, *place, "params") if own else base
        try:
            return frozen_names(layout, params.freeze_variables, params.freeze_layers)
        except ParameterError as error:
            problems = (problem.under(*place) if own else problem for problem in error.problems)
            raise ParameterError(*problems) from None

    def architecture(self, base: Architecture) -> Architecture:
        """`base` with the current stage's dropout."""
        dropout = self.stages[self.number].params.get("dropout")
        if dropout is None:
            return base
        return Architecture.parse(base.model_dump() | dict.fromkeys(DROPOUTS, dropout))

    def late_starts(self, frozen: Sequence[Collection[str]]) -> dict[str, int]:
        """The step at which each weight that an earlier stage froze began to train again."""
        starts: dict[str, int] = {}
        for border, names in zip(self.borders, frozen, strict=False):
            starts |= dict.fromkeys(names, border)
        return {name: start for name, start in starts.items() if name not in frozen[self.number]}


def check_stages(config: RunConfig, stages: StageSchedule, last_step: int | None) -> None:
    """`config` has its optimizer. Every stage is checked before the first begins."""
    base = config.params
    for number, stage in enumerate(config.train.stages):
        key, params = f"train.stages.{number}", stages.params(number, base)
        if params.follows_max_step and not stages.schedule_end(number, last_step):
            raise UserError(
                f"{key}: {params.decay_type} needs the stage's end; give each its steps"
            )
        if traits(base).searches_line:
            raise UserError("train.stages: L-BFGS needs one objective throughout; remove them")
        if _has_own_freezing(stage):
            if base.lora:
                raise UserError(
                    f"{key}: lora trains only its adapters; freeze the same in all stages"
                )
            if not traits(base).keeps_state_by_weight:
                raise UserError(
                    f"{key}: {base.optimizer} cannot change its variables; choose another"
                )
        if params.rdrop and params.dropout == 0:
            raise UserError(f"{key}: params.rdrop needs dropout; keep some in every stage")
