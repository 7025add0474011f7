"""The pipeline's steps that prefer the wording of the training corpus and of the glossary."""

from collections.abc import Callable, Sequence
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


def following_terms(
    lines: Sequence[Line],
    codec: Codec,
    translate: Callable[[Sequence[Line], Codec], list[list[Translation]]],
) -> list[list[Translation]]:
    """Gives a line its glossary terms only if the model misses one by itself, and keeps a gain.

    A model finds most terms unaided, and then writes a better sentence than around given words.
    """
    if codec.markup.glossary is None:
        return translate(lines, codec)

    def misses(line: Line, translations: list[Translation]) -> int:
        return len(codec.markup.missed_terms(line.text, translations[0].text))

    found = translate(lines, replace(codec, markup=codec.markup.without_terms()))
    missed = list(map(misses, lines, found))
    indices = [index for index, count in enumerate(missed) if count]
    if not indices:
        return found
    with_terms = codec.markup_in_use.with_carried_terms
    again = [Line(lines[index].number, with_terms(lines[index].text)) for index in indices]
    for index, aided in zip(indices, translate(again, codec), strict=True):
        if misses(lines[index], aided) < missed[index]:
            found[index] = aided
    return found
