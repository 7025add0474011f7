"""What the text pipeline asks of an engine. An engine sees token ids, and never text."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nmt.batching.batch import Example
from nmt.config.schema import Batching, RunConfig
from nmt.tokens.codec import Codec

Ids = list[int]  # a sentence's own tokens; the engine adds the codec's start, prefix and end
IdPair = tuple[Ids, Ids]  # a source and its target


class Hypothesis(NamedTuple):
    score: float  # the log-probability, divided by the length penalty
    ids: list[int]
    attention: np.ndarray | None = None  # as `Engine.attention` gives it


class Engine(ABC):
    can_score = True  # false if `token_losses` is refused

    def check_search(self, codec: Codec, config: RunConfig) -> None:  # noqa: B027
        """Raises a `UserError` with the remedy, if the engine cannot search as `config` asks."""

    @abstractmethod
    def search(
        self, sources: Sequence[Ids], seeds: Sequence[int], codec: Codec, config: RunConfig
    ) -> list[list[Hypothesis]]:
        """For each source, its hypotheses, best first. The first `params.candidate_count` are used.

        `seeds` are for sampling, one for each source. An engine whose search keeps the attention
        gives it with each hypothesis, if `config` needs it.
        """

    @abstractmethod
    def token_losses(
        self, pairs: Sequence[IdPair], codec: Codec, batching: Batching
    ) -> list[np.ndarray]:
        """For each pair, the negative log-probability of each target token and of the end."""

    @abstractmethod
    def attention(
        self, pairs: Sequence[IdPair], codec: Codec, batching: Batching
    ) -> list[np.ndarray]:
        """For each pair, the alignment head's attention: [target tokens, source tokens]."""


def framed(pairs: Sequence[IdPair], codec: Codec) -> list[Example]:
    return [Example(codec.frame_source(ids), codec.frame_target(other)) for ids, other in pairs]


def unframed(attention: np.ndarray, codec: Codec, source: Ids, target: Ids) -> np.ndarray:
    """Drops the rows and columns of starts, prefixes and ends."""
    first = len(codec.target_prefix)
    return attention[first : first + len(target), list(codec.source_places(source))]
