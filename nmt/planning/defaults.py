"""Puts defaults under the user's keys, each as soon as the facts that it follows from are known.

A resumed run reads the user's files anew, so that a key which is removed stops counting. The
defaults that it began with come from its checkpoint, since the corpus or the recipes may change.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from nmt.checkpoints import stored_settings
from nmt.checkpoints.checkpoint import Checkpoint
from nmt.checkpoints.stored_model import StoredModel
from nmt.config.layers import Rank, layers_of
from nmt.config.model import ALL_DROPOUTS, Architecture
from nmt.config.resolver import ResolvedConfig
from nmt.config.schema import RunConfig
from nmt.console import warn
from nmt.corpus.pairs import Pair, ParallelText
from nmt.errors import UserError
from nmt.evaluation.bleu_tokenizers import chosen_tokenizer
from nmt.evaluation.scorers import Judge
from nmt.model.freezing import frozen_names
from nmt.model.layout import Layout
from nmt.optim.options import ParameterError
from nmt.optim.traits import traits
from nmt.optim.weights import matching
from nmt.planning import compatibility
from nmt.planning.recipes import fine_tuning, from_scratch, optimizer, small_corpus, validation
from nmt.planning.recipes.corpus_size import CorpusSize, Defaults, corpus_size
from nmt.planning.recipes.text import wants_placeholders
from nmt.tokens.codec import Codec

_TOKENS_PER_PAIR = 32  # turns the default update into a number of pairs


class DefaultedConfig:
    """The user's config, over the defaults that have been chosen so far."""

    def __init__(
        self, request: ResolvedConfig, resumed: Checkpoint | None, initial: StoredModel | None
    ) -> None:
        self.resolved, self._resumed, self._initial = request, resumed, initial
        self._size: CorpusSize | None = None  # of a new run's corpus, if a recipe applies
        self.stored: Defaults = resumed.state["defaults"] if resumed else {}  # for checkpoints
        if origin := resumed or initial:
            self.resolved = request.over(*stored_settings.starting_model(origin, request.config))
        if initial:  # a wrong shape is refused now, so that it does not wait for the corpus
            _architecture_of(initial, self.config, resuming=False)

    @property
    def config(self) -> RunConfig:
        return self.resolved.config

    def choose_placeholders(self) -> None:
        """For a new run. It comes first, since the readers then keep inline codes."""
        initial = self._initial.codec if self._initial else None
        if self.config.data.placeholders == "auto" and wants_placeholders(self.config, initial):
            self._add_and_store("this corpus", {"data": {"placeholders": True}})

    def choose_model_and_length(self, texts: Sequence[ParallelText], workers: int) -> Architecture:
        """Also chooses the size of an update, the validation pairs and the search."""
        if self._resumed:
            architecture = _architecture_of(self._resumed, self.config, resuming=True)
            self._choose_update_size(architecture, workers)
        elif self._initial:
            architecture = _architecture_of(self._initial, self.config, resuming=False)
            self._size = size = corpus_size(self.config.data, texts, self._initial.codec)
            tokens = fine_tuning.update_tokens(size, architecture)
            self._choose_update_size(architecture, workers, tokens)
            keys = fine_tuning.defaults(self.config, size, architecture)
            self._add_and_store("fine-tuning", keys)
        else:
            architecture = self._choose_from_scratch(texts, workers)
        return architecture

    def choose_validation(self, eval_sets: Mapping[str, Sequence[Pair]], codec: Codec) -> None:
        """The interval and the patience."""
        if self._size:
            keys = validation.defaults(self.config, self._size, eval_sets, codec)
            self._add_and_store("fine-tuning" if self._initial else "this corpus", keys)
        self._add("updates", {"eval": {"steps": validation.LONGEST_INTERVAL}})

    def choose_scorers(self, eval_sets: Mapping[str, Sequence[Pair]], codec: Codec) -> None:
        """For a new run: scorers for placeholders and terms, and BLEU's tokenizer."""
        config, given = self.config, self.config.eval.model_fields_set
        added = []
        if codec.markup.patterns is not None:
            added.append("placeholders")
        if codec.markup.glossary:
            added.append("terms")
        if added and "scorers" not in given:
            self._add_and_store("scores", {"eval": {"scorers": [*config.eval.scorers, *added]}})

        if eval_sets and "bleu_tokenize" not in given:
            tokenizers = set()
            for name, pairs in eval_sets.items():
                language = config.data.for_eval_set(name).target_language
                tokenizers.add(chosen_tokenizer(language, (pair.target for pair in pairs)))
            tokenizer = tokenizers.pop() if len(tokenizers) == 1 else "auto"
            self._add("scores", {"eval": {"bleu_tokenize": tokenizer}})

    def check_followed_metrics(self, pairs: Sequence[Pair], codec: Codec) -> None:
        """Refuses a metric that `pairs` cannot give. A stored run must go on, so it takes chrF."""
        given = dict(compatibility.flat_keys(self.config.model_dump(include={"eval"})))
        for key in ("eval.best_metric", "eval.early_stopping.metric", "eval.export_on_best"):
            if pairs and not Judge(markup=codec.markup).can_score(given.get(key, ""), pairs):
                fault = f"{key}: the validation set has no {given[key]}"
                if not self._resumed:
                    raise UserError(f"{fault}; follow another metric")
                warn(f"{fault}, so the run follows chrf")
                self.resolved = self.resolved.overridden({key: "chrf"}, "the validation set")

    def choose_optimizer(self, architecture: Architecture, length: int | None) -> Defaults:
        """`length` is the number of updates that the schedule is for."""
        if self._resumed:
            chosen: Defaults = self._resumed.state["optimizer_defaults"]
        else:
            chosen = optimizer.choose(self.config, architecture, length)
        self._add("optimizers", optimizer.as_keys(chosen, self.config, architecture, length))
        return chosen

    def _choose_from_scratch(self, texts: Sequence[ParallelText], workers: int) -> Architecture:
        if from_scratch.applies_to(self.config):
            self._size = size = corpus_size(self.config.data, texts)
            keys = from_scratch.defaults(self.config, size)
            if not _has_the_named_weights(self._with_recipe("this corpus", keys).config):
                keys.pop("model", None)  # those names are of the catalog's default model
                keys["data"].pop("source_sequence_controls", None)
            if "model" in keys:
                keys = small_corpus.over(keys, self.config, size, texts)
            self._add_and_store("this corpus", keys)
        architecture = _architecture(self.config)
        self._choose_update_size(architecture, workers)
        return architecture

    def _choose_update_size(
        self, architecture: Architecture, workers: int, tokens: int | None = None
    ) -> None:
        """A resumed run keeps its size, so that another number of workers changes nothing."""
        train, params = self.config.train, self.config.params
        saved = self._resumed.settings if self._resumed else {"train": {}, "params": {}}
        saved_type = saved["train"].get("batch_type")
        default_type = "examples" if train.batch_size or train.effective_batch_size else "tokens"
        batch_type = train.batch_type or saved_type or default_type
        if traits(params).searches_line:
            self._add("updates", {"train": {"batch_type": batch_type}})
            return
        default = tokens or min(max(16 * architecture.num_units, 2048), 16384)
        if batch_type == "examples":
            default //= _TOKENS_PER_PAIR
        per_batch = train.batch_size * workers if train.batch_size else default
        implied = per_batch * params.micro_batches
        kept = saved["train"].get("effective_batch_size") if saved_type == batch_type else None
        size = train.effective_batch_size or kept or implied
        is_new = params.gradients_accum != saved["params"].get("gradients_accum")
        if params.micro_batches > 1 and size != implied and (train.effective_batch_size or is_new):
            warn(f"params.gradients_accum has no effect: train.effective_batch_size is {size}")
        self._add("updates", {"train": {"batch_type": batch_type, "effective_batch_size": size}})

    def _with_recipe(self, subject: str, keys: dict[str, Any]) -> ResolvedConfig:
        name = f"the recipe for {subject}"
        return self.resolved.over(*layers_of(keys, Rank.RECIPE, name, is_default=True))

    def _add(self, subject: str, keys: dict[str, Any]) -> None:
        self.resolved = self._with_recipe(subject, keys)

    def _add_and_store(self, subject: str, keys: Defaults) -> None:
        self._add(subject, keys)
        for section, values in keys.items():
            self.stored[section] = self.stored.get(section, {}) | values


def _architecture(config: RunConfig, stored: Architecture | None = None) -> Architecture:
    can_share = config.data.can_share_vocabulary
    return config.model.architecture(config.params.dropout, stored, can_share)


def _architecture_of(origin: StoredModel, config: RunConfig, resuming: bool) -> Architecture:
    """Refuses a model that the weights of `origin` do not fit."""
    stored = origin.architecture
    if not config.train.init_from:  # its dropout is the config's, so that removing a key counts
        stored = Architecture.parse(stored.model_dump(exclude=set(ALL_DROPOUTS)))
    architecture = _architecture(config, stored)
    compatibility.refuse(origin, compatibility.shape_differences(origin, architecture), resuming)
    return architecture


def _has_the_named_weights(config: RunConfig) -> bool:
    """True if the model has every weight that the config freezes or puts in a group."""
    params, layout = config.params, Layout(_architecture(config), 1, 1)
    try:
        frozen_names(layout, params.freeze_variables, params.freeze_layers)
        for group in params.groups:
            for pattern in group.variables:
                matching("", [pattern], dict.fromkeys(layout.shapes, ()))
    except ParameterError:
        return False
    return True
