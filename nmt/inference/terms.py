"""Gives a line its glossary terms only if the model misses one by itself.

A model finds most terms unaided, and then writes a better sentence than around words that it is
given.
"""

from collections.abc import Callable, Sequence

from nmt.config.schema import ParamsConfig
from nmt.inference.reranking import Candidate, by_lexicon
from nmt.tokens.codec import Codec


def following_terms(
    lines: Sequence[str],
    codec: Codec,
    params: ParamsConfig,
    translate: Callable[[Sequence[str], Codec], list[list[Candidate]]],
) -> list[list[Candidate]]:
    """The candidates for each line, best first."""
    markup = codec.markup

    def ranked(lines: Sequence[str], own: Codec) -> list[list[Candidate]]:
        return by_lexicon(lines, translate(lines, own), codec, params)

    def missed(line: str, found: list[Candidate]) -> int:
        return len(markup.missed_terms(line.strip(), found[0].text))

    if markup.glossary is None:
        return ranked(lines, codec)
    unaided = ranked(lines, codec.without_terms)
    misses = list(map(missed, lines, unaided))
    if not any(misses):
        return unaided
    # The others become empty, and not fewer, since a line's number seeds its sampling.
    given = codec.markup_in_use.with_carried_terms
    again = [given(line) if count else "" for line, count in zip(lines, misses, strict=True)]
    aided = ranked(again, codec)
    return [
        second if count and missed(line, second) < count else first
        for line, count, first, second in zip(lines, misses, unaided, aided, strict=True)
    ]
