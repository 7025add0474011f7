"""The model and the length of a new run that names no model and no optimizer."""

from typing import Any

from nmt.config.model import ALL_DROPOUTS, DROPOUTS
from nmt.config.schema import ParamsConfig, RunConfig
from nmt.planning.recipes.corpus_size import SEARCH, CorpusSize, Defaults, held_out_pairs, within

_PASSES = 10
# For corpora of under so many pairs: layers, width, heads, a plain FFN's width, dropout.
_MODELS = {
    100_000: (4, 128, 4, 256, 0.15),
    1_000_000: (6, 256, 4, 1024, 0.15),
    float("inf"): (6, 512, 8, 2048, 0.1),
}


def is_open(config: RunConfig) -> bool:
    """Whoever names a shape or an optimizer counts on the catalog's default for the rest."""
    shape = config.model.model_dump(exclude_none=True, exclude=set(ALL_DROPOUTS))
    return not (shape or config.params.optimizer or config.train.init_from)


def defaults(config: RunConfig, size: CorpusSize) -> Defaults:
    *shape, dropout = next(model for limit, model in _MODELS.items() if size.pairs < limit)
    names = "num_layers", "num_units", "num_heads", "ffn_inner_dim"
    model: dict[str, Any] = dict(zip(names, shape, strict=True))
    if not _names_weights(config.params):
        # A gated FFN has three kernels for two, so this width keeps the model's size.
        model |= {"type": "TransformerModern", "ffn_inner_dim": model["ffn_inner_dim"] * 11 // 16}
    model["share_embeddings"] = "all" if config.data.can_share_vocabulary else "target"
    if config.params.dropout is None:
        model |= dict(zip(DROPOUTS, (dropout, 0, 0), strict=True))
    pairs = held_out_pairs(config.data, size)
    return {
        "model": model,
        "data": {"hold_out": pairs} if pairs else {},
        "params": {"label_smoothing": 0.1, **SEARCH},
        "train": {}
        if config.eval.early_stopping or config.train.stages
        else {"max_epochs": _PASSES},
    }


def evaluation_interval(config: RunConfig, size: CorpusSize) -> Defaults:
    """About once a pass. `config` has its update's size."""
    steps = size.updates_per_pass(config.train)
    return {"eval": {"steps": within(round(steps, -2), 100, 5000)}}


def _names_weights(params: ParamsConfig) -> bool:
    """Such names were chosen among Transformer's weights, and would mean others in a modern one."""
    return bool(params.freeze_variables or params.freeze_layers or params.groups)
