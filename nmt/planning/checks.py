"""Settings that are valid alone, but cannot work in this run, or do nothing in it."""

import os
from collections.abc import Collection, Sequence
from importlib.util import find_spec
from typing import get_args

from nmt.batching.updates import UpdateStream
from nmt.config.data import DataConfig
from nmt.config.model import DROPOUTS, Architecture
from nmt.config.schema import MEAN_SET, Metric, ParamsConfig, RunConfig
from nmt.console import counted, warn
from nmt.corpus.formats.finding import files_in
from nmt.corpus.pairs import ParallelText
from nmt.errors import UserError
from nmt.evaluation.bleu_tokenizers import bleu
from nmt.evaluation.scorers import Judge
from nmt.interop.export import refuse_if_impossible
from nmt.model.layout import Layout
from nmt.optim.traits import traits
from nmt.planning.plan import Plan
from nmt.tokens.codec import Codec
from nmt.tokens.directions import directed, distinct
from nmt.tokens.prefixes import missing_tag
from nmt.tokens.words import Words

_GUIDE = "set params.guided_alignment_type to ce or mse"
_OWN_LINKS = "remove the alignments, and the run finds its own"


def backup_workers(params: ParamsConfig, workers: int, is_elastic: bool) -> int:
    """How many workers an update does not wait for."""
    named, needed = params.sync_replicas or workers, params.sync_replicas_to_aggregate
    if not is_elastic and max(named, needed or 0) != workers:
        key = "sync_replicas" if named != workers else "sync_replicas_to_aggregate"
        raise UserError(
            f"params.{key}: is {getattr(params, key)}, but the run has "
            f"{counted(workers, 'worker')}; change it, or pass --num_workers"
        )
    backups = 1 if params.use_sync_replicas_optimizer else max(named - (needed or named), 0)
    if backups and workers == 1:
        warn("one worker has no backup, so every update waits for it")
    return min(backups, workers - 1)


def before_reading(config: RunConfig, backups: int) -> None:
    data, params = config.data, config.params
    if not data.train_texts:
        raise UserError(
            "data: set train_features_file and train_labels_file, train_file, or corpora"
        )
    freezes = params.freeze_variables or params.freeze_layers or params.lora or config.train.stages
    if config.train.frozen_precision != "float32" and not freezes:
        warn("train.frozen_precision has no effect: set params.lora or freeze_variables")
    _alignment_files(config)
    _several_languages(data)
    if data.temperature != 1 and len(data.directions) == 1:
        warn("data.temperature has no effect on one corpus")
    if not isinstance(params.optimizer, str | None):
        raise UserError("params.optimizer: a run cannot store an object; give its name and keys")
    for name in config.train.trackers:
        if not find_spec(name):
            raise UserError(f"train.trackers: {name} is not installed; pip install {name}")
    if traits(params).searches_line:
        _full_batch_optimizer(config, backups)


def _full_batch_optimizer(config: RunConfig, backups: int) -> None:
    """L-BFGS needs the same objective at every evaluation, so nothing may be random."""
    data = config.data
    for section, part, is_used in (
        ("data", "the mixing weights", data.is_weighted),
        ("data", "augment", data.augment),
        ("data", "subwords.sampling", data.subwords and data.subwords.sampling),
        ("params", "the backups", backups),
        ("params", "rdrop", config.params.rdrop),
    ):
        if is_used:
            raise UserError(f"{section}: L-BFGS takes the whole corpus in each step; remove {part}")
    if config.train.effective_batch_size:
        warn("train.effective_batch_size has no effect: L-BFGS takes the whole corpus")


def _several_languages(data: DataConfig) -> None:
    if len(distinct([view.target_language for view in data.directions])) < 2:
        return
    for key in ("source_prefix", "target_prefix"):
        if getattr(data, key) is not None:
            raise UserError(
                f"data.{key}: would serve every language; remove it, or give each corpus its own"
            )
    if data.glossary:
        raise UserError(
            "data.glossary: has one target language, and the corpora several; remove it"
        )


def _alignment_files(config: RunConfig) -> None:
    data = config.data
    if not data.has_alignments:
        return
    shares = {f"augment.{kind}": share for kind, share in data.augment or ()}
    shares["subwords.sampling"] = data.subwords.sampling if data.subwords else 0
    if not config.params.guided_alignment_type:
        warn(f"data.train_alignments has no effect: {_GUIDE}")
    elif not all(corpus.alignments for corpus in data.all_corpora.values()):
        raise UserError(
            "params.guided_alignment_type: some corpora have no alignments; give them to all, "
            f"or {_OWN_LINKS}"
        )
    elif key := next(filter(shares.get, shares), None):
        raise UserError(
            f"data.{key}: changes the tokens that the alignments link; set it to 0, or {_OWN_LINKS}"
        )


def objective(params: ParamsConfig, architecture: Architecture) -> None:
    if params.rdrop and not any(getattr(architecture, key) for key in DROPOUTS):
        raise UserError(
            "params.rdrop: without dropout its two passes are the same; "
            "set params.dropout, or remove it"
        )


