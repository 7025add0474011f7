"""Puts the defaults under the user's keys, each as soon as the facts that it follows are known."""

from collections.abc import Mapping, Sequence
from typing import Any

from nmt.cache import Cache
from nmt.checkpoints import stored_settings
from nmt.checkpoints.checkpoint import Checkpoint
from nmt.checkpoints.stored_model import StoredModel
from nmt.config.layers import Rank, layers_of
from nmt.config.model import ALL_DROPOUTS, Architecture
from nmt.config.resolver import ResolvedConfig
from nmt.config.schema import RunConfig
from nmt.corpus.pairs import Pair, ParallelText
from nmt.evaluation.bleu_tokenizers import chosen_tokenizer
from nmt.model.freezing import frozen_names
from nmt.model.layout import Layout
from nmt.optim.options import ParameterError
from nmt.optim.weights import matching
from nmt.planning import compatibility
from nmt.planning.recipes import fine_tuning, from_scratch, optimizer, updates
from nmt.planning.recipes.corpus_size import Defaults, corpus_size
from nmt.planning.recipes.optimizer import OptimizerDefaults
from nmt.tokens.codec import Codec


def with_recipe(resolved: ResolvedConfig, subject: str, keys: dict[str, Any]) -> ResolvedConfig:
    return resolved.over(*layers_of(keys, Rank.RECIPE, f"the recipe for {subject}", True))


def with_model_and_length(
    resolved: ResolvedConfig,
    resumed: Checkpoint | None,
    initial: StoredModel | None,
    texts: Sequence[ParallelText],
    workers: int,
) -> tuple[ResolvedConfig, Architecture, Defaults]:
    """Also returns the defaults that follow from the corpus, which the run must store."""
    origin, data = resumed or initial, resolved.config.data
    cache, defaults, size = Cache(data.cache_dir), {}, None
    if origin and resolved.config.train.init_from:
        resolved = resolved.over(*stored_settings.starting_model(origin))
    elif not origin and from_scratch.is_open(resolved.config):
        size = corpus_size(data, texts, None, cache)
        chosen = from_scratch.defaults(resolved.config, size)
        if _has_the_named_weights((fitted := with_recipe(resolved, "this corpus", chosen)).config):
            resolved, defaults = fitted, chosen
    architecture = _architecture(resolved.config, origin, resuming=resumed is not None)
    if initial:  # only now, since a wrong shape must not wait for the corpus to be read
        size = corpus_size(data, texts, initial.codec, cache)

    saved = resumed.settings if resumed else {}
    tokens = size.update_tokens if size and initial else None
    update = updates.update_size(resolved.config, architecture, saved, workers, tokens)
    resolved = with_recipe(resolved, "updates", update)
    if resumed:
        defaults = resumed.state["defaults"]
    elif size and initial:
        defaults = fine_tuning.defaults(resolved.config, size)
        resolved = with_recipe(resolved, "fine-tuning", defaults)
    elif size and defaults:
        interval = from_scratch.evaluation_interval(resolved.config, size)
        resolved, defaults = with_recipe(resolved, "this corpus", interval), defaults | interval
    return with_recipe(resolved, "updates", updates.EVALUATION_INTERVAL), architecture, defaults


def with_scoring(
    resolved: ResolvedConfig, eval_sets: Mapping[str, Sequence[Pair]], codec: Codec
) -> tuple[ResolvedConfig, dict[str, Any]]:
    """For a new run. Also returns the scorers that it adds, which the run must store."""
    config, markup, defaults = resolved.config, codec.markup, {}
    added = ["placeholders"] * (markup.patterns is not None) + ["terms"] * bool(markup.glossary)
    if added and "scorers" not in config.eval.model_fields_set:
        defaults = {"scorers": [*config.eval.scorers, *added]}
    keys: dict[str, Any] = dict(defaults)
    if "bleu_tokenize" not in config.eval.model_fields_set and eval_sets:
        names = {
            chosen_tokenizer(
                config.data.for_eval_set(name).target_language, (p.target for p in pairs)
            )
            for name, pairs in eval_sets.items()
        }
        keys["bleu_tokenize"] = names.pop() if len(names) == 1 else "auto"
    return with_recipe(resolved, "scores", {"eval": keys}), defaults


def with_optimizer(
    resolved: ResolvedConfig,
    architecture: Architecture,
    last_step: int | None,
    resumed: Checkpoint | None,
) -> tuple[ResolvedConfig, OptimizerDefaults]:
    """Also returns the optimizer's defaults, which the run must store."""
    config, stored, stored_optimizer = resolved.config, OptimizerDefaults(), None
    if resumed:
        stored = OptimizerDefaults(**resumed.state["optimizer_defaults"])
        stored_optimizer = resumed.settings["params"]["optimizer"]
        if _length_keys(config) != _length_keys(RunConfig.parse(resumed.settings)):
            stored = stored._replace(schedule={})  # it was made for another length
    chosen = optimizer.choose(config, architecture, last_step, stored, stored_optimizer)
    keys = optimizer.as_keys(chosen, config, architecture)
    return with_recipe(resolved, "optimizers", keys), chosen


def _length_keys(config: RunConfig) -> tuple[object, ...]:
    train = config.train
    update_size = (train.batch_type, train.effective_batch_size) if train.passes else None
    return train.max_step, train.passes, update_size, train.stages


def remembered_architecture(config: RunConfig, origin: StoredModel) -> Architecture:
    """A run from scratch takes its dropout from the config alone, so that removing a key counts."""
    if config.train.init_from:
        return origin.architecture
    return Architecture.parse(origin.architecture.model_dump(exclude=set(ALL_DROPOUTS)))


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


def _has_the_named_weights(config: RunConfig) -> bool:
    """Whoever names a weight that the recipe's model lacks counts on the catalog's default."""
    params, layout = config.params, Layout(_architecture(config), 1, 1)
    try:
        frozen_names(layout, params.freeze_variables, params.freeze_layers)
        for pattern in (pattern for group in params.groups for pattern in group.variables):
            matching("", [pattern], dict.fromkeys(layout.shapes, ()))
    except ParameterError:
        return False
    return True
