"""An engine with a known answer, so that a fault in the output is the text pipeline's."""

from collections.abc import Callable, Sequence

import numpy as np

from nmt.config.schema import Batching, RunConfig
from nmt.inference.engines.base import Engine, Hypothesis, IdPair, Ids
from nmt.tokens.codec import Codec


class Rewriter(Engine):
    """Translates by a function of the text. A target token is likely if the source has it."""

    def __init__(self, rewrite: Callable[[str], str] = str) -> None:
        self.rewrite, self.scored_tokens = rewrite, 0
        self.seen: list[str] = []
        self.seeds: list[int] = []

    def search(
        self, sources: Sequence[Ids], seeds: Sequence[int], codec: Codec, config: RunConfig
    ) -> list[list[Hypothesis]]:
        texts = list(map(codec.source.decode, sources))
        self.seen += texts
        self.seeds += seeds
        found = codec.target.encode(list(map(self.rewrite, texts)))
        return [[Hypothesis(-1.0, ids[: config.params.maximum_decoding_length])] for ids in found]

    def token_losses(
        self, pairs: Sequence[IdPair], codec: Codec, batching: Batching
    ) -> list[np.ndarray]:
        losses = []
        for source, target in pairs:
            self.scored_tokens += len(source) + len(target)
            (likely,) = codec.target.encode([self.rewrite(codec.source.decode(source))])
            losses.append(np.array([9.0 * (index not in likely) for index in target] + [0]))
        return losses

    def attention(
        self, pairs: Sequence[IdPair], codec: Codec, batching: Batching
    ) -> list[np.ndarray]:
        return [np.eye(len(target), len(source)) for source, target in pairs]
