"""Among a beam's hypotheses, prefers one that words things as the training corpus does."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nmt.config.schema import ParamsConfig
from nmt.console import warn
from nmt.tokens.codec import Codec


class Candidate(NamedTuple):
    score: float
    text: str
    alignment: np.ndarray | None = None  # [target units, source units]


def by_lexicon(
    lines: Sequence[str], found: list[list[Candidate]], codec: Codec, params: ParamsConfig
) -> list[list[Candidate]]:
    """Best first. Each source word with none of its translations costs `lexicon_weight`."""
    if not params.uses_lexicon:
        return found
    if (lexicon := codec.lexicon) is None:
        warn(
            "params.lexicon_weight has no effect: the model was not trained with that key, or not "
            "in this direction"
        )
        return found

    def ranked(line: str, candidates: list[Candidate]) -> list[Candidate]:
        hits = lexicon.terms(line.strip())
        misses = (sum(not hit.is_used_in(text) for hit in hits) for _, text, _ in candidates)
        charged = (
            candidate._replace(score=candidate.score - params.lexicon_weight * count)
            for candidate, count in zip(candidates, misses, strict=True)
        )
        return sorted(charged, key=lambda candidate: -candidate.score)

    return list(map(ranked, lines, found))
