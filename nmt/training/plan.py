"""Everything that is settled before step 1. It needs no TensorFlow, so faults show at once."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from nmt.checkpoints.checkpoint import Checkpoint
from nmt.checkpoints.stored import StoredModel
from nmt.config.model import Architecture
from nmt.config.schema import RunConfig
from nmt.console import warn
from nmt.data.cache import Cache
from nmt.data.codec import Codec
from nmt.data.codec_builder import build_codec
from nmt.data.encoding import Filters, encode_corpus
from nmt.data.mixture import Mixture
from nmt.data.pairs import Pair, ParallelText
from nmt.data.prefixes import missing_tag
from nmt.data.sampling import Sampler
from nmt.data.selection import hold_out
from nmt.data.updates import UpdateStream
from nmt.data.words import Words
from nmt.errors import UserError
from nmt.interop.export import refuse_if_impossible
from nmt.interop.sources import open_model
from nmt.model.freezing import frozen_names
from nmt.model.layout import Layout
from nmt.model.lora import with_adapters
from nmt.optim.rules.lbfgs import Lbfgs
from nmt.training import compatibility, fine_tuning, from_scratch, recipe
from nmt.training.defaults import Defaults, corpus_size, with_defaults
from nmt.training.progress import Progress
from nmt.training.resuming import (
    last_step,
    remembered_architecture,
    starting_progress,
    with_remembered_keys,
)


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
    released: set[str] = field(default_factory=set)  # at `unfreeze_at_step`, which is past

    @property
    def unfreezes_at(self) -> int | None:
        """The step that ends this stage of the run, if another follows with nothing frozen."""
        return self.config.params.unfreeze_at_step if self.frozen else None

    @property
    def best_set(self) -> str:
        return self.config.eval.best_set or next(iter(self.eval_sets), "")

    @property
    def is_finished(self) -> bool:
        """Whether the resumed run has nothing left to do, not even its last evaluation."""
        start = self.start
        return bool(self.reason_to_end(start)) and (start.is_evaluated or not self.eval_sets)

    def reason_to_end(self, progress: Progress) -> str | None:
        train, stopping = self.config.train, self.config.eval.early_stopping
        if stopping and progress.has_stalled(self.best_set, stopping):
            return (
                f"{stopping.metric} has not improved for {stopping.steps} evaluations; "
                "a larger eval.early_stopping.steps continues the run"
            )
        if train.max_step and progress.step >= train.max_step:
            return "train.max_step is reached; a larger one continues the run"
        if self.stream.is_over(progress.cursor):
            return "the last pass is done; a larger train.max_epochs continues the run"
        return None


def make_plan(
    config: RunConfig, resumed: Checkpoint | None, workers: int = 1, is_elastic: bool = False
) -> Plan:
    if resumed:
        config = with_remembered_keys(config, resumed)
    data, train = config.data, config.train
    if not data.train_texts:
        raise UserError("data: set train_features_file and train_labels_file, or train_file")
    backups = recipe.backup_workers(config.params, workers, is_elastic)
    initial = open_model(train.init_from, config) if train.init_from and not resumed else None
    origin, resuming = resumed or initial, resumed is not None
    cache, texts = Cache(data.cache_dir), [ParallelText(files, data) for files in data.train_texts]
    config, architecture, defaults = _completed(config, resumed, initial, texts, cache, workers)
    data, saved = config.data, resumed.settings if resumed else {}

    eval_sets = read_eval_sets(config, texts)
    _check_evaluation(config, list(eval_sets))
    codec = build_codec(
        data, texts, cache, architecture.has_one_vocabulary, origin.codec if origin else None
    )
    layout = Layout(architecture, codec.source.size, codec.target.size)
    layout, frozen = _trained_parts(config, layout)
    released: set[str] = set()
    if resumed and resumed.step >= (config.params.unfreeze_at_step or math.inf):
        frozen, released = released, frozen
    if origin:
        differences = compatibility.vocabulary_differences(origin, config, codec)
        compatibility.refuse(origin, differences, resuming)
    if missing_tag(codec, data):  # then each corpus must bring its own
        for first in (next(iter(text), None) for text in texts):
            if first and (fault := missing_tag(codec, data, first.source)):
                raise UserError(fault)
    if config.eval.export_on_best:
        refuse_if_impossible(config.eval.export_format, architecture, codec)

    stream = open_stream(config, texts, codec, eval_sets, cache)
    start = starting_progress(config, texts, stream, eval_sets, resumed)
    last = last_step(config, stream, start)
    config = recipe.with_optimizer(config, architecture, last, saved)
    if resumed:
        differences = compatibility.optimizer_differences(resumed, config, layout, frozen)
        compatibility.refuse(resumed, differences, resuming)
    if (step := config.params.unfreeze_at_step) and last and step >= last:
        warn(f"params.unfreeze_at_step has no effect: the run ends at step {last:,}")
    if workers > stream.rows_per_update:
        warn(
            f"an update has only {stream.rows_per_update} rows, so some of the {workers} workers "
            "stay idle; raise train.effective_batch_size"
        )
    config.params.warn_of_surprises(train.precision == "float16")
    return Plan(
        config,
        codec,
        layout,
        frozen,
        texts,
        stream,
        eval_sets,
        resumed,
        initial,
        start,
        last,
        defaults,
        workers,
        backups,
        released,
    )


def _completed(
    config: RunConfig,
    resumed: Checkpoint | None,
    initial: StoredModel | None,
    texts: Sequence[ParallelText],
    cache: Cache,
    workers: int,
) -> tuple[RunConfig, Architecture, Defaults]:
    """Chooses the model, the update's size and the run's end, where the config leaves them open."""
    if initial:
        architecture = _architecture(config, initial)
        size = corpus_size(config.data, texts, initial.codec, cache)
        config = recipe.with_update_size(config, architecture, {}, workers, size.update_tokens)
        defaults = fine_tuning.defaults(config, size)
    elif not resumed and from_scratch.is_open(config):
        size = corpus_size(config.data, texts, None, cache)
        defaults = from_scratch.defaults(config, size)
        architecture = _architecture(with_defaults(config, defaults))
        config = recipe.with_update_size(config, architecture, {}, workers)
        defaults |= from_scratch.evaluation_interval(config, size)
    else:
        saved = resumed.settings if resumed else {}
        defaults = resumed.state.get("defaults", {}) if resumed else {}
        architecture = _architecture(with_defaults(config, defaults), resumed, resuming=True)
        config = recipe.with_update_size(config, architecture, saved, workers)
    return recipe.with_evaluation_interval(with_defaults(config, defaults)), architecture, defaults


def _architecture(
    config: RunConfig, origin: StoredModel | None = None, resuming: bool = False
) -> Architecture:
    """Refuses a model that the weights of `origin` do not fit."""
    stored = remembered_architecture(config, origin) if origin else None
    architecture = config.model.architecture(
        config.params.dropout, stored, config.data.can_share_vocabulary
    )
    if origin:
        differences = compatibility.shape_differences(origin, architecture)
        compatibility.refuse(origin, differences, resuming)
    return architecture


def _trained_parts(config: RunConfig, layout: Layout) -> tuple[Layout, set[str]]:
    """The layout with its adapters, and the weights that start frozen."""
    params = config.params
    frozen = frozen_names(layout, params.freeze_variables, params.freeze_layers)
    if params.lora:
        if not config.train.init_from:
            raise UserError("params.lora: adapts a trained model; set train.init_from")
        return with_adapters(layout, params.lora, frozen), set(layout.shapes)
    return layout, frozen


def read_eval_sets(config: RunConfig, texts: Sequence[ParallelText] = ()) -> dict[str, list[Pair]]:
    """`texts` are the training corpora, for a caller that has them open."""
    data = config.data
    sets = {name: list(ParallelText(files, data)) for name, files in data.eval_texts.items()}
    for name, pairs in sets.items():
        if not pairs:
            raise UserError(
                f"{data.eval_texts[name].paths[0]}: no sentence to evaluate on; fill or remove it"
            )
    if data.hold_out:
        texts = texts or [ParallelText(files, data) for files in data.train_texts]
        sets["held_out"] = hold_out(texts, data.hold_out, Cache(data.cache_dir))
    return sets


def _check_evaluation(config: RunConfig, names: list[str]) -> None:
    if config.eval.best_set and config.eval.best_set not in names:
        raise UserError(
            f"eval.best_set: no set has that name; choose from {', '.join(names) or 'none'}"
        )
    for key in ("early_stopping", "export_on_best"):
        if getattr(config.eval, key) and not names:
            raise UserError(
                f"eval.{key} needs a validation set; set data.eval_features_file or hold_out"
            )
    data = config.data
    texts = [*data.train_texts, *data.eval_texts.values()]
    if (data.columns or data.source_language) and all(len(text.paths) == 2 for text in texts):
        warn("data.columns and the language keys have no effect: they read TSV and TMX files")


def open_stream(
    config: RunConfig,
    texts: Sequence[ParallelText],
    codec: Codec,
    eval_sets: dict[str, list[Pair]],
    cache: Cache,
) -> UpdateStream:
    data, train = config.data, config.train
    held_out = frozenset(pair.source for pair in (eval_sets["held_out"] if data.hold_out else ()))
    filters = Filters(train.length_limits, data.deduplicate, held_out)
    corpora = [encode_corpus(text, codec, filters, cache) for text in texts]
    rate = data.subwords.sampling if data.subwords else 0
    if rate and (isinstance(codec.target, Words) or isinstance(config.params.rule, Lbfgs)):
        raise UserError("data.subwords.sampling: needs subwords, and no L-BFGS; remove it")
    factors = data.train_files_weights or [1] * len(corpora)
    weights = data.train_files_shares or [f * len(c) for f, c in zip(factors, corpora, strict=True)]
    if isinstance(config.params.rule, Lbfgs):  # its line search needs the very same loss each time
        mixture = Mixture(corpora, weights, train.seed, shuffle=False)
        return UpdateStream(
            mixture, mixture.pairs_per_pass, False, train.passes and math.ceil(train.passes)
        )
    by_tokens = train.batch_type == "tokens"
    # v1 sums over micro-batches, so each must hold exactly `batch_size` pairs.
    packed = by_tokens or config.params.gradient_reduction != "v1_sum"
    sampler = Sampler(codec, rate) if rate else None
    mixture = Mixture(corpora, weights, train.seed, train.sample_buffer_size != 0, sampler)
    return UpdateStream(mixture, train.effective_batch_size or 0, by_tokens, train.passes, packed)
