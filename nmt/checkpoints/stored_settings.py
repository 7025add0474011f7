"""The layers that come from a starting model and from a stored run."""

from typing import Any

from nmt.checkpoints.checkpoint import Checkpoint
from nmt.checkpoints.stored_model import StoredModel
from nmt.config.layers import Entry, Layer, Rank, layers_of
from nmt.config.model import ModelConfig
from nmt.config.resolver import ResolvedConfig
from nmt.config.schema import ParamsConfig, RunConfig

_STORED, EARLIER_SET = "the stored run", "an earlier --set"
_OF_THE_MACHINE = (
    "model_dir cache_dir cache_encoder memory_budget worker_timeout deterministic".split()
)
_TRANSLATING = {
    "data": {"source_language", "target_language", "placeholders"},
    "params": set(ParamsConfig.DECODING_KEYS),
    # The run's end, since a config with a schedule is not valid without one.
    "train": set(
        "seed precision maximum_features_length maximum_labels_length max_step max_epochs".split()
    ),
    "eval": {"scorers", "bleu_tokenize", "best_metric", "best_set", "early_stopping"},
    "infer": {"maximum_features_length", "split_sentences"},
}
_VALIDATION = set(
    "eval_features_file eval_labels_file eval_file eval_sets hold_out clean train_features_file "
    "train_labels_file train_file columns corpora".split()
)


def starting_model(model: StoredModel, config: RunConfig) -> list[Layer]:
    """Its shape if the run tunes it, and its placeholders, so that readers keep inline codes."""
    keys: dict[str, Any] = {}
    if config.train.init_from:
        keys["model"] = model.architecture.as_model_keys()
    if model.codec.markup.patterns is not None:
        keys["data.placeholders"] = list(model.codec.markup.patterns) or True
    return layers_of(keys, Rank.STARTING_MODEL, "the starting model", is_default=True)


def for_resuming(checkpoint: Checkpoint, config: RunConfig) -> list[Layer]:
    """The defaults that the run began with, and its earlier `--set` keys."""
    saved, defaults = RunConfig.parse(checkpoint.settings), checkpoint.state["defaults"]
    keys: dict[str, Any] = {"train": {"init_from": saved.train.init_from}}
    keys["eval"] = {"bleu_tokenize": saved.eval.bleu_tokenize}  # or its scores would not compare
    if config.model == ModelConfig() and "model" not in defaults:  # as after `--model_type`
        keys["model"] = saved.model.model_dump(exclude_none=True)
        if str(saved.model.type).endswith("FP16"):
            keys["train"]["precision"] = saved.train.precision
    overrides = tuple(Entry(tuple(path), *rest) for path, *rest in checkpoint.state["overrides"])
    return [*_stored(keys), *_stored(defaults), Layer(Rank.STORED_RUN, EARLIER_SET, overrides)]


def overrides_to_store(resolved: ResolvedConfig) -> tuple[Entry, ...]:
    """The `--set` keys so far. No file holds them, and a resumed run must keep them."""
    return tuple(
        entry
        for _, entry, layer in resolved.winners
        if layer.rank == Rank.SET or layer.name == EARLIER_SET
        if entry.path[-1] not in _OF_THE_MACHINE
    )


def for_translating(settings: dict[str, Any], config: RunConfig) -> list[Layer]:
    """The run's keys for decoding and scoring, and its validation set if `config` has none."""
    wanted, data, saved = dict(_TRANSLATING), config.data, RunConfig.parse(settings)
    if config.params.sampling_topk != 1:
        wanted["params"] = wanted["params"] - {"beam_width"}
    if not data.eval_texts and "hold_out" not in data.model_fields_set:
        is_its_corpus = data.train_texts in ([], saved.data.train_texts)
        wanted["data"] = wanted["data"] | (_VALIDATION if is_its_corpus else {"hold_out"})
    keys = saved.model_dump(include=wanted, exclude_defaults=True)
    was_scored = saved.data.eval_texts or saved.data.hold_out
    keys.setdefault("eval", {}).setdefault("bleu_tokenize", "13a" if was_scored else "auto")
    return _stored(keys)


def _stored(keys: dict[str, Any]) -> list[Layer]:
    return layers_of(keys, Rank.STORED_RUN, _STORED, is_default=True)
