"""Everything that is settled before step 1."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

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
from nmt.model.shortlist import Shortlist
from nmt.planning.compatibility import changed_keys
from nmt.planning.recipes.corpus_size import Defaults
from nmt.planning.stages import StageSchedule
from nmt.planning.stream import remixed
from nmt.tokens.codec import Codec


@dataclass(frozen=True)
class Plan:
    config: RunConfig  # with every default filled in
    settings: tuple[Setting, ...]  # where its values came from
    # These three are stored with the run, since no file of the user's holds them.
    defaults: Defaults
    optimizer_defaults: Defaults
    overrides: tuple[Entry, ...]

    texts: list[ParallelText]
    eval_sets: dict[str, list[Pair]]
    best_set: str  # the validation set that `best/` and early stopping follow
    stream: UpdateStream

    codec: Codec
    added_tokens: dict[str, list[int]]  # for each side, the ids that are new to the starting model
    added_characters: list[str]
    architecture: Architecture  # without this stage's dropout
    layout: Layout
    shortlist: Shortlist | None
    frozen_by_stage: Sequence[set[str]]

    resumed: Checkpoint | None
    initial: StoredModel | None  # gives the weights of a new run
    start: Progress
    last_step: int | None  # an estimate, if the run ends after a number of passes
    stage_schedule: StageSchedule

    workers: int
    backups: int  # workers that an update does not wait for
    auto_precision: str | None  # what `train.precision: auto` became

    @property
    def frozen(self) -> set[str]:
        return self.frozen_by_stage[self.stage_schedule.number]

    @cached_property
    def trained_layout(self) -> Layout:
        """That of the model in training, which has only the shortlist's rows."""
        shortlist = self.with_stand_ins().shortlist
        return shortlist.layout(self.layout) if shortlist else self.layout

    def with_stand_ins(self) -> "Plan":
        """With any pieces in the shortlist's open places, so that the weights have their shapes."""
        if not (self.shortlist and self.shortlist.open_places):
            return self
        merits = np.zeros(self.layout.target_vocabulary_size)
        return replace(self, shortlist=self.shortlist.filled(merits))

    @cached_property
    def listed_rows(self) -> dict[str, np.ndarray]:
        """For each table that trains without some of its rows, the rows that it has."""
        return self.shortlist.rows(self.layout) if self.shortlist else {}

    def listed(self, name: str, values: np.ndarray) -> np.ndarray:
        """Of a whole weight, the part that training holds."""
        return values[self.listed_rows.get(name, slice(None))]

    @property
    def caches_encoder(self) -> bool:
        train = self.config.train
        is_wanted = train.cache_encoder is True
        if train.cache_encoder == "auto":
            # Sampled sources seldom repeat, and a lost cache would change the last bits.
            is_wanted = not (self.stream.mixture.sampler or train.deterministic)
        return is_wanted and self.layout.encoder_names <= self.frozen

    @property
    def given_eval_sets(self) -> dict[str, list[Pair]]:
        """Those from the user's own files. Training skips the others, which are held out."""
        return {name: self.eval_sets[name] for name in self.config.data.eval_texts}

    @property
    def hub_name(self) -> str | None:
        origin = self.resumed or self.initial
        return origin.hub_name if origin else None

    @property
    def stage_params(self) -> ParamsConfig:
        width = self.layout.config.num_units
        return self.stage_schedule.params(self.stage_schedule.number, self.config.params, width)

    @property
    def schedule_end(self) -> int | None:
        return self.stage_schedule.schedule_end(self.stage_schedule.number, self.last_step)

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
        before = RunConfig.parse(self.resumed.settings).to_dict()
        # A key that only spells out the stored model's shape is no change.
        same = [f"model.{key}: unset -> {value}" for key, value in self.resumed.architecture]
        return [c for c in changed_keys(before, self.config.to_dict()) if c not in same]

    def stream_of(self, stage: int) -> UpdateStream:
        mix = self.stage_schedule.mix(stage)
        if mix == self.stage_schedule.mix(self.stage_schedule.number):
            return self.stream
        return remixed(self.stream, self.config, self.texts, mix)

    def checkpoint_state(self, progress: Progress) -> dict[str, Any]:
        """What a checkpoint stores beside its tensors and its config, for a resumed run's plan."""
        return {
            "step": progress.step,
            "progress": asdict(progress),
            "frozen": sorted(self.frozen),
            "defaults": self.defaults,
            "optimizer_defaults": self.optimizer_defaults,
            "overrides": sorted(self.overrides, key=lambda entry: entry.path),
            "hub_name": self.hub_name,
            "added_tokens": self.added_tokens,
            "shortlist": self.shortlist and self.shortlist.ids,
            "auto_precision": self.auto_precision,
        }

    def reason_to_end(self, progress: Progress) -> str | None:
        return self.lost_patience(progress) or self.reached_end(progress)

    def reached_end(self, progress: Progress) -> str | None:
        if self.config.train.max_step and progress.step >= self.config.train.max_step:
            return "train.max_step is reached; a larger one continues the run"
        if self.stream.is_over(progress.cursor):
            return "the last pass is done; a larger train.max_epochs continues the run"
        if self.stage_schedule.is_last:
            return self.stage_schedule.reached_end(progress.step)
        return None

    def lost_patience(self, progress: Progress) -> str | None:
        """The reason, if early stopping ends the run. It does so only in the last stage."""
        stages, border = self.stage_schedule, self.config.params.unfreeze_at_step
        if border and self.last_step and border >= self.last_step:  # that stage never comes
            stages = replace(stages, stages=(StageConfig(),), borders=())
        return stages.lost_patience(progress) if stages.is_last else None

    def is_at_border(self, progress: Progress) -> bool:
        return self.stage_schedule.is_at_border(progress)
