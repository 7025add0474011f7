"""The model, the held-out pairs and the length of a new run from scratch."""

from typing import Any, NamedTuple

from nmt.config.model import ALL_DROPOUTS
from nmt.config.schema import RunConfig
from nmt.optim.traits import traits
from nmt.planning.recipes.corpus_size import CorpusSize, Defaults, held_out_pairs, search

_PASSES = 10


class ModelSize(NamedTuple):
    layers: int
    width: int
    heads: int
    ffn_width: int  # of a plain FFN
    dropout: float


# For corpora of under so many pairs.
MODELS = {
    100_000: ModelSize(4, 128, 4, 256, 0.15),
    1_000_000: ModelSize(6, 256, 4, 1024, 0.15),
    float("inf"): ModelSize(6, 512, 8, 2048, 0.1),
}


def applies_to(config: RunConfig) -> bool:
    """False if the config names both model and optimizer: it is then complete, as OpenNMT-tf's."""
    return not (_names_model(config) and config.params.optimizer)


def _names_model(config: RunConfig) -> bool:
    return bool(config.model.model_dump(exclude_none=True, exclude=set(ALL_DROPOUTS)))


def defaults(config: RunConfig, size: CorpusSize) -> Defaults:
    chosen: Defaults = {"params": {"label_smoothing": 0.1, **search(config.params)}}
    if not (_names_model(config) or config.params.optimizer):  # a rate is meant for one model
        chosen["model"] = _model(config, size)
    if held_out := held_out_pairs(config, size):
        chosen["data"] = {"hold_out": held_out}
    has_an_end = config.eval.early_stopping or config.train.stages
    if not (has_an_end or traits(config.params).searches_line):
        chosen["train"] = {"max_epochs": _PASSES}
    return chosen


def _model(config: RunConfig, corpus: CorpusSize) -> dict[str, Any]:
    size = next(size for limit, size in MODELS.items() if corpus.pairs < limit)
    model: dict[str, Any] = {
        "num_layers": size.layers,
        "num_units": size.width,
        "num_heads": size.heads,
        "ffn_inner_dim": size.ffn_width,
        "share_embeddings": "all" if config.data.can_share_vocabulary else "target",
    }
    params = config.params
    # Names of weights are chosen among Transformer's, and would match others in a modern one.
    if not (params.freeze_variables or params.freeze_layers or params.groups):
        # A gated FFN has three kernels for two, so this width keeps the model's size.
        model |= {"type": "TransformerModern", "ffn_inner_dim": size.ffn_width * 11 // 16}
    if params.dropout is None:
        model |= {"dropout": size.dropout, "attention_dropout": 0, "ffn_dropout": 0}
    return model
