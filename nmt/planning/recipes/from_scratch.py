"""The model, the held-out pairs and the length of a new run from scratch.

They follow from the corpus's target tokens, each counted as four bytes. docs/configuration.md has
the formulas.
"""

from typing import Any

from nmt.config.model import ALL_DROPOUTS
from nmt.config.schema import RunConfig
from nmt.optim.traits import traits
from nmt.planning.recipes.corpus_size import CorpusSize, Defaults, held_out_pairs, search, within

_PASSES = 10
# A corpus of these many tokens gets this width and this dropout. Both follow its cube root.
_TOKENS, _WIDTH, _DROPOUT = 550_000, 128, 0.15
_HEAD_WIDTH = 64


def applies_to(config: RunConfig) -> bool:
    """False if the config names both model and optimizer: it is then complete, as OpenNMT-tf's."""
    return not (_names_model(config) and config.params.optimizer)


def _names_model(config: RunConfig) -> bool:
    return bool(config.model.model_dump(exclude_none=True, exclude=set(ALL_DROPOUTS)))


def defaults(config: RunConfig, size: CorpusSize) -> Defaults:
    chosen: Defaults = {"data": {}, "params": {"label_smoothing": 0.1, **search(config.params)}}
    if not (_names_model(config) or config.params.optimizer):  # a rate is meant for one model
        chosen["model"] = _model(config, size)
        # With rotary positions alone, the model could hardly tell where a source begins and ends.
        chosen["data"]["source_sequence_controls"] = {"start": True, "end": True}
    if held_out := held_out_pairs(config, size):
        chosen["data"]["hold_out"] = held_out
    has_an_end = config.eval.early_stopping or config.train.stages
    if not (has_an_end or traits(config.params).searches_line):
        chosen["train"] = {"max_epochs": _PASSES}
    return chosen


def _model(config: RunConfig, corpus: CorpusSize) -> dict[str, Any]:
    growth = (corpus.tokens / _TOKENS) ** (1 / 3)
    size = within(_WIDTH * growth / _HEAD_WIDTH, 2, 8)
    width = size * _HEAD_WIDTH
    ffn_width = min(size, 4) * width
    model: dict[str, Any] = {
        "num_layers": min(size + 2, 6),
        "num_units": width,
        "num_heads": max(size, 4),
        "ffn_inner_dim": ffn_width,
        "share_embeddings": "all" if config.data.can_share_vocabulary else "target",
    }
    params = config.params
    # Names of weights are chosen among Transformer's, and would match others in a modern one.
    if not (params.freeze_variables or params.freeze_layers or params.groups):
        # A gated FFN has three kernels for two, so this width keeps the model's size.
        model |= {"type": "TransformerModern", "ffn_inner_dim": ffn_width * 11 // 16}
    if params.dropout is None:
        dropout = within(100 * _DROPOUT / growth, 10, 30) / 100
        model |= {"dropout": dropout, "attention_dropout": 0, "ffn_dropout": 0}
    return model
