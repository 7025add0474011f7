"""Among a beam's hypotheses, prefers one that words things as the training corpus does."""

from collections.abc import Sequence
from dataclasses import replace

from nmt.config.schema import ParamsConfig
from nmt.console import warn
from nmt.inference.lines import Line, Translation
from nmt.tokens.codec import Codec
from nmt.tokens.lexicons import lexicon_of


def by_lexicon(
    lines: Sequence[Line], found: list[list[Translation]], codec: Codec, params: ParamsConfig
) -> list[list[Translation]]:
    """Best first. Each source word with none of its translations costs `lexicon_weight`."""
    if not params.uses_lexicon:
        return found
    lexicon = lexicon_of(codec)
    if lexicon is None:
        warn(
            "params.lexicon_weight has no effect: the model was not trained with that key, or not "
            "in this direction"
        )
        return found

    def ranked(line: Line, translations: list[Translation]) -> list[Translation]:
        words, charged = lexicon.terms(line.text), []
        for translation in translations:
            misses = sum(not word.is_used_in(translation.text) for word in words)
            score = translation.score - params.lexicon_weight * misses
            charged.append(replace(translation, score=score))
        return sorted(charged, key=lambda translation: -translation.score)

    return list(map(ranked, lines, found))
