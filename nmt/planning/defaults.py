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


class DefaultedConfig:
    """The user's config, over the defaults that have been chosen so far."""

    def __init__(
        self, request: ResolvedConfig, resumed: Checkpoint | None, initial: StoredModel | None
    ) -> None:
        self.resolved, self._resumed, self._initial = request, resumed, initial
        self.stored: Defaults = resumed.state["defaults"] if resumed else {}  # for checkpoints
        origin = resumed or initial
        if origin:
            self.resolved = self.resolved.over(*stored_settings.markup(origin.codec))
        if origin and request.config.train.init_from:
            self.resolved = self.resolved.over(*stored_settings.starting_model(origin))

    @property
    def config(self) -> RunConfig:
        return self.resolved.config

    def choose_model_and_length(self, texts: Sequence[ParallelText], workers: int) -> Architecture:
        """Also chooses the size of an update, the validation pairs and the search."""
        if self._resumed:
            architecture = _architecture_of(self._resumed, self.config, resuming=True)
            self._choose_update_size(architecture, workers)
        elif self._initial:
            # The shape is checked first, so that a wrong one does not wait for the corpus.
            architecture = _architecture_of(self._initial, self.config, resuming=False)
            size = corpus_size(self.config.data, texts, self._initial.codec)
            self._choose_update_size(architecture, workers, size.update_tokens)
            self._add_and_store("fine-tuning", fine_tuning.defaults(self.config, size))
        else:
            architecture = self._choose_from_scratch(texts, workers)
        self._add("updates", updates.EVALUATION_INTERVAL)
        return architecture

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

    def choose_optimizer(self, architecture: Architecture, length: int | None) -> OptimizerDefaults:
        """`length` is the number of updates that the schedule is for."""
        config, resumed = self.config, self._resumed
        stored, stored_optimizer = OptimizerDefaults(), None
        if resumed:
            stored = OptimizerDefaults(**resumed.state["optimizer_defaults"])
            stored_optimizer = resumed.settings["params"]["optimizer"]
            if _length_keys(config) != _length_keys(RunConfig.parse(resumed.settings)):
                stored = stored._replace(schedule={})  # it was made for another length
        chosen = optimizer.choose(config, architecture, length, stored, stored_optimizer)
        self._add("optimizers", optimizer.as_keys(chosen, config, architecture))
        return chosen

    def _choose_from_scratch(self, texts: Sequence[ParallelText], workers: int) -> Architecture:
        size = None
        if from_scratch.applies_to(self.config):
            size = corpus_size(self.config.data, texts)
            keys = from_scratch.defaults(self.config, size)
            if _has_the_named_weights(self._with_recipe("this corpus", keys).config):
                self._add_and_store("this corpus", keys)
            else:
                size = None  # those names are of the catalog's default model
        architecture = _architecture(self.config)
        self._choose_update_size(architecture, workers)
        if size:
            self._add_and_store("this corpus", from_scratch.evaluation_interval(self.config, size))
        return architecture

    def _choose_update_size(
        self, architecture: Architecture, workers: int, tokens: int | None = None
    ) -> None:
        saved = self._resumed.settings if self._resumed else {}
        self._add("updates", updates.update_size(self.config, architecture, saved, workers, tokens))

    def _with_recipe(self, subject: str, keys: dict[str, Any]) -> ResolvedConfig:
        name = f"the recipe for {subject}"
        return self.resolved.over(*layers_of(keys, Rank.RECIPE, name, is_default=True))

    def _add(self, subject: str, keys: dict[str, Any]) -> None:
        self.resolved = self._with_recipe(subject, keys)

    def _add_and_store(self, subject: str, keys: Defaults) -> None:
        self._add(subject, keys)
        for section, values in keys.items():
            self.stored[section] = self.stored.get(section, {}) | values


def _length_keys(config: RunConfig) -> tuple[object, ...]:
    """The settings that decide how many updates a run has."""
    train = config.train
    update_size = (train.batch_type, train.effective_batch_size) if train.passes else None
    return train.max_step, train.passes, update_size, train.stages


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
