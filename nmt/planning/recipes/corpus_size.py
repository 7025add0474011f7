"""The facts about a corpus that a new run's defaults follow."""

import json
from collections.abc import Sequence
from itertools import islice
from typing import Any, NamedTuple

from nmt.cache import Cache
from nmt.config.data import DataConfig
from nmt.config.schema import ParamsConfig, RunConfig, TrainConfig
from nmt.corpus.corpora import mixing_weights
from nmt.corpus.pairs import ParallelText
from nmt.tokens.codec import Codec
from nmt.tokens.storage import codec_identity

Defaults = dict[str, dict[str, Any]]  # by section

SEARCH: dict[str, Any] = {"beam_width": 4, "length_penalty": 1}

_UPDATES_PER_PASS = 200
_SAMPLED_PAIRS = 2000


class CorpusSize(NamedTuple):
    pairs: int
    pass_pairs: float  # of the mixture, in which its most repeated corpus is seen once
    tokens_per_pair: float  # in the target

    @property
    def tokens(self) -> float:
        return self.pairs * self.tokens_per_pair

    @property
    def update_tokens(self) -> int:
        tokens = self.pass_pairs * self.tokens_per_pair / _UPDATES_PER_PASS
        return within(tokens, 512, 8192) // 256 * 256

    def tokens_in_update(self, train: TrainConfig) -> float:
        per_item = 1 if train.batch_type == "tokens" else self.tokens_per_pair
        return (train.effective_batch_size or 1) * per_item

    def updates_per_pass(self, train: TrainConfig) -> float:
        return self.pass_pairs * self.tokens_per_pair / self.tokens_in_update(train)


def corpus_size(
    data: DataConfig, texts: Sequence[ParallelText], codec: Codec | None = None
) -> CorpusSize:
    """Without a codec, a token counts as four bytes."""
    key = [[text.identity for text in texts], codec and codec_identity(codec)]
    measured = Cache(data.cache_dir).value("sizes", key, lambda: _measure(texts, codec))
    counts, tokens_per_pair = json.loads(measured)
    weights = mixing_weights(data, texts, counts)
    used = [(n, weight) for n, weight in zip(counts, weights, strict=True) if n and weight]
    pass_pairs = min((n * sum(weights) / weight for n, weight in used), default=1)
    return CorpusSize(sum(n for n, _ in used) or 1, pass_pairs, tokens_per_pair)


def _measure(texts: Sequence[ParallelText], codec: Codec | None) -> bytes:
    """As JSON: the pairs of each text, and the mean length of a sample of their targets."""
    counts, sample = [], []
    for text in texts:
        pairs = iter(text)
        targets = [pair.target for pair in islice(pairs, _SAMPLED_PAIRS)]
        counts.append(len(targets) + sum(1 for _ in pairs))
        sample += targets
    if codec:
        tokens = sum(map(len, codec.target.encode(sample)))
    else:
        tokens = len("".join(sample).encode()) // 4
    tokens += len(sample)  # each sentence's end
    return json.dumps([counts, tokens / len(sample) if sample else 1]).encode()


def search(params: ParamsConfig) -> dict[str, Any]:
    """A beam, unless the config samples."""
    return dict(SEARCH) if params.sampling_topk == 1 else {}


def held_out_pairs(config: RunConfig, size: CorpusSize) -> int:
    """How many pairs to validate on, for a config that does not say."""
    data = config.data
    has_validation = data.eval_texts or "hold_out" in data.model_fields_set
    is_synthetic = any(corpus.maker for corpus in data.corpora.values())
    # A mixture's pairs would be mostly of its largest corpus, and choose a best/ for that alone.
    directions = {(view.source_language, view.target_language) for view in data.directions}
    is_uneven = data.is_weighted or any(stage.weights for stage in config.train.stages)
    is_mixture = len(data.train_texts) > 1 and (is_uneven or len(directions) > 1)
    if has_validation or size.pairs < 200 or is_mixture or is_synthetic:
        return 0
    return min(size.pairs // 20, 500)


def within(value: float, least: int, most: int) -> int:
    return min(max(round(value), least), most)