def evaluation(config: RunConfig, names: list[str]) -> None:
    choices = [*names, MEAN_SET] if names else []
    if config.eval.best_set and config.eval.best_set not in choices:
        raise UserError(
            f"eval.best_set: no set has that name; choose from {', '.join(names) or 'none'}"
        )
    for key in ("early_stopping", "export_on_best", "exporters"):
        if getattr(config.eval, key) and not names:
            raise UserError(
                f"eval.{key} needs a validation set; set data.eval_features_file or hold_out, "
                f"or set it to {'[]' if key == 'exporters' else 'null'}"
            )
    data = config.data
    _refuse_training_on_validation(data)
    texts = [*data.train_texts, *data.eval_texts.values()]
    if data.columns and all(len(text.paths) == 2 for text in texts):
        warn("data.columns has no effect: it reads train_file and eval_file")


def scorers(plan: Plan, asked: Collection[str], callers: Collection[str]) -> None:
    evaluation, markup, sets = plan.config.eval, plan.codec.markup, plan.eval_sets
    for pairs in sets.values() or [[]]:
        Judge(markup=markup).check(asked, pairs)
    for name in evaluation.followed_metrics:
        if name not in (*get_args(Metric), *callers):
            raise UserError(
                f"eval: no scorer gives {name!r}; choose from {', '.join(get_args(Metric))}, or "
                "pass one of that name as nmt.train's scorers"
            )
    if callers and not sets:
        raise UserError("scorers: there is no validation set; set data.eval_file or hold_out")
    if sets and "bleu" in evaluation.all_scorers and evaluation.bleu_tokenize != "auto":
        bleu(evaluation.bleu_tokenize)  # now, and not after hours of training


def _refuse_training_on_validation(data: DataConfig) -> None:
    """A folder or a pattern of training files may include the validation file."""
    validation = {
        os.path.realpath(file)
        for text in data.eval_texts.values()
        for path in text.paths
        for file in (path, *files_in(path, data.source_language, data.target_language))
    }
    for corpus in (corpus for corpus in data.all_corpora.values() if corpus.file):
        path, own = str(corpus.file), data.for_corpus(corpus)
        for file in files_in(path, own.source_language, own.target_language):
            if os.path.realpath(file) in validation:
                raise UserError(
                    f"data.train_file: {path} takes in {file}, which is a validation set; "
                    "move that file, or narrow the pattern"
                )


def tokens(
    config: RunConfig,
    architecture: Architecture,
    codec: Codec,
    texts: Sequence[ParallelText],
    eval_sets: Sequence[str],
) -> None:
    data = config.data
    for text in texts:
        own = directed(codec, text.config)
        if missing_tag(own, text.config):  # unless its lines begin with one
            first = next(iter(text), None)
            if first and (fault := missing_tag(own, text.config, first.source)):
                raise UserError(fault)
    for name in eval_sets:
        try:
            directed(codec, data.for_eval_set(name))
        except UserError as error:
            cause = str(error).split("; choose")[0]
            raise UserError(
                f"the {name} set: {cause}; give its languages in data.eval_sets"
            ) from None
    if data.subwords and data.subwords.sampling and isinstance(codec.target, Words):
        raise UserError("data.subwords.sampling: needs subwords; remove it")
    if data.augment and data.augment.names and isinstance(codec.target, Words):
        raise UserError("data.augment.names: needs subwords to spell them; remove it")
    if codec.markup and config.reads_alignments:
        raise UserError(
            "data.placeholders and data.glossary change the words that the alignments link; "
            f"remove them, or {_OWN_LINKS}"
        )
    if config.eval.is_exporting:
        refuse_if_impossible(config.eval.export_format, architecture, codec)


def warn_of_idle_guidance(asked: ParamsConfig, params: ParamsConfig) -> None:
    """`asked` has no defaults, since a default weight stays when its guidance is turned off."""
    if asked.guided_alignment_weight != 1 and not params.guided_alignment_type:
        warn(f"params.guided_alignment_weight has no effect: {_GUIDE}")


def warn_of_idle_encoder_cache(
    config: RunConfig, layout: Layout, frozen_by_stage: Sequence[set[str]]
) -> None:
    is_ever_frozen = any(layout.encoder_names <= frozen for frozen in frozen_by_stage)
    if config.train.cache_encoder is True and not is_ever_frozen:
        warn("train.cache_encoder has no effect: freeze both the encoder and its embeddings")


def warn_of_idle_settings(
    config: RunConfig, stream: UpdateStream, last_step: int | None, workers: int
) -> None:
    border, limit = config.params.unfreeze_at_step, config.train.max_step
    if border and last_step and border >= last_step:
        warn(f"params.unfreeze_at_step has no effect: the run ends at step {last_step:,}")
    if limit and sum(stage.steps or 0 for stage in config.train.stages) > limit:
        warn(f"train.max_step ends the run at step {limit:,}, before its stages are done")
    if config.params.lexicon_weight and not config.params.uses_lexicon:
        warn("params.lexicon_weight has no effect without a beam; try beam_width: 4")
    params = config.params
    if (
        config.train.init_from
        and traits(params).steps_by_size
        and 0 < (params.learning_rate or 0) < 5e-4
    ):
        warn(
            "params.learning_rate: Adafactor multiplies it by each weight's size, so it is low; "
            "remove it, or set optimizer_params: {multiply_by_parameter_scale: false}"
        )
    if workers > stream.rows_per_update:
        warn(
            f"an update has only {stream.rows_per_update} rows, so some of the {workers} workers "
            "stay idle; raise train.effective_batch_size"
        )
    config.params.warn_of_surprises(config.train.precision in ("float16", "auto"))
