"""The facts about a corpus that a new run's defaults follow."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from nmt.config.data import DataConfig
from nmt.config.schema import ParamsConfig, RunConfig, TrainConfig
from nmt.corpus.corpora import mixing_weights
from nmt.corpus.pairs import ParallelText
from nmt.corpus.sampling import Sample, sample_of
from nmt.tokens.codec import Codec

Defaults = dict[str, dict[str, Any]]  # by section

SEARCH: dict[str, Any] = {"beam_width": 4, "length_penalty": 1}

_UPDATES_PER_PASS = 200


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
    samples = [sample_of(text) for text in texts]
    counts = [sample.corpus_size for sample in samples]
    tokens = sum(_target_tokens(sample, codec) for sample in samples)
    tokens_per_pair = tokens / sum(counts) if tokens else 1
    weights = mixing_weights(data, texts, counts)
    used = [(n, weight) for n, weight in zip(counts, weights, strict=True) if n and weight]
    pass_pairs = min((n * sum(weights) / weight for n, weight in used), default=1)
    return CorpusSize(sum(n for n, _ in used) or 1, pass_pairs, tokens_per_pair)


def _target_tokens(sample: Sample, codec: Codec | None) -> float:
    """Of the sample's whole corpus, with each sentence's end."""
    targets = [pair.target for pair in sample.pairs]
    if codec:
        tokens = sum(map(len, codec.target.encode(targets)))
    else:
        tokens = len("".join(targets).encode()) // 4
    return (tokens / (len(targets) or 1) + 1) * sample.corpus_size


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
