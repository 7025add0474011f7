"""The defaults of a run that starts from a trained model. They follow the size of its corpus."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from nmt.config.data import DataConfig
from nmt.config.loader import merge
from nmt.config.model import DROPOUTS, Architecture
from nmt.config.schema import RunConfig, TrainConfig
from nmt.data.cache import Cache
from nmt.data.codec import Codec
from nmt.data.pairs import ParallelText

Defaults = dict[str, dict[str, Any]]  # by section

_UPDATES_PER_PASS, _UPDATES, _PATIENCE = 200, 2000, 4
_SAMPLED_PAIRS = 2000


class CorpusSize(NamedTuple):
    pairs: int
    pass_pairs: float  # of the mixture, in which its most repeated corpus is seen once
    tokens_per_pair: float  # in the target

    @property
    def update_tokens(self) -> int:
        tokens = self.pass_pairs * self.tokens_per_pair / _UPDATES_PER_PASS
        return _within(tokens, 512, 8192) // 256 * 256

    def updates_per_pass(self, train: TrainConfig) -> float:
        per_pair = self.tokens_per_pair if train.batch_type == "tokens" else 1
        return self.pass_pairs * per_pair / (train.effective_batch_size or 1)


def corpus_size(
    data: DataConfig, texts: Sequence[ParallelText], codec: Codec | None, cache: Cache
) -> CorpusSize:
    """Without a codec, a token counts as four bytes."""

    def measure() -> bytes:
        counts, sample = [0] * len(texts), []
        for index, text in enumerate(texts):
            for counts[index], pair in enumerate(text, 1):
                if counts[index] <= _SAMPLED_PAIRS:
                    sample.append(pair.target)
        tokens = len(sample) + len("".join(sample).encode()) // 4
        if codec:
            tokens = sum(len(ids) + 1 for ids in codec.target.encode(sample))
        return json.dumps([counts, tokens / len(sample) if sample else 1]).encode()

    key = [[text.identity for text in texts], codec and codec.identity]
    counts, length = json.loads(cache.value("sizes", key, measure))
    factors = data.train_files_weights or [1] * len(counts)
    weights = data.train_files_shares or [f * n for f, n in zip(factors, counts, strict=True)]
    used = [
        (count, weight) for count, weight in zip(counts, weights, strict=True) if count * weight
    ]
    pass_pairs = min((count * sum(weights) / weight for count, weight in used), default=1)
    return CorpusSize(sum(count for count, _ in used) or 1, pass_pairs, length)


def defaults(config: RunConfig, size: CorpusSize) -> Defaults:
    """What the config leaves open. The run stores them, and a resume does not choose again."""
    data, train, evaluation = config.data, config.train, config.eval
    if not train.effective_batch_size:  # L-BFGS
        return {}
    chosen: Defaults = {"data": {}, "train": {}, "eval": {}}
    updates_per_pass = size.updates_per_pass(train)
    chosen["eval"]["steps"] = _within(updates_per_pass / 2, 20, 5000) // 10 * 10
    if not (train.max_step or train.passes or evaluation.early_stopping):
        passes = _within(_UPDATES / updates_per_pass, 2, 10) * size.pass_pairs / size.pairs
        chosen["train"]["max_epochs"] = float(f"{passes:.3g}")
        if pairs := held_out_pairs(data, size):
            chosen["data"]["hold_out"] = pairs
        if data.eval_texts or data.hold_out or chosen["data"]:
            chosen["eval"]["early_stopping"] = {"metric": evaluation.metric, "steps": _PATIENCE}
    return chosen


def held_out_pairs(data: DataConfig, size: CorpusSize) -> int:
    """How many pairs to validate on, for a config that does not say."""
    has_validation = data.eval_texts or "hold_out" in data.model_fields_set
    # Pairs from a mixture would be mostly of its largest corpus, which is seldom the domain.
    if has_validation or size.pairs < 200 or len(data.train_texts) > 1:
        return 0
    return min(size.pairs // 20, 500)


def with_defaults(config: RunConfig, chosen: Defaults) -> RunConfig:
    """The config's own keys win, and a length of its own replaces the default end altogether."""
    replaced = (
        {"max_epochs", "early_stopping"} if config.train.max_step or config.train.passes else set()
    )
    if config.eval.eval_delay is not None:
        replaced.add("steps")
    if config.params.dropout is not None:
        replaced.update(DROPOUTS)
    if config.model.type:
        replaced.update(chosen.get("model", ()))
    for section, keys in chosen.items():
        options = getattr(config, section)
        if keys := {key: value for key, value in keys.items() if key not in replaced}:
            own = options.model_dump(exclude_unset=True, exclude_none=True)
            nulls = {key: None for key in options.model_fields_set if key not in own | keys}
            merged = options.parse(nulls | merge(keys, own), section)
            config = config.model_copy(update={section: merged})
    return config


def learning_rate(architecture: Architecture, from_scratch: float, lora: bool) -> float:
    """Adam's. T5's weights are several times larger than others', and so must its steps be."""
    rate = from_scratch / 5
    if architecture.rms_norm:
        rate = 5e-4
    elif architecture.position_encoding in ("marian", "m2m100"):
        rate = 5e-5
    return rate * 4 if lora else rate


def _within(value: float, least: int, most: int) -> int:
    return min(max(round(value), least), most)
