"""Everything that is settled before step 1."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from nmt.batching.updates import UpdateStream
from nmt.checkpoints.checkpoint import Checkpoint
from nmt.checkpoints.progress import Progress
from nmt.checkpoints.stored_model import StoredModel
from nmt.config.layers import Entry
from nmt.config.model import Architecture
from nmt.config.resolver import Setting
from nmt.config.schema import ParamsConfig, RunConfig
from nmt.config.stages import StageConfig
from nmt.corpus.pairs import Pair, ParallelText
from nmt.model.layout import Layout
from nmt.planning.compatibility import changed_settings
from nmt.planning.recipes.corpus_size import Defaults
from nmt.planning.recipes.optimizer import OptimizerDefaults
from nmt.planning.stages import StageSchedule
from nmt.tokens.codec import Codec


@dataclass(frozen=True)
class Plan:
    config: RunConfig  # resolved
    codec: Codec
    layout: Layout
    frozen: set[str]
    texts: list[ParallelText]
    stream: UpdateStream
    eval_sets: dict[str, list[Pair]]
    resumed: Checkpoint | None
    initial: StoredModel | None  # gives the weights of a new run
    start: Progress
    last_step: int | None
    defaults: Defaults = field(default_factory=dict)
    workers: int = 1
    backups: int = 0  # workers that an update does not wait for
    released: set[str] = field(default_factory=set)  # frozen in an earlier stage
    overrides: tuple[Entry, ...] = ()  # stored with the run, as the defaults are
    settings: tuple[Setting, ...] = ()
    auto_precision: str | None = None  # what `auto` became, which the run stores
    added_tokens: dict[str, list[int]] = field(default_factory=dict)  # new to the starting model
    added_characters: list[str] = field(default_factory=list)
    architecture: Architecture | None = None  # without this stage's dropout
    stage_schedule: StageSchedule = StageSchedule((StageConfig(),))
    optimizer_defaults: OptimizerDefaults = OptimizerDefaults()
    frozen_by_stage: Sequence[set[str]] = ()

    @property
    def hub_name(self) -> str | None:
        origin = self.resumed or self.initial
        return origin.hub_name if origin else None

    @property
    def unfreezes_at(self) -> int | None:
        """The step that ends this stage of the run, if another follows with nothing frozen."""
        return self.config.params.unfreeze_at_step if self.frozen else None

    @property
    def stage_params(self) -> ParamsConfig:
        width = self.layout.config.num_units
        return self.stage_schedule.params(self.stage_schedule.number, self.config.params, width)

    @property
    def schedule_end(self) -> int | None:
        return self.stage_schedule.schedule_end(self.stage_schedule.number, self.last_step)

    @property
    def best_set(self) -> str:
        return self.config.eval.best_set or next(iter(self.eval_sets), "")

    @property
    def is_finished(self) -> bool:
        """Whether the resumed run has nothing left to do, not even its last evaluation."""
        start = self.start
        return bool(self.reason_to_end(start)) and (start.is_evaluated or not self.eval_sets)

    @property
    def changes(self) -> list[str]:
        """The settings that differ from the resumed checkpoint's."""
        if not self.resumed:
            return []
        # The starting model's shape may be spelled out now, and not have been then.
        same = [f"model.{key}: unset -> {value}" for key, value in self.resumed.architecture]
        return [c for c in changed_settings(self.resumed.settings, self.config) if c not in same]

    def checkpoint_state(self, progress: Progress) -> dict[str, Any]:
        """What a checkpoint stores beside its tensors and its config, for a resumed run's plan."""
        return {
            "step": progress.step,
            "progress": progress.to_json(),
            "frozen": sorted(self.frozen),
            "defaults": self.defaults,
            "optimizer_defaults": self.optimizer_defaults._asdict(),
            "overrides": sorted(self.overrides, key=lambda entry: entry.path),
            "hub_name": self.hub_name,
            "added_tokens": self.added_tokens,
            "auto_precision": self.auto_precision,
        }

    def reason_to_end(self, progress: Progress) -> str | None:
        return self.lost_patience(progress) or self.reached_end(progress)

    def reached_end(self, progress: Progress) -> str | None:
        if self.config.train.max_step and progress.step >= self.config.train.max_step:
            return "train.max_step is reached; a larger one continues the run"
        if self.stream.is_over(progress.cursor):
            return "the last pass is done; a larger train.max_epochs continues the run"
        return (
            self.stage_schedule.reached_end(progress.step) if self.stage_schedule.is_last else None
        )

    def lost_patience(self, progress: Progress) -> str | None:
        """It ends the run only in its last stage."""
        rule, course = self.config.eval.early_stopping, self.stage_schedule
        border = self.config.params.unfreeze_at_step
        if border and self.last_step and border >= self.last_step:  # that stage never comes
            course = StageSchedule((StageConfig(),))
        return course.lost_patience(progress, rule, self.best_set) if course.is_last else None

    def is_at_border(self, progress: Progress) -> bool:
        """Whether this stage is over, and another follows."""
        rule, course = self.config.eval.early_stopping, self.stage_schedule
        return not course.is_last and bool(course.reason_to_end(progress, rule, self.best_set))
