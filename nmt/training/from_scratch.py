"""The model and the length of a new run whose config names little more than its files."""

from typing import Any

from nmt.config.model import DROPOUTS, ModelConfig
from nmt.config.schema import RunConfig
from nmt.training.defaults import CorpusSize, Defaults, held_out_pairs, within
from nmt.training.recipe import defaults_to_muon

_PASSES = 10
# For corpora of under so many pairs: layers, width, heads, the FFN's width, dropout.
_MODELS = {
    100_000: (4, 128, 4, 256, 0.15),
    1_000_000: (6, 256, 4, 1024, 0.15),
    float("inf"): (6, 512, 8, 2048, 0.1),
}


def is_open(config: RunConfig) -> bool:
    """A config that gives an end, a recipe or names of weights counts on the catalog's default."""
    params, train = config.params, config.train
    has_end = train.max_step or train.passes or config.eval.early_stopping
    names_weights = params.freeze_variables or params.freeze_layers
    is_named = config.model != ModelConfig() or params.optimizer or names_weights
    return not (has_end or is_named) and defaults_to_muon(config, None)


def defaults(config: RunConfig, size: CorpusSize) -> Defaults:
    *shape, dropout = next(model for limit, model in _MODELS.items() if size.pairs < limit)
    names = "num_layers", "num_units", "num_heads", "ffn_inner_dim"
    model: dict[str, Any] = dict(zip(names, shape, strict=True))
    model["share_embeddings"] = "all" if config.data.can_share_vocabulary else "target"
    if config.params.dropout is None:
        model |= dict(zip(DROPOUTS, (dropout, 0, 0), strict=True))
    pairs = held_out_pairs(config.data, size)
    return {
        "model": model,
        "data": {"hold_out": pairs} if pairs else {},
        "params": {"label_smoothing": 0.1, "beam_width": 4, "length_penalty": 1},
        "train": {"max_epochs": _PASSES},
    }


def evaluation_interval(config: RunConfig, size: CorpusSize) -> Defaults:
    """About once a pass. `config` has its update's size."""
    steps = size.updates_per_pass(config.train)
    return {"eval": {"steps": within(round(steps, -2), 100, 5000)}}
