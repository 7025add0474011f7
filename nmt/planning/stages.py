"""A run's stages: what each trains and on what, and where each ends."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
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

_UNSCHEDULED = dict.fromkeys(("start_decay_steps", "start_decay_at", "stop_decay_at"))


def stages_of(config: RunConfig) -> tuple[StageConfig, ...]:
    """A run without stages has one, which changes nothing."""
    if step := config.params.unfreeze_at_step:
        thawed: dict[str, Any] = {key: [] for key in FREEZING_KEYS}
        return StageConfig(steps=step, early_stopping=False), StageConfig(params=thawed)
    return config.train.stages or (StageConfig(),)


class Mix(NamedTuple):
    """What a stage draws its pairs from."""

    weights: Mapping[str, float] = {}
    since: int = 0  # the stage that set them, which shuffled anew


@dataclass(frozen=True)
class StageSchedule:
    stages: tuple[StageConfig, ...]
    borders: tuple[int, ...] = ()  # the steps at which the stages so far have ended

    @classmethod
    def resumed(
        cls, config: RunConfig, progress: Progress | None, best_set: str
    ) -> "StageSchedule":
        """It enters the next stage, if the checkpoint is at the end of one."""
        stages = stages_of(config)
        if not progress:
            return cls(stages)
        if step := config.params.unfreeze_at_step:  # which may have changed
            return cls(stages, (step,) * (progress.step >= step))
        course = cls(stages, progress.borders[: len(stages) - 1])
        if not course.is_last and course.reason_to_end(
            progress, config.eval.early_stopping, best_set
        ):
            return cls(stages, (*course.borders, progress.step))
        return course

    @property
    def number(self) -> int:
        """Of the current stage, from 0."""
        return len(self.borders)

    @property
    def is_last(self) -> bool:
        return self.number + 1 == len(self.stages)

    def start_of(self, number: int) -> int | None:
        """For a later stage, it is the latest that can be."""
        if number <= self.number:
            return (0, *self.borders)[number]
        start, steps = self.start_of(number - 1), self.stages[number - 1].steps
        return None if start is None or steps is None else start + steps

    @property
    def end(self) -> int | None:
        return self.start_of(len(self.stages))

    def reason_to_end(
        self, progress: Progress, rule: EarlyStopping | None, best_set: str
    ) -> str | None:
        """Of the current stage."""
        return self.lost_patience(progress, rule, best_set) or self.reached_end(progress.step)

    def reached_end(self, step: int) -> str | None:
        end = self.start_of(self.number + 1)
        return (
            "the stage's steps are done; more of them continue it" if end and step >= end else None
        )

    def lost_patience(
        self, progress: Progress, rule: EarlyStopping | None, best_set: str
    ) -> str | None:
        """Only the stage's own evaluations use it up. The score to beat is the whole run's."""
        if not (rule and self.stages[self.number].early_stopping):
            return None
        start = self.borders[-1] if self.borders else -1
        own = {record["step"] for record in progress.evaluations if record["step"] > start}
        if len(own) < rule.steps or not progress.has_stalled(best_set, rule):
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

    def scheduled(self, number: int) -> range:
        """The stages that share this one's schedule. One that names a schedule begins it anew."""
        own = [n for n, stage in enumerate(self.stages) if stage.params.keys() & set(SCHEDULE_KEYS)]
        if number in own:
            return range(number, number + 1)
        first = max((n + 1 for n in own if n < number), default=0)
        return range(first, min((n for n in own if n > number), default=len(self.stages)))

    def schedule_end(self, number: int, last_step: int | None) -> int | None:
        return min(
            filter(None, (self.start_of(self.scheduled(number).stop), last_step)), default=None
        )

    def first_length(self, last_step: int | None) -> int | None:
        """What a default schedule is made for. It does not move when a stage ends early."""
        own = (
            n for n, stage in enumerate(self.stages) if not stage.params.keys() & set(SCHEDULE_KEYS)
        )
        planned, number = StageSchedule(self.stages), next(own, 0)
        start, end = planned.start_of(number), planned.start_of(planned.scheduled(number).stop)
        if any(not self.schedule_end(n, last_step) for n in range(len(self.stages))):
            return None
        if end is None or start is None:
            return last_step
        return min(end - start, last_step if last_step and last_step != self.end else end)

    def params(self, number: int, base: ParamsConfig, width: int = 1) -> ParamsConfig:
        own = self.stages[number].params
        start = self.start_of(self.scheduled(number).start)
        if not (own or start):
            return base
        keys = base.model_dump(exclude={"unfreeze_at_step"})
        keys |= dict.fromkeys(FREEZING_KEYS, ()) if own.keys() & set(FREEZING_KEYS) else {}
        keys |= {"decay_params": {}} if "decay_type" in own else {}
        if start or "decay_type" in own:
            keys |= _UNSCHEDULED | {"decay_step_duration": None}
        keys = {key: value for key, value in (keys | own).items() if value is not None}
        keys |= {"start_decay_steps": start} if start and keys.get("decay_type") else {}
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
        if (dropout := self.stages[self.number].params.get("dropout")) is None:
            return base
        return Architecture.parse(base.model_dump() | dict.fromkeys(DROPOUTS, dropout))

    def late_starts(self, frozen: Sequence[Collection[str]]) -> dict[str, int]:
        """The step at which each weight that an earlier stage froze began to train again."""
        starts = {
            name: end for end, names in zip(self.borders, frozen, strict=False) for name in names
        }
        return {name: start for name, start in starts.items() if name not in frozen[self.number]}


def check_stages(config: RunConfig, course: StageSchedule, last_step: int | None) -> None:
    """`config` has its optimizer. Every stage is checked before the first begins."""
    base = config.params
    for number, stage in enumerate(config.train.stages):
        key, params = f"train.stages.{number}", course.params(number, base)
        if params.follows_max_step and not course.schedule_end(number, last_step):
            raise UserError(
                f"{key}: {params.decay_type} needs the stage's end; give each its steps"
            )
        if traits(base).searches_line:
            raise UserError("train.stages: L-BFGS needs one objective throughout; remove them")
        if stage.params.keys() & set(FREEZING_KEYS):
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
